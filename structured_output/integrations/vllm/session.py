"""What the adapter keeps for one vLLM request.

It hangs on that request and does not point back at it. vLLM reports neither a finish nor an abort; it
drops the request, which frees the matcher and cancels a compile.
"""

from __future__ import annotations

from concurrent.futures import Future
from typing import Any

from structured_output.errors import StructuredOutputError
from structured_output.integrations.vllm.reasoning import ALL_ANSWER, Split, find_split, possible_answers
from structured_output.manager import StructuredOutputManager
from structured_output.step.request import Request, Status


class Session:
    """`answer` is given the answer's tokens only: neither the prompt nor the reasoning."""

    def __init__(self, manager: StructuredOutputManager, answer: Request, parser: Any, request: Any) -> None:
        self._manager, self._parser = manager, parser
        self.answer = answer
        self._error: StructuredOutputError | None = None
        self._refused_ends: list[int] | None = None
        self._blank = manager.fork(answer, answer.request_id) if request.resumable else None
        self._begin_turn(request, request.structured_output_request.reasoning_ended)

    @property
    def error(self) -> StructuredOutputError | None:
        return self._error or self.answer.error

    def follow_turns(self, request: Any) -> None:
        """With streaming input, vLLM extends the prompt for each turn. Each gets an answer of its own."""
        if self._blank is not None and request.num_prompt_tokens != self._prompt_length:
            self._manager.wait(self._blank)
            self.answer = self._manager.fork(self._blank, request.request_id)
            self._begin_turn(request, None)

    def split(self, request: Any, tokens: list[int], *, appended: bool = False) -> Split | None:
        """None if all of `tokens` are reasoning and it goes on. Changes nothing, unless the parser raises."""
        if not self._reasoning:
            return ALL_ANSWER
        history = request._all_token_ids  # Not the read-only view: the parsers search this one faster.
        try:
            return find_split(self._parser, history, len(history) - appended * len(tokens), tokens)
        except Exception as error:
            self._error = parser_error(error)
            return None

    def refused_ends(self) -> list[int]:
        """Tokens that would end the reasoning by starting an answer that the grammar refuses."""
        if self._refused_ends is None:
            self._refused_ends = [
                token
                for token in self._implicit_ends
                if token < self._manager.vocab_size
                and not self._manager.validate_tokens(self.answer, [token])
            ]
        return self._refused_ends

    def accept(self, request: Any, tokens: list[int]) -> None:
        """`tokens` are the last of the request's. If they are refused, `error` says why."""
        split = self.split(request, tokens, appended=True)
        if split is not None:
            self._reasoning = False
            self.answer.append_output_token_ids(tokens[split.answer_start :])
            self._manager.advance(self.answer)
        elif request.is_finished() and request.get_finished_reason().name == "STOP":
            self._error = self._error or self._finish_unconstrained(list(request.output_token_ids))

    def _finish_unconstrained(self, output: list[int]) -> StructuredOutputError | None:
        """The parser reported no end of the reasoning. The model may have written a valid answer anyway."""
        try:
            answers = possible_answers(self._parser, self._manager.tokenizer, output[:-1])
        except Exception as error:
            return parser_error(error)
        for answer in answers:
            tokens = [*answer, output[-1]]
            if self._manager.validate_tokens(self.answer, tokens) == tokens:
                self.answer.append_output_token_ids(tokens)
                self._manager.advance(self.answer)
                return None
        return StructuredOutputError(
            "the model stopped while reasoning, and wrote no valid answer", kind="invalid_output"
        )

    def _begin_turn(self, request: Any, reasoning_ended: bool | None) -> None:
        self._prompt_length: int = request.num_prompt_tokens
        self._reasoning = False
        if self._parser is None or reasoning_ended:
            return
        try:
            self._implicit_ends: frozenset[int] = self._parser.implicit_reasoning_end_token_ids
            self._reasoning = reasoning_ended is False or not self._parser.is_reasoning_end(
                request.prompt_token_ids or []
            )
        except Exception as error:
            self._error = parser_error(error)


class Compiling(Future[Session]):
    """The scheduler polls a future. This one asks the manager, so no thread has to wait for the compile."""

    def __init__(self, manager: StructuredOutputManager, session: Session) -> None:
        super().__init__()
        self._manager, self._session = manager, session

    def done(self) -> bool:
        return self._manager.status(self._session.answer) is not Status.COMPILING

    def result(self, timeout: float | None = None) -> Session:
        self._manager.wait(self._session.answer)
        if self._session.error is not None:
            raise StructuredOutputError(str(self._session.error))
        return self._session


def parser_error(error: Exception) -> StructuredOutputError:
    return StructuredOutputError(f"the reasoning parser raised {type(error).__name__}: {str(error)[:300]}")
