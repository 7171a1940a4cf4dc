"""The flags that describe a constraint, for every subcommand that takes one."""

from __future__ import annotations

import argparse
from typing import Any, get_args

from structured_output.constraint import Constraint, KeyOrder
from structured_output.errors import StructuredOutputError
from structured_output.packages import require
from structured_output.replies.family_detection import family_name

_OPTIONS = (
    "strict",
    "closed_objects",
    "infer_types",
    "key_order",
    "require_all",
    "max_whitespace",
    "max_digits",
)


def add_constraint_flags(parser: argparse.ArgumentParser) -> None:
    kinds = parser.add_argument_group("constraint (at most one)").add_mutually_exclusive_group()
    kinds.add_argument("--json-schema", metavar="FILE", help="JSON that is valid under this schema")
    kinds.add_argument("--json-object", action="store_true", help="any JSON object")
    kinds.add_argument("--regex", help="text that matches this regex in full")
    kinds.add_argument("--choice", nargs="+", action="extend", metavar="TEXT", help="one of these texts")
    kinds.add_argument("--grammar", metavar="FILE", help="text in this EBNF (GBNF) or Lark grammar")
    kinds.add_argument("--structural-tag", metavar="FILE", help="text that follows this structural tag")
    kinds.add_argument("--tools", metavar="FILE", help="a reply that may call the tools in this file")

    tools = parser.add_argument_group("with --tools")
    tools.add_argument("--tool-choice", metavar="CHOICE", help="auto, required, none or the name of a tool")
    tools.add_argument("--model-family", metavar="NAME", help="the calls' format (default: the tokenizer's)")

    # A flag that is not given stays None, so that `Constraint` alone holds the defaults.
    options = parser.add_argument_group("constraint options")
    options.add_argument("--backend", choices=["auto", "native", "guidance", "xgrammar"], default="auto")
    options.add_argument(
        "--strict", action="store_true", default=None, help="refuse a schema that cannot be enforced in full"
    )
    options.add_argument(
        "--closed-objects",
        action=argparse.BooleanOptionalAction,
        help="allow only the properties that the schema declares (generate does by default)",
    )
    options.add_argument(
        "--infer-types",
        action=argparse.BooleanOptionalAction,
        help="take a schema with properties for an object, and one with items for an array "
        "(generate does by default)",
    )
    options.add_argument(
        "--key-order",
        choices=get_args(KeyOrder),
        help="which keys keep the schema's order: the required ones (the default), all, or none",
    )
    options.add_argument(
        "--require-all", action="store_true", default=None, help="write every key that the schema declares"
    )
    options.add_argument(
        "--max-whitespace", type=int, metavar="N", help="longest run of whitespace in JSON; 0 is compact JSON"
    )
    options.add_argument("--max-digits", type=int, metavar="N", help="longest run of digits in a JSON number")


def constraint_options(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in _OPTIONS if getattr(args, name) is not None}


def constraint_from_flags(args: argparse.Namespace, **schema_defaults: Any) -> Constraint | None:
    from structured_output.files import load_constraint, load_structural_tag, read_text

    options = constraint_options(args)
    if args.tools is not None:
        return _for_tools(args, options)
    if args.tool_choice is not None or args.model_family is not None:
        raise StructuredOutputError("--tool-choice and --model-family need --tools")
    if args.json_schema is not None:
        return load_constraint(args.json_schema, **schema_defaults | options)
    if args.json_object:
        return Constraint(json_object=True, **options)
    if args.regex is not None:
        return Constraint(regex=args.regex, **options)
    if args.choice is not None:
        return Constraint(choice=args.choice, **options)
    if args.grammar is not None:
        return Constraint(grammar=read_text(args.grammar), **options)
    if args.structural_tag is not None:
        return load_structural_tag(args.structural_tag, **options)
    return None


def _for_tools(args: argparse.Namespace, options: dict[str, Any]) -> Constraint:
    from structured_output.files import load_tools

    if args.tool_choice in ("auto", "required", "none"):
        options["tool_choice"] = args.tool_choice
    elif args.tool_choice is not None:
        options["tool_choice"] = {"type": "function", "name": args.tool_choice}
    family = args.model_family or getattr(args, "default_family", None) or _family_of_model(args)
    return load_tools(args.tools, model_family=family, **options)


def _family_of_model(args: argparse.Namespace) -> str:
    require("--tools without --model-family", "transformers")
    from transformers import AutoTokenizer

    name = args.tokenizer if "tokenizer" in args else args.model
    try:
        return family_name(AutoTokenizer.from_pretrained(name))
    except Exception as error:  # The hub, the file formats and transformers share no error type.
        reason = str(error).partition("\n")[0]
        raise StructuredOutputError(f"--tools needs --model-family for {name!r}: {reason}") from error
