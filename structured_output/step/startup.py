"""Takes a request from `grammar_init` to ready, or to failed."""

from __future__ import annotations

from threading import RLock

from structured_output.compiling.compiler import Compiler
from structured_output.compiling.program import Program
from structured_output.errors import StructuredOutputError
from structured_output.step.grammar import Grammar
from structured_output.step.request import Request, RequestState
from structured_output.step.sharing import SharedMasks
from structured_output.step.steering import Steering

_POLL_SECONDS = 0.02


class Startup:
    """It holds no reference to its request, so dropping the request cancels the compile."""

    def __init__(self, request: Request, compiler: Compiler, shared: SharedMasks) -> None:
        self._compiler, self._shared = compiler, shared
        self._stops = shared.vocabulary.eos | request.stop_token_ids
        self._allowed = request.allowed_token_ids
        prompt = request.prompt_token_ids
        self._prefix = prompt[len(prompt) - request.answer_prefix_length :]
        self._limit = len(prompt) + (request.max_tokens or 0) if request.finish_within_budget else None
        self._prompt_length = len(prompt)
        # Only a request that must be prepared waits for a step that is under way.
        self._lock = shared.lock if request.constraint and (self._prefix or self._limit) else RLock()
        self._job = compiler.submit(request.constraint, self) if request.constraint else None

    def poll(self, state: RequestState, *, blocking: bool = False) -> None:
        if self._job is None:
            self._end(state, None, "")
        elif self._compiler.poll(self._job) and self._lock.acquire(blocking):
            try:
                self._end(state, self._job.program, self._job.problem)
            finally:
                self._lock.release()

    def wait(self, state: RequestState) -> None:
        # Another thread may release the request while others keep its job going.
        while self._job is not None and state.ready is None and not self._compiler.poll(self._job):
            self._job.done.wait(_POLL_SECONDS)
        self.poll(state, blocking=True)

    def cancel(self, state: RequestState) -> None:
        self._end(state, None, "the request was released while it was compiling", outcome="released")
        if self._job is not None:
            self._compiler.leave(self._job, self)

    def _end(
        self, state: RequestState, program: Program | None, problem: str, outcome: str = "failed"
    ) -> None:
        with self._lock:
            if state.ready is not None:
                return
            grammar = Grammar(self._shared.automaton(program, self._stops, self._allowed))
            if program is not None:
                self._shared.stats.requests_unenforced += bool(program.unenforced)
                try:
                    problem = self._prepare(state, grammar)
                except StructuredOutputError as error:
                    problem = str(error)
            if problem:
                grammar.count(outcome)
                grammar.fail(StructuredOutputError(problem))
            state.ready, state.startup = grammar, None

    def _prepare(self, state: RequestState, grammar: Grammar) -> str:
        if self._prefix and not grammar.accept_tokens("", self._prefix):
            count = len(grammar.validate_tokens(self._prefix))
            return f"the grammar refuses token {count} of the partial answer at the end of the prompt"
        if self._limit is not None:
            state.steering = Steering(grammar, self._limit)
            state.plain_until = 0 if self._prefix else state.steering.plain_from_start(self._prompt_length)
            if state.plain_until <= self._prompt_length:
                state.steering.attach(grammar)
                return state.steering.problem(grammar, self._prompt_length)
        return ""
