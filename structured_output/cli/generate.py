"""`structured-output generate`: one prompt, or a file of them, through `Model`."""

from __future__ import annotations

import argparse
import sys
import time
from typing import TYPE_CHECKING, Any

from structured_output.cli.beams import beam_options, best_beam
from structured_output.cli.console import say, show_progress
from structured_output.cli.constraint_flags import (
    add_constraint_flags,
    constraint_from_flags,
    constraint_options,
)
from structured_output.cli.prompts import Line, read_prompts, warn_of_unread
from structured_output.cli.remarks import remark_on
from structured_output.errors import StructuredOutputError, whole_number
from structured_output.packages import require

if TYPE_CHECKING:
    from structured_output.decoding import Answer, Model
    from structured_output.decoding.question import Question

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

_LONGEST_SEARCH = 512  # A search that favours long answers goes on until its limit.
# The flags that are options of `Model.ask`.
_OPTIONS = (
    "describe",
    "score_choices",
    "reply_tokens",
    "raw",
    "max_tokens",
    "finish_within_budget",
    "thinking_budget",
    "temperature",
    "top_k",
    "top_p",
    "seed",
)


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "generate",
        help="answer a prompt under a constraint",
        usage="%(prog)s [options] (prompt | --input FILE)",
        description="Answer a prompt under a constraint. The answer alone goes to stdout.",
        epilog="Exit status: 0 if all answers are complete, 1 if one is not, 2 for a wrong call.",
    )
    parser.set_defaults(run=run)
    parser.add_argument("prompt", nargs="?", help="the user's message; - reads it from stdin")
    parser.add_argument(
        "--input",
        metavar="FILE",
        help="JSON lines of prompts, message lists or OpenAI's batch requests; - reads them from stdin",
    )
    add_constraint_flags(parser)

    model = parser.add_argument_group("model")
    model.add_argument("--model", default=DEFAULT_MODEL, help="hub id or directory (default: %(default)s)")
    model.add_argument("--device", default="cpu", help="torch device (default: %(default)s)")
    model.add_argument("--raw", action="store_true", help="do not put the prompt in the chat template")
    model.add_argument(
        "--describe",
        action=argparse.BooleanOptionalAction,
        help="tell the model the keys, choices or pattern that are wanted (default: on, unless --raw)",
    )
    model.add_argument("--reasoner", metavar="NAME", help="let the model think first; a name, or auto")
    model.add_argument("--thinking-budget", type=int, metavar="N", help="most tokens to think for")

    decoding = parser.add_argument_group("decoding")
    decoding.add_argument("--max-tokens", type=int, metavar="N", help="default: the rest of the context")
    decoding.add_argument(
        "--finish-within-budget",
        action="store_true",
        help="steer to a valid end before --max-tokens, which can cut a value off; not for tool calls",
    )
    decoding.add_argument("--temperature", type=float, default=0.0, metavar="T", help="default: 0, greedy")
    decoding.add_argument("--top-k", type=int, default=0, metavar="K", help="default: 0, off")
    decoding.add_argument("--top-p", type=float, default=1.0, metavar="P", help="default: 1, off")
    decoding.add_argument("--seed", type=int, metavar="N", help="default: a random one")
    decoding.add_argument(
        "--drafts", type=int, default=16, metavar="N", help="the most drafts a step (default: %(default)s)"
    )
    decoding.add_argument(
        "--forced-tokens",
        choices=["off", "draft", "append"],
        default="off",
        help="what to do with tokens that the grammar leaves no choice about (default: %(default)s)",
    )
    decoding.add_argument(
        "--batch-size", type=int, default=8, metavar="N", help="prompts run at once (default: %(default)s)"
    )
    decoding.add_argument(
        "--score-choices",
        action=argparse.BooleanOptionalAction,
        help="compare whole choices, and do not write one under masks (default: on)",
    )
    decoding.add_argument(
        "--reply-tokens",
        type=int,
        metavar="N",
        help="before a choice, a number or a regex, reply freely in up to N tokens (default: 40)",
    )
    decoding.add_argument("--beams", type=int, metavar="N", help="search with N beams, and do not sample")
    decoding.add_argument(
        "--length-penalty", type=float, metavar="X", help="with --beams; 1 favours long answers (default: 0)"
    )


def run(args: argparse.Namespace) -> int:
    require("generate", "torch", "transformers")
    prompts = _take_prompt(args) if args.input is None else _take_lines(args)
    beams = beam_options(args)
    question = _question(args)
    if not isinstance(prompts, str):
        warn_of_unread(args.input, prompts, has_constraint=question.constraint is not None)

    with _model(args) as model:
        if not isinstance(prompts, str):
            from structured_output.asking.outputs import AS_A_TYPE
            from structured_output.cli.answers import decoded, write_answers

            schema_options = AS_A_TYPE | constraint_options(args)
            return write_answers(prompts, decoded(model, prompts, question, schema_options))
        if beams is not None:
            return _finish(best_beam(model, prompts, question, beams))
        return _finish(_decode(model, prompts, question))


def _take_lines(args: argparse.Namespace) -> list[Line]:
    if args.prompt is not None:
        raise StructuredOutputError("give a prompt or --input, not both")
    if args.beams is not None:
        raise StructuredOutputError("--beams takes one prompt, not --input")
    return read_prompts(args.input)


def _take_prompt(args: argparse.Namespace) -> str:
    from structured_output.files import decode_text

    prompt: str | None = args.prompt
    if prompt is None and _ends_with_prompt(args.choice or []):
        prompt = args.choice.pop()
    if prompt is None:
        advice = "; put it before --choice, which takes all the words that follow it" if args.choice else ""
        raise StructuredOutputError(f"the prompt is missing{advice}")
    return decode_text(sys.stdin.buffer.read(), "stdin") if prompt == "-" else prompt


def _ends_with_prompt(choices: list[str]) -> bool:
    """In `--choice yes no "Is it?"`, argparse reads the prompt as one more choice."""
    if len(choices) < 3:
        return False
    *others, last = choices
    is_only_question = "?" in last and any(map(str.isalpha, last)) and not any("?" in each for each in others)
    return is_only_question or (last == "-" and not sys.stdin.isatty())


def _question(args: argparse.Namespace) -> Question:
    from structured_output.asking.outputs import AS_A_TYPE
    from structured_output.decoding.question import Question
    from structured_output.testing.mistakes import find_mistakes

    constraint = constraint_from_flags(args, **AS_A_TYPE)
    if args.thinking_budget is not None and args.reasoner is None:
        raise StructuredOutputError("--thinking-budget needs --reasoner")
    for warning in find_mistakes(constraint).warnings if constraint else ():
        say(f"warning: {warning}")
    options: Any = {name: getattr(args, name) for name in _OPTIONS if getattr(args, name) is not None}
    if args.beams is not None:
        options["score_choices"] = False
        if (args.length_penalty or 0) > 0:
            options.setdefault("max_tokens", _LONGEST_SEARCH)
    return Question(constraint, options)


def _model(args: argparse.Namespace) -> Model:
    from transformers.utils import logging

    from structured_output.asking.starting import reasoner_named
    from structured_output.decoding import Model, load_model

    reasoner = None if args.reasoner is None else reasoner_named(args.reasoner)
    batch_size = whole_number("--batch-size", args.batch_size, 1)
    if not sys.stderr.isatty():
        logging.disable_progress_bar()
    show_progress(f"loading {args.model}")
    loaded = load_model(args.model, args.device)
    return Model(
        loaded.model,
        loaded.tokenizer,
        reasoner=reasoner,
        backend=args.backend,
        batch_size=batch_size,
        num_drafts=args.drafts,
        forced_tokens=args.forced_tokens,
    )


def _decode(model: Model, prompt: str, question: Question) -> Answer[Any]:
    from structured_output.asking.answer import unless_refused

    batch = model.start(question)
    batch.add(0, prompt)
    totals, start = batch.statistics, time.perf_counter()
    show_progress("compiling the constraint")
    while not (finished := batch.step()):
        show_progress(f"{totals.tokens} tokens")
    seconds = time.perf_counter() - start
    [(_, answer)] = finished
    unless_refused(answer)
    say(
        f"{totals.tokens} tokens in {seconds:.1f} s ({totals.tokens / seconds:.1f} a second), "
        f"{totals.forward_passes} forward passes, {totals.accepted} of {totals.drafted} drafts accepted"
        + (f", {totals.forced} tokens forced" if totals.forced else "")
    )
    return answer


def _finish(answer: Answer[Any]) -> int:
    if answer.reasoning:
        say(f"reasoning: {answer.reasoning}")
    print(answer.text, flush=True)
    remark_on(answer)
    if answer.error is not None:
        say(f"error: {answer.error}")
    return 0 if answer.error is None else 1
