"""One request's reasoner. A built-in one is asked by phases, and any other through its two methods."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import partial
from itertools import chain, count, islice
from typing import Any, TypeVar

from reasoners.matcher import Boundary, MarkerReasoner, Phase
from reasoners.patterns import Expected
from structured_output._core import Boundary as CoreBoundary
from structured_output._core import Edge
from structured_output._core import Phase as CorePhase
from structured_output.errors import StructuredOutputError
from structured_output.step.options import RequestOptions
from structured_output.step.phases import MarkerTable, OwnTable, usable
from structured_output.step.services import Services

T = TypeVar("T")

_numbers = count(1)


class Gate:
    """`tokens` are the request's own list, with its prompt."""

    def __init__(
        self,
        reasoner: Any,
        tokens: list[int],
        options: RequestOptions,
        services: Services,
        stops: frozenset[int],
    ) -> None:
        self.reasoner = reasoner
        self.tokens = tokens
        self.number = next(_numbers)
        self._prompt_length = options.prompt_length
        self._implicit_ends = guarded(lambda: frozenset(getattr(reasoner, "implicit_end_token_ids", ())))
        self.markers: MarkerReasoner | None = None
        self.table: MarkerTable | OwnTable
        vocabulary = services.vocabulary
        if isinstance(reasoner, MarkerReasoner):
            self.markers = reasoner.before(_expected(options))
            make = partial(MarkerTable, self.markers, vocabulary, stops, options.needs_answer)
            self.table = services.tables.get(
                (type(reasoner), self.markers.patterns, stops, options.needs_answer), make
            )
            return
        make_own = partial(OwnTable, usable(self._implicit_ends, vocabulary, stops))
        if isinstance(reasoner, TokenwiseReasoner):
            self.table = services.tables.get((reasoner.memo_key, self._implicit_ends, stops), make_own)
        else:
            self.table = make_own()

    def over(self, tokens: list[int]) -> Gate:
        """For a twin of the request."""
        twin = copy(self)
        twin.tokens = tokens
        return twin

    def first_phase(self) -> Phase | None:
        """Where the prompt leaves the model; None if the answer comes next."""
        prompt = self.tokens[: self._prompt_length]
        if self.markers is not None:
            return guarded(self.markers.first_phase, prompt)
        return None if guarded(lambda: self.reasoner.is_reasoning_end(prompt)) else Phase(thinking=True)

    def phase_after(self, length: int) -> Phase | None:
        """For a reasoner that takes over when the request has `length` tokens."""
        phase = self.first_phase()
        for at in range(self._prompt_length, length):
            outcome = phase and self.step(phase, at, (self.tokens[at],))
            phase = outcome if isinstance(outcome, Phase) else None
        return phase

    def thinking_after(self, length: int) -> Phase:
        """For a caller who says that the model is reasoning, whatever its tokens show."""
        return self.markers.thinking_after(self.tokens, length) if self.markers else Phase(thinking=True)

    def step(self, phase: Phase, length: int, drafted: tuple[int, ...]) -> Phase | Boundary:
        """The phase after the last of `drafted`, which follow the request's first `length` tokens."""
        token = drafted[-1]
        if self.markers is not None:
            return self.markers.step(phase, token)
        tokens = _Joined(self.tokens, length, drafted)
        if guarded(lambda: self.reasoner.is_reasoning_end_streaming(tokens, [token])):
            return Boundary(takes_token=token in self._implicit_ends)
        return phase

    def in_core(self, phase: Phase) -> CorePhase:
        return self.table.in_core(phase) if isinstance(self.table, MarkerTable) else self.table.thinking

    def follow(self, number: int, length: int, drafted: list[int]) -> Edge:
        """`step`, for the core. It calls this where its memo has no answer."""
        table, token = self.table, drafted[-1]
        if isinstance(table, MarkerTable):
            return table.follow(number, token)
        outcome = self.step(Phase(thinking=True), length, tuple(drafted))
        edge = Edge(table.thinking if isinstance(outcome, Phase) else CoreBoundary([], outcome.takes_token))
        if isinstance(self.reasoner, TokenwiseReasoner) and guarded(self.reasoner.needs_no_context, token):
            table.remember(table.thinking, token, edge)
        return edge


class TokenwiseReasoner:
    """A two-method reasoner whose verdict on some tokens does not depend on those before."""

    memo_key: tuple[Any, ...]
    """Reasoners with equal keys give the same verdicts, and so share a memo."""

    def needs_no_context(self, token: int) -> bool:
        raise NotImplementedError


def _expected(options: RequestOptions) -> Expected:
    if options.constraint is None:
        return Expected.ANYTHING
    return Expected.CALLS if options.constraint.kind in ("tools", "structural_tag") else Expected.TEXT


class Gates:
    """Keeps the gate for a request's reasoner, which its caller or its manager may change at any time."""

    def __init__(
        self, services: Services, options: RequestOptions, tokens: list[int], stops: frozenset[int]
    ) -> None:
        self._services = services
        self._options = options
        self._tokens = tokens
        self._stops = stops
        self._made_by: Any = None
        self._made: Any = None
        self.latest: Gate | None = None

    def reasoner(self, assigned: Any) -> Any:
        return self._made if assigned is None else assigned

    def gate_for(self, assigned: Any) -> Gate | None:
        reasoner_cls = self._services.reasoner_cls
        if assigned is None and self._made_by is not reasoner_cls:
            arguments = {"tokenizer": self._services.vocabulary.tokenizer, **self._options.reasoner_kwargs}
            self._made = None if reasoner_cls is None else guarded(reasoner_cls, **arguments)
            self._made_by = reasoner_cls
        reasoner = self.reasoner(assigned)
        if reasoner is None:
            return None
        if self.latest is None or self.latest.reasoner is not reasoner:
            self.latest = Gate(reasoner, self._tokens, self._options, self._services, self._stops)
        return self.latest

    def over(self, tokens: list[int]) -> Gates:
        """For a twin of the request."""
        twin = copy(self)
        twin._tokens = tokens
        twin.latest = self.latest and self.latest.over(tokens)
        return twin


def guarded(call: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    try:
        return call(*args, **kwargs)
    except StructuredOutputError:
        raise
    except Exception as error:
        problem = f"the reasoner raised {type(error).__name__}: {str(error)[:300]}"
        raise StructuredOutputError(problem, kind="engine") from error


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
        if isinstance(at, range) and at.step == 1:
            extra = self._extra[max(at.start - self._length, 0) : max(at.stop - self._length, 0)]
            return [*self._history[at.start : min(at.stop, self._length)], *extra]
        if isinstance(at, range):
            return [self[each] for each in at]
        return self._history[at] if at < self._length else self._extra[at - self._length]
