"""Holds a request's grammar back until its reasoning ends."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

from reasoners.matcher import Boundary, MarkerReasoner, Phase
from structured_output.errors import StructuredOutputError
from structured_output.step.budget import Budget
from structured_output.step.cursor import Cursor, Ended
from structured_output.step.gap import Gap
from structured_output.step.gate import Gate
from structured_output.step.options import Options
from structured_output.step.points import Point, State, Walker
from structured_output.tokens.vocabulary import allows, edited

_NO_ANSWER = "the model stopped while reasoning, so no answer was produced"
_BAD_START = "the answer began with text that the grammar refuses"


class Reasoning:
    """A walker that serves the points with a phase, and hands the answer to the budget or the cursor."""

    def __init__(self, gate: Gate, options: Options, cursor: Cursor, budget: Budget | None) -> None:
        if options.thinking_budget is not None and gate.markers is None:
            raise needs_markers()
        self.gate, self._options, self._cursor, self._budget = gate, options, cursor, budget
        self._answer: Walker = budget or cursor
        self._filter, self._vocabulary = cursor.filter, cursor.filter.vocabulary
        self._plain_row: tuple[State | None, bytes] = None, b""
        """The row while no marker is begun, and the state that the grammar waits in."""

    def follow(self, point: Point, tokens: list[int]) -> list[Point]:
        points, end = self.follow_reasoning(point, tokens)
        return points + self._answer.follow(end, tokens[len(points) :]) if end.phase is None else points

    def follow_reasoning(self, point: Point, tokens: list[int]) -> tuple[list[Point], Point]:
        """`follow` as far as the reasoning goes, and the point where that leaves off."""
        points = []
        for token in tokens:
            if point.phase is None or (following := self._read(point, point.phase, token)) is None:
                break
            if following.length > point.length:
                points.append(following)
            point = following
        return points, point

    def row(self, point: Point) -> bytes:
        phase, markers = point.phase, self.gate.markers
        if phase is None:
            return self._answer.row(point)
        if markers is not None and not phase.thinking:
            return self._undecided_row(point, phase, markers)
        allowance = self._options.thinking_budget
        if markers and ((allowance is not None and phase.length >= allowance) or self._is_out_of_time(point)):
            closers = self._usable(markers.patterns.closing_tokens(phase.tail))
            return edited(self._vocabulary.nothing, closers[:1])
        if phase.tail:
            return self._thinking_row(point, phase)
        if self._plain_row[0] is not point.state:
            self._plain_row = point.state, self._thinking_row(point, phase)
        return self._plain_row[1]

    def narrows(self, point: Point) -> bool:
        """Whether the token budget takes a choice away at `point`."""
        if point.phase is None:
            return self._budget is not None and self._budget.narrows(point)
        return point.phase.thinking and self._is_out_of_time(point)

    def skip(self, point: Point) -> Point | None:
        """The start of the answer, if the model has not begun to think and what it wrote can stand."""
        phase, markers = point.phase, self.gate.markers
        if phase is None or phase.thinking or markers is None:
            return None
        return self._enter(point, markers.skip(phase))

    def _is_out_of_time(self, point: Point, *, opening: bool = False) -> bool:
        """Whether the token budget has room only for the end marker and an answer."""
        if self._budget is None or self.gate.markers is None:
            return False
        patterns = self.gate.markers.patterns
        marks = patterns.closing_length + (len(patterns.starts[0]) if opening else 0)
        return self._budget.must_answer(point.state, point.length + marks)

    def _read(self, point: Point, phase: Phase, token: int) -> Point | None:
        """The point after `token`, or before it if it is the answer's first. None if it is refused."""
        if not allows(self.row(point), token) or token >= self._filter.width:
            # A model that skips its reasoning is refused by the grammar, not here.
            return None if phase.thinking else self.skip(point)
        outcome: Phase | Boundary
        if token not in self._filter.stops:
            outcome = self._step(point, phase, token)
        elif phase.thinking:
            error = StructuredOutputError(_NO_ANSWER, kind="invalid_output")
            return self._end(point, error if self._options.needs_answer else None)
        else:
            return self.skip(point)
        if isinstance(outcome, Phase):
            return point.then(point.state, point.length + 1, outcome, token)
        return self._enter(point, outcome) or self._end(
            point, StructuredOutputError(_BAD_START, kind="refused")
        )

    def _end(self, point: Point, error: StructuredOutputError | None) -> Point:
        return point.then(Ended(self._filter, error), point.length + 1)

    def _step(self, point: Point, phase: Phase, token: int) -> Phase | Boundary:
        drafted = [token]
        while point.length > len(self.gate.tokens):
            drafted.append(point.token)
            point = point.parent
        return self.gate.step(phase, point.length, tuple(reversed(drafted)))

    def _enter(self, point: Point, boundary: Boundary) -> Point | None:
        """The point in the answer after what `boundary` carries; None if the grammar refuses that."""
        length = point.length if boundary.takes_token else point.length + 1
        start = point.then(self._first_state(point, boundary), length)
        text = boundary.carried.lstrip() if boundary.after_marker else boundary.carried
        tokens = self._vocabulary.spellings.spell(text) if self._options.needs_answer else []
        points = self._cursor.follow(start, tokens)
        # A stop token that was not sampled must not end the request.
        if len(points) < len(tokens) or not self._filter.stops.isdisjoint(tokens):
            return None
        end: Point = start
        for each in points:
            end = Point(each.state, end, each.token, each.depth, length)
        return end

    def _first_state(self, point: Point, boundary: Boundary) -> State:
        constraint, markers = self._options.constraint, self.gate.markers
        if not (boundary.after_marker and constraint and markers) or point.depth or type(point.state) is Gap:
            return point.state
        blanks = len(boundary.carried) - len(boundary.carried.lstrip())
        openers = frozenset(self._usable(markers.patterns.after_end))
        return Gap(point.state, max(constraint.max_whitespace - blanks, 0), openers, self._filter)

    def _undecided_row(self, point: Point, phase: Phase, markers: MarkerReasoner) -> bytes:
        """The answer's next tokens, and those of a start marker."""
        answer = self.skip(point)
        row = self._answer.row(answer) if answer else self._vocabulary.nothing
        is_hurried = not phase.tail and self._is_out_of_time(point, opening=True)
        if is_hurried or row is self._vocabulary.everything:
            return row
        return edited(row, self._usable(markers.patterns.opening_tokens(phase.tail)))

    def _thinking_row(self, point: Point, phase: Phase) -> bytes:
        """Everything but the implicit ends that the grammar cannot start with."""
        enders = self._usable(self.gate.implicit_ends(phase))
        banned = tuple(token for token in enders if not self._can_start(point, phase, token))
        vocabulary = self._vocabulary
        return _all_but(banned, vocabulary.size, vocabulary.words) if banned else vocabulary.everything

    def _can_start(self, point: Point, phase: Phase, token: int) -> bool:
        markers = self.gate.markers
        outcome = markers.step(phase, token) if markers else Boundary(takes_token=True)
        if isinstance(outcome, Phase):
            return True
        start = self._enter(point, outcome)
        return start is not None and (not outcome.takes_token or bool(self._cursor.follow(start, [token])))

    def _usable(self, tokens: Iterable[int]) -> list[int]:
        """A token cannot be part of a marker if it ends the request or the model has no logit for it."""
        return [
            token for token in tokens if token < self._vocabulary.size and token not in self._filter.stops
        ]


def needs_markers() -> StructuredOutputError:
    return StructuredOutputError("thinking_budget needs a reasoner from reasoners.get or reasoners.markers")


@lru_cache(maxsize=16)
def _all_but(banned: tuple[int, ...], size: int, words: int) -> bytes:
    """As in any row that bans something, the bits past the tokenizer's `size` ids are 0."""
    return edited(((1 << size) - 1).to_bytes(4 * words, "little"), remove=banned)
