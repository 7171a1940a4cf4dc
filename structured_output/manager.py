"""The manager: what a scheduler calls."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from copy import copy
from dataclasses import replace
from functools import partial
from math import inf
from time import perf_counter
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from structured_output import kernels
from structured_output.backends import NAMES, Backends
from structured_output.compiling.compiler import Compiler
from structured_output.compiling.program import build_program
from structured_output.errors import StructuredOutputError
from structured_output.limits import Limits
from structured_output.masks import Masks
from structured_output.stats import Stats
from structured_output.step.batch import Batch, ready_grammar
from structured_output.step.drafts import Draft, DraftTree
from structured_output.step.forced import forced_tokens
from structured_output.step.grammar import Grammar
from structured_output.step.output import Output, split_output
from structured_output.step.progress import consume, fork, refusal
from structured_output.step.request import Request, Status
from structured_output.step.sharing import SharedMasks
from structured_output.step.startup import Startup
from structured_output.step.walk import Point, Walk
from structured_output.tokens.vocabulary import Vocabulary, as_ints

T = TypeVar("T")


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
        mask_threads: int | None = None,
        cache_bytes: int = 256 << 20,
        shared_mask_bytes: int = 256 << 20,
        limits: Limits | None = None,
    ) -> None:
        if backend not in ("auto", *NAMES):
            raise StructuredOutputError(f"unknown backend {backend!r}; use auto, {' or '.join(NAMES)}")
        if reasoner_cls is not None and not callable(reasoner_cls):
            raise StructuredOutputError("reasoner_cls must be callable, such as reasoners.get('qwen3')")
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        compile_threads = _at_least(1, "compile_threads", compile_threads, min(cores, 4))
        mask_threads = _at_least(1, "mask_threads", mask_threads, min(cores, 8))
        limits = limits or Limits()
        if synchronous:
            # Ranks that must agree cannot let a clock decide.
            limits = replace(limits, compile_seconds=inf, mask_seconds=inf)
        self.tokenizer, self.reasoner_cls = tokenizer, reasoner_cls
        self._vocabulary = vocabulary = Vocabulary(tokenizer, vocab_size, eos_token_ids)
        self.vocab_size, self.eos_token_ids = vocabulary.width, vocabulary.eos
        self._synchronous, self._stats = synchronous, Stats()
        self._backends = backends = Backends(vocabulary, mask_threads)
        backends.get(NAMES[0] if backend == "auto" else backend)
        build = partial(
            build_program, backend=backend, backends=backends, vocabulary=vocabulary, limits=limits
        )
        cache_bytes = _at_least(0, "cache_bytes", cache_bytes)
        self._compiler = Compiler(build, compile_threads, cache_bytes, limits.compile_seconds, self._stats)
        shared_mask_bytes = _at_least(0, "shared_mask_bytes", shared_mask_bytes)
        self._shared = SharedMasks(vocabulary, shared_mask_bytes, limits.mask_seconds, self._stats)
        self._lock = self._shared.lock
        self._background = ThreadPoolExecutor(1, "structured-output-masks")
        kernels.warm_up()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Stops the threads. Requests that are still compiling fail."""
        self._compiler.close()
        self._background.shutdown()
        with self._lock:
            self._shared.shrink(0)
            self._backends.stop_threads()

    def stats(self) -> Stats:
        """A snapshot."""
        return replace(self._stats, requests=copy(self._stats.requests))

    def grammar_init(self, request: Request) -> None:
        """Starts the compile and returns, unless the manager is synchronous."""
        state = request._state
        if state.ready is not None or state.startup is not None:
            return
        self._vocabulary.check_ids(request.stop_token_ids, "stop_token_ids", self.vocab_size)
        self._vocabulary.check_ids(request.allowed_token_ids or frozenset(), "allowed_token_ids")
        state.startup = Startup(request, self._compiler, self._shared)
        self._stats.requests_started += 1
        if self._synchronous:
            self.wait(request)

    def status(self, request: Request) -> Status:
        """Never waits for a compile."""
        state = request._state
        grammar = state.ready or state.grammar
        if grammar is None:
            if state.startup is not None:
                return Status.COMPILING
            grammar = self._grammar(request)
        if grammar.error is not None:
            return Status.FAILED
        return Status.FINISHED if grammar.is_terminated() else Status.READY

    def wait(self, request: Request) -> Status:
        """Blocks until the request is no longer compiling."""
        if (startup := request._state.startup) is not None:
            startup.wait(request._state)
        return self.status(request)

    def release(self, request: Request) -> None:
        """Cancels a compile that nobody else waits for, and frees the request's matcher."""
        state = request._state
        if state.grammar is None and (startup := state.startup) is not None:
            startup.cancel(state)
        if state.ready is not None:
            state.ready.count("released")
            state.ready.drop_matcher()

    def validate_tokens(self, request: Request, draft: Sequence[int]) -> list[int]:
        """The longest acceptable prefix of `draft`. Changes nothing."""
        state = request._state
        grammar, draft = state.ready, as_ints(draft)
        with self._lock:
            if grammar is not None and request._is_plain(self.reasoner_cls, len(draft)):
                accepted = grammar.valid_prefix(draft)
            else:
                accepted = [draft[node] for node in self._valid_nodes(request, draft)]
        self._stats.draft_tokens += len(draft)
        self._stats.draft_tokens_refused += len(draft) - len(accepted)
        return accepted

    def validate_tree(self, request: Request, tree: DraftTree) -> list[int]:
        """The nodes whose whole path is acceptable; `tree.keep` prunes to them. Changes nothing."""
        nodes = self._valid_nodes(request, tree)
        self._stats.draft_tokens += len(tree)
        self._stats.draft_tokens_refused += len(tree) - len(nodes)
        return nodes

    def masks(self, requests: Iterable[Request], drafts: Mapping[str, Draft] | None = None) -> Masks:
        """One row for each request that has something to constrain, and one more for each draft token."""
        started = perf_counter()
        if not isinstance(requests, Iterable) or not (drafts is None or isinstance(drafts, Mapping)):
            raise StructuredOutputError(
                "masks takes a list of requests, and a dict from request id to drafts"
            )
        batch = Batch(self.reasoner_cls)
        with self._lock:
            batch.fill(requests, drafts or {})
            self._stats.steps += 1
            self._stats.rows += len(batch.packed)
            self._stats.step_seconds += perf_counter() - started
        return Masks(batch.packed, batch.rows, batch.failed, self.vocab_size)

    def start_masks(
        self, requests: Iterable[Request], drafts: Mapping[str, Draft] | None = None
    ) -> Future[Masks]:
        """`masks` on another thread, to overlap the forward pass. Append no tokens until it is done."""
        copied = {
            name: draft if isinstance(draft, DraftTree) else list(draft)
            for name, draft in (drafts or {}).items()
        }
        try:
            return self._background.submit(self.masks, list(requests), copied)
        except RuntimeError:
            raise StructuredOutputError("the manager is closed") from None

    def advance(self, request: Request) -> bool:
        """Consumes the tokens appended since the last call. If they are refused, the request fails."""
        state = request._state
        grammar, tokens = state.ready or self._grammar(request), request.all_token_ids
        with self._lock:
            if not request._is_plain(self.reasoner_cls, 0):
                self._with_walk(request, partial(consume, request), None)
            else:
                start = state.consumed if state.reasoning_end_token_index is None else state.unconsumed
                if not grammar.accept(tokens[start:]):
                    grammar.fail(refusal(request, grammar, start))
            state.consumed = len(tokens)
        return grammar.error is None

    def fork(self, request: Request, request_id: str) -> Request:
        """An independent request at the same position."""
        with self._lock:
            twin = fork(request, request_id)
        if twin._state.ready is None:
            self.grammar_init(twin)
        else:
            self._stats.requests_started += 1
        return twin

    def forced_tokens(self, request: Request) -> list[int]:
        """Tokens that can be appended without sampling. Never a stop token. Changes nothing."""
        return self._with_walk(request, forced_tokens, [])

    def text(self, request: Request) -> Output:
        """The reasoning without its markers, and the answer without the stop token."""
        return split_output(request, self._grammar(request), self.reasoner_cls)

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
        return request._has_rows and self._with_walk(request, Walk.scan, False)

    def trim_reasoning_for_advance(self, request: Request, new_token_ids: Sequence[int]) -> list[int]:
        """Drops those of the tokens just appended that are part of the reasoning."""
        last = request._state.reasoning_end_token_index
        first = len(request.all_token_ids) - len(new_token_ids)
        return list(new_token_ids[0 if last is None else max(last + 1 - first, 0) :])

    def _grammar(self, request: Request) -> Grammar:
        """A free request needs no `grammar_init`."""
        if not request._has_rows:
            self.grammar_init(request)
        return ready_grammar(request)

    def _valid_nodes(self, request: Request, draft: Draft) -> list[int]:
        points: list[Point | None] = self._with_walk(request, lambda walk: walk.points(draft), [])
        return [node for node, point in enumerate(points[1:]) if point is not None]

    def _with_walk(self, request: Request, use: Callable[[Walk], T], on_failure: T) -> T:
        grammar = self._grammar(request)
        with self._lock:
            try:
                return use(Walk(request, grammar, self.reasoner_cls))
            except StructuredOutputError as error:
                grammar.fail(error)
                return on_failure


def _at_least(least: int, name: str, value: int | None, default: int = 0) -> int:
    if value is not None and (not isinstance(value, int) or value < least):
        raise StructuredOutputError(f"{name} must be a whole number, {least} or more, not {value!r}")
    return default if value is None else value
