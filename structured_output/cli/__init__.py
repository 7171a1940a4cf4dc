"""The `structured-output` command.

Each subcommand is a file with `add_parser(subparsers)`, which sets `run(args) -> exit status` as a
default. It imports torch and the engines inside `run`, so that `--help` and wrong calls answer at once.
"""

from __future__ import annotations

import argparse
import os
import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import version

from structured_output.cli import check, generate, lint
from structured_output.cli.console import say
from structured_output.errors import StructuredOutputError

__all__ = ["main"]

_SUBCOMMANDS = (generate, check, lint)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="structured-output", description="Make a model's output obey a schema, regex, choice or grammar."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {version('structured-output')}")
    subparsers = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    for subcommand in _SUBCOMMANDS:
        subcommand.add_parser(subparsers)
    args = parser.parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            return int(args.run(args))
    except StructuredOutputError as error:
        say(f"error: {error}")
        return 2
    except KeyboardInterrupt:
        say("interrupted")
        return 130
    except BrokenPipeError:
        # The reader has gone, and Python would complain again when it flushes stdout at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
