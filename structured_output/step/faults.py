"""The reasons why a running request fails."""

from __future__ import annotations

from structured_output.errors import StructuredOutputError
from structured_output.step.budget import NO_END, Budget
from structured_output.step.cursor import Cursor
from structured_output.step.options import Options
from structured_output.step.points import Point


def refusal(cursor: Cursor, point: Point, token: int, options: Options) -> StructuredOutputError:
    """For a token that was appended at `point`, though its row did not allow it."""
    position, budget = point.length - options.prompt_length, options.token_budget
    if position < 0:
        problem = f"the grammar refuses token {point.depth} of the partial answer at the end of the prompt"
    elif point.phase is not None:
        problem = f"token {token} is not allowed at this point of the reasoning"
    elif budget is not None and cursor.follow(point, [token]):
        problem = NO_END if position < budget else "the output went past max_tokens"
    else:
        early = " before the output was complete" if token in cursor.filter.stops else ""
        problem = f"the constraint refuses token {token}{early}, at position {position} of the output"
    return StructuredOutputError(problem, kind="refused")


def dead_end(point: Point, budget: Budget | None, options: Options) -> StructuredOutputError:
    """For a row that allows nothing."""
    if budget is not None and budget.is_spent(point):
        return StructuredOutputError(NO_END, kind="limit")
    problem = "the grammar has reached a dead end: no token can come next"
    if options.allowed_token_ids is not None:
        problem = "no token is both in allowed_token_ids and allowed by the grammar"
    return StructuredOutputError(problem, kind="constraint")


def invalid_output(cursor: Cursor, end: Point) -> StructuredOutputError | None:
    """The final check, of what masks do not enforce."""
    program = cursor.program
    if program is None or program.check is None:
        return None
    text = cursor.answer(end).decode(errors="replace")
    problem = program.check(text)
    # A stop token that the grammar spells out may be part of the answer.
    if problem and end.token in program.named:
        problem = program.check(text + cursor.filter.vocabulary.tokens[end.token].decode()) and problem
    return StructuredOutputError(problem, kind="invalid_output") if problem else None


def interruption(error: BaseException) -> StructuredOutputError:
    return StructuredOutputError(f"a step was interrupted by {type(error).__name__}", kind="engine")
