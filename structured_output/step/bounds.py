"""How much one token can add to what a grammar still needs. It is worked out once, on the compile pool."""

from __future__ import annotations

from typing import NamedTuple
from weakref import WeakKeyDictionary

from structured_output.compiling.program import Program
from structured_output.language.debts import Debts, debts_of
from structured_output.language.endings import sequence_text
from structured_output.language.members import Members
from structured_output.language.rules import Rule, Symbol, reachable
from structured_output.language.search import TooLargeError
from structured_output.pacing import checkpoint
from structured_output.tokens.vocabulary import Vocabulary

JUMP_MARGIN = 32


class Bounds(NamedTuple):
    debts: Debts
    rough_jump: float
    """In characters."""
    jump: float
    """In tokens."""


_known: WeakKeyDictionary[Program, Bounds] = WeakKeyDictionary()


def has_bounds(program: Program) -> bool:
    return program in _known


def bounds_of(program: Program, vocabulary: Vocabulary) -> Bounds:
    if program not in _known:
        debts = debts_of(program.root) if program.root else Debts(0, 0, 0)
        options = _options(program.root) if program.root else []
        characters = max(map(_characters, options), default=0)
        tokens = max((_tokens(option, vocabulary) for option in options), default=0)
        # One token may enter a rule, and one inside it.
        margin = max(JUMP_MARGIN, debts.in_term)
        _known[program] = Bounds(debts, 2 * characters + margin, 2 * tokens + margin)
    return _known[program]


def _options(root: Rule) -> list[tuple[Symbol, ...]]:
    options = [option for rule in reachable(root) for option in rule.options]
    layouts = [symbol.layout for option in options for symbol in option if isinstance(symbol, Members)]
    return options + [key.symbols for layout in layouts for key in layout.keys]


def _characters(option: tuple[Symbol, ...]) -> float:
    return sum(symbol.shortest for symbol in option)


def _tokens(option: tuple[Symbol, ...], vocabulary: Vocabulary) -> float:
    checkpoint()
    try:
        return len(vocabulary.spellings.spell((sequence_text(option) or "").encode()))
    except (TooLargeError, RecursionError):
        return _characters(option)
