"""The reasons why a running request fails."""

from __future__ import annotations

from structured_output.compiling.program import Program
from structured_output.errors import StructuredOutputError
from structured_output.step.budget import NO_END
from structured_output.step.guide import Guide
from structured_output.step.options import Options
from structured_output.tokens.token_filter import TokenFilter


def refusal(
    guide: Guide, token: int, length: int, token_filter: TokenFilter, options: Options
) -> StructuredOutputError:
    """For a token that was appended after `length` others, though its row did not allow it."""
    position, budget = length - options.prompt_length, options.token_budget
    if position < 0:
        index = length - options.start
        problem = f"the grammar refuses token {index} of the partial answer at the end of the prompt"
    elif guide.phase is not None and guide.phase.thinking:
        problem = f"token {token} is not allowed at this point of the reasoning"
    elif budget is not None and guide.answer.count_allowed([token]):
        problem = NO_END if position < budget else "the output went past max_tokens"
    else:
        early = " before the output was complete" if token in token_filter.stops else ""
        problem = f"the constraint refuses token {token}{early}, at position {position} of the output"
    return StructuredOutputError(problem, kind="refused")


def dead_end(guide: Guide, options: Options) -> StructuredOutputError:
    """For a row that allows nothing."""
    if guide.budget is not None and guide.answer.row():
        return StructuredOutputError(NO_END, kind="limit")
    problem = "the grammar has reached a dead end: no token can come next"
    if options.allowed_token_ids is not None:
        problem = "no token is both in allowed_token_ids and allowed by the grammar"
    return StructuredOutputError(problem, kind="constraint")


def invalid_output(
    program: Program | None, guide: Guide, token_filter: TokenFilter, stop: int | None
) -> StructuredOutputError | None:
    """The final check, of what masks do not enforce."""
    if program is None or program.check is None:
        return None
    vocabulary = token_filter.vocabulary
    text = vocabulary.spellings.text(guide.answer.matcher.tokens(0)).decode(errors="replace")
    problem = program.check(text)
    # A stop token that the grammar spells out may be part of the answer.
    if problem and stop is not None and stop in program.named:
        problem = program.check(text + vocabulary.tokens[stop].decode()) and problem
    return StructuredOutputError(problem, kind="invalid_output") if problem else None


def interruption(error: BaseException) -> StructuredOutputError:
    return StructuredOutputError(f"a step was interrupted by {type(error).__name__}", kind="engine")
