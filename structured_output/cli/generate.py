"""`structured-output generate`: one prompt through the decode loop."""

from __future__ import annotations

import argparse
import sys
import time
from typing import TYPE_CHECKING, Any

import reasoners
from structured_output.cli.beams import beam_options, best_beam
from structured_output.cli.console import say, show_progress
from structured_output.cli.constraint_flags import add_constraint_flags, constraint_from_flags
from structured_output.errors import StructuredOutputError
from structured_output.manager import StructuredOutputManager
from structured_output.step.request import Request

if TYPE_CHECKING:
    from structured_output.decoding import DecodeLoop

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "generate",
        help="answer a prompt under a constraint",
        usage="%(prog)s [options] prompt",
        description="Answer a prompt under a constraint. The answer alone goes to stdout.",
        epilog="Exit status: 0 for a complete answer, 1 for a truncated or failed one, 2 for a wrong call.",
    )
    parser.set_defaults(run=run)
    parser.add_argument("prompt", nargs="?", help="the user's message; - reads it from stdin")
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
    decoding.add_argument("--beams", type=int, metavar="N", help="search with N beams, and do not sample")
    decoding.add_argument(
        "--length-penalty", type=float, metavar="X", help="with --beams; 1 favours long answers (default: 0)"
    )


def run(args: argparse.Namespace) -> int:
    prompt = _take_prompt(args)
    constraint = constraint_from_flags(args)
    reasoner_cls = _reasoner(args)
    beams = beam_options(args)

    from transformers.utils import logging

    from structured_output.decoding import DecodeLoop, Sampling, load_model

    sampling = Sampling(temperature=args.temperature, top_k=args.top_k, top_p=args.top_p, seed=args.seed)
    if not sys.stderr.isatty():
        logging.disable_progress_bar()
    show_progress(f"loading {args.model}")
    loaded = load_model(args.model, args.device)
    request = Request(
        "generate",
        loaded.tokenizer.encode(prompt) if args.raw else loaded.chat_prompt(prompt),
        constraint,
        thinking_budget=args.thinking_budget,
        max_tokens=args.max_tokens,
        finish_within_budget=args.finish_within_budget,
    )
    with StructuredOutputManager(
        loaded.tokenizer, loaded.vocab_size, args.backend, reasoner_cls, eos_token_ids=loaded.eos_token_ids
    ) as manager:
        show_progress("compiling the constraint")
        manager.grammar_init(request)
        manager.wait(request)
        manager.masks([request])  # A wrong reasoner, or a budget that no answer fits, shows at the first row.
        if request.error is not None:
            raise request.error
        if request.unenforced:
            say(f"warning: the masks do not enforce {', '.join(request.unenforced)}")
        finish_reason: str | None
        error: Exception | None
        if beams is None:
            loop = DecodeLoop(loaded.model, manager, num_drafts=args.drafts, forced_tokens=args.forced_tokens)
            generation = loop.add(request, sampling)
            _decode(loop)
            finish_reason, error = generation.finish_reason, request.error
        else:
            best = best_beam(loaded.model, manager, request, beams)
            request, finish_reason, error = best.request, best.finish_reason, best.error
        text = manager.text(request)
    if text.reasoning:
        say(f"reasoning: {text.reasoning}")
    print(text.answer, flush=True)
    return _verdict(request, finish_reason, error, args.max_tokens)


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


def _verdict(request: Request, finish_reason: str | None, error: Exception | None, max_tokens: int) -> int:
    length = len(request.output_token_ids)
    if finish_reason == "stop":
        if request.steered:
            say(f"note: the output was steered to end within {max_tokens} tokens")
        return 0
    if finish_reason == "error":
        say(f"error: the output failed after {length} tokens: {error}")
    elif length < max_tokens:
        say(f"error: the output was truncated at {length} tokens: the model's context is full")
    else:
        hint = "" if request.finish_within_budget else " or pass --finish-within-budget"
        say(f"error: the output was truncated at {length} tokens; raise --max-tokens{hint}")
    return 1
