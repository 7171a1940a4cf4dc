"""`structured-output check`: what a constraint compiles to, and whether a text fits it."""

from __future__ import annotations

import argparse
import re
from typing import Any

from structured_output.cli.constraint_flags import add_constraint_flags, constraint_from_flags
from structured_output.errors import StructuredOutputError
from structured_output.manager import StructuredOutputManager
from structured_output.step.request import Request


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "check",
        help="test a constraint without a model",
        description="Compile a constraint, and try a sample text against it. Only a tokenizer is loaded.",
        epilog="Exit status: 0 if all is well, 1 for a refused text, 2 for a bad constraint or a wrong call.",
    )
    parser.set_defaults(run=run)
    sample = parser.add_mutually_exclusive_group()
    sample.add_argument("sample", nargs="?", metavar="TEXT", help="a sample text")
    sample.add_argument("--text", help="the same, for use after --choice")
    sample.add_argument(
        "--text-file", metavar="FILE", help="a file of sample text; its last newline is dropped"
    )
    parser.add_argument("--random", type=int, default=0, metavar="N", help="show N random outputs")
    parser.add_argument(
        "--tokenizer",
        "--model",
        default="openai-community/gpt2",
        help="hub id or directory (default: %(default)s)",
    )
    add_constraint_flags(parser)


def run(args: argparse.Namespace) -> int:
    from structured_output.files import read_text
    from structured_output.testing import find_refusal, random_outputs

    constraint = constraint_from_flags(args)
    if constraint is None:
        raise StructuredOutputError("give a constraint, such as --json-schema FILE")
    text = args.text if args.sample is None else args.sample
    if args.text_file is not None:
        text = re.sub(r"\r?\n\Z", "", read_text(args.text_file, keep_newlines=True))
    with StructuredOutputManager(_load_tokenizer(args.tokenizer), backend=args.backend) as manager:
        request = Request("check", [], constraint)
        manager.grammar_init(request)
        manager.wait(request)
        if request.error is not None:
            raise request.error
        print(f"backend: {request.backend}")
        print(f"unenforced: {', '.join(request.unenforced) or 'nothing'}")
        for output in random_outputs(manager, constraint, args.random):
            print(f"random output: {output!r}")
        refusal = None if text is None else find_refusal(manager, constraint, text)
    if text is not None:
        print("text: accepted" if refusal is None else f"text: refused at {refusal}")
    return int(refusal is not None)


def _load_tokenizer(name: str) -> Any:
    from transformers import AutoTokenizer

    try:
        return AutoTokenizer.from_pretrained(name)
    except Exception as error:  # The hub, the file formats and transformers share no error type.
        raise StructuredOutputError(
            f"cannot load tokenizer {name!r}: {str(error).splitlines()[0]}"
        ) from error
