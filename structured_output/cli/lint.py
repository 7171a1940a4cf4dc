"""`structured-output lint`: a constraint's likely mistakes. It loads no tokenizer and no model."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

from structured_output.cli.console import say
from structured_output.cli.constraint_flags import (
    add_constraint_flags,
    constraint_from_flags,
    constraint_options,
)
from structured_output.constraint import Constraint
from structured_output.errors import StructuredOutputError


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "lint",
        help="find a constraint's likely mistakes",
        description="Warn of what is legal in a constraint, and yet surely a mistake.",
        epilog="Exit status: 0 if all is well, 1 for a warning, 2 for a bad constraint or a wrong call.",
    )
    parser.add_argument("files", nargs="*", metavar="FILE", help="schemas, as for --json-schema")
    add_constraint_flags(parser)
    # With no tokenizer to show a family, take one that can write any key.
    parser.set_defaults(run=run, default_family="qwen_3")


def run(args: argparse.Namespace) -> int:
    from structured_output.files import load_constraint

    given = constraint_from_flags(args)
    if given is None and not args.files:
        raise StructuredOutputError("give a schema's file, or a constraint such as --regex")
    statuses = [] if given is None else [_report(lambda: given, "")]
    for path in args.files:
        statuses.append(_report(partial(load_constraint, path, **constraint_options(args)), f"{path}: "))
    return max(statuses)


def _report(load: Callable[[], Constraint], label: str) -> int:
    from structured_output.testing.mistakes import find_mistakes

    try:
        constraint = load()
    except StructuredOutputError as error:
        say(f"error: {error}")
        return 2
    warnings, problem = find_mistakes(constraint)
    for warning in warnings:
        print(f"warning: {label}{warning}", flush=True)
    if problem := problem or _why_unreadable(constraint):
        say(f"error: {label}{problem}")
        return 2
    return 1 if warnings else 0


def _why_unreadable(constraint: Constraint) -> str | None:
    """`parse` reads the whole constraint before it looks at the text."""
    try:
        constraint.parse("")
    except StructuredOutputError as error:
        return str(error) if error.kind == "constraint" else None
    return None
