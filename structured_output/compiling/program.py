"""Turns a constraint into a compiled program on the backend that suits it. This runs on a compile thread."""

from __future__ import annotations

import pickle
from dataclasses import dataclass
from functools import lru_cache

from structured_output._core import Grammar
from structured_output.backends import Backends
from structured_output.backends.interface import Compiled
from structured_output.checkpoints import at_checkpoints
from structured_output.compiling.read_constraint import Spec
from structured_output.compiling.threads import Run
from structured_output.compiling.translation import NeedsEngine, Order, Translation, translate
from structured_output.compiling.workers import call_in_worker
from structured_output.constraint import Constraint
from structured_output.constraints.result import Check
from structured_output.constraints.schema.validator_keywords import validator_class
from structured_output.constraints.tools.kept_tools import KeptTools, ToolsInUse
from structured_output.errors import StructuredOutputError, UnsupportedError
from structured_output.language.terms import trim_tables
from structured_output.limits import Limits
from structured_output.tokens.lexicon import Lexicon


@dataclass(eq=False, slots=True)
class Program:
    backend: str
    compiled: Compiled
    named: frozenset[int]
    """The special tokens that may appear in the output."""
    unenforced: tuple[str, ...]
    pickled_check: bytes | None
    """As bytes, a cached program's check gives the garbage collector nothing to walk."""

    @property
    def check(self) -> Check | None:
        """None if masks enforce everything."""
        return None if self.pickled_check is None else _loaded(self.pickled_check)

    @property
    def size(self) -> int:
        return self.compiled.size + len(self.pickled_check or b"") + sum(map(len, self.unenforced))


@lru_cache(maxsize=32)
def _loaded(pickled_check: bytes) -> Check:
    check: Check = pickle.loads(pickled_check)
    return check


@dataclass
class Builder:
    backend: str
    backends: Backends
    lexicon: Lexicon
    limits: Limits
    kept_tools: KeptTools
    uses_workers: bool

    def build(self, constraint: Constraint, run: Run) -> Program:
        """With "auto", the core serves whatever has rules, and an engine what only it can read."""
        self.limits.check("max_size", len(constraint.source), "the size of the constraint")
        spec = Spec.of(constraint)
        first = self._build_on("native" if self.backend == "auto" else self.backend, spec, run)
        if isinstance(first, Program):
            return first
        if self.backend != "auto":
            raise UnsupportedError(f'the native backend cannot read {first.what}; use backend="auto"')
        refusals = []
        for engine in first.engines:
            try:
                if isinstance(program := self._build_on(engine, spec, run), Program):
                    return program
            except UnsupportedError as refusal:
                refusals.append(str(refusal))
        raise StructuredOutputError("; ".join(refusals))

    def _build_on(self, backend: str, spec: Spec, run: Run) -> Program | NeedsEngine:
        tools = ToolsInUse(self.kept_tools)  # It holds them, in case the store drops one meanwhile.
        order = Order(spec, backend, self.limits, self.lexicon.size, self.lexicon.adds_space)
        try:
            translation = self._translated(order, tools, run)
        finally:
            trim_tables()  # Final checks fill them too.
        if isinstance(translation, NeedsEngine):
            return translation
        rules = None
        if translation.rules is not None:
            words, tool_keys = translation.rules
            rules = Grammar(words, [tools.seen[key].grammar for key in tool_keys])
        if translation.text is not None:
            run.step_aside(can_restart=False)  # Nothing tells how long an engine will take.
        named = translation.named
        compiled = self.backends.get(backend).compile(rules, translation.text, spells_special=bool(named))
        if translation.check is not None:
            validator_class(self.limits)  # The first call imports jsonschema, which no step should wait for.
        return Program(backend, compiled, named, translation.unenforced, translation.check)

    def _translated(self, order: Order, tools: ToolsInUse, run: Run) -> Translation | NeedsEngine:
        if self.uses_workers:
            return call_in_worker(run, self.limits, translate, order, self.lexicon.lookup, tools)
        run.step_aside(can_restart=True)
        with at_checkpoints(run.check):
            return translate(order, self.lexicon.lookup, tools)
