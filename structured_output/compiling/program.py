"""Turns a constraint into a compiled program on the backend that suits it."""

from __future__ import annotations

from dataclasses import dataclass

from structured_output.backends import NAMES, Backends
from structured_output.backends.interface import Backend, Compiled, Rules
from structured_output.constraints.constraint import Constraint
from structured_output.constraints.reading import read_constraint
from structured_output.constraints.result import Check
from structured_output.errors import SecondBestError, StructuredOutputError, UnsupportedError
from structured_output.language.rules import Rule
from structured_output.limits import Limits
from structured_output.tokens.vocabulary import Vocabulary


@dataclass(eq=False)
class Program:
    backend: Backend
    compiled: Compiled
    root: Rule | None
    """The rules that were compiled; None if the engine read the constraint itself."""
    named: frozenset[int]
    """The special tokens that may appear in the output."""
    unenforced: tuple[str, ...]
    check: Check | None
    """None if masks enforce everything."""
    was_used: bool = False


def build_program(
    constraint: Constraint, backend: str, backends: Backends, vocabulary: Vocabulary, limits: Limits
) -> Program:
    """With "auto", the first backend that serves the constraint in full and at speed, or else at all."""
    limits.check("max_size", len(constraint.source), "the size of the constraint")
    attempts = [(name, False) for name in NAMES] if backend == "auto" else [(backend, True)]
    if backend == "auto" and constraint.kind == "grammar":
        # Even one character at a time, llguidance's masks cost far less than xgrammar's.
        attempts = [(name, True) for name in NAMES]
    refusals = []
    for name, last_resort in attempts:
        try:
            return _build(constraint, backends.get(name), vocabulary, limits, last_resort=last_resort)
        except SecondBestError:
            attempts.append((name, True))
        except UnsupportedError as refusal:
            refusals.append(str(refusal))
        except RecursionError:
            raise StructuredOutputError(
                "the constraint is too deep: lower its nesting", kind="limit"
            ) from None
        except UnicodeError:
            raise StructuredOutputError("the constraint holds a lone surrogate, which is not text") from None
    raise StructuredOutputError("; ".join(refusals))


def _build(
    constraint: Constraint, backend: Backend, vocabulary: Vocabulary, limits: Limits, *, last_resort: bool
) -> Program:
    engine = backend.abilities(last_resort=last_resort)
    source, named, unenforced, check = read_constraint(constraint, engine, vocabulary, limits)
    compiled = backend.compile(source, spells_special=bool(named), last_resort=last_resort)
    root = source.root if isinstance(source, Rules) else None
    return Program(backend, compiled, root, named, unenforced, check)
