"""The manager: what a scheduler calls."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from copy import copy
from dataclasses import replace
from math import inf
from numbers import Real
from time import perf_counter
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from structured_output._core import Core
from structured_output.backends import NAMES, Backends
from structured_output.compiling.compiler import Compiler
from structured_output.compiling.program import Builder
from structured_output.compiling.workers import start_workers
from structured_output.constraints.tools.kept_tools import KeptTools
from structured_output.errors import StructuredOutputError, whole_number
from structured_output.limits import Limits, as_count
from structured_output.masks import Masks
from structured_output.stats import Stats
from structured_output.step.batch import Step, StepMasks
from structured_output.step.drafts import Draft, DraftTree, as_draft
from structured_output.step.forced import forced_tokens
from structured_output.step.grammar import read_reasoning
from structured_output.step.output import Output, split_output
from structured_output.step.request import Request, Status, handle_of, start, state_of
from structured_output.step.services import Services
from structured_output.step.state import RequestState
from structured_output.step.stream import Stream
from structured_output.tokens.lexicon import Lexicon
from structured_output.tokens.vocabulary import ModelVocabulary

_TOOLS_SHARE = 8
"""One part in so many of `cache_bytes` is for the rules of single tools."""


class StructuredOutputManager:
    """Any thread may call any method; the calls of a step take turns under one lock."""

    def __init__(
        self,
        tokenizer: Any,
        vocab_size: int | None = None,
        backend: str = "auto",
        reasoner_cls: Callable[..., Any] | None = None,
        *,
        eos_token_ids: Iterable[int] = (),
        synchronous: bool = False,
        compile_threads: int | None = None,
        cache_bytes: int = 256 << 20,
        shared_mask_bytes: int = 256 << 20,
        limits: Limits | None = None,
    ) -> None:
        if backend not in ("auto", *NAMES):
            raise StructuredOutputError(
                f"unknown backend {backend!r}; use auto, native, guidance or xgrammar"
            )
        if not (limits is None or isinstance(limits, Limits)):
            raise StructuredOutputError(f"limits must be a Limits, not a {type(limits).__name__}")
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        compile_threads = min(cores, 4) if compile_threads is None else compile_threads
        limits = limits or Limits()
        if synchronous:
            # Ranks that must agree cannot let a clock decide.
            limits = replace(limits, compile_seconds=inf, mask_seconds=inf)
        else:
            start_workers()  # They start while the vocabulary is read.
        vocabulary = ModelVocabulary(tokenizer, vocab_size, eos_token_ids)
        self.model_vocabulary = vocabulary
        """Each token's bytes, for the parts of this library that are built on the manager."""
        self.tokenizer = vocabulary.tokenizer
        self.vocab_size = vocabulary.width
        self.eos_token_ids = vocabulary.eos
        self._synchronous, self._stats = synchronous, Stats()
        mask_bytes, max_work = whole_number("shared_mask_bytes", shared_mask_bytes), limits.max_work
        self._core = Core(
            vocabulary.tokens, vocabulary.words, as_count(mask_bytes), as_count(max_work), limits.mask_seconds
        )
        backends = Backends(vocabulary, self._core, limits.mask_seconds, self._stats)
        backends.get("native" if backend == "auto" else backend)
        cache_bytes = whole_number("cache_bytes", cache_bytes)
        self._kept_tools = KeptTools(cache_bytes // _TOOLS_SHARE)
        builder = Builder(
            backend, backends, Lexicon.of(vocabulary), limits, self._kept_tools, uses_workers=not synchronous
        )
        compiler = Compiler(
            builder.build,
            whole_number("compile_threads", compile_threads, 1),
            cache_bytes - cache_bytes // _TOOLS_SHARE,
            limits.compile_seconds,
            self._stats,
        )
        self._services = Services(vocabulary, self._core, compiler, self._stats, None)
        self._step = Step(self._services)
        self.reasoner_cls = reasoner_cls
        self._background = ThreadPoolExecutor(1, "structured-output-masks")
        vocabulary.build_tables()

    @property
    def reasoner_cls(self) -> Callable[..., Any] | None:
        return self._services.reasoner_cls

    @reasoner_cls.setter
    def reasoner_cls(self, reasoner_cls: Callable[..., Any] | None) -> None:
        if reasoner_cls is not None and not callable(reasoner_cls):
            raise StructuredOutputError("reasoner_cls must be callable, such as reasoners.get('qwen3')")
        services = self._services
        with services.lock, services.start_lock:
            services.reasoner_cls = reasoner_cls
            for state in services.states:
                state.course.is_stale = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Stops the threads and the compiles. Requests that are still compiling fail."""
        services = self._services
        if services.was_forked:
            return
        services.compiler.close()
        self._background.shutdown()
        self._kept_tools.clear()
        self._core.close()

    def stats(self) -> Stats:
        """A snapshot."""
        stats, core = self._stats, self._core
        core.trim()
        return replace(
            stats,
            requests=copy(stats.requests),
            engine_rows=stats.engine_rows + core.rows_built,
            draft_tokens=self._step.draft_tokens,
            draft_tokens_refused=self._step.draft_tokens_refused,
            drafts_proposed=self._step.drafts_proposed,
            drafts_accepted=self._step.drafts_accepted,
            cache_bytes=stats.cache_bytes + self._kept_tools.size,
            shared_mask_bytes=core.cached_bytes,
        )

    def grammar_init(self, request: Request) -> None:
        """Starts the compile and returns, unless the manager is synchronous. It resumes a moved request."""
        start(request, self._services)
        if self._synchronous:
            self.wait(request)

    def status(self, request: Request) -> Status:
        """Never waits for a compile."""
        handle = handle_of(request, self._services)
        state = (
            state_of(request, self._services) if handle.services is None else handle.state or handle.poll()
        )
        if state is None:
            return Status.COMPILING
        if state.record.error is not None:
            return Status.FAILED
        return Status.FINISHED if state.is_finished else Status.READY

    def wait(self, request: Request, timeout: float | None = None) -> Status:
        """Blocks until the request is no longer compiling, or for `timeout` seconds at most."""
        if not (timeout is None or (isinstance(timeout, Real) and timeout >= 0)):
            raise StructuredOutputError(f"timeout must be a number of seconds or None, not {timeout!r}")
        self._services.check_process()
        handle = handle_of(request, self._services)
        if (startup := handle.startup) is not None:
            startup.wait(timeout)
            handle.poll()
        return self.status(request)

    async def ready(self, request: Request) -> Status:
        """`wait` for asyncio. Cancelling it leaves the compile going."""
        self._services.check_process()
        if (startup := handle_of(request, self._services).startup) is not None:
            await startup.ready()
        return self.wait(request)

    def release(self, request: Request) -> None:
        """Cancels a compile that nobody else waits for, and frees the request's matcher."""
        handle_of(request, self._services).release()

    def propose(
        self, requests: Iterable[Request], k: int, *, least_chance: float = 0.05
    ) -> dict[str, list[int]]:
        """For each request's id, up to `k` draft tokens that `validate_tokens` accepts. Changes nothing.

        A draft ends where the estimated chance that all of it is right falls below `least_chance`.
        """
        _checked_batch("propose", requests, None)
        count = as_count(whole_number("k", k))
        if not (isinstance(least_chance, Real) and 0 <= least_chance <= 1):
            raise StructuredOutputError(f"least_chance must be a number from 0 to 1, not {least_chance!r}")
        with self._services.lock:
            return self._step.propose(requests, count, float(least_chance))

    def validate_tokens(self, request: Request, draft: Sequence[int]) -> list[int]:
        """The longest acceptable prefix of `draft`. Changes nothing."""
        with self._services.lock:
            return self._step.validate(request, draft)

    def validate_all(self, requests: Iterable[Request], drafts: Mapping[str, Draft]) -> dict[str, Any]:
        """For each request's id, the acceptable prefix of its draft. Changes nothing.

        A request with no draft gets an empty list, and a tree is pruned. `masks` takes the result as it is.
        """
        drafts = _checked_batch("validate_all", requests, drafts)
        with self._services.lock:
            return self._step.validate_all(requests, drafts)

    def validate_tree(self, request: Request, tree: DraftTree) -> list[int]:
        """The nodes whose whole path is acceptable; `tree.keep` prunes to them. Changes nothing."""
        with self._services.lock:
            return self._step.validate_tree(request, tree)

    def masks(
        self,
        requests: Iterable[Request],
        drafts: Mapping[str, Draft] | None = None,
        *,
        last_only: bool = False,
    ) -> Masks:
        """One row for each request that has something to constrain, and one more for each draft token.

        With `last_only`, each such request has just the row after its drafts.
        """
        started, stats = perf_counter(), self._stats
        drafts = _checked_batch("masks", requests, drafts)
        with self._services.lock:
            packed, counts, failed = self._step.rows(requests, drafts, bool(last_only))
            stats.steps += 1
            stats.rows += len(packed)
            stats.step_seconds += perf_counter() - started
        return StepMasks(packed, counts, failed, self.vocab_size)

    def fill(self, request: Request, buffer: NDArray[np.int32], row: int, draft: Draft = ()) -> bool:
        """Writes the request's rows into `buffer`, from `row` on. False if the request has failed.

        It always writes one row, and one more for each draft token. A free request's allow everything.
        """
        started, stats = perf_counter(), self._stats
        with self._services.lock:
            count = self._step.fill(request, buffer, row, draft)
            stats.steps += 1
            stats.rows += abs(count)
            stats.step_seconds += perf_counter() - started
        return count > 0

    def start_masks(
        self,
        requests: Iterable[Request],
        drafts: Mapping[str, Draft] | None = None,
        *,
        last_only: bool = False,
    ) -> Future[Masks]:
        """`masks` on another thread, to overlap the forward pass. Append no tokens until it is done."""
        drafts = _checked_batch("start_masks", requests, drafts)
        self._services.check_process()
        copied = {name: as_draft(draft) for name, draft in drafts.items()}
        try:
            return self._background.submit(self.masks, list(requests), copied, last_only=last_only)
        except RuntimeError:
            raise StructuredOutputError("the manager is closed") from None

    def advance(self, request: Request) -> bool:
        """Consumes the tokens appended since the last call. If they are refused, the request fails."""
        with self._services.lock:
            return self._step.advance(request)

    def advance_all(self, requests: Iterable[Request]) -> list[Request]:
        """`advance` for each request. Gives those that finished or failed in this call."""
        _checked_batch("advance_all", requests, None)
        with self._services.lock:
            return self._step.advance_all(requests)

    def rollback(self, request: Request, n: int) -> None:
        """Takes back the last `n` tokens of the output, and all that they led to."""
        state = self._state(request)
        length = len(state.tokens)
        count = whole_number("the number of tokens to roll back", n, 0, length - state.options.prompt_length)
        if count:
            with self._services.lock:
                state.tokens.cut(length - count)
                state.guard(lambda: state.go_back(length - count), on_error=None)

    def finish(self, request: Request) -> bool:
        """Ends the output as a stop token would. If it is not complete, returns False and changes nothing."""
        state = self._state(request)
        return state.guard(lambda: state.finish(len(state.tokens)), on_error=False)

    def fork(self, request: Request, request_id: str) -> Request:
        """An independent request at the same position."""
        handle, twin = handle_of(request, self._services), copy(request)
        with self._services.lock:
            twin.request_id, twin._handle = request_id, handle.fork()
        self.grammar_init(twin)
        return twin

    def forced_tokens(self, request: Request) -> list[int]:
        """Tokens that can be appended without sampling. Never a stop token. Changes nothing."""
        state = self._state(request)
        return state.guard(lambda: forced_tokens(state), on_error=None) or []

    def text(self, request: Request) -> Output:
        """The reasoning without its markers, and the answer without the stop token."""
        state = self._state(request)
        with self._services.lock:
            return split_output(state)

    def stream(self, request: Request) -> Stream:
        """Its `read` gives the reasoning, content and pieces of tool calls that are new since the last."""
        handle = handle_of(request, self._services)
        if handle.services is None:
            self._state(request)  # Starts a free request, and raises for any other.
        return Stream(handle)

    def grammar_bitmask(
        self,
        requests: Mapping[str, Request],
        structured_output_request_ids: Sequence[str],
        scheduled_spec_decode_tokens: Mapping[str, Draft] | None = None,
    ) -> NDArray[np.int32] | None:
        if len(structured_output_request_ids) == 0:
            return None
        if missing := [name for name in structured_output_request_ids if name not in requests]:
            raise StructuredOutputError(f"request {missing[0]!r} is not in requests")
        chosen = [requests[name] for name in structured_output_request_ids]
        return self.masks(chosen, scheduled_spec_decode_tokens).bitmask

    def should_advance(self, request: Request) -> bool:
        """Looks for the end of the reasoning in the tokens appended since the last call."""
        state = self._state(request)
        return request._has_rows and state.guard(lambda: read_reasoning(state), on_error=False)

    def trim_reasoning_for_advance(self, request: Request, new_token_ids: Sequence[int]) -> list[int]:
        """Drops those of the tokens just appended that are part of the reasoning."""
        last = handle_of(request, self._services).reasoning_end_token_index
        first = len(request.all_token_ids) - len(new_token_ids)
        return list(new_token_ids[0 if last is None else max(last + 1 - first, 0) :])

    def _state(self, request: Request) -> RequestState:
        state = request._handle.state if type(request) is Request else None
        if state is None or state.services is not self._services:
            return state_of(request, self._services)
        return state


def _checked_batch(call: str, requests: object, drafts: Mapping[str, Draft] | None) -> dict[str, Draft]:
    """`drafts` as a plain dict."""
    if type(requests) is not list and (not isinstance(requests, Iterable) or isinstance(requests, Mapping)):
        raise StructuredOutputError(f"{call} takes a list of requests, not a {type(requests).__name__}")
    if type(drafts) is dict:
        return drafts
    if not (drafts is None or isinstance(drafts, Mapping)):
        raise StructuredOutputError(
            f"{call} takes a dict from request id to drafts, not a {type(drafts).__name__}"
        )
    return dict(drafts or {})
