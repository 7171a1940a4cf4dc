"""llguidance."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial

import llguidance
import numpy as np
from llguidance import LLMatcher, LLTokenizer

from structured_output.backends.guidance.footprint import Footprint
from structured_output.backends.guidance.source import GuidanceText
from structured_output.backends.interface import DeadEndError, EngineError, engine_width
from structured_output.errors import UnsupportedError
from structured_output.tokens.vocabulary import ModelVocabulary, Words

# With forcing, masks insist on one tokenization and differ from what the matcher accepts.
_OPTIONS = '%llguidance {"no_forcing":true}'
_LIMITS = llguidance.LLParserLimits(
    max_items_in_row=50_000,
    step_max_items=2_000_000,
    initial_lexer_fuel=10_000_000,
    step_lexer_fuel=5_000_000,
    precompute_large_lexemes=False,
    verbose_errors=False,
)


class GuidanceParser:
    __slots__ = ("_footprint", "_masked_depth", "_matcher", "_start", "_tokens")

    def __init__(self, matcher: LLMatcher, start: LLMatcher, footprint: Footprint) -> None:
        self._matcher = matcher
        self._start = start
        self._footprint = footprint
        self._tokens: list[int] = []
        self._masked_depth = 0

    def consume(self, tokens: list[int]) -> None:
        if self._masked_depth > len(self._tokens):
            # A rolled-back mask stays cached under a key that another path can reach. Replace it.
            self.mask()
        self._tokens += tokens
        self._footprint.grow(len(tokens))
        if not self._matcher.consume_tokens(tokens):
            raise self._error()

    def rollback(self, count: int) -> None:
        del self._tokens[-count:]
        if not self._matcher.rollback(count):
            # A Lark grammar with `stop=` or `max_tokens=` cannot roll back.
            self._matcher = self._start.deep_copy()
            self._matcher.consume_tokens(self._tokens)
            self._masked_depth = 0

    def allows(self, token: int) -> bool:
        count = self._matcher.validate_tokens([token])
        if self._matcher.is_error():
            raise self._error()
        return count == 1

    def mask(self) -> Words:
        self._masked_depth = len(self._tokens)
        mask = self._matcher.compute_bitmask()
        if self._matcher.is_error():  # Its masks then look like a normal end.
            raise self._error()
        return np.frombuffer(mask, dtype=np.uint32)

    def is_complete(self) -> bool:
        return self._matcher.is_accepting()

    def copy(self) -> GuidanceParser:
        twin = GuidanceParser(self._matcher.deep_copy(), self._start, self._footprint)
        twin._tokens = self._tokens[:]
        twin._masked_depth = self._masked_depth
        return twin

    def _error(self) -> EngineError:
        message = self._matcher.get_error()
        if "NoExtension" in message:
            return DeadEndError("the grammar has reached a dead end: no token can come next")
        # Past its first words, the message may quote the output.
        return EngineError(f"llguidance failed: {message.split(chr(10))[0].split(chr(34))[0][:120]}")


class GuidanceGrammar:
    def __init__(self, build: Callable[[], LLMatcher], footprint: Footprint) -> None:
        self._build = build
        self._footprint = footprint
        self._start = build()

    @property
    def size(self) -> int:
        return self._footprint.size

    def watch_size(self, on_growth: Callable[[], None]) -> None:
        self._footprint.on_growth = on_growth

    def parser(self, *, isolated: bool) -> GuidanceParser:
        if not isolated:
            return GuidanceParser(self._start.deep_copy(), self._start, self._footprint)
        # Copies share one lexer, and a limit reached in it breaks them all, later copies too.
        self._start, own = self._build(), self._build()
        return GuidanceParser(own.deep_copy(), own, self._footprint)


class Guidance:
    def __init__(self, vocabulary: ModelVocabulary) -> None:
        self._vocabulary = vocabulary
        self._tokenizer = _tokenizer(vocabulary, vocabulary.special)

    @cached_property
    def _spelling_tokenizer(self) -> LLTokenizer:
        return _tokenizer(self._vocabulary, frozenset())

    def compile(self, text: GuidanceText, *, spells_special: bool) -> GuidanceGrammar:
        # A user's Lark has a syntax of its own for special tokens.
        tokenizer = self._spelling_tokenizer if spells_special and text.is_ours else self._tokenizer
        build = partial(_compile, tokenizer, f"{text.lark}\n{_OPTIONS}\n")
        return GuidanceGrammar(build, Footprint(text.lark, text.room))


def _compile(tokenizer: LLTokenizer, text: str) -> LLMatcher:
    matcher = LLMatcher(tokenizer, LLMatcher.grammar_from_lark(text), log_level=0, limits=_LIMITS)
    if matcher.is_error():
        raise UnsupportedError(f"llguidance refuses the grammar: {matcher.get_error().splitlines()[0][:200]}")
    return matcher


class _TokenTable:
    """The shape that llguidance's TokenizerWrapper reads."""

    bos_token_id = None

    def __init__(self, vocabulary: ModelVocabulary, special: frozenset[int]) -> None:
        padding = [b""] * (engine_width(vocabulary) - vocabulary.size - 1)
        # A leading 0xFF marks a special token, and is never part of UTF-8 text.
        texts = [b"" if text[:1] == b"\xff" else text for text in vocabulary.tokens]
        self.tokens = [*texts, b"<[end]>", *padding]
        self.eos_token_id = vocabulary.size
        self.special_token_ids = [*special, vocabulary.size]
        self._spellings = vocabulary.spellings

    def __call__(self, text: bytes) -> list[int]:
        return [token for token in self._spellings.spell(text) if token >= 0]


def _tokenizer(vocabulary: ModelVocabulary, special: frozenset[int]) -> LLTokenizer:
    return LLTokenizer(llguidance.TokenizerWrapper(_TokenTable(vocabulary, special)))
