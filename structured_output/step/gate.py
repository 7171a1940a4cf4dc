"""Follows one request's reasoning. It reads the token history from a cursor, so it has nothing to undo."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, TypeVar

from reasoners.matcher import Boundary, MarkerReasoner, Phase
from structured_output.errors import StructuredOutputError
from structured_output.step.automaton import State
from structured_output.step.request import Request

T = TypeVar("T")


class Gate:
    """Speaks to a built-in reasoner by phases, and to any other through the two-method protocol."""

    def __init__(self, reasoner: Any, request: Request, made_by: Any) -> None:
        self.reasoner, self.made_by = reasoner, made_by
        self.markers = reasoner if isinstance(reasoner, MarkerReasoner) else None
        state, prompt = request._state, request.prompt_token_ids
        self.scanned = len(prompt)
        """How many of the request's tokens `phase` has seen."""
        self.phase: Phase | None
        if self.markers is not None:
            self.phase = self.markers.first_phase(prompt)
        elif state.reasoning_ended is None and guarded(reasoner.is_reasoning_end, prompt):
            self.phase = None
        else:
            self.phase = Phase(thinking=True)
        self.first_phase = self.phase
        """The phase at the end of the prompt."""
        self.rows: dict[State, bytes] = {}
        """The row while reasoning with no marker begun, for the state that the grammar waits in."""
        # A reasoner that is assigned in mid-output takes over where the request stands.
        if state.gate is not None:
            self._catch_up(request.all_token_ids, state.gate.scanned)
        elif not state.reasoning_ended:
            self._catch_up(request.all_token_ids, state.consumed)

    def _catch_up(self, history: list[int], end: int) -> None:
        while self.phase is not None and self.scanned < end:
            outcome = self.step(self.phase, history, self.scanned, (history[self.scanned],))
            self.phase = outcome if isinstance(outcome, Phase) else None
            self.scanned += 1
        self.scanned = end

    def resume_thinking(self, request: Request) -> Phase:
        """For a caller who says that the model is reasoning, whatever the prompt shows."""
        self.first_phase = self._thinking_after(request, len(request.prompt_token_ids))
        self.phase = self._thinking_after(request, self.scanned)
        return self.phase

    def _thinking_after(self, request: Request, end: int) -> Phase:
        return self.markers.thinking_after(request.all_token_ids, end) if self.markers else Phase(True)

    def step(
        self, phase: Phase, history: list[int], length: int, drafted: tuple[int, ...]
    ) -> Phase | Boundary:
        """The phase after the last of `drafted`, which follow `history[:length]`."""
        if self.markers is not None:
            return self.markers.step(phase, drafted[-1])
        tokens = _Joined(history, length, drafted)
        ended = guarded(lambda: self.reasoner.is_reasoning_end_streaming(tokens, [drafted[-1]]))
        return Boundary() if ended else phase


def gate_for(request: Request, reasoner_cls: Any, tokenizer: Any) -> Gate | None:
    """The gate for the reasoner that the request has now, which a caller may have just assigned."""
    state = request._state
    gate = state.gate
    if gate is not None and gate.reasoner is state.reasoner:
        if gate.made_by is None or gate.made_by is reasoner_cls:
            return gate
        state.reasoner = None
    made_by = reasoner_cls if state.reasoner is None else None
    if made_by is not None:
        state.reasoner = guarded(made_by, tokenizer=tokenizer, **request.reasoner_kwargs)
    state.gate = None if state.reasoner is None else guarded(Gate, state.reasoner, request, made_by)
    return state.gate


def guarded(call: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    try:
        return call(*args, **kwargs)
    except StructuredOutputError:
        raise
    except Exception as error:
        raise StructuredOutputError(
            f"the reasoner raised {type(error).__name__}: {str(error)[:300]}"
        ) from error


class _Joined(Sequence[int]):
    """`history[:length]` and then `extra`, without a copy that would grow with the output."""

    def __init__(self, history: list[int], length: int, extra: tuple[int, ...]) -> None:
        self._history, self._length, self._extra = history, length, extra

    def __len__(self) -> int:
        return self._length + len(self._extra)

    def __iter__(self) -> Iterator[int]:
        return chain(islice(self._history, self._length), self._extra)

    def __getitem__(self, key: Any) -> Any:
        at = range(len(self))[key]
        if isinstance(at, range):
            return [self[each] for each in at]
        return self._history[at] if at < self._length else self._extra[at - self._length]
