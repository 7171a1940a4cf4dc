"""`structured-output generate`: one prompt, or a file of them, through `Model`."""

from __future__ import annotations

import argparse
import sys
import time
from functools import partial
from typing import TYPE_CHECKING, Any

from structured_output.cli.beams import beam_options, best_beam
from structured_output.cli.console import say, show_progress
from structured_output.cli.constraint_flags import add_constraint_flags, constraint_from_flags
from structured_output.cli.prompts import Line, read_prompts, warn_of_unread
from structured_output.cli.remarks import remark_on, show_probabilities
from structured_output.errors import StructuredOutputError, whole_number

if TYPE_CHECKING:
    from structured_output.decoding import Answer, Model
    from structured_output.decoding.question import Question

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

_SENTENCE_ENDS = (".", "?", "!", ":")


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
    model.add_argument("--reasoner", metavar="NAME", help="let the model think first; a name, or auto")
    model.add_argument("--thinking-budget", type=int, metavar="N", help="most tokens to think for")

    decoding = parser.add_argument_group("decoding")
    decoding.add_argument("--max-tokens", type=int, default=512, metavar="N", help="default: %(default)s")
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
        "--drafts", type=int, default=4, metavar="N", help="n-gram drafts a step (default: %(default)s)"
    )
    decoding.add_argument(
        "--forced-tokens",
        choices=["off", "draft", "append"],
        default="draft",
        help="what to do with tokens that the grammar leaves no choice about (default: %(default)s)",
    )
    decoding.add_argument(
        "--batch-size", type=int, default=8, metavar="N", help="prompts run at once (default: %(default)s)"
    )
    decoding.add_argument(
        "--reply-tokens",
        type=int,
        default=0,
        metavar="N",
        help="with --choice: first reply freely, in up to N tokens",
    )
    decoding.add_argument("--beams", type=int, metavar="N", help="search with N beams, and do not sample")
    decoding.add_argument(
        "--length-penalty", type=float, metavar="X", help="with --beams; 1 favours long answers (default: 0)"
    )


def run(args: argparse.Namespace) -> int:
    prompts = _take_prompt(args) if args.input is None else _take_lines(args)
    question, beams = _question(args), beam_options(args)
    chooses = beams is None and _can_choose(args)
    if whole_number("--reply-tokens", args.reply_tokens) and not chooses:
        raise StructuredOutputError(
            "--reply-tokens needs --choice, with no --reasoner, --temperature or --beams"
        )
    if not isinstance(prompts, str):
        has_constraint = question.constraint is not None
        warn_of_unread(args.input, prompts, has_constraint=has_constraint, samples=not chooses)

    with _model(args) as model:
        choose = partial(model.choose, choices=args.choice, reply_tokens=args.reply_tokens, raw=args.raw)
        if not isinstance(prompts, str):
            from structured_output.cli.answers import chosen, decoded, write_answers

            if chooses:
                return write_answers(prompts, chosen(prompts, choose))
            return write_answers(prompts, decoded(model, prompts, question))
        if chooses:
            probabilities = choose(prompts)
            show_probabilities(probabilities)
            print(next(iter(probabilities)), flush=True)
            return 0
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
    # In `--choice yes no "prompt"`, argparse reads the prompt as one more choice.
    if args.prompt is None and len(args.choice or ()) > 2:
        args.prompt = args.choice.pop()
        is_only_sentence = args.prompt.rstrip().endswith(_SENTENCE_ENDS) and not any(
            choice.rstrip().endswith(_SENTENCE_ENDS) for choice in args.choice
        )
        if args.prompt != "-" and not is_only_sentence:
            say(
                f"warning: {args.prompt[:60]!r} is taken for the prompt, not for a choice; "
                "to be clear, put the prompt before --choice"
            )
    if args.prompt is None:
        raise StructuredOutputError("the prompt is missing")
    try:
        prompt: str = sys.stdin.read() if args.prompt == "-" else args.prompt
    except UnicodeError:
        raise StructuredOutputError("the prompt is not valid UTF-8") from None
    return prompt


def _question(args: argparse.Namespace) -> Question:
    constraint = constraint_from_flags(args)
    if args.thinking_budget is not None and args.reasoner is None:
        raise StructuredOutputError("--thinking-budget needs --reasoner")

    from structured_output.decoding.question import Question
    from structured_output.testing.mistakes import find_mistakes

    for warning in find_mistakes(constraint).warnings if constraint else ():
        say(f"warning: {warning}")
    names = ("max_tokens", "finish_within_budget", "thinking_budget", "raw")
    options: Any = {name: getattr(args, name) for name in (*names, "temperature", "top_k", "top_p", "seed")}
    return Question(constraint, options)


def _can_choose(args: argparse.Namespace) -> bool:
    """Scoring whole choices leaves no room for thinking or for chance."""
    if args.choice is None:
        return False
    if args.reasoner or args.temperature:
        say("note: with --reasoner or --temperature, a choice is written token by token, and is not scored")
        return False
    return True


def _model(args: argparse.Namespace) -> Model:
    from transformers.utils import logging

    from structured_output.decoding import Model, load_model
    from structured_output.decoding.model import reasoner_named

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
    from structured_output.decoding.answer import unless_refused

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
