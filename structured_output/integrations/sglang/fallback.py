"""SGLang's own xgrammar backend, for the requests that we cannot serve."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from threading import Lock
from typing import Any

from sglang.srt.constrained.base_grammar_backend import InvalidGrammarObject
from sglang.srt.constrained.xgrammar_backend import XGrammarGrammarBackend

from structured_output.integrations.stock.deep_stack import on_a_deep_stack

Key = tuple[str, str]
"""SGLang's name for a kind of constraint, and the constraint's text."""


class SglangFallback:
    """It builds nothing until a request needs it."""

    def __init__(self, tokenizer: Any, vocab_size: int, eos_token_ids: Iterable[int], serving: Any) -> None:
        self._arguments = {
            "tokenizer": tokenizer,
            "vocab_size": vocab_size,
            "model_eos_token_ids": list(eos_token_ids) or None,
            "any_whitespace": not serving.constrained_json_disable_any_whitespace,
            "max_whitespace_cnt": serving.constrained_json_max_whitespace_cnt,
        }
        self._stock: Any = None
        self._lock = Lock()
        self.framing_tokens: Sequence[int] = ()

    def compile(self, key: Key, frame: Callable[[Any], Any] | None = None) -> Any:
        """A grammar of SGLang's, or an `InvalidGrammarObject`."""

        def compile_text() -> Any:
            stock = self._backend()
            grammar = stock._init_value_dispatch(key, False)
            if frame is None or isinstance(grammar, InvalidGrammarObject):
                return grammar
            return stock.compile_framed_grammar(grammar, frame)

        try:
            return on_a_deep_stack(compile_text, len(key[1]))
        except Exception as error:
            return InvalidGrammarObject(str(error))

    def reset(self) -> None:
        if self._stock is not None:
            self._stock.reset()

    def _backend(self) -> Any:
        with self._lock:
            if self._stock is None:
                stock = XGrammarGrammarBackend(**self._arguments)
                if self.framing_tokens:
                    stock.reserve_framing_tokens(self.framing_tokens)
                self._stock = stock
            return self._stock
