"""The reasons why a running request fails."""

from __future__ import annotations

from structured_output._core import Course
from structured_output.compiling.program import Program
from structured_output.errors import StructuredOutputError
from structured_output.step.options import RequestOptions
from structured_output.tokens.token_filter import TokenFilter

_NO_END = "no valid end of the output was found that fits within max_tokens"


def refusal(
    course: Course, token: int, token_filter: TokenFilter, options: RequestOptions
) -> StructuredOutputError:
    """For the next token, which its row did not allow."""
    position, budget = course.read - options.prompt_length, options.token_budget
    if position < 0:
        index = course.read - options.start
        problem = f"the grammar refuses token {index} of the partial answer at the end of the prompt"
    elif course.phase is not None and course.phase.is_thinking:
        problem = f"token {token} is not allowed at this point of the reasoning"
        if course.phase.may_end_at(token):
            problem += ", or the grammar refuses the answer that it begins"
    elif budget is not None and course.count_in_answer([token]):
        problem = _NO_END if position < budget else "the output went past max_tokens"
    else:
        early = " before the output was complete" if token in token_filter.stops else ""
        problem = f"the constraint refuses token {token}{early}, at position {position} of the output"
    return StructuredOutputError(problem, kind="refused")


def dead_end(course: Course, options: RequestOptions) -> StructuredOutputError:
    """For a row that allows nothing."""
    if options.token_budget is not None and course.answer_row_after([]):
        return no_end()
    problem = "the grammar has reached a dead end: no token can come next"
    if options.allowed_token_ids is not None:
        problem = "no token is both in allowed_token_ids and allowed by the grammar"
    return StructuredOutputError(problem, kind="constraint")


def invalid_output(
    program: Program | None, course: Course, token_filter: TokenFilter, options: RequestOptions
) -> StructuredOutputError | None:
    """For an output that has ended. This is the final check, of what masks do not enforce."""
    if course.has_no_answer and options.needs_answer:
        problem: str | None = "the model stopped while reasoning, so no answer was produced"
    elif program is None or program.check is None:
        return None
    else:
        vocabulary = token_filter.vocabulary
        text = vocabulary.spellings.text(course.answer_tokens(0)).decode(errors="replace")
        problem = program.check(text)
        # A stop token that the grammar spells out may be part of the answer.
        if problem and course.has_ended and course.last_token in program.named:
            problem = program.check(text + vocabulary.tokens[course.last_token].decode()) and problem
    return StructuredOutputError(problem, kind="invalid_output") if problem else None


def no_end() -> StructuredOutputError:
    return StructuredOutputError(_NO_END, kind="limit")


def needs_markers() -> StructuredOutputError:
    return StructuredOutputError("thinking_budget needs a reasoner from reasoners.get or reasoners.markers")


def interruption(error: BaseException) -> StructuredOutputError:
    return StructuredOutputError(f"a step was interrupted by {type(error).__name__}", kind="engine")
