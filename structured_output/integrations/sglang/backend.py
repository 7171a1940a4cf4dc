"""Turns SGLang's options and a request's text into a compiled grammar."""

from __future__ import annotations

import json
import logging
from collections.abc import Iterable
from math import inf
from typing import Any

import sglang
from sglang.srt.constrained.base_grammar_backend import BaseGrammarBackend, InvalidGrammarObject
from sglang.srt.constrained.reasoner_grammar_backend import ReasonerGrammarBackend
from sglang.srt.constrained.xgrammar_backend import XGrammarGrammarBackend
from sglang.srt.parser.reasoning_parser import ReasoningParser
from sglang.srt.runtime_context import get_parallel, get_serving

from structured_output.constraints.constraint import Constraint
from structured_output.errors import StructuredOutputError, whole_number
from structured_output.integrations.sglang.grammar import Grammar
from structured_output.integrations.sglang.tokenizers import readable
from structured_output.limits import Limits
from structured_output.manager import StructuredOutputManager
from structured_output.step.request import Request

TESTED_VERSION = "1.0.1"
_AS_XGRAMMAR: dict[str, Any] = {"closed_objects": True, "infer_types": True}

logger = logging.getLogger(__name__)


class Backend(BaseGrammarBackend):
    """SGLang calls the `dispatch` methods on its own threads, and caches what they return.

    Objects are closed and types are inferred, as on SGLang's default backend.
    """

    # SGLang's reasoning wrapper narrows rows with these, also for requests that have no grammar.
    is_support_token_filter = True
    set_token_filter = staticmethod(XGrammarGrammarBackend.set_token_filter)
    allocate_vocab_mask = staticmethod(Grammar.allocate_vocab_mask)
    move_vocab_mask = staticmethod(Grammar.move_vocab_mask)
    apply_vocab_mask = staticmethod(Grammar.apply_vocab_mask)

    def __init__(self, manager: StructuredOutputManager | str, json_options: dict[str, Any]) -> None:
        """In the place of a manager, it takes the reason why there is none."""
        super().__init__()
        self.manager, self._json_options = manager, json_options

    def dispatch_json(self, key_string: str) -> Any:
        schema = "{}" if key_string == "$$ANY$$" else key_string
        return self._compile(Constraint(json=schema, **_AS_XGRAMMAR, **self._json_options))

    def dispatch_regex(self, key_string: str) -> Any:
        return self._compile(Constraint(regex=key_string))

    def dispatch_ebnf(self, key_string: str) -> Any:
        return self._compile(Constraint(grammar=key_string))

    def dispatch_structural_tag(self, key_string: str) -> Any:
        return self._compile(Constraint(structural_tag=_in_long_form(key_string), **_AS_XGRAMMAR))

    def _compile(self, constraint: Constraint) -> Any:
        if isinstance(self.manager, str):
            return InvalidGrammarObject(self.manager)
        start = Request("start", (), constraint)
        self.manager.grammar_init(start)
        self.manager.wait(start)
        if start.error is None:
            return Grammar(self.manager, start)
        if start.error.kind == "constraint":
            return InvalidGrammarObject(str(start.error))
        # SGLang caches an invalid grammar but no exception, and a timeout may not happen again.
        raise StructuredOutputError(str(start.error), kind=start.error.kind)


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
        manager = StructuredOutputManager(
            readable(tokenizer), vocab_size, eos_token_ids=eos_token_ids, limits=limits
        )
    except StructuredOutputError as error:
        manager = str(error)  # Free requests need no manager.
        logger.warning("Requests for structured output will fail: %s", error)
    else:
        logger.info("Structured outputs are served by structured-output.")
    return _with_reasoning(Backend(manager, json_options), tokenizer, get_serving())


def _json_options(serving: Any) -> dict[str, Any]:
    if serving.constrained_json_whitespace_pattern is not None:
        raise StructuredOutputError(
            "structured-output does not take --constrained-json-whitespace-pattern; "
            "use --constrained-json-max-whitespace-cnt"
        )
    if serving.constrained_json_disable_any_whitespace:
        return {"max_whitespace": 0}
    if (count := serving.constrained_json_max_whitespace_cnt) is not None:
        return {"max_whitespace": whole_number("--constrained-json-max-whitespace-cnt", count, most=10_000)}
    return {}


def _with_reasoning(backend: Backend, tokenizer: Any, serving: Any) -> Any:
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
