"""The search. Each beam is a fork of its parent's request, so no beam ever replays its tokens."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from structured_output.beam.candidates import ban, best_first, checked_logprobs
from structured_output.beam.values import BeamOptions, BeamResult, FinishReason
from structured_output.errors import StructuredOutputError
from structured_output.manager import StructuredOutputManager
from structured_output.step.request import Request, Status

Engine = Callable[[list[list[int]]], Awaitable[Any]]
"""Takes each beam's tokens, prompt included. Gives a row of log-probabilities for each, or None to abort."""


async def beam_search(
    engine: Engine,
    manager: StructuredOutputManager,
    request: Request,
    options: BeamOptions | None = None,
    *,
    abort: asyncio.Event | Event | None = None,
) -> list[BeamResult]:
    """Up to `options.width` results, best first. `request` needs `max_tokens`, and is left as it is."""
    if request.max_tokens is None:
        raise StructuredOutputError("a beam search needs a request with max_tokens")
    root = manager.fork(request, request.request_id)
    search = _Search(manager, root, options or BeamOptions(), request.max_tokens - len(root.output_token_ids))
    try:
        await asyncio.to_thread(manager.wait, root)
    except asyncio.CancelledError:
        manager.release(root)
        raise
    if not manager.advance(root):
        return search.failure(root.error)
    while search.can_improve():
        if abort is not None and abort.is_set():
            return search.results("abort")
        beams = search.live
        pending = manager.start_masks([beam.request for beam in beams])
        try:
            rows = await engine([[*root.all_token_ids, *beam.tokens] for beam in beams])
            if rows is None:
                return search.results("abort")
            logprobs = checked_logprobs(rows, len(beams), manager.vocab_size, search.options.temperature)
        except Exception as error:
            return search.failure(error)
        masks = await asyncio.wrap_future(pending)
        for row, beam in zip(logprobs, beams, strict=True):
            for at in masks.rows.get(beam.request.request_id, ()):
                ban(row, masks.bitmask[at])
        search.extend(logprobs)
    return search.results("length") or search.failure(search.last_error)


def beam_search_sync(
    engine: Engine,
    manager: StructuredOutputManager,
    request: Request,
    options: BeamOptions | None = None,
    *,
    abort: Event | None = None,
) -> list[BeamResult]:
    """`beam_search` for code that does not await."""
    search = beam_search(engine, manager, request, options, abort=abort)
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:  # A notebook's thread already runs a loop.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, search).result()
    return asyncio.run(search)


class _Beam(NamedTuple):
    request: Request
    tokens: tuple[int, ...] = ()
    logprobs: tuple[float, ...] = ()
    total: float = 0.0


class _Search:
    def __init__(
        self, manager: StructuredOutputManager, root: Request, options: BeamOptions, steps: int
    ) -> None:
        self._manager, self._root, self.options, self._steps = manager, root, options, steps
        self.live = [_Beam(root)]
        self._stopped: list[_Beam] = []
        self.last_error = StructuredOutputError(
            "the engine gives no probability to any token that is allowed"
        )

    def can_improve(self) -> bool:
        """Drops the live beams once none could outscore the results, however it went on."""
        if not self.live or len(self.live[0].tokens) >= self._steps:
            return False
        if len(self._stopped) == self.options.width:
            best = self.live[0]
            bound = max(self._score(best.total, length) for length in (len(best.tokens) + 1, self._steps))
            if bound <= self._score_of(self._stopped[-1]):
                self.live = []
        return bool(self.live)

    def extend(self, logprobs: NDArray[np.float64]) -> None:
        """Takes candidates, best first, until `width` of them go on."""
        parents, self.live, width = self.live, [], self.options.width
        totals = logprobs + np.array([beam.total for beam in parents])[:, None]
        for row, token in best_first(totals, 2 * width):
            parent = parents[row]
            request = self._fork(parent.request)
            request.append_output_token_ids([token])
            if not self._manager.advance(request):
                self.last_error = request.error or self.last_error
                continue
            is_stop = self._manager.status(request) is Status.FINISHED
            if is_stop and self.options.ignore_eos and request.constraint is None:
                request = self._fork(parent.request)  # A stopped request would allow only stop tokens.
            steps = (*parent.logprobs, float(logprobs[row, token]))
            beam = _Beam(request, (*parent.tokens, token), steps, float(totals[row, token]))
            (self._stopped if is_stop and not self.options.ignore_eos else self.live).append(beam)
            if len(self.live) == width:
                break
        self._stopped = sorted(self._stopped, key=self._score_of, reverse=True)[:width]

    def results(self, unfinished: FinishReason) -> list[BeamResult]:
        results = [self._result(beam, "stop") for beam in self._stopped]
        results += [self._result(beam, unfinished) for beam in self.live]
        # Under a constraint only a stopped beam is a valid output, so those stay in front.
        if self._root.constraint is None:
            results.sort(key=lambda result: result.score, reverse=True)
        return results[: self.options.width]

    def failure(self, error: Exception | None) -> list[BeamResult]:
        return [self._result(self.live[0] if self.live else _Beam(self._root), "error", error)]

    def _fork(self, request: Request) -> Request:
        return self._manager.fork(request, f"{self._root.request_id}/{len(self.live)}")

    def _score(self, total: float, length: int) -> float:
        return float(total / max(length, 1) ** self.options.length_penalty)

    def _score_of(self, beam: _Beam) -> float:
        return self._score(beam.total, len(beam.tokens))

    def _result(self, beam: _Beam, reason: FinishReason, error: Exception | None = None) -> BeamResult:
        tokens = list(beam.tokens)
        stop = tokens[-1] if reason == "stop" else None
        if stop is not None and not self.options.keep_stop_token:
            tokens.pop()
        spellings = self._manager.model_vocabulary.spellings
        skipped = spellings.special if self.options.skip_special_tokens else frozenset()
        text = spellings.text(token for token in tokens if token not in skipped).decode(errors="replace")
        if spellings.adds_space:
            text = text.removeprefix(" ")
        return BeamResult(
            text=text,
            token_ids=tokens,
            logprobs=list(beam.logprobs),
            cumulative_logprob=beam.total,
            score=self._score_of(beam),
            finish_reason=reason,
            stop_reason=stop,
            error=error,
            request=beam.request,
        )
