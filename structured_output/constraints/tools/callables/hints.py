"""Reads a callable's annotations one at a time, so that a bad one spoils only its own parameter."""

from __future__ import annotations

import inspect
import sys
import typing
from collections.abc import Callable, Iterator
from dataclasses import InitVar
from functools import reduce
from inspect import Parameter
from operator import or_
from types import NoneType, SimpleNamespace, UnionType
from typing import Annotated, Any, NotRequired, Required, Union, get_args, get_origin

import typing_extensions
from typing_extensions import ReadOnly, get_type_hints

from structured_output.constraints.python_types import schema_of

_SAYS_REQUIRED: dict[Any, bool | None] = {Required: True, NotRequired: False, ReadOnly: None}
_ABSENT = object()
"""The default of an optional key of a `TypedDict`."""


def hint_of(parameter: Parameter, function: Callable[..., Any]) -> Any:
    """An annotation in a string is code, so this may raise anything."""
    if parameter.annotation is parameter.empty:
        return Any
    holder = SimpleNamespace(__annotations__={"hint": parameter.annotation})
    hint = get_type_hints(holder, _names_in_scope(function), include_extras=True)["hint"]
    return hint.type if isinstance(hint, InitVar) else hint


def _names_in_scope(function: Callable[..., Any]) -> dict[str, Any]:
    module = sys.modules.get(getattr(function, "__module__", ""))
    if inspect.isclass(function):
        function = function.__init__  # It may be inherited from another module.
    return getattr(module, "__dict__", {}) | getattr(inspect.unwrap(function), "__globals__", {})


def unpacked(hint: Any) -> Any:
    """The `X` of `Unpack[X]`, or None."""
    return get_args(hint)[0] if get_origin(hint) in (typing.Unpack, typing_extensions.Unpack) else None


def keys_as_parameters(typed_dict: Any) -> Iterator[Parameter]:
    for name, hint in get_type_hints(typed_dict, include_extras=True).items():
        is_required = name in typed_dict.__required_keys__
        # That set does not see a qualifier in a string.
        while get_origin(hint) in _SAYS_REQUIRED:
            if (says := _SAYS_REQUIRED[get_origin(hint)]) is not None:
                is_required = says
            [hint] = get_args(hint)
        default = Parameter.empty if is_required else _ABSENT
        yield _Key(name, default, hint)


class _Key(Parameter):
    """A parameter whose name need not be an identifier."""

    def __init__(self, name: str, default: Any, hint: Any) -> None:
        super().__init__("key", Parameter.KEYWORD_ONLY, default=default, annotation=hint)
        self._name = name


def json_part(hint: Any) -> Any:
    """`hint` without the members of a union that JSON cannot carry. Raises TypeError if that leaves none."""
    if _is_carried(hint):
        return hint
    if get_origin(hint) is Annotated:
        return Annotated[json_part(hint.__origin__), *hint.__metadata__]
    members = get_args(hint) if get_origin(hint) in (Union, UnionType) else ()
    carried = [member for member in members if _is_carried(member)]
    if carried in ([], [NoneType]):
        raise TypeError(f"JSON cannot carry {getattr(hint, '__name__', hint)}")
    return reduce(or_, carried)


def _is_carried(hint: Any) -> bool:
    if hint in (Any, str, int, float, bool, NoneType):
        return True
    # Pydantic gives a class as a value the schema of anything, and then takes no JSON for it.
    if any(type in (each, get_origin(each)) for each in (hint, *get_args(hint))):
        return False
    try:
        schema_of(list[hint], closed=False)
    except Exception:  # A type's own hooks may raise anything.
        return False
    return True
