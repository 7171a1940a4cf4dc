"""llguidance."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import accumulate

import llguidance
import numpy as np
from llguidance import LLExecutor, LLMatcher, LLTokenizer

from structured_output.backends.guidance.footprint import Footprint
from structured_output.backends.guidance.source import GuidanceAbilities, lark_for
from structured_output.backends.interface import (
    DeadEndError,
    EngineError,
    Lark,
    Rules,
    Source,
    engine_width,
)
from structured_output.errors import UnsupportedError
from structured_output.pacing import checkpoint
from structured_output.tokens.vocabulary import Vocabulary, Words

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
_SLOW_SOURCE = 20_000
_MIN_BATCH = 4
_MIN_CONSUME_BATCH = 16


class GuidanceMatcher:
    __slots__ = ("_footprint", "_masked_depth", "_start", "_tokens", "native")

    def __init__(self, native: LLMatcher, start: LLMatcher, footprint: Footprint) -> None:
        self.native = native
        self._start, self._footprint = start, footprint
        self._tokens: list[int] = []
        self._masked_depth = 0

    def consume(self, tokens: list[int]) -> None:
        if not self.for_consuming(tokens).consume_tokens(tokens):
            raise self.error()

    def rollback(self, count: int) -> None:
        del self._tokens[-count:]
        if not self.native.rollback(count):
            # A Lark grammar with `stop=` or `max_tokens=` cannot roll back.
            self.native = self._start.deep_copy()
            self.native.consume_tokens(self._tokens)
            self._masked_depth = 0

    def count_allowed(self, tokens: list[int]) -> int:
        count = self.native.validate_tokens(tokens)
        if count < len(tokens) and self.native.is_error():
            raise self.error()
        return count

    def is_complete(self) -> bool:
        return self.native.is_accepting()

    def is_sound(self) -> bool:
        return not self.native.is_error()

    def copy(self) -> GuidanceMatcher:
        twin = GuidanceMatcher(self.native.deep_copy(), self._start, self._footprint)
        twin._tokens, twin._masked_depth = self._tokens[:], self._masked_depth
        return twin

    def for_consuming(self, tokens: list[int]) -> LLMatcher:
        if self._masked_depth > len(self._tokens):
            # A rolled-back mask stays cached under a key that another path can reach. Replace it.
            self.for_masking().compute_bitmask()
        self._tokens += tokens
        if self._footprint.room:
            self._footprint.grow(len(tokens))
        return self.native

    def for_masking(self) -> LLMatcher:
        self._masked_depth = len(self._tokens)
        return self.native

    def error(self) -> EngineError:
        message = self.native.get_error()
        if "NoExtension" in message:
            return DeadEndError("the grammar has reached a dead end: no token can come next")
        # Past its first words, the message may quote the output.
        return EngineError(f"llguidance failed: {message.split(chr(10))[0].split(chr(34))[0][:120]}")


class GuidanceGrammar:
    def __init__(self, build: Callable[[], LLMatcher], footprint: Footprint, has_cheap_masks: bool) -> None:
        self._build, self._footprint, self.has_cheap_masks = build, footprint, has_cheap_masks
        self._start = build()

    @property
    def size(self) -> int:
        return self._footprint.size

    def watch_size(self, on_growth: Callable[[], None]) -> None:
        self._footprint.on_growth = on_growth

    def matcher(self, *, isolated: bool = False) -> GuidanceMatcher:
        if not isolated:
            return GuidanceMatcher(self._start.deep_copy(), self._start, self._footprint)
        # Copies share one lexer, and a limit reached in it breaks them all, later copies too.
        self._start, own = self._build(), self._build()
        return GuidanceMatcher(own.deep_copy(), own, self._footprint)


class GuidanceBackend:
    name = "guidance"

    def __init__(self, vocabulary: Vocabulary, threads: int) -> None:
        self._vocabulary = vocabulary
        self._words = (engine_width(vocabulary) + 31) // 32
        self._threads = threads
        self._tokenizer = _tokenizer(vocabulary, vocabulary.special)

    @cached_property
    def _spelling_tokenizer(self) -> LLTokenizer:
        checkpoint(slow=True)
        return _tokenizer(self._vocabulary, frozenset())

    @cached_property
    def _executor(self) -> LLExecutor:
        return LLExecutor(self._threads)

    def stop_threads(self) -> None:
        vars(self).pop("_executor", None)

    def abilities(self, *, last_resort: bool) -> GuidanceAbilities:
        return GuidanceAbilities()

    def compile(self, source: Source, *, spells_special: bool, last_resort: bool) -> GuidanceGrammar:
        text, terms = lark_for(source, last_resort=last_resort)
        # Free text and broad regexes cost a pass over the vocabulary; JSON strings do not.
        is_cheap = isinstance(source, Rules) and source.is_json
        # A Lark grammar has a syntax of its own for special tokens.
        is_spelled = spells_special and not isinstance(source, Lark)
        tokenizer = self._spelling_tokenizer if is_spelled else self._tokenizer
        checkpoint(slow=len(text) > _SLOW_SOURCE)
        return GuidanceGrammar(
            partial(_compile, tokenizer, f"{text}\n{_OPTIONS}\n"), Footprint(text, terms), is_cheap
        )

    def consume(self, matchers: Sequence[GuidanceMatcher], tokens: Sequence[list[int]]) -> None:
        singles = []
        for matcher, own in zip(matchers, tokens, strict=True):
            if len(own) == 1 and len(matchers) >= _MIN_CONSUME_BATCH:
                singles.append((matcher.for_consuming(own), own[0]))
            elif own:
                matcher.consume(own)
        if singles:
            self._executor.consume_token_par(singles)

    def fill(self, matchers: Sequence[GuidanceMatcher], drafts: Sequence[list[int]]) -> Words:
        return self._fill_windows(matchers, drafts) if any(drafts) else self._fill_roots(matchers)

    def _fill_roots(self, matchers: Sequence[GuidanceMatcher]) -> Words:
        rows = np.empty((len(matchers), self._words), dtype=np.uint32)
        address, size = rows.ctypes.data, 4 * self._words
        if len(matchers) >= _MIN_BATCH:
            jobs = [(matcher.for_masking(), index) for index, matcher in enumerate(matchers)]
            self._executor.unsafe_compute_mask_ptr(jobs, address, size, len(jobs))
        else:
            for index, matcher in enumerate(matchers):
                matcher.for_masking().unsafe_compute_mask_ptr(address + index * size, size)
        return rows

    def _fill_windows(self, matchers: Sequence[GuidanceMatcher], drafts: Sequence[list[int]]) -> Words:
        *firsts, count = accumulate((len(draft) + 1 for draft in drafts), initial=0)
        rows = np.zeros((count, self._words), dtype=np.uint32)
        buffer = rows.ctypes.data, 4 * self._words, count
        roots = [(matcher.for_masking(), first) for matcher, first in zip(matchers, firsts, strict=True)]
        windows = [(*root, draft) for root, draft in zip(roots, drafts, strict=True) if draft]
        self._executor.unsafe_compute_mask_ptr_with_draft_token(windows, *buffer)
        # This fills the windows with no draft, and replaces the cached mask that the others rolled back past.
        self._executor.unsafe_compute_mask_ptr(roots, *buffer)
        return rows


def _compile(tokenizer: LLTokenizer, text: str) -> LLMatcher:
    matcher = LLMatcher(tokenizer, LLMatcher.grammar_from_lark(text), log_level=0, limits=_LIMITS)
    if matcher.is_error():
        raise UnsupportedError(f"llguidance refuses the grammar: {matcher.get_error().splitlines()[0][:200]}")
    return matcher


class _TokenTable:
    """The shape that llguidance's TokenizerWrapper reads."""

    bos_token_id = None

    def __init__(self, vocabulary: Vocabulary, special: frozenset[int]) -> None:
        padding = [b""] * (engine_width(vocabulary) - vocabulary.size - 1)
        # A leading 0xFF marks a special token, and is never part of UTF-8 text.
        texts = [b"" if text[:1] == b"\xff" else text for text in vocabulary.tokens]
        self.tokens = [*texts, b"<[end]>", *padding]
        self.eos_token_id = vocabulary.size
        self.special_token_ids = [*special, vocabulary.size]
        self._spellings = vocabulary.spellings

    def __call__(self, text: bytes) -> list[int]:
        return [token for token in self._spellings.spell(text) if token >= 0]


def _tokenizer(vocabulary: Vocabulary, special: frozenset[int]) -> LLTokenizer:
    return LLTokenizer(llguidance.TokenizerWrapper(_TokenTable(vocabulary, special)))
