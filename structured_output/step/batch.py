"""Builds the rows of one step: known ones by look-up, the rest in the engines' batch calls."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from itertools import zip_longest
from time import perf_counter
from typing import Any, NamedTuple

from structured_output.backends.interface import Backend, EngineError, Matcher
from structured_output.errors import StructuredOutputError
from structured_output.step.automaton import State
from structured_output.step.drafts import Draft, DraftTree, edges
from structured_output.step.grammar import Branch, Grammar
from structured_output.step.replay import Replay
from structured_output.step.request import Request
from structured_output.step.solo import SoloWindows
from structured_output.step.walk import Walk
from structured_output.tokens.vocabulary import as_ints


class _Miss(NamedTuple):
    grammar: Grammar
    state: State
    branch: Branch
    key: Hashable


class Batch:
    def __init__(self, reasoner_cls: Any) -> None:
        self._reasoner_cls = reasoner_cls
        self.packed: list[bytes] = []
        self.rows: dict[str, range] = {}
        self.failed: list[str] = []
        self._solo = SoloWindows(self.packed)
        self._unknown: list[tuple[int, _Miss]] = []
        self._unsettled: list[tuple[Request, Grammar]] = []

    def fill(self, requests: Iterable[Request], drafts: Mapping[str, Draft]) -> None:
        try:
            self._plan(requests, drafts)
        finally:
            # Even after a wrong call: matchers are waiting for their last token.
            self._solo.compute()
        if self._unknown:
            self._compute()
        for request, grammar in self._unsettled + self._solo.troubled:
            self._settle(request, grammar)

    def _plan(self, requests: Iterable[Request], drafts: Mapping[str, Draft]) -> None:
        packed, rows, reasoner_cls = self.packed, self.rows, self._reasoner_cls
        for request in requests:
            if not request._has_rows:
                continue
            state, request_id, start = request._state, request.request_id, len(packed)
            grammar = state.ready or ready_grammar(request)
            if request_id in rows:
                raise StructuredOutputError(f"two requests in one batch have the id {request_id!r}")
            draft = drafts.get(request_id)
            draft = [] if draft is None else draft if isinstance(draft, DraftTree) else as_ints(draft)
            is_known = False
            if isinstance(draft, DraftTree) or not request._is_plain(reasoner_cls, len(draft)):
                self._walk(request, grammar, draft)
            elif not draft and (row := grammar.states[-1].row) is not None:
                packed.append(row)
                is_known = True
            elif not grammar.automaton.follows and self._solo.add(request, grammar, draft):
                is_known = True
            else:
                is_known = self._follow(grammar, draft)
            rows[request_id] = range(start, len(packed))
            if not is_known:
                self._unsettled.append((request, grammar))

    def _follow(self, grammar: Grammar, draft: list[int]) -> bool:
        """The usual case: a chain of drafts, with no reasoning or budget. True if all rows were known."""
        packed, state = self.packed, grammar.states[-1]
        last = len(packed) + len(draft)
        is_known = state.row is not None
        packed.append(state.row or self._defer(grammar, state, ()))
        size = 0
        for token in draft:
            if (following := state.next.get(token)) is None or following.row is None:
                break
            packed.append(following.row)
            state, size = following, size + 1
        branch: Branch = tuple(draft[:size])
        for token in draft[size:]:
            try:
                moved = grammar.step(state, branch, token)
            except StructuredOutputError as error:
                grammar.fail(error)
                moved, is_known = None, False
            if moved is None:
                while len(packed) <= last:
                    packed.append(state.row or self._defer(grammar, state, branch))
                break
            state, branch = moved
            is_known = is_known and state.row is not None
            packed.append(state.row or self._defer(grammar, state, branch))
        return is_known

    def _walk(self, request: Request, grammar: Grammar, draft: Draft) -> None:
        packed, start, unknown = self.packed, len(self.packed), len(self._unknown)
        try:
            walk = Walk(request, grammar, self._reasoner_cls)
            points = [walk.root]
            for point, (_, parent) in zip(walk.points(draft)[1:], edges(draft), strict=True):
                points.append(point or points[parent + 1])
            for point in points:
                if walk.is_plain(point):
                    packed.append(point.state.row or self._defer(grammar, point.state, point.branch))
                else:
                    packed.append(walk.row(point))
        except StructuredOutputError as error:
            grammar.fail(error)
            packed[start:] = [b""] * (len(draft) + 1)
            del self._unknown[unknown:]

    def _defer(self, grammar: Grammar, state: State, branch: Branch) -> bytes:
        """The row that is about to be appended, or a blank to be filled in by `_compute`."""
        automaton = grammar.automaton
        if state is automaton.failed:
            return automaton.stop_row
        key = automaton.row_key(state) if type(state) is State else None
        row = automaton.recall(state, key)
        if row is None:
            self._unknown.append((len(self.packed), _Miss(grammar, state, branch, key)))
        return row or b""

    def _compute(self) -> None:
        """A matcher can be in one place at a time, so each round takes one miss from each request."""
        first = {miss.key: miss for _, miss in reversed(self._unknown) if miss.key is not None}
        queues: dict[Grammar, list[_Miss]] = {}
        # Deepest first: the last mask is then the least likely to be rolled back past.
        for miss in first.values():
            queues.setdefault(miss.grammar, []).append(miss)
        found: dict[Hashable, bytes] = {}
        for misses in zip_longest(*queues.values()):
            rounds: dict[Backend, list[tuple[_Miss, Replay, Matcher]]] = {}
            for miss in filter(None, misses):
                replay = miss.grammar.replay
                if replay is not None and not replay.may_be_slow and miss.grammar.error is None:
                    try:
                        matcher = replay.seek(miss.grammar.tokens, miss.branch)
                    except EngineError:
                        replay.reset()
                    else:
                        rounds.setdefault(replay.program.backend, []).append((miss, replay, matcher))
            for backend, jobs in rounds.items():
                _fill_together(backend, jobs, found)
        for at, (grammar, state, branch, key) in self._unknown:
            try:
                self.packed[at] = found.get(key) or (b"" if grammar.error else grammar.row(state, branch))
            except StructuredOutputError as error:
                grammar.fail(error)

    def _settle(self, request: Request, grammar: Grammar) -> None:
        """An empty first row fails the request. A later one only does so if its draft is accepted."""
        packed, rows, automaton = self.packed, self.rows[request.request_id], grammar.automaton
        nothing = automaton.vocabulary.nothing
        if grammar.error is None and nothing not in packed[rows.start : rows.stop]:
            return
        if packed[rows.start] == nothing:
            grammar.fail(StructuredOutputError(_dead_end(request, grammar)))
        if grammar.error is not None:
            self.failed.append(request.request_id)
        for at in rows:
            if grammar.error is not None or packed[at] == nothing:
                packed[at] = automaton.stop_row


def _fill_together(
    backend: Backend, jobs: list[tuple[_Miss, Replay, Matcher]], found: dict[Hashable, bytes]
) -> None:
    """Rows that are left out of `found` are computed again one by one, which shows whose fault it was."""
    started = perf_counter()
    try:
        masks = backend.fill([matcher for _, _, matcher in jobs])
    except EngineError:
        return
    was_slow = perf_counter() - started > jobs[0][0].grammar.automaton.shared.mask_seconds
    for ((grammar, state, _, key), replay, matcher), mask in zip(jobs, masks, strict=True):
        replay.may_be_slow = was_slow
        try:
            found[key] = grammar.automaton.remember(state, key, replay.finish(matcher, mask))
        except EngineError:
            replay.reset()


def _dead_end(request: Request, grammar: Grammar) -> str:
    steering = request._state.steering
    if steering and (problem := steering.dead_end(grammar.states[-1], len(request.all_token_ids))):
        return problem
    if request.allowed_token_ids is not None:
        return "no token is both in allowed_token_ids and allowed by the grammar"
    return "the grammar has reached a dead end: no token can come next"


def ready_grammar(request: Request) -> Grammar:
    state = request._state
    grammar = state.grammar
    if grammar is None:
        problem = "is still compiling" if state.startup else "has not been passed to grammar_init"
        raise StructuredOutputError(f"request {request.request_id!r} {problem}")
    return grammar
