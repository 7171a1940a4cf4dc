"""One callable as a tool."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import is_dataclass
from typing import Any, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from typing_extensions import Doc, is_typeddict

from structured_output.constraints.python_types import instance_of, schema_of, shown_schema_of
from structured_output.constraints.tools.callables.docstrings import wording_of
from structured_output.constraints.tools.callables.hints import hint_of, keys_as_parameters
from structured_output.constraints.tools.callables.signature import Signature


class PythonTool:
    """Pydantic builds a class that has fields. Anything else is called as its signature says."""

    def __init__(self, target: Callable[..., Any], name: str) -> None:
        self.target = target
        self._signature = None if _has_json_fields(target) else Signature(target, name)
        self._type = target if self._signature is None else self._signature.type
        self.description, self._parameter_texts = wording_of(get_origin(target) or target)

    def schema(self, *, closes_types: bool) -> dict[str, Any]:
        """For the masks. Not even `**kwargs` lets the model set what is bound."""
        schema = dict(schema_of(self._type, closed=closes_types))
        if self._signature is not None and schema.get("additionalProperties") is not False:
            schema["properties"] = schema.get("properties", {}) | dict.fromkeys(
                sorted(self._signature.bound), False
            )
        return schema

    def shown_schema(self) -> dict[str, Any]:
        """For the chat template, with each parameter's description and default."""
        schema = shown_schema_of(self._type)
        if "$ref" in schema:  # The class is recursive, and templates look for properties at the top.
            schema |= schema["$defs"][schema.pop("$ref").rpartition("/")[2]]
        properties = {key: dict(each) for key, each in schema.get("properties", {}).items()}
        defaults = {} if self._signature is None else self._signature.defaults
        for name, hint in self._hints().items():
            notes = getattr(hint, "__metadata__", ())
            shown = properties.get(_alias_in(notes) or name, {})
            shown.pop("title", None)
            if text := _description_in(notes) or self._parameter_texts.get(name):
                shown.setdefault("description", text)
            if name in defaults:
                shown["default"] = defaults[name]
        others = {key: value for key, value in schema.items() if key not in ("title", "description")}
        return others | {"properties": properties}

    def run(self, arguments: str) -> Any:
        """`arguments` is JSON text."""
        value = instance_of(self._type, arguments)
        return value if self._signature is None else self._signature.call(value)

    def _hints(self) -> dict[str, Any]:
        if self._signature is not None:
            return self._signature.hints
        kind = get_origin(self.target) or self.target
        hints: dict[str, Any] = {}
        # Pydantic may resolve an annotation that we cannot, and then only its wording is missed.
        with suppress(Exception):
            fields = (
                keys_as_parameters(kind)
                if is_typeddict(kind)
                else inspect.signature(kind).parameters.values()
            )
            for field in fields:
                hints[field.name] = Any
                with suppress(Exception):
                    hints[field.name] = hint_of(field, kind)
        return hints


def _has_json_fields(target: Any) -> bool:
    kind = get_origin(target) or target
    if not inspect.isclass(kind) or not (
        issubclass(kind, BaseModel) or is_dataclass(kind) or is_typeddict(kind)
    ):
        return False
    try:
        schema_of(target, closed=False)
    except TypeError:
        return is_typeddict(kind)  # It has no signature to fall back on, so its schema says what is wrong.
    return True


def _alias_in(notes: tuple[Any, ...]) -> str | None:
    aliases = (each.validation_alias for each in notes if isinstance(each, FieldInfo))
    return next((alias for alias in aliases if isinstance(alias, str)), None)


def _description_in(notes: tuple[Any, ...]) -> str | None:
    texts = (each.documentation if isinstance(each, Doc) else each for each in notes)
    return next((text for text in texts if isinstance(text, str)), None)
