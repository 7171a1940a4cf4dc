"""One request's path through its grammar. Only this file moves it, finishes it or fails it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from copy import copy
from itertools import accumulate

from structured_output.backends.interface import EngineError
from structured_output.errors import StructuredOutputError
from structured_output.step.automaton import Automaton, State
from structured_output.step.gap import Gap
from structured_output.step.replay import SKIPPED, Replay
from structured_output.tokens.vocabulary import allows, as_ints

Branch = tuple[int, ...]
"""Tokens past the accepted ones, as the grammar sees them."""


class Grammar:
    """Users may call `accept_tokens`, `validate_tokens`, `rollback` and `is_terminated`.

    The other methods need the step's lock.
    """

    def __init__(self, automaton: Automaton) -> None:
        self.automaton = automaton
        self.states = [automaton.root]
        self.tokens: list[int] = []
        self.replay = Replay(automaton, automaton.program) if automaton.program else None
        self.error: StructuredOutputError | None = None
        # What a solo request has learnt at its present position: these tokens are allowed, with these rows.
        self.tried: Sequence[int] = ()
        self.tried_rows: Sequence[bytes] = ()
        self._counted = False
        self._lock = automaton.shared.lock

    def accept_tokens(self, request_id: str, tokens: Sequence[int]) -> bool:
        """Accepts all of `tokens` or none. Those after a stop token are ignored."""
        with self._lock:
            return self.accept(as_ints(tokens))

    def validate_tokens(self, tokens: Sequence[int]) -> list[int]:
        """The longest prefix of `tokens` that the rows allow. Changes nothing."""
        with self._lock:
            return self.valid_prefix(as_ints(tokens))

    def rollback(self, num_tokens: int) -> None:
        """Takes back accepted tokens, the stop token included. A failed grammar stays failed."""
        with self._lock:
            if not 0 <= num_tokens <= len(self.tokens):
                raise StructuredOutputError(f"cannot roll back {num_tokens} tokens of {len(self.tokens)}")
            if num_tokens and self.error is None:
                del self.states[-num_tokens:], self.tokens[-num_tokens:]
                self.tried = self.tried_rows = ()
                if self.replay is not None:
                    self.replay.agreed = min(self.replay.agreed, len(self.tokens))

    def is_terminated(self) -> bool:
        return self.states[-1] is self.automaton.stopped

    def accept(self, tokens: list[int]) -> bool:
        state = self.states[-1]
        if len(tokens) == 1 and type(token := tokens[0]) is int:
            following = state.next.get(token)
            if self.tried_rows and allows(self.tried_rows[0], token) and token not in self.automaton.stops:
                following = state
                self.tried = self.tried_rows = ()
            if following is not None:
                self.states.append(following)
                self.tokens.append(token)
                return True
        tokens, stopped = as_ints(tokens), self.automaton.stopped
        if self.error is not None or state is stopped:
            return self.error is None
        if self.is_solo() and self._is_all_text(tokens):
            self.states += [state] * len(tokens)
            self.tokens += tokens
            self.tried = self.tried_rows = ()
            return True
        states = state.known_path(tokens)
        state, branch = states[-1] if states else state, tuple(tokens[: len(states)])
        try:
            for token in tokens[len(states) :]:
                if (moved := self.step(state, branch, token)) is None:
                    return False
                state, branch = moved
                states.append(state)
                if state is stopped:
                    self._check_output(branch)
                    self.count("finished")
                    break
        except StructuredOutputError as error:
            self.fail(error)
            return False
        self.states += states
        self.tokens += branch
        self.tried = self.tried_rows = ()
        return True

    def valid_prefix(self, tokens: list[int]) -> list[int]:
        state = self.states[-1]
        path = state.known_path(tokens)
        accepted = tokens[: len(path)]
        moved: tuple[State, Branch] | None = path[-1] if path else state, tuple(accepted)
        try:
            known = self._try_text_prefix(tokens) if not path and self.is_solo() else None
            # Only a stop token can follow the text, and it is rare enough for the general way.
            if known is not None and self.automaton.stops.isdisjoint(tokens[len(known) : len(known) + 1]):
                return known[:]
            for token in tokens[len(path) :]:
                if moved is None or (moved := self.step(*moved, token)) is None:
                    break
                accepted.append(token)
        except StructuredOutputError as error:
            self.fail(error)
            return []
        return accepted

    def is_solo(self) -> bool:
        """Whether the engine alone judges the next tokens, as it does when no state is shared."""
        automaton, state = self.automaton, self.states[-1]
        return not automaton.follows and type(state) is State and state.row is None and self.error is None

    def text_prefix(self, tokens: list[int]) -> list[int]:
        """The leading tokens that a solo request may take, short of a stop token. Raises EngineError."""
        known, text_row = list(self.tried), self.automaton.filter.text_row
        size = len(known) if tokens[: len(known)] == known else 0
        while size < len(tokens) and allows(text_row, tokens[size]):
            size += 1
        texts = tokens[:size]
        if texts != known[:size] and self.replay is not None:
            del texts[self.replay.seek(self.tokens, ()).count_allowed(texts) :]
            self.tried, self.tried_rows = texts, ()
        return texts

    def step(self, state: State, branch: Branch, token: int) -> tuple[State, Branch] | None:
        """Where `token` leads from the state that `branch` leads to; None if it is refused."""
        following = state.next.get(token)
        if following is not None:
            return following, (*branch, token)
        automaton = self.automaton
        if state.row is None and type(state) is State and state is not automaton.failed:
            predicted = automaton.predict(state, token)
            if predicted is not True:
                return None if predicted is False else (predicted, (*branch, token))
        if not allows(state.row or self.row(state, branch), token) or token >= automaton.vocabulary.width:
            return None
        if type(state) is Gap:
            state, token = state.split(token, self.row(state.start, branch), automaton.vocabulary)
        return (state if token == SKIPPED else automaton.follow(state, token)), (*branch, token)

    def row(self, state: State, branch: Branch) -> bytes:
        """The row of the state that `branch` leads to. Asks the engine if it is not known."""
        automaton = self.automaton
        if state.row is not None or self.replay is None or state is automaton.failed:
            return state.row or automaton.stop_row
        key = state.key(automaton.vocabulary) if type(state) is Gap else automaton.row_key(state)
        row = automaton.recall(state, key)
        if row is None:
            if type(state) is Gap:
                row = state.row_from(self.row(state.start, branch), automaton.vocabulary, automaton.stops)
            else:
                row = self.replay.row(self.tokens, branch)
            row = automaton.remember(state, key, row)
        return row

    def gap(self, room: int, openers: frozenset[int]) -> State:
        """The state to start from after an end marker."""
        state = self.states[-1]
        return (
            Gap(state, room, openers) if self.replay and not self.tokens and type(state) is State else state
        )

    def start_from(self, state: State) -> None:
        if self.error is None:
            self.states[-1] = state
            self.tried = self.tried_rows = ()

    def text(self, branch: Iterable[int] = ()) -> str:
        """What was accepted, without the stop token."""
        tokens = [token for token in (*self.tokens, *branch) if token not in self.automaton.stops]
        return self.automaton.vocabulary.spellings.text(tokens).decode(errors="replace")

    def fail(self, error: StructuredOutputError) -> None:
        if self.error is None:
            self.error = error.with_traceback(None)
            self.states[-1] = self.automaton.failed
            self.tried = self.tried_rows = ()
            self.count("failed")

    def count(self, outcome: str) -> None:
        """Records the request's first outcome."""
        if not self._counted:
            self._counted = True
            program = self.automaton.program
            self.automaton.shared.stats.requests[program.backend.name if program else "none", outcome] += 1

    def fork(self) -> Grammar:
        if self.automaton.shared.enabled:
            self.leave_solo()
        twin = copy(self)
        twin.states, twin.tokens = self.states[:], self.tokens[:]
        twin.replay = self.replay and self.replay.fork()
        return twin

    def leave_solo(self) -> None:
        """Starts to follow positions, for a request that now has company or needs to know its place."""
        old = self.automaton
        if old.program and self.is_solo() and type(self.states[0]) is State:
            new = self.automaton = old.shared.join(old.program, old.filter)
            self.states = list(accumulate(self.tokens, new.follow, initial=new.root))
            self.tried = self.tried_rows = ()

    def drop_matcher(self) -> None:
        if self.replay is not None:
            self.replay = Replay(self.automaton, self.replay.program)

    def _try_text_prefix(self, tokens: list[int]) -> list[int] | None:
        try:
            return self.text_prefix(tokens)
        except EngineError:
            self.drop_matcher()
            return None

    def _is_all_text(self, tokens: list[int]) -> bool:
        """A step's tokens are usually some of its drafts and then one more, which their row can judge."""
        known, rows = list(self.tried), self.tried_rows
        last = len(tokens) - 1
        if 0 <= last < len(rows) and tokens[:last] == known[:last]:
            return allows(rows[last], tokens[last]) and tokens[last] not in self.automaton.stops
        return self._try_text_prefix(tokens) == tokens

    def _check_output(self, branch: Branch) -> None:
        program = self.automaton.program
        if program is None or program.check is None:
            return
        text = self.text(branch)
        problem = program.check(text)
        if problem and branch[-1] in program.named:
            problem = program.check(text + self.automaton.vocabulary.tokens[branch[-1]].decode()) and problem
        if problem:
            raise StructuredOutputError(problem)
