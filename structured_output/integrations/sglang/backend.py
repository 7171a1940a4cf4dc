"""Turns SGLang's options and a request's text into a compiled grammar."""

from __future__ import annotations

import json
import logging
import os
from collections.abc import Callable, Iterable, Sequence
from math import inf
from typing import Any

import sglang
from sglang.srt.constrained.base_grammar_backend import BaseGrammarBackend, InvalidGrammarObject
from sglang.srt.constrained.reasoner_grammar_backend import ReasonerGrammarBackend
from sglang.srt.constrained.xgrammar_backend import XGrammarGrammarBackend
from sglang.srt.parser.reasoning_parser import ReasoningParser
from sglang.srt.runtime_context import get_parallel, get_serving

from structured_output.constraint import Constraint
from structured_output.errors import StructuredOutputError, whole_number
from structured_output.integrations.sglang.fallback import Key, SglangFallback
from structured_output.integrations.sglang.grammar import SglangGrammar
from structured_output.integrations.stock.handover import is_guard, reason_to_hand_over
from structured_output.integrations.stock.meaning import like_stock
from structured_output.limits import Limits
from structured_output.manager import StructuredOutputManager
from structured_output.step.request import Request

TESTED_VERSION = "1.0.1"
LENIENT = "STRUCTURED_OUTPUT_LENIENT"
_ANY_JSON = '{"type": ["object", "array"]}'  # As in xgrammar's built-in grammar.
_MOST_WHITESPACE = 10_000

logger = logging.getLogger(__name__)


class SglangBackend(BaseGrammarBackend):
    """SGLang calls the `dispatch` methods on its own threads, and caches what they return.

    A constraint is read as on SGLang's default backend, xgrammar. That backend serves what we refuse.
    """

    # SGLang's reasoning wrapper narrows rows with these, also for requests that have no grammar.
    is_support_token_filter = True
    set_token_filter = staticmethod(XGrammarGrammarBackend.set_token_filter)
    allocate_vocab_mask = staticmethod(SglangGrammar.allocate_vocab_mask)
    move_vocab_mask = staticmethod(SglangGrammar.move_vocab_mask)
    apply_vocab_mask = staticmethod(SglangGrammar.apply_vocab_mask)

    def __init__(
        self, manager: StructuredOutputManager | str, fallback: SglangFallback, json_options: dict[str, Any]
    ) -> None:
        """In the place of a manager, it takes the reason why there is none."""
        super().__init__()
        self.manager = manager
        self._fallback = fallback
        self._json_options = json_options
        self._is_lenient = is_switched_on(LENIENT, default=True)

    def dispatch_json(self, key_string: str) -> Any:
        if key_string == "$$ANY$$":
            return self._compile(("json", key_string), Constraint(json=_ANY_JSON))
        return self._compile(("json", key_string), Constraint(json=key_string), **self._json_options)

    def dispatch_regex(self, key_string: str) -> Any:
        return self._compile(("regex", key_string), Constraint(regex=key_string))

    def dispatch_ebnf(self, key_string: str) -> Any:
        return self._compile(("ebnf", key_string), Constraint(grammar=key_string))

    def dispatch_structural_tag(self, key_string: str) -> Any:
        written = Constraint(structural_tag=_in_long_form(key_string))
        return self._compile(("structural_tag", key_string), written)

    def reserve_framing_tokens(self, token_ids: Sequence[int]) -> None:
        self._fallback.framing_tokens = token_ids

    def compile_framed_grammar(self, grammar: Any, frame: Callable[[Any], Any]) -> Any:
        """A frame's tokens must not pass for text inside the answer, and our tags cannot say that."""
        return self._fallback.compile(grammar.key, frame)

    def reset(self) -> None:
        super().reset()
        self._fallback.reset()

    def _compile(self, key: Key, written: Constraint, **options: Any) -> Any:
        if isinstance(self.manager, str):
            return self._fall_back(key, self.manager) or InvalidGrammarObject(self.manager)
        start = Request("start", (), like_stock("xgrammar", written, options, is_lenient=self._is_lenient))
        self.manager.grammar_init(start)
        self.manager.wait(start)
        if (reason := reason_to_hand_over(start)) is not None:
            if is_guard(reason):
                # SGLang caches an invalid grammar but no exception, and a timeout may not happen again.
                raise StructuredOutputError(str(reason), kind=reason.kind)
            if (stock := self._fall_back(key, str(reason))) is not None:
                return stock
        return (
            SglangGrammar(self.manager, start, key)
            if start.error is None
            else InvalidGrammarObject(str(reason))
        )

    def _fall_back(self, key: Key, refusal: str) -> Any:
        """None if SGLang's own backend may not serve the request, or cannot."""
        if not self._is_lenient or isinstance(grammar := self._fallback.compile(key), InvalidGrammarObject):
            return None
        logger.warning("SGLang's own backend serves a constraint, with no final check: %s", refusal)
        grammar.key = key
        return grammar


def create_backend(tokenizer: Any, vocab_size: int, eos_token_ids: Iterable[int]) -> Any:
    if sglang.__version__.partition("+")[0] != TESTED_VERSION:
        logger.warning(
            "structured-output has been tested with SGLang %s only, and this is SGLang %s. It relies on "
            "SGLang's internals, so it may fail or give wrong masks.",
            TESTED_VERSION,
            sglang.__version__,
        )
    json_options = _json_options(get_serving())
    # Each rank runs a scheduler, so a clock must not fail a request on one of them alone.
    has_peers = get_parallel().tp_size > 1 or get_parallel().pp_size > 1
    limits = Limits(mask_seconds=inf) if has_peers else Limits()
    manager: StructuredOutputManager | str
    try:
        manager = StructuredOutputManager(tokenizer, vocab_size, eos_token_ids=eos_token_ids, limits=limits)
    except StructuredOutputError as error:
        manager = str(error)  # Free requests need no manager.
        logger.warning("structured-output cannot serve this model: %s", error)
    else:
        logger.info("Structured outputs are served by structured-output.")
    fallback = SglangFallback(tokenizer, vocab_size, eos_token_ids, get_serving())
    return _with_reasoning(SglangBackend(manager, fallback, json_options), tokenizer, get_serving())


def is_switched_on(variable: str, *, default: bool) -> bool:
    value = os.environ.get(variable) or str(int(default))
    if value not in ("0", "1"):
        raise StructuredOutputError(f"{variable} must be 1 or 0, not {value!r}")
    return value == "1"


def _json_options(serving: Any) -> dict[str, Any]:
    if serving.constrained_json_whitespace_pattern is not None:
        logger.warning(
            "--constrained-json-whitespace-pattern has no effect, as on the xgrammar backend; "
            "use --constrained-json-max-whitespace-cnt"
        )
    if serving.constrained_json_disable_any_whitespace:
        return {"separators": (", ", ": ")}
    if (count := serving.constrained_json_max_whitespace_cnt) is not None:
        count = whole_number("--constrained-json-max-whitespace-cnt", count)
        return {"max_whitespace": min(count, _MOST_WHITESPACE)}
    return {}


def _with_reasoning(backend: SglangBackend, tokenizer: Any, serving: Any) -> Any:
    """SGLang wraps only its own backends. Its wrapper ends reasoning where the response is split."""
    if not serving.reasoning_parser:
        return backend
    parser = ReasoningParser(model_type=serving.reasoning_parser, stream_reasoning=False, tokenizer=tokenizer)
    if not parser.detector.get_think_end_token_ids(tokenizer):
        return backend  # The scheduler has warned that it cannot find the end of the reasoning.
    return ReasonerGrammarBackend(backend, parser, tokenizer, serving.enable_strict_thinking)


def _in_long_form(text: str) -> str:
    """SGLang's tags may leave schemas out, and its short form may ask for `at_least_one` structure."""
    try:
        tag = json.loads(text)
        if "structures" in tag:
            tag = {"type": "structural_tag", "format": _triggered_tags(tag)}
        XGrammarGrammarBackend._sanitize_structural_format(tag["format"])
        return json.dumps(tag)
    except (ValueError, KeyError, TypeError, RecursionError):
        return text  # The compile will say what is wrong with it.


def _triggered_tags(short: dict[str, Any]) -> dict[str, Any]:
    tags = [
        {
            "type": "tag",
            "begin": structure["begin"],
            "content": {"type": "json_schema", "json_schema": structure.get("schema")},
            "end": structure["end"],
        }
        for structure in short["structures"]
    ]
    at_least_one = short.get("at_least_one", False)
    return {
        "type": "triggered_tags",
        "triggers": short["triggers"],
        "tags": tags,
        "at_least_one": at_least_one,
    }
