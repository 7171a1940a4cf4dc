"""What is asked of each prompt in a call: the constraint, and how to sample."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypedDict

from structured_output.constraints.constraint import Constraint, KeyOrder
from structured_output.constraints.python_types import is_type
from structured_output.decoding.prompts import Prompt, prompt_tokens, tools_of
from structured_output.decoding.sampler import Sampling
from structured_output.errors import StructuredOutputError
from structured_output.step.request import Request

MAX_TOKENS = 512


class _SamplingOptions(TypedDict, total=False):
    temperature: float
    top_k: int
    top_p: float
    seed: int | None


class _SchemaOptions(TypedDict, total=False):
    strict: bool
    closed_objects: bool | None
    key_order: KeyOrder
    require_all: bool
    infer_types: bool
    max_whitespace: int
    max_digits: int


class Options(_SamplingOptions, _SchemaOptions, total=False):
    max_tokens: int | None
    finish_within_budget: bool
    thinking_budget: int | None
    raw: bool
    template_options: Mapping[str, Any]


class Question:
    def __init__(self, output: Any, options: Options) -> None:
        if unknown := sorted(options.keys() - Options.__optional_keys__):
            known = ", ".join(sorted(Options.__optional_keys__))
            raise StructuredOutputError(f"unknown option {unknown[0]!r}; the options are {known}")
        self.constraint = _constraint(output, _among(options, _SchemaOptions))
        self.sampling = Sampling(**_among(options, _SamplingOptions))
        self.thinks = options.get("thinking_budget") is not None
        self.options = options
        self._tools = tools_of(self.constraint)
        self._request("", [])  # A wrong option is the call's fault, not a prompt's.

    def request(self, request_id: str, tokenizer: Any, prompt: Prompt) -> Request:
        raw, switches = self.options.get("raw", False), self.options.get("template_options")
        tokens = prompt_tokens(tokenizer, prompt, raw=raw, tools=self._tools, template_options=switches)
        return self._request(request_id, tokens)

    def _request(self, request_id: str, tokens: list[int]) -> Request:
        options = self.options
        return Request(
            request_id,
            tokens,
            self.constraint,
            thinking_budget=options.get("thinking_budget"),
            max_tokens=options.get("max_tokens", MAX_TOKENS),
            finish_within_budget=options.get("finish_within_budget", False),
            reasoner_kwargs=options.get("template_options"),
        )


def _among(options: Options, group: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name in group.__optional_keys__}


def _constraint(output: Any, options: dict[str, Any]) -> Constraint | None:
    if output is None or isinstance(output, Constraint):
        if options:
            raise StructuredOutputError(
                f"{next(iter(options))} goes with a type or a schema; a Constraint has its own options"
            )
        return output
    if is_type(output) or isinstance(output, Mapping):
        return Constraint(json=output, **options)
    if isinstance(output, str) and output.lstrip().startswith("{"):
        return Constraint(json=output, **options)
    raise StructuredOutputError(
        f"the output must be a type, a schema or a Constraint, not a {type(output).__name__}; "
        "for a regex pass Constraint(regex=...), and for a list of choices call choose"
    )
