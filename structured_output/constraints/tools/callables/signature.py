"""The parameters that a model may set, as one type whose keys they are."""

from __future__ import annotations

import json
import warnings
from collections.abc import Callable
from inspect import Parameter
from typing import Annotated, Any, NotRequired, cast

from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python
from typing_extensions import NoExtraItems, TypedDict  # Before Python 3.12, Pydantic takes no other.

from structured_output.constraints.tools.callables.binding import binding_of
from structured_output.constraints.tools.callables.hints import (
    hint_of,
    json_part,
    keys_as_parameters,
    unpacked,
)
from structured_output.errors import StructuredOutputError


class Signature:
    """`*args` is one key with a list, and `**kwargs` stands for any other keys."""

    def __init__(self, target: Callable[..., Any], name: str) -> None:
        self._target = target
        self._label = f"tool {name!r}"
        try:
            self._binding = binding_of(target)
            self._parameters = self._binding.open_parameters()
            self.bound = self._binding.bound_names()
            """The names that are not the model's to set."""
        except (TypeError, ValueError) as error:
            raise self._invalid(f"its signature cannot be read: {error}") from None
        self.hints: dict[str, Any] = {}
        self.defaults: dict[str, Any] = {}
        """Those that JSON can show."""
        self._optional: set[str] = set()
        self._other_values: Any = NoExtraItems
        for parameter in self._parameters:
            self._add(parameter)
        keys = {key: NotRequired[hint] if key in self._optional else hint for key, hint in self.hints.items()}
        rest = {"closed": True} if self._other_values is NoExtraItems else {"extra_items": self._other_values}
        self.type = cast(Any, TypedDict)(name, keys, **rest)

    def call(self, values: dict[str, Any]) -> Any:
        """`values` are an instance of `type`. What they lack, the function fills in itself."""
        if taken := sorted(self.bound.intersection(values)):
            raise StructuredOutputError(f"{self._label} has no argument {taken[0]!r}", kind="invalid_output")
        kinds = {each.kind: each.name for each in self._parameters}
        more = values.pop(kinds[Parameter.VAR_POSITIONAL], ()) if Parameter.VAR_POSITIONAL in kinds else ()
        by_position = [Parameter.POSITIONAL_ONLY, *[Parameter.POSITIONAL_OR_KEYWORD] * bool(more)]
        args = [values.pop(each.name, each.default) for each in self._parameters if each.kind in by_position]
        return self._target(*args, *more, **values)

    def _add(self, parameter: Parameter) -> None:
        try:
            hint = hint_of(parameter, self._binding.function)
            if parameter.kind is Parameter.VAR_KEYWORD:
                self._add_other_keys(hint)
            elif parameter.kind is Parameter.VAR_POSITIONAL:
                self.hints[parameter.name] = json_part(unpacked(hint) or list[hint])  # type: ignore[valid-type]
                self._optional.add(parameter.name)
            else:
                self._add_key(parameter, hint)
        except StructuredOutputError:
            raise
        except Exception as error:  # An annotation in a string is code, and may raise anything.
            self._leave_out(parameter, str(error))

    def _add_key(self, parameter: Parameter, hint: Any) -> None:
        name = parameter.name
        default = parameter.default
        shown = _as_json(default)
        # With no annotation, a default such as a connection shows the type. A bare object is a sentinel.
        if parameter.annotation is Parameter.empty and not shown and type(default) not in (object, FieldInfo):
            json_part(Any if default is Parameter.empty else type(default))
        hint = json_part(hint)
        if isinstance(default, FieldInfo):
            hint = Annotated[hint, default]
        elif default is not Parameter.empty:
            self._optional.add(name)
            self.defaults.update((name, value) for value in shown)
        self.hints[name] = _or_none(hint) if default is None else hint

    def _add_other_keys(self, hint: Any) -> None:
        if (typed_dict := unpacked(hint)) is None:
            self._other_values = json_part(hint)
            return
        self._other_values = getattr(typed_dict, "__extra_items__", NoExtraItems)
        for key in keys_as_parameters(typed_dict):
            if key.name not in self.bound:
                self._add(key)

    def _leave_out(self, parameter: Parameter, reason: str) -> None:
        default = parameter.default
        is_required = default.is_required() if isinstance(default, FieldInfo) else default is Parameter.empty
        if is_required and parameter.kind not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
            raise self._invalid(
                f"the model cannot give {parameter.name!r}: {reason}; bind it with functools.partial"
            ) from None
        self.bound.add(parameter.name)
        warnings.warn(f"{self._label}: {parameter.name!r} is left out: {reason}", stacklevel=2)

    def _invalid(self, problem: str) -> StructuredOutputError:
        return StructuredOutputError(f"invalid tools: {self._label}: {problem}", kind="constraint")


def _or_none(hint: Any) -> Any:
    """`x: int = None` takes None, and the model is shown that default."""
    if hasattr(hint, "__metadata__"):
        return Annotated[_or_none(hint.__origin__), *hint.__metadata__]
    return hint if hint is Any else hint | None


def _as_json(default: Any) -> list[Any]:
    """Its JSON value, or nothing."""
    try:
        return [json.loads(json.dumps(to_jsonable_python(default), allow_nan=False))]
    except (TypeError, ValueError):
        return []
