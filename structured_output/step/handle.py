"""Takes a request from `grammar_init` to its state, and lets it move to another manager."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any

from structured_output._core import LONGEST, Course
from structured_output.compiling.program import Program
from structured_output.errors import StructuredOutputError, whole_number
from structured_output.step.grammar import RequestGrammar, follow_cut
from structured_output.step.history import History
from structured_output.step.options import RequestOptions
from structured_output.step.record import Assignment, Record
from structured_output.step.services import Services
from structured_output.step.startup import Startup
from structured_output.step.state import SHORT_HISTORY, RequestState


class _Assignable:
    """An attribute of a `Handle` that callers may set at any time."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, handle: Handle, owner: type) -> Any:
        return handle.read(self._name)

    def __set__(self, handle: Handle, value: Any) -> None:
        handle.assign(self._name, value)


class Handle:
    """`request.structured_output_request`. Users have `grammar` and the three attributes below."""

    reasoner = _Assignable()
    reasoning_ended = _Assignable()
    reasoning_end_token_index = _Assignable()

    def __init__(self, tokens: list[int], record: Record) -> None:
        self.tokens = History(tokens, self._on_cut)
        self._record = record
        """The state takes it over."""
        self.services: Services | None = None
        self._options: RequestOptions
        self.startup: Startup | None = None
        """Set while the request waits for the compile pool."""
        self.state: RequestState | None = None
        self.course: Course | None = None
        """The state's, where the core finds it."""
        self._prepared: RequestState | None = None
        self._grammar: RequestGrammar | None = None
        self._is_released = False

    @property
    def grammar(self) -> RequestGrammar | None:
        """None while compiling. After a failed compile, it accepts nothing."""
        if self._grammar is None and (state := self.poll()) is not None:
            self._grammar = RequestGrammar(state)
        return self._grammar

    def read(self, name: str) -> Any:
        state = self.state
        if state is None:
            return self._record.reasoner if name == "reasoner" else self._record.assigned(name)
        if name == "reasoner":
            return state.gates.reasoner(state.record.reasoner)
        with state.services.lock:  # A step on another thread may stand at a draft.
            return getattr(state.course, name)

    def assign(self, name: str, value: Any) -> None:
        if value is not None and name == "reasoning_ended":
            value = bool(value)
        elif value is not None and name == "reasoning_end_token_index":
            value = whole_number(name, value, -1, LONGEST)
        if self.state is not None:
            with self.state.services.lock:
                self.state.assign(name, value)
        elif name == "reasoner":
            self._record.reasoner = value
        else:
            self._record.assignments += (Assignment(self._record.read_until, name, value),)

    def start(self, services: Services, options: RequestOptions) -> None:
        self._record.arrive(services.vocabulary, services.reasoner_cls)
        self._options = options
        if options.constraint is not None:
            self.startup = Startup(services, options.constraint, self._preparation)
        self.services = services
        services.stats.requests_started += 1

    def poll(self) -> RequestState | None:
        """None while compiling. It does not wait for a step that is under way."""
        startup, services = self.startup, self.services
        if self.state is not None or services is None or (startup and not startup.is_done()):
            return self.state
        with services.start_lock:
            if self.state is None:
                self._adopt(self._ready_state(services, startup))
                self.startup = self._prepared = None
        return self.state

    def release(self) -> None:
        if (startup := self.startup) is not None and not startup.is_done():
            self._is_released = True
            startup.end(StructuredOutputError("the request was released while it was compiling"))
        if (state := self.poll()) is not None:
            with state.services.lock:
                state.count("released")
                state.course.release()

    def fork(self) -> Handle:
        """A twin of a request that is still compiling has yet to be started."""
        twin = Handle(self.tokens, copy(self._record))
        if (state := self.poll()) is not None:
            twin.services = self.services
            with state.services.start_lock:
                twin._adopt(state.fork(twin.tokens))
            state.services.stats.requests_started += 1
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        state, record = self.state, self._record
        if state is not None:
            record = copy(state.record)
            record.read_until = state.read_until
            record.had_reasoner = state.gates.reasoner(None) is not None
        return Handle, (self.tokens[:], record.packed(self.services.vocabulary if self.services else None))

    def _adopt(self, state: RequestState) -> None:
        state.services.states.add(state)
        self.course = state.course
        self.state = state

    def _on_cut(self, kept: int, length: int) -> None:
        """The caller is about to edit `all_token_ids`, which takes back all but the first `kept`."""
        state = self.state
        if state is None:
            self._record = self._record.cut_at(kept)
            self._record.read_until = min(self._record.read_until, kept)
            return
        if length < state.options.prompt_length:
            raise StructuredOutputError("all_token_ids cannot become shorter than the prompt")
        state.guard(lambda: follow_cut(state, max(kept, state.options.prompt_length)), on_error=None)

    def _preparation(self, services: Services, program: Program) -> Callable[[], None] | None:
        """The work before the request is ready, if that is too long for the step."""
        return partial(self._prepare, services, program) if self._history > SHORT_HISTORY else None

    @property
    def _history(self) -> int:
        """How many tokens must be read before the request is ready."""
        return max(self._record.read_until, self._options.prompt_length) - self._options.start

    def _prepare(self, services: Services, program: Program) -> None:
        """Runs on the compile pool."""
        state = self._new_state(services, program)
        state.replay(self._record.read_until)
        self._prepared = state

    def _ready_state(self, services: Services, startup: Startup | None) -> RequestState:
        if startup is not None and (error := startup.error) is not None:
            state = self._new_state(services, None)
            for _, name, value in self._record.assignments:
                setattr(state.course, name, value)
            state.count("released" if self._is_released else "failed")
            state.fail(copy(error), at=0)
            return state
        program = startup.program if startup else None
        services.stats.requests_unenforced += bool(program and program.unenforced)
        if self._prepared is None:
            state = self._new_state(services, program)
            state.replay(self._record.read_until)
            return state
        # The caller may have cut its tokens or assigned something meanwhile.
        state = self._prepared
        if state.course.read > (read_until := max(self._record.read_until, self._options.prompt_length)):
            state.go_back(read_until)
        state.assign("reasoner", self._record.reasoner)
        for _, name, value in self._record.assignments[len(state.record.assignments) :]:
            state.assign(name, value)
        return state

    def _new_state(self, services: Services, program: Program | None) -> RequestState:
        return RequestState(services, self._options, self.tokens, copy(self._record), program)
