"""Looks through partials, methods and decorators, for the function inside and what is bound already."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple


class Binding(NamedTuple):
    function: Callable[..., Any]
    """Or a class. Its own signature tells the truth."""
    args: tuple[Any, ...]
    keywords: dict[str, Any]

    def open_parameters(self) -> list[inspect.Parameter]:
        """`inspect` alone would take a bound keyword for a default, which a caller may override."""
        bound = partial(self.function, *self.args, **self.keywords)
        parameters = inspect.signature(bound, follow_wrapped=False).parameters.values()
        return [each for each in parameters if each.name not in self.keywords or _is_variadic(each)]

    def bound_names(self) -> set[str]:
        own = inspect.signature(self.function, follow_wrapped=False).parameters.values()
        by_position = {each.name for each in own} - {each.name for each in self.open_parameters()}
        return by_position | self.keywords.keys()


def binding_of(target: Callable[..., Any]) -> Binding:
    args: tuple[Any, ...] = ()
    keywords: dict[str, Any] = {}
    *outer_layers, function = layers_of(target)
    for layer in outer_layers:
        if isinstance(layer, partial):
            args = (*layer.args, *args)
            keywords = layer.keywords | keywords
        elif inspect.ismethod(layer):
            args = (layer.__self__, *args)
    return Binding(function, args, keywords)


def layers_of(target: Callable[..., Any]) -> Iterator[Callable[..., Any]]:
    """`target`, what it calls, what that calls, and so on."""
    yield target
    if (inner := _inner(target)) is not None:
        yield from layers_of(inner)


def _inner(target: Any) -> Any:
    if isinstance(target, partial):
        return target.func
    if inspect.ismethod(target):
        return target.__func__
    if inspect.isclass(target):
        return None
    wrapped = getattr(target, "__wrapped__", None)
    stated = getattr(target, "__signature__", None)
    if stated is not None and stated is not getattr(wrapped, "__signature__", None):
        return None
    if wrapped is not None and _passes_arguments_on(target):
        return wrapped
    return target.__call__ if inspect.ismethod(target.__call__) else None


def _passes_arguments_on(wrapper: Callable[..., Any]) -> bool:
    """A wrapper that spells out its parameters may supply some of the wrapped function's itself."""
    try:
        parameters = inspect.signature(wrapper, follow_wrapped=False).parameters.values()
    except ValueError:  # It is written in C, as `lru_cache` is.
        return True
    return hasattr(wrapper, "__signature__") or any(map(_is_variadic, parameters))


def _is_variadic(parameter: inspect.Parameter) -> bool:
    return parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
