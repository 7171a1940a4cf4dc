"""xgrammar."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import takewhile
from typing import Any

import numpy as np
import xgrammar
from numpy.typing import NDArray

from structured_output.backends.interface import EngineError, Fitted, Lark, NativeTag, Source, engine_width
from structured_output.backends.xgrammar.ebnf_text import write_ebnf
from structured_output.backends.xgrammar.members import fit_members
from structured_output.errors import UnsupportedError
from structured_output.language.lowering import MAX_STATES
from structured_output.language.members import Layout
from structured_output.language.search import TooLargeError, automaton
from structured_output.language.terms import Term
from structured_output.pacing import checkpoint
from structured_output.tokens.vocabulary import Vocabulary, Words

_CACHE_BYTES = 64 << 20
_MAX_EAGER_TOKENS = 40_000_000
_MAX_EAGER_SOURCE = 500_000
_MIN_BATCH = 128  # The batch call starts its threads anew each time.
_REFUSED = "xgrammar refused a token that its grammar allows"


class XgrammarMatcher:
    __slots__ = ("native",)

    def __init__(self, native: Any) -> None:
        self.native = native

    def consume(self, tokens: list[int]) -> None:
        if not all(map(self.native.accept_token, tokens)):
            raise EngineError(_REFUSED)

    def rollback(self, count: int) -> None:
        self.native.rollback(count)

    def count_allowed(self, tokens: list[int]) -> int:
        count = sum(1 for _ in takewhile(self.native.accept_token, tokens))
        if count:
            self.native.rollback(count)
        return count

    def is_sound(self) -> bool:
        return True  # xgrammar raises instead.

    def error(self) -> EngineError:
        return EngineError("xgrammar failed")

    def is_complete(self) -> bool:
        return bool(self.native.is_completed())

    def copy(self) -> XgrammarMatcher:
        return XgrammarMatcher(self.native.fork())


class XgrammarGrammar:
    def __init__(self, native: Any, *, has_cheap_masks: bool = False) -> None:
        self._native, self.has_cheap_masks = native, has_cheap_masks
        self.size: int = 100_000 + native.memory_size_bytes

    def watch_size(self, on_growth: Callable[[], None]) -> None:
        """It does not grow."""

    def matcher(self, *, isolated: bool = False) -> XgrammarMatcher:
        return XgrammarMatcher(xgrammar.GrammarMatcher(self._native))


class XgrammarAbilities:
    name = "xgrammar"

    def __init__(self, *, last_resort: bool) -> None:
        self._last_resort = last_resort

    def can_match(self, term: Term) -> bool:
        return term.plain or _has_small_automaton(term)

    def tells_apart(self, repeated: Term, last: Term) -> bool:
        return True  # It has no lexer.

    def fit_members(self, layout: Layout) -> Fitted:
        return fit_members(layout, last_resort=self._last_resort)


class XgrammarBackend:
    name = "xgrammar"

    def __init__(self, vocabulary: Vocabulary, threads: int) -> None:
        width = engine_width(vocabulary)
        self._words, self._end = (width + 31) // 32, vocabulary.size
        self._batch = xgrammar.BatchGrammarMatcher(threads) if threads > 1 else None
        # Special tokens keep their spelling; those that a grammar does not name are banned above.
        tokens = [*vocabulary.tokens, b"\xff"]
        table = xgrammar.TokenizerInfo(tokens, vocab_size=width, stop_token_ids=[vocabulary.size])
        self._eager, self._lazy = (
            xgrammar.GrammarCompiler(
                table, max_threads=1, cache_limit_bytes=_CACHE_BYTES, enable_dynamic_compilation=lazy
            )
            for lazy in (False, True)
        )

    def stop_threads(self) -> None:
        """Its threads last only for one call."""

    def abilities(self, *, last_resort: bool) -> XgrammarAbilities:
        return XgrammarAbilities(last_resort=last_resort)

    def compile(self, source: Source, *, spells_special: bool, last_resort: bool) -> XgrammarGrammar:
        try:
            return self._compile(source)
        except TooLargeError:
            raise UnsupportedError("the constraint has too many states for xgrammar") from None
        except RuntimeError as error:
            message = re.sub(r"^\[[\d:]+\] \S+: ", "", str(error).strip().splitlines()[0])
            raise UnsupportedError(f"xgrammar refuses the grammar: {message[:200]}") from None

    def _compile(self, source: Source) -> XgrammarGrammar:
        """A compile cannot be stopped, so a grammar that may be large computes its tables on first use."""
        if isinstance(source, Lark):
            checkpoint(slow=True)
            return XgrammarGrammar(self._lazy.compile_lark(source.text))
        if isinstance(source, NativeTag):
            for part, rule in source.parts:
                part.clear()
                part.update(type="grammar", grammar=write_ebnf(rule).text)
            checkpoint(slow=True)
            tag = json.dumps({"type": "structural_tag", **source.tag})
            return XgrammarGrammar(self._lazy.compile_structural_tag(tag))
        text, wide_states = write_ebnf(source.root, is_json=source.is_json)
        checkpoint(slow=True)
        is_small = wide_states * 32 * self._words <= _MAX_EAGER_TOKENS and len(text) <= _MAX_EAGER_SOURCE
        compiled = (self._eager if is_small else self._lazy).compile_grammar(text)
        return XgrammarGrammar(compiled, has_cheap_masks=source.is_json)

    def consume(self, matchers: Sequence[XgrammarMatcher], tokens: Sequence[list[int]]) -> None:
        for matcher, own in zip(matchers, tokens, strict=True):
            matcher.consume(own)

    def fill(self, matchers: Sequence[XgrammarMatcher], drafts: Sequence[list[int]]) -> Words:
        return self._fill_windows(matchers, drafts) if any(drafts) else self._fill_roots(matchers)

    def _fill_roots(self, matchers: Sequence[XgrammarMatcher]) -> Words:
        rows = np.empty((len(matchers), self._words), dtype=np.int32)
        try:
            if self._batch is not None and len(matchers) >= _MIN_BATCH:
                self._batch.batch_fill_next_token_bitmask([matcher.native for matcher in matchers], rows)
            else:
                for index, matcher in enumerate(matchers):
                    matcher.native.fill_next_token_bitmask(rows, index)
        except RuntimeError as error:
            raise EngineError(f"xgrammar failed: {str(error)[:120]}") from None
        return self._with_ends(rows, [matcher.native.is_completed() for matcher in matchers])

    def _fill_windows(self, matchers: Sequence[XgrammarMatcher], drafts: Sequence[list[int]]) -> Words:
        rows = np.empty((len(drafts) + sum(map(len, drafts)), self._words), dtype=np.int32)
        complete: list[bool] = []
        try:
            for matcher, draft in zip(matchers, drafts, strict=True):
                native = matcher.native
                for token in (*draft, None):
                    native.fill_next_token_bitmask(rows, len(complete))
                    complete.append(native.is_completed())
                    if token is not None and not native.accept_token(token):
                        raise EngineError(_REFUSED)
                if draft:
                    matcher.rollback(len(draft))
        except RuntimeError as error:
            raise EngineError(f"xgrammar failed: {str(error)[:120]}") from None
        return self._with_ends(rows, complete)

    def _with_ends(self, rows: NDArray[np.int32], complete: list[bool]) -> Words:
        """xgrammar also sets its EOS bit wherever that token would do as text, so the bit is written anew."""
        words, (word, bit) = rows.view(np.uint32), divmod(self._end, 32)
        words[:, word] = words[:, word] & ~np.uint32(1 << bit) | np.array(complete, dtype=np.uint32) << bit
        return words


@lru_cache(maxsize=1024)
def _has_small_automaton(term: Term) -> bool:
    try:
        automaton(term, MAX_STATES)
    except TooLargeError:
        return False
    return True
