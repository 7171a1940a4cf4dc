"""xgrammar."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
import xgrammar

from structured_output.backends.interface import EngineError, engine_width
from structured_output.backends.xgrammar.source import XgrammarText
from structured_output.errors import UnsupportedError
from structured_output.tokens.vocabulary import ModelVocabulary, Words

_CACHE_BYTES = 64 << 20
_MAX_EAGER_TOKENS = 40_000_000
_MAX_EAGER_SOURCE = 500_000


class XgrammarParser:
    __slots__ = ("_matcher", "_words")

    def __init__(self, matcher: Any, words: int) -> None:
        self._matcher = matcher
        self._words = words

    def consume(self, tokens: list[int]) -> None:
        if not all(map(self._matcher.accept_token, tokens)):
            raise EngineError("xgrammar refused a token that its grammar allows")

    def rollback(self, count: int) -> None:
        self._matcher.rollback(count)

    def allows(self, token: int) -> bool:
        if is_allowed := bool(self._matcher.accept_token(token)):
            self._matcher.rollback(1)
        return is_allowed

    def mask(self) -> Words:
        rows = np.empty((1, self._words), dtype=np.int32)
        try:
            self._matcher.fill_next_token_bitmask(rows, 0)
        except RuntimeError as error:
            raise EngineError(f"xgrammar failed: {str(error)[:120]}") from None
        return rows.view(np.uint32).ravel()

    def is_complete(self) -> bool:
        return bool(self._matcher.is_completed())

    def copy(self) -> XgrammarParser:
        return XgrammarParser(self._matcher.fork(), self._words)


class XgrammarGrammar:
    def __init__(self, compiled: Any, words: int) -> None:
        self._compiled = compiled
        self._words = words
        self.size: int = 100_000 + compiled.memory_size_bytes

    def watch_size(self, on_growth: Callable[[], None]) -> None:
        """It does not grow."""

    def parser(self, *, isolated: bool) -> XgrammarParser:
        return XgrammarParser(xgrammar.GrammarMatcher(self._compiled), self._words)


class Xgrammar:
    def __init__(self, vocabulary: ModelVocabulary) -> None:
        width = engine_width(vocabulary)
        self._words = (width + 31) // 32
        # Special tokens keep their spelling; those that a grammar does not name are banned above.
        tokens = [*vocabulary.tokens, b"\xff"]
        table = xgrammar.TokenizerInfo(tokens, vocab_size=width, stop_token_ids=[vocabulary.size])
        compiler = partial(xgrammar.GrammarCompiler, table, max_threads=1, cache_limit_bytes=_CACHE_BYTES)
        self._eager = compiler()
        # xgrammar 0.2.8, which vLLM 0.34 pins, computes every table at once.
        can_be_lazy = "enable_dynamic_compilation" in signature(xgrammar.GrammarCompiler.__init__).parameters
        self._lazy = compiler(enable_dynamic_compilation=True) if can_be_lazy else self._eager

    def compile(self, text: XgrammarText, *, spells_special: bool) -> XgrammarGrammar:
        try:
            return XgrammarGrammar(self._compile(text), self._words)
        except RuntimeError as error:
            message = str(error)
        except UnicodeDecodeError as error:  # Its message quotes the first byte of a longer character.
            message = error.object.decode(errors="replace")
        message = re.sub(r"^\[[\d:]+\] \S+: ", "", message.strip().splitlines()[0])
        raise UnsupportedError(f"xgrammar refuses the grammar: {message[:200]}")

    def _compile(self, source: XgrammarText) -> Any:
        """A compile cannot be stopped, so a grammar that may be large computes its tables on first use."""
        syntax, text, wide_states = source
        if syntax == "lark":
            return self._lazy.compile_lark(text)
        if syntax == "tag":
            return self._lazy.compile_structural_tag(text)
        is_small = wide_states * 32 * self._words <= _MAX_EAGER_TOKENS and len(text) <= _MAX_EAGER_SOURCE
        return (self._eager if is_small else self._lazy).compile_grammar(text)
