"""Lets `jsonschema`, which recurses, check a value of any depth.

Every subschema is reached by a `$ref`. One that lies too deep is put off, and counts as valid for now. It is
then checked from a fresh stack, and the part above it is checked again with that result.
"""

from __future__ import annotations

from contextvars import ContextVar
from typing import Any

from structured_output.checkpoints import checkpoint

_MAX_NESTED_REFERENCES = 40
_MAX_VISITS = 250_000
_VISITS_FOR_A_VALUE = 20
"""A visit pairs a subschema with a value. Their count is the bound that is left where no clock runs."""

_running: ContextVar[DeepCheck] = ContextVar("running")


class _Container:
    """`jsonschema` quotes values in its messages, which would recurse too."""

    number: int | None = None
    """The same for equal containers, once `has_repeats` has needed it."""

    def __repr__(self) -> str:
        return "the value"


class _Object(_Container, dict[str, Any]):
    pass


class _Array(_Container, list[Any]):
    pass


def running_check() -> DeepCheck:
    return _running.get()


class DeepCheck:
    """One check of one value. The validator's schema is a `$ref` into its own `$defs`."""

    def __init__(self, validator: Any, value: Any) -> None:
        self._validator = validator
        self._value, self.value_count = _copied(value)
        self._visits_left = _MAX_VISITS + _VISITS_FOR_A_VALUE * self.value_count
        self._depth = 0
        self._put_off: list[tuple[str, Any]] = []
        self._errors: dict[tuple[str, int], Any] = {}
        """The first error, or None, of each reference and value that was put off and is now checked."""
        self._numbers: dict[Any, int] = {}

    def first_error(self) -> Any:
        """Raises TimeoutError past the count of visits."""
        root = self._validator.schema["$ref"]
        token = _running.set(self)
        try:
            todo = [(root, self._value)]
            while todo:
                target, value = todo[-1]
                errors = self.follow(target, value)
                if self._put_off:
                    todo += self._put_off
                    self._put_off.clear()
                else:
                    todo.pop()
                    self._errors[target, id(value)] = errors[0] if errors else None
        finally:
            _running.reset(token)
        return self._errors[root, id(self._value)]

    def follow(self, target: str, value: Any) -> list[Any]:
        """The first error of `value` under the definition `target`, if there is one."""
        checkpoint()
        self._visits_left -= 1
        if self._visits_left < 0:
            raise TimeoutError
        if (target, id(value)) in self._errors:
            error = self._errors[target, id(value)]
            return [] if error is None else [_with_own_path(error)]
        if self._depth == _MAX_NESTED_REFERENCES:
            self._put_off.append((target, value))
            return []
        schema = self._validator.schema["$defs"][target.removeprefix("#/$defs/")]
        self._depth += 1
        error = next(self._validator.descend(value, schema), None)
        self._depth -= 1
        return [] if error is None else [error]

    def has_repeats(self, items: list[Any]) -> bool:
        """As JSON Schema compares: `1` equals `1.0` but not `true`, and keys have no order."""
        unnumbered: list[Any] = [items]
        for container in unnumbered:
            members = container.values() if isinstance(container, dict) else container
            unnumbered += [each for each in members if isinstance(each, _Container) and each.number is None]
        for container in reversed(unnumbered[1:]):
            self._number(container)
        checkpoint()
        return len(set(map(_identity, items))) < len(items)

    def _number(self, container: Any) -> None:
        contents: frozenset[Any] | tuple[Any, ...]
        if isinstance(container, _Object):
            contents = frozenset(zip(container, map(_identity, container.values()), strict=True))
        else:
            contents = tuple(map(_identity, container))
        container.number = self._numbers.setdefault(contents, len(self._numbers))


def _identity(value: Any) -> Any:
    if isinstance(value, _Container):
        return "container", value.number
    return ("boolean", value) if type(value) is bool else value


def _copied(value: Any) -> tuple[Any, int]:
    """`value` with our own containers, and how many values it holds."""
    outermost = [value]
    containers: list[Any] = [outermost]
    for container in containers:
        for key, member in container.items() if isinstance(container, dict) else enumerate(container):
            if isinstance(member, dict | list):
                container[key] = _Object(member) if isinstance(member, dict) else _Array(member)
                containers.append(container[key])
    return outermost[0], sum(map(len, containers))


def _with_own_path(error: Any) -> Any:
    """`jsonschema` adds to an error's path as it passes the error up."""
    return type(error)(
        error.message,
        validator=error.validator,
        path=error.path,
        schema=error.schema,
        instance=error.instance,
    )
