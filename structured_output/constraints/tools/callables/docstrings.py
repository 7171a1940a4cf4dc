"""What a callable says about itself and its parameters."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from docstring_parser import ParseError, compose, parse

from structured_output.constraints.tools.callables.binding import layers_of


class Wording(NamedTuple):
    description: str
    parameters: dict[str, str]


def wording_of(target: Callable[..., Any]) -> Wording:
    """A class or an object may describe itself in one docstring and its parameters in another."""
    wordings = [_parsed(text) for text in _docstrings(target) if text]
    description = next((each.description for each in wordings if each.description), "")
    parameters = {name: text for each in reversed(wordings) for name, text in each.parameters.items()}
    return Wording(description, parameters)


def _docstrings(target: Callable[..., Any]) -> list[str | None]:
    """The outermost comes first."""
    texts: list[str | None] = []
    for layer in layers_of(target):
        if isinstance(layer, partial):
            texts.append(vars(layer).get("__doc__"))
        elif inspect.isclass(layer):
            # A dataclass with no docstring gets its signature for one.
            is_made_up = (layer.__doc__ or "").startswith(f"{layer.__name__}(")
            texts += [
                None if is_made_up else layer.__doc__,
                getattr(vars(layer).get("__init__"), "__doc__", None),
            ]
        elif getattr(layer, "__name__", "") == "__call__":
            texts.append(layer.__doc__)  # It would inherit that of `type.__call__`.
        else:
            texts.append(inspect.getdoc(layer) if inspect.isroutine(layer) else layer.__doc__)
    return texts


def _parsed(text: str) -> Wording:
    text = inspect.cleandoc(text)
    try:
        docstring = parse(text)
    except ParseError:
        return Wording(text, {})
    parameters = {
        name.strip(" *\\"): each.description
        for each in docstring.params
        for name in each.arg_name.split(",")
        if each.description
    }
    # The library drops what it cannot place, such as a paragraph after the parameters.
    if not parameters or not _words(text) <= _words(compose(docstring)):
        return Wording(text, parameters)
    docstring.meta = [each for each in docstring.meta if each not in docstring.params]
    return Wording(compose(docstring).strip(), parameters)


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))
