"""A GGUF model that answers in a type, a schema or a constraint."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from contextlib import closing
from inspect import signature
from numbers import Real
from os import PathLike, fspath
from threading import RLock
from typing import Any, Self, TypedDict, TypeVar, Unpack, overload

from structured_output.asking.answer import Answer
from structured_output.asking.choice_list import choices_of
from structured_output.asking.form import form_of
from structured_output.asking.outputs import SchemaOptions, among, check_names, constraint_for
from structured_output.asking.prompts import Prompt, prompt_tokens, tools_of
from structured_output.asking.starting import check_start, reasoner_named
from structured_output.asking.values import Steps, Values
from structured_output.errors import StructuredOutputError, whole_number
from structured_output.integrations.llama_cpp.prompter import GgufPrompter
from structured_output.integrations.llama_cpp.run import LlamaRun
from structured_output.manager import StructuredOutputManager
from structured_output.packages import require
from structured_output.step.request import Request

T = TypeVar("T")

_CONTEXT_LENGTH = 4096  # llama-cpp-python's own default is 512.
_LARGEST_SEED = 2**32 - 2  # To llama.cpp, the next one means a random seed.


class _LlamaSampling(TypedDict, total=False):
    top_k: int
    top_p: float
    min_p: float
    typical_p: float
    repeat_penalty: float
    frequency_penalty: float
    presence_penalty: float


class LlamaOptions(_LlamaSampling, SchemaOptions, total=False):
    temperature: float
    seed: int | None
    describe: bool
    max_tokens: int | None
    finish_within_budget: bool
    thinking_budget: int | None
    raw: bool
    template_options: Mapping[str, Any]


class StructuredLlama:
    """Takes a `Llama`, or the path of a GGUF file with any keywords for `Llama`."""

    def __init__(
        self,
        model: Any,
        *,
        reasoner: str | Callable[..., Any] | None = None,
        backend: str = "auto",
        num_drafts: int = 0,
        **llama_options: Any,
    ) -> None:
        require("StructuredLlama", "llama_cpp")
        reasoner_cls = reasoner_named(reasoner) if isinstance(reasoner, str) else reasoner
        self._num_drafts = whole_number("num_drafts", num_drafts)
        self.llama = _llama_for(model, llama_options, has_drafts=num_drafts > 0)
        self._owns_llama = self.llama is not model
        if num_drafts >= self.llama.n_batch:  # Only the logits of a step's last batch can be sampled.
            raise StructuredOutputError(f"num_drafts must be below n_batch, which is {self.llama.n_batch}")
        self.manager = StructuredOutputManager(self.llama, backend=backend, reasoner_cls=reasoner_cls)
        self._prompter = GgufPrompter(self.llama)
        self._lock = RLock()
        self._latest: LlamaRun | None = None
        """A `Llama` has one context, so a new run ends the one before."""
        self._is_closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """A `Llama` that was passed in stays open."""
        with self._lock:
            self._is_closed = True
            self.manager.close()
            if self._owns_llama:
                self.llama.close()

    @overload
    def ask(self, prompt: Prompt, output: None = None, **options: Unpack[LlamaOptions]) -> Answer[str]: ...
    @overload
    def ask(self, prompt: Prompt, output: type[T], **options: Unpack[LlamaOptions]) -> Answer[T]: ...
    @overload
    def ask(self, prompt: Prompt, output: object, **options: Unpack[LlamaOptions]) -> Answer[Any]: ...

    def ask(self, prompt: Prompt, output: object = None, **options: Unpack[LlamaOptions]) -> Answer[Any]:
        """`output` is a type, a JSON schema or a `Constraint`. None asks for free text."""
        with self._lock, closing(self._start(prompt, output, options)) as run:
            while (answer := run.step()) is None:
                pass
            return answer

    def stream(self, prompt: Prompt, output: object = None, **options: Unpack[LlamaOptions]) -> Values:
        """The value as it grows. Only the last is checked, and is an instance if `output` is a type."""
        with self._lock:
            return Values(self._steps(self._start(prompt, output, options)), self.manager)

    def _steps(self, run: LlamaRun) -> Steps:
        with closing(run):
            while (answer := self._step_of_stream(run)) is None:
                yield run.request
        yield answer

    def _step_of_stream(self, run: LlamaRun) -> Answer[Any] | None:
        with self._lock:
            self._check_open()
            if run is not self._latest:
                raise StructuredOutputError("a later call has taken the model's context from this stream")
            return run.step()

    def _check_open(self) -> None:
        if self._is_closed or self.llama.model is None:  # llama.cpp would read freed memory.
            raise StructuredOutputError("the model is closed")

    def _start(self, prompt: Prompt, output: object, options: LlamaOptions) -> LlamaRun:
        self._check_open()
        check_names(options, LlamaOptions)
        if options.get("thinking_budget") is not None and self.manager.reasoner_cls is None:
            raise StructuredOutputError(
                'thinking_budget needs a reasoner, such as StructuredLlama(path, reasoner="auto")'
            )
        sampling = _sampling(options)
        if (seed := options.get("seed")) is not None:
            seed = whole_number("seed", seed, 0, _LARGEST_SEED)
        constraint = constraint_for(output, options)
        tokens = prompt_tokens(
            self._prompter,
            prompt,
            raw=options.get("raw", False),
            form=form_of(constraint, choices_of(constraint)) if options.get("describe", True) else "",
            tools=tools_of(constraint),
            template_options=options.get("template_options"),
        )
        max_tokens, steers = options.get("max_tokens"), options.get("finish_within_budget", False)
        limit = self._limit(len(tokens), max_tokens)
        request = Request(
            "llama",
            tokens,
            constraint,
            thinking_budget=options.get("thinking_budget"),
            max_tokens=limit if steers else max_tokens,
            finish_within_budget=steers,
            reasoner_kwargs=options.get("template_options"),
        )
        check_start(self.manager, request)
        self._latest = LlamaRun(
            self.llama,
            self.manager,
            request,
            limit=limit,
            num_drafts=self._num_drafts,
            seed=seed,
            sampling=sampling,
        )
        return self._latest

    def _limit(self, prompt_length: int, max_tokens: int | None) -> int:
        """The most tokens that the output may have."""
        context_length = len(self.llama.input_ids)  # `n_ctx()` is rounded up, past what `Llama` can store.
        if not prompt_length:
            raise StructuredOutputError("the prompt is empty")
        if prompt_length >= context_length:
            raise StructuredOutputError(
                f"the prompt has {prompt_length} tokens, and the context holds {context_length}; raise n_ctx"
            )
        room = context_length - prompt_length
        return room if max_tokens is None else min(room, whole_number("max_tokens", max_tokens, 1))


def _llama_for(model: Any, options: dict[str, Any], *, has_drafts: bool) -> Any:
    from llama_cpp import Llama, llama_model_is_recurrent

    if isinstance(model, Llama):
        if options:
            raise StructuredOutputError(f"{next(iter(options))} goes with a path; this Llama is already made")
        llama = model
    elif isinstance(model, str | PathLike):
        # `Llama` drops a keyword that it does not know, and only its own chats read the last two.
        known = signature(Llama).parameters.keys() - {"kwargs", "chat_format", "chat_handler"}
        if unknown := sorted(options.keys() - known):
            raise StructuredOutputError(f"{unknown[0]} is no option of StructuredLlama, or of its Llama")
        keeps_logits = has_drafts or options.get("draft_model") is not None
        defaults = {"n_ctx": _CONTEXT_LENGTH, "verbose": False, "logits_all": keeps_logits}
        try:
            llama = Llama(fspath(model), **defaults | options)
        except ValueError as error:
            raise StructuredOutputError(f"cannot load {fspath(model)!r}: {error}") from error
    else:
        raise StructuredOutputError(f"pass the path of a GGUF file or a Llama, not a {type(model).__name__}")
    if has_drafts and not (llama._logits_all and len(llama.scores) == len(llama.input_ids)):
        raise StructuredOutputError("drafts need a Llama that was made with logits_all=True")
    # `generate` does not notice that such a model cannot take back a refused draft.
    if has_drafts and (llama_model_is_recurrent(llama.model) or getattr(llama, "_is_hybrid", False)):
        raise StructuredOutputError("drafts do not work with a recurrent or hybrid model; pass num_drafts=0")
    return llama


def _sampling(options: LlamaOptions) -> dict[str, Any]:
    """The keywords for `Llama.generate`. llama.cpp checks none of them."""
    given = {"temperature": options.get("temperature", 0.0), **among(options, _LlamaSampling)}
    for name, value in given.items():
        if not (isinstance(value, Real) and math.isfinite(value)):
            raise StructuredOutputError(f"{name} must be a finite number, not {value!r}")
    if given["temperature"] < 0:
        raise StructuredOutputError(f"temperature must be at least 0, not {given['temperature']}")
    if "top_k" in given:
        given["top_k"] = whole_number("top_k", given["top_k"], 0, 2**31 - 1)
    given["temp"] = given.pop("temperature")
    return given
