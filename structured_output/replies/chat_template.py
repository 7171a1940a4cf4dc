"""Renders a model's chat template, with what transformers lets such a template use."""

from __future__ import annotations

import json
from datetime import datetime
from functools import lru_cache, partial
from typing import Any, NoReturn

from jinja2 import Template, TemplateError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment


def render(template: str, **variables: Any) -> str:
    """A template may raise anything at messages in a form that it does not take."""
    return _compiled(template).render(**variables)


@lru_cache(maxsize=16)
def _compiled(template: str) -> Template:
    # A template comes with a model's files, so it is somebody else's code.
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[loopcontrols, _GenerationTag]
    )
    environment.filters["tojson"] = partial(json.dumps, ensure_ascii=False)  # Jinja's own escapes HTML.
    environment.globals.update(raise_exception=_raise, strftime_now=_now)
    return environment.from_string(template)


class _GenerationTag(Extension):
    """`{% generation %}` marks the assistant's part for training, and changes no text."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _raise(message: str) -> NoReturn:
    raise TemplateError(message)


def _now(pattern: str) -> str:
    return datetime.now().strftime(pattern)
