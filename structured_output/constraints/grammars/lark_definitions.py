"""Parses plain Lark with the `lark` package, and follows its directives."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from math import inf
from typing import Any, NamedTuple, NoReturn

from structured_output.constraints.grammars.lark_pieces import check_nesting, pieces_of
from structured_output.errors import StructuredOutputError
from structured_output.limits import Limits

Tree = Any
"""A node from `lark`, which has a kind in `data`, and `children`."""

_LIBRARIES = ("common", "unicode")
_MAX_SOURCE = 100_000
# On an unclosed literal or a sea of blank lines, the regexes of `lark` would backtrack for minutes.
_CLOSED = re.compile(r'(?:[^"/#]|(?://|#)[^\n]*+|"(?:[^"\\\n]|\\.)*+"|/(?:[^/\\]|\\[\s\S])++/)*+')
_LONG_BLANK = re.compile(r"(?<!\s)\s{1000}")


class NotPlainError(Exception):
    """The grammar is left to the engine, whose dialect of Lark it may be in."""


@dataclass(eq=False)
class LarkDefinition:
    name: str
    parameters: list[str]
    bodies: list[tuple[Tree, Scope]]
    """The first, and one for each `%extend`. Each has the scope of the file that it was written in."""


Scope = dict[str, LarkDefinition]


class LarkGrammar(NamedTuple):
    scope: Scope
    ignored: list[Tree]


def parse_lark(source: str, limits: Limits) -> LarkGrammar:
    if len(source) > _MAX_SOURCE or not _CLOSED.fullmatch(source) or _LONG_BLANK.search(source):
        raise NotPlainError
    check_nesting(pieces_of(source), limits)
    return _follow(_statements(source))


def fail(problem: str) -> NoReturn:
    raise StructuredOutputError(f"invalid grammar: {problem}")


def look_up(name: str, scope: Scope) -> LarkDefinition:
    return scope.get(name) or fail(f"{name[:40]!r} is not defined")


def _statements(source: str) -> list[Tree]:
    # The public way in would open any file that an `%import` names, and write out every optional part.
    from lark import LarkError
    from lark.load_grammar import _parse_grammar

    try:
        return list(_parse_grammar(source, "the grammar").children)
    except LarkError:
        raise NotPlainError from None


@cache
def _library(name: str) -> list[Tree]:
    return _statements((files("lark") / "grammars" / f"{name}.lark").read_text(encoding="utf-8"))


def _follow(statements: list[Tree]) -> LarkGrammar:
    scope: Scope = {}
    libraries: dict[str, Scope] = {}
    ignored = []
    for statement in sorted(statements, key=lambda each: each.data != "import"):
        if statement.data == "import":
            scope |= _imported(statement, libraries)
        elif statement.data == "ignore":
            ignored += statement.children
        elif statement.data == "declare":
            raise StructuredOutputError("unsupported grammar: %declare names a terminal that has no text")
        elif statement.data == "extend":
            more = _definition(statement.children[0], scope)
            look_up(more.name, scope).bodies += more.bodies
        elif statement.data == "override":
            new = _definition(statement.children[0], scope)
            look_up(new.name, scope)
            scope[new.name] = new
        else:
            new = _definition(statement, scope)
            if scope.setdefault(new.name, new) is not new:
                fail(f"{new.name[:40]!r} is defined twice")
    return LarkGrammar(scope, ignored)


def _definition(tree: Tree, scope: Scope) -> LarkDefinition:
    if tree.data == "term":
        return LarkDefinition(str(tree.children[0]), [], [(tree.children[-1], scope)])
    _, name, parameters, _, body = tree.children
    return LarkDefinition(str(name), list(map(str, parameters.children)), [(body, scope)])


def _imported(statement: Tree, libraries: dict[str, Scope]) -> Scope:
    path, *rest = statement.children
    steps = list(map(str, path.children))
    if rest and not isinstance(rest[0], str):
        names = {str(name): str(name) for name in rest[0].children}
    else:
        name = steps.pop()
        names = {str(rest[0]) if rest else name: name}
    library = ".".join(steps)
    if path.data != "import_lib" or library not in _LIBRARIES:
        raise StructuredOutputError(f"unsupported grammar: %import reads only {' and '.join(_LIBRARIES)}")
    if library not in libraries:
        libraries[library] = _follow(_library(library)).scope
    return {alias: look_up(name, libraries[library]) for alias, name in names.items()}


def bounds(operator: list[Tree], limits: Limits) -> tuple[int, float]:
    """The counts that `?`, `*`, `+`, `~ 2` or `~ 2..5` allows."""
    sign, *counts = operator
    if not counts:
        return (1 if sign == "+" else 0), (1 if sign == "?" else inf)
    low, high = int(counts[0][:19]), int(counts[-1][:19])
    if not 0 <= low <= high:
        fail(f"bad repeat bounds at line {sign.line}")
    limits.check("max_repeat", high, "a repeat count in the grammar")
    return low, high
