"""`structured-output check`: what a constraint compiles to, its likely mistakes, and whether texts fit it."""

from __future__ import annotations

import argparse
import re
from typing import Any

from structured_output.cli.constraint_flags import add_constraint_flags, constraint_from_flags
from structured_output.errors import StructuredOutputError
from structured_output.manager import StructuredOutputManager
from structured_output.packages import require
from structured_output.step.request import Request


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "check",
        help="test a constraint without a model",
        description="Compile a constraint, warn of its mistakes, and try sample texts against it. "
        "Only a tokenizer is loaded.",
        epilog="Exit status: 0 if all is well, 1 for a refused text, 2 for a bad constraint or a wrong call.",
    )
    parser.set_defaults(run=run)
    parser.add_argument("samples", nargs="*", metavar="TEXT", help="sample texts")
    parser.add_argument(
        "--text", action="append", default=[], help="one more, for use after --choice; may be repeated"
    )
    parser.add_argument(
        "--text-file",
        action="extend",
        nargs="+",
        default=[],
        metavar="FILE",
        help="files of one sample text each; the last newline is dropped",
    )
    parser.add_argument("--random", type=int, default=0, metavar="N", help="show N random outputs")
    parser.add_argument(
        "--seed", type=int, default=0, metavar="N", help="for --random (default: %(default)s)"
    )
    parser.add_argument(
        "--tokenizer",
        "--model",
        default="openai-community/gpt2",
        help="hub id or directory (default: %(default)s)",
    )
    add_constraint_flags(parser)


def run(args: argparse.Namespace) -> int:
    from structured_output.testing import find_refusal, lint, random_outputs

    constraint = constraint_from_flags(args)
    if constraint is None:
        raise StructuredOutputError("give a constraint, such as --json-schema FILE")
    samples = _samples(args)
    with StructuredOutputManager(_load_tokenizer(args.tokenizer), backend=args.backend) as manager:
        request = Request("check", [], constraint)
        manager.grammar_init(request)
        manager.wait(request)
        if request.error is None:
            print(f"backend: {request.backend}")
            print(f"unenforced: {', '.join(request.unenforced) or 'nothing'}")
        for warning in lint(constraint):
            if warning not in str(request.error):
                print(f"warning: {warning}", flush=True)
        if request.error is not None:
            raise request.error
        for output in random_outputs(manager, constraint, args.random, seed=args.seed):
            print(f"random output: {output!r}")
        status = 0
        for label, text in samples:
            if (refusal := find_refusal(manager, constraint, text)) is None:
                print(f"{label}: accepted")
            else:
                print(f"{label}: refused at {refusal}")
                status = 1
    return status


def _samples(args: argparse.Namespace) -> list[tuple[str, str]]:
    """Each text with its label."""
    from structured_output.files import read_text

    samples = [(f"text {number}", text) for number, text in enumerate([*args.samples, *args.text], 1)]
    samples += [
        (path, re.sub(r"\r?\n\Z", "", read_text(path, keep_newlines=True))) for path in args.text_file
    ]
    return [("text", samples[0][1])] if len(samples) == 1 else samples


def _load_tokenizer(name: str) -> Any:
    require("check", "transformers")
    from transformers import AutoTokenizer

    try:
        return AutoTokenizer.from_pretrained(name)
    except Exception as error:  # The hub, the file formats and transformers share no error type.
        raise StructuredOutputError(
            f"cannot load tokenizer {name!r}: {str(error).splitlines()[0]}"
        ) from error
