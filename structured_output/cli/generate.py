"""`structured-output generate`: one prompt, or a file of them, through the decode loop."""

from __future__ import annotations

import argparse
import sys
import time
from functools import partial
from typing import TYPE_CHECKING, Any

import reasoners
from structured_output.cli.answers import answers, why_incomplete, write_answers
from structured_output.cli.beams import beam_options, best_beam
from structured_output.cli.console import say, show_progress
from structured_output.cli.constraint_flags import add_constraint_flags, constraint_from_flags
from structured_output.cli.prompts import Line, prompt_tokens, read_prompts
from structured_output.errors import StructuredOutputError, whole_number
from structured_output.manager import StructuredOutputManager
from structured_output.step.request import Request

if TYPE_CHECKING:
    from structured_output.decoding import DecodeLoop, Generation

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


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
        help="JSON lines of prompts or message lists, each answered by a JSON line; - reads them from stdin",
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
        "--finish-within-budget", action="store_true", help="steer to a valid end before --max-tokens"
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
    decoding.add_argument("--beams", type=int, metavar="N", help="search with N beams, and do not sample")
    decoding.add_argument(
        "--length-penalty", type=float, metavar="X", help="with --beams; 1 favours long answers (default: 0)"
    )


def run(args: argparse.Namespace) -> int:
    prompts = _take_prompt(args) if args.input is None else _take_lines(args)
    new_request = partial(
        Request,
        constraint=constraint_from_flags(args),
        thinking_budget=args.thinking_budget,
        max_tokens=args.max_tokens,
        finish_within_budget=args.finish_within_budget,
    )
    reasoner_cls = _reasoner(args)
    beams = beam_options(args)
    whole_number("--batch-size", args.batch_size, 1)

    from transformers.utils import logging

    from structured_output.decoding import DecodeLoop, Sampling, load_model

    sampling = Sampling(temperature=args.temperature, top_k=args.top_k, top_p=args.top_p, seed=args.seed)
    if not sys.stderr.isatty():
        logging.disable_progress_bar()
    show_progress(f"loading {args.model}")
    loaded = load_model(args.model, args.device)
    encode = partial(prompt_tokens, loaded, raw=args.raw)
    with StructuredOutputManager(
        loaded.tokenizer, loaded.vocab_size, args.backend, reasoner_cls, eos_token_ids=loaded.eos_token_ids
    ) as manager:
        # With a file of prompts, an empty one stands in, so that a fault common to all is reported once.
        request = new_request("generate", encode(prompts if isinstance(prompts, str) else ""))
        _start(manager, request)
        if beams is not None:
            best = best_beam(loaded.model, manager, request, beams)
            return _finish(manager, best.request, best.finish_reason, best.error, args.max_tokens)
        loop = DecodeLoop(
            loaded.model,
            manager,
            max_batch=args.batch_size,
            num_drafts=args.drafts,
            forced_tokens=args.forced_tokens,
        )
        if isinstance(prompts, str):
            generation = loop.add(request, sampling)
            _decode(loop)
            return _finish(manager, request, generation.finish_reason, request.error, args.max_tokens)
        manager.release(request)

        def add(line: Line) -> Generation:
            return loop.add(new_request(f"line {line.number}", encode(line.prompt)), sampling)

        return write_answers(answers(prompts, add, loop, manager, args.batch_size), len(prompts))


def _start(manager: StructuredOutputManager, request: Request) -> None:
    show_progress("compiling the constraint")
    manager.grammar_init(request)
    manager.wait(request)
    manager.masks([request])  # A wrong reasoner, or a budget that no answer fits, shows at the first row.
    if request.error is not None:
        raise request.error
    if request.unenforced:
        say(f"warning: the masks do not enforce {', '.join(request.unenforced)}")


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
    if args.prompt is None:
        raise StructuredOutputError("the prompt is missing")
    try:
        prompt: str = sys.stdin.read() if args.prompt == "-" else args.prompt
        prompt.encode()
    except UnicodeError:
        raise StructuredOutputError("the prompt is not valid UTF-8") from None
    return prompt


def _reasoner(args: argparse.Namespace) -> Any:
    if args.reasoner is None:
        if args.thinking_budget is not None:
            raise StructuredOutputError("--thinking-budget needs --reasoner")
        return None
    try:
        return reasoners.get(args.reasoner)
    except ValueError as error:
        raise StructuredOutputError(str(error)) from error


def _decode(loop: DecodeLoop) -> None:
    totals, start = loop.statistics, time.perf_counter()
    while loop.busy:
        loop.step()
        show_progress(f"{totals.tokens} tokens")
    seconds = time.perf_counter() - start
    say(
        f"{totals.tokens} tokens in {seconds:.1f} s ({totals.tokens / seconds:.1f} a second), "
        f"{totals.forward_passes} forward passes, {totals.accepted} of {totals.drafted} drafts accepted"
        + (f", {totals.forced} tokens forced" if totals.forced else "")
    )


def _finish(
    manager: StructuredOutputManager,
    request: Request,
    finish_reason: str | None,
    error: Exception | None,
    max_tokens: int,
) -> int:
    text = manager.text(request)
    if text.reasoning:
        say(f"reasoning: {text.reasoning}")
    print(text.answer, flush=True)
    if finish_reason != "stop":
        say(f"error: {why_incomplete(request, error, max_tokens)}")
        return 1
    if request.steered:
        say(f"note: the output was steered to end within {max_tokens} tokens")
    return 0
