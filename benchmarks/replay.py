"""Takes several sides through the same steps, and times them."""

from __future__ import annotations

import multiprocessing
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from multiprocessing.connection import Connection

import numpy as np

from benchmarks.common import freeze_heap
from benchmarks.sides import Side
from benchmarks.traffic import Document, Move

TURNS = 16


@dataclass
class Times:
    """One side's run, in seconds."""

    ready: float = 0.0
    """From the arrival of each request until it is ready, summed."""
    whole: float = 0.0
    """That, every step of every request, and letting them go."""
    full_steps: list[float] = field(default_factory=list)

    @property
    def steps(self) -> list[float]:
        """The second half of the steps that have a full batch."""
        return self.full_steps[len(self.full_steps) // 2 :]

    @property
    def step(self) -> float:
        return statistics.mean(self.steps)

    def step_cell(self) -> str:
        return f"{self.step * 1e3:.3f} ({np.percentile(self.steps, 99) * 1e3:.1f})"


class _Run:
    def __init__(self, side: Side, documents: list[Document], batch: int) -> None:
        self._side, self._documents, self._batch = side, documents, batch
        self._running: set[int] = set()
        self.times = Times()
        # Some sides build their token tables for the first request.
        side.start(-1, Document('{"type": "null"}', []))

    def step(self, moves: list[Move]) -> None:
        present = {move.request for move in moves}
        ended, new = self._running - present, sorted(present - self._running)
        self._running = present
        began = time.perf_counter()
        for request in ended:
            self._side.finish(request)
        arrived = time.perf_counter()
        for request in new:
            self._side.start(request, self._documents[request])
        ready = time.perf_counter()
        if moves and not self._side.step(moves):
            raise RuntimeError("a token of a valid output was refused")
        done = time.perf_counter()
        self.times.ready += ready - arrived
        self.times.whole += done - began
        if len(moves) == self._batch:
            # A side may time only a part of its step.
            self.times.full_steps.append(getattr(self._side, "timed", done - ready))


def replay(
    sides: Mapping[str, Callable[[], Side]], documents: list[Document], steps: list[list[Move]]
) -> dict[str, Times]:
    """Each side has a new process, so that none gains from another's caches or pays for its garbage.

    They take turns, so that a machine whose speed drifts treats them alike.
    """
    context, pipes, children = multiprocessing.get_context("fork"), {}, []
    for name, make in sides.items():
        pipes[name], theirs = context.Pipe()
        children.append(context.Process(target=_serve, args=(make, documents, steps, theirs), daemon=True))
        children[-1].start()
        theirs.close()  # Or `recv` would wait for ever on a side that has failed.
    for pipe in pipes.values():
        pipe.recv()  # No turn starts until every side is built.
    for _ in range(TURNS):
        for pipe in pipes.values():
            pipe.send(None)
            pipe.recv()
    times = {}
    for name, pipe in pipes.items():
        pipe.send(None)
        times[name] = pipe.recv()
    for child in children:
        child.terminate()  # A server's threads may never end.
        child.join()
    return times


def _serve(
    make: Callable[[], Side], documents: list[Document], steps: list[list[Move]], pipe: Connection
) -> None:
    run = _Run(make(), documents, batch=len(steps[0]))
    freeze_heap()
    # Steps at the full batch are spread over all turns. The last turn also lets the batch drain.
    size = sum(len(moves) == len(steps[0]) for moves in steps) // TURNS
    turns = [steps[turn * size : (turn + 1) * size] for turn in range(TURNS - 1)]
    for turn in [*turns, [*steps[(TURNS - 1) * size :], []]]:
        _wait_for_turn(pipe)
        for moves in turn:
            run.step(moves)
    _wait_for_turn(pipe)
    pipe.send(run.times)


def _wait_for_turn(pipe: Connection) -> None:
    pipe.send(None)
    pipe.recv()
