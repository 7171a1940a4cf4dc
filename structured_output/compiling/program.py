"""Turns a constraint into a compiled program on the backend that suits it."""

from __future__ import annotations

from dataclasses import dataclass

from structured_output.backends import Backends
from structured_output.backends.interface import Backend, Compiled
from structured_output.compiling.read_constraint import read_constraint
from structured_output.constraint import Constraint
from structured_output.constraints.result import Check, Reading
from structured_output.constraints.tools.arguments import KeptTools
from structured_output.errors import StructuredOutputError, UnsupportedError
from structured_output.language.sources import Lark, Rules
from structured_output.language.terms import trim_tables
from structured_output.limits import Limits
from structured_output.tokens.vocabulary import ModelVocabulary


@dataclass(eq=False, slots=True)
class Program:
    backend: str
    compiled: Compiled
    named: frozenset[int]
    """The special tokens that may appear in the output."""
    unenforced: tuple[str, ...]
    check: Check | None
    """None if masks enforce everything."""


@dataclass
class Builder:
    backend: str
    backends: Backends
    vocabulary: ModelVocabulary
    limits: Limits
    kept_tools: KeptTools

    def build(self, constraint: Constraint) -> Program:
        self.limits.check("max_size", len(constraint.source), "the size of the constraint")
        try:
            return self._build(constraint)
        except RecursionError:
            raise StructuredOutputError(
                "the constraint is too deep: lower its nesting", kind="limit"
            ) from None
        except UnicodeError:
            raise StructuredOutputError("the constraint holds a lone surrogate, which is not text") from None
        finally:
            trim_tables()

    def _build(self, constraint: Constraint) -> Program:
        """With "auto", the core serves whatever has rules, and an engine what only it can read."""
        backend = self.backends.get("native" if self.backend == "auto" else self.backend)
        reading = self._read(constraint, backend)
        if self.backend != "auto" or isinstance(reading.source, Rules):
            return _compiled(reading, backend)
        refusals = []
        for name in ("guidance", "xgrammar") if isinstance(reading.source, Lark) else ("xgrammar",):
            try:
                backend = self.backends.get(name)
                return _compiled(self._read(constraint, backend), backend)
            except UnsupportedError as refusal:
                refusals.append(str(refusal))
        raise StructuredOutputError("; ".join(refusals))

    def _read(self, constraint: Constraint, backend: Backend) -> Reading:
        kept_tools = self.kept_tools if backend.name == "native" else None
        return read_constraint(constraint, self.vocabulary, self.limits, kept_tools, backend.bounds)


def _compiled(reading: Reading, backend: Backend) -> Program:
    source, named, unenforced, check = reading
    compiled = backend.compile(source, spells_special=bool(named))
    return Program(backend.name, compiled, named, unenforced, check)
