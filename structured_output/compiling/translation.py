"""All of a compile that is Python: from a constraint's text to frozen rules, or to an engine's text.

It runs in a worker process, so plain data goes in and plain data comes out. A constraint's Python types and
callables stay behind, since the rules depend on its text alone.
"""

from __future__ import annotations

import pickle
from typing import NamedTuple, cast

from structured_output.backends.printing import BOUNDS, EngineText, text_for
from structured_output.compiling.read_constraint import Spec, read_constraint
from structured_output.constraint import Constraint
from structured_output.constraints.schema.formats import FORMATS
from structured_output.constraints.tools.kept_tools import ToolsInUse, ToolStore
from structured_output.errors import StructuredOutputError
from structured_output.language.freezing import freeze
from structured_output.language.sources import Lark, Rules, Source
from structured_output.limits import Limits
from structured_output.tokens.lexicon import Lexicon, TokenLookup


class Order(NamedTuple):
    spec: Spec
    backend: str
    """"native" or an engine's name."""
    limits: Limits
    vocabulary_size: int
    adds_space: bool


class FrozenRules(NamedTuple):
    words: bytes
    tool_keys: list[bytes]
    """The kept tools that are the grammar's parts. They go by key, so that all lists share one copy."""


class Translation(NamedTuple):
    rules: FrozenRules | None
    """None if only an engine can read the constraint."""
    text: EngineText | None
    """None for the core."""
    named: frozenset[int]
    unenforced: tuple[str, ...]
    check: bytes | None
    """A pickled `Check`."""


class NeedsEngine(NamedTuple):
    """In place of a translation for the core, which cannot read the constraint."""

    what: str
    engines: tuple[str, ...]
    """Those that may read it, the best first."""


def translate(order: Order, tokens: TokenLookup, kept_tools: ToolStore) -> Translation | NeedsEngine:
    try:
        return _translate(order, Lexicon(order.vocabulary_size, order.adds_space, tokens), kept_tools)
    except RecursionError:
        raise StructuredOutputError("the constraint is too deep: lower its nesting", kind="limit") from None
    except UnicodeError:
        raise StructuredOutputError("the constraint holds a lone surrogate, which is not text") from None


def warm_up() -> None:
    """Builds the terms that many schemas share, so that no new worker has to."""
    numbers = [{"type": kind, "minimum": least} for kind in ("integer", "number") for least in (0, 1)]
    values = [{}, {"type": "integer"}, *numbers, *({"type": "string", "format": name} for name in FORMATS)]
    spec = Spec.of(Constraint(json={"prefixItems": values}))
    read_constraint(spec, Lexicon(0, False, cast(TokenLookup, None)), Limits())


def _translate(order: Order, lexicon: Lexicon, kept_tools: ToolStore) -> Translation | NeedsEngine:
    is_native = order.backend == "native"
    tools = ToolsInUse(kept_tools)
    # A kept tool is frozen, and only the core can read that.
    store = tools if is_native else None
    reading = read_constraint(order.spec, lexicon, order.limits, store, BOUNDS[order.backend])
    source = reading.source
    if is_native and not isinstance(source, Rules):
        return _needs_engine(source)
    check = pickle.dumps(reading.check) if reading.check else None
    text = None if is_native else text_for(order.backend, source)
    rules = _frozen(source, tools) if isinstance(source, Rules) else None
    return Translation(rules, text, reading.named, reading.unenforced, check)


def _needs_engine(source: Source) -> NeedsEngine:
    if isinstance(source, Lark):
        return NeedsEngine("llguidance's dialect of Lark", ("guidance", "xgrammar"))
    return NeedsEngine("token formats or Lark in a tag", ("xgrammar",))


def _frozen(rules: Rules, tools: ToolsInUse) -> FrozenRules:
    grammar = freeze(rules.root)
    keys = {tool.grammar.words: key for key, tool in tools.seen.items()}
    return FrozenRules(grammar.words, [keys[part.words] for part in grammar.parts])
