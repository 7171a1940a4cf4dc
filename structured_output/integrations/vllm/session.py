"""What the adapter keeps for one vLLM request.

It hangs on that request and does not point back at it. vLLM reports neither a finish nor an abort; it
drops the request, which frees the matcher and cancels a compile.
"""

from __future__ import annotations

from typing import Any

from structured_output.errors import StructuredOutputError
from structured_output.integrations.vllm.reasoning import (
    ParserContext,
    ParserReasoner,
    parser_error,
    reasoner_for,
)
from structured_output.manager import StructuredOutputManager
from structured_output.step.request import Request, Status


class Session:
    """`output` is the manager's request. It is given the reasoning and the answer, but not the prompt."""

    def __init__(
        self, manager: StructuredOutputManager, output: Request, parser_cls: Any, request: Any
    ) -> None:
        from vllm.v1.engine.detokenizer import IncrementalDetokenizer

        self._manager, self._parser_cls = manager, parser_cls
        self.output = output
        self._stops = output.stop_token_ids | manager.eos_token_ids
        self._error: StructuredOutputError | None = None
        self._blank = manager.fork(output, output.request_id) if request.resumable else None
        # The front end ends a request at a stop string without asking us. Its class finds them here too.
        self._stop_strings: Any = None
        if request.sampling_params.stop:
            self._stop_strings = IncrementalDetokenizer.from_new_request(manager.tokenizer, request)
        self._is_plain = False
        self._begin_turn(request, request.structured_output_request.reasoning_ended)

    @property
    def error(self) -> StructuredOutputError | None:
        return self._error or self.output.error

    @property
    def is_compiling(self) -> bool:
        return self._manager.status(self.output) is Status.COMPILING

    def wait(self) -> None:
        """Waits for the compile."""
        self._manager.wait(self.output)
        if not self.output.unenforced:
            self._stop_strings = None  # There is no final check to miss.
        self._is_plain = self._blank is None and self._stop_strings is None

    def follow_turns(self, request: Any) -> None:
        """With streaming input, vLLM extends the prompt for each turn. Each gets an answer of its own."""
        if self._blank is not None and request.num_prompt_tokens != self._prompt_length:
            self._manager.wait(self._blank)
            self.output = self._manager.fork(self._blank, request.request_id)
            request.stop_reason = None  # The last turn may have been steered.
            self._begin_turn(request, None)

    def accept(self, request: Any, tokens: list[int]) -> StructuredOutputError | None:
        """`tokens` are the last of the request's. Gives the reason if they are refused."""
        if self._is_plain and self._stops.isdisjoint(tokens):
            self._tokens += tokens
            return self._error if self._manager.advance(self.output) else self.error
        self.follow_turns(request)
        is_cut = False
        for token in tokens:
            if token not in self._stops:
                self._advance([token])
                if self._stop_strings is not None and self._stop_strings.update([token], False):
                    self._manager.finish(self.output)  # Does nothing to an answer that is cut short.
                    is_cut = True
            elif is_cut:
                break  # Accepted drafts ran past the stop string. The client gets none of them to check.
            elif not self._awaits_parser:
                self._advance([token])
            elif request.is_finished() and request.get_finished_reason().name == "STOP":
                self._stop_while_reasoning(token)
            else:
                self._state.reasoner.unseen += 1  # Under ignore_eos, the reasoning goes on.
        return self.error

    @property
    def _state(self) -> Any:
        return self.output.structured_output_request

    @property
    def _awaits_parser(self) -> bool:
        state = self._state
        return isinstance(state.reasoner, ParserReasoner) and not state.reasoning_ended and self.error is None

    def _advance(self, tokens: list[int]) -> None:
        self.output.append_output_token_ids(tokens)
        self._manager.advance(self.output)

    def _stop_while_reasoning(self, stop: int) -> None:
        """The model may have answered without thinking, or in a way that the parser does not report."""
        written = self.output.output_token_ids
        try:
            answers = self._state.reasoner.possible_answers(self._manager.tokenizer, written)
        except Exception as error:
            self._error = parser_error(error)
            return
        for answer in answers:
            tokens = [*answer, stop]
            if self._state.grammar.validate_tokens(tokens) == tokens:
                self._manager.rollback(self.output, len(written))
                self._state.reasoning_ended = True
                self._advance(tokens)
                return
        self._advance([stop])  # This fails the request.

    def _begin_turn(self, request: Any, has_ended: bool | None) -> None:
        self._prompt_length: int = request.num_prompt_tokens
        self._tokens = self.output.all_token_ids
        context = ParserContext(
            request.prompt_token_ids or [],
            request._all_token_ids,
            request.num_prompt_tokens,
            request.structured_output_request.reasoning_parser_kwargs or {},
        )
        try:
            self._state.reasoner = reasoner_for(self._parser_cls, self._manager.tokenizer, context, has_ended)
        except StructuredOutputError as error:
            self._error = StructuredOutputError(str(error), kind=error.kind)  # Its traceback holds `request`.
