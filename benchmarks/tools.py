"""Real lists of tools: whether each tool can be called in each family, and how fast a list is ready."""

from __future__ import annotations

import gzip
import json
import time
from collections.abc import Iterator
from itertools import count, cycle, islice
from pathlib import Path
from typing import Any

import jsonschema

from benchmarks.common import freeze_heap, gpt2, parser, print_table, read_tool_lists, started
from structured_output import Constraint, Request, StructuredOutputManager
from structured_output.constraints.tags.markup import GEMMA, GEMMA_QUOTE, MARKUPS, PYTHON, Markup
from structured_output.constraints.tools.known_formats import CALL_FORMATS

TIMED = ("qwen_3", "qwen_3_coder", "gemma_4")
_TYPES = {str: "string", bool: "boolean", type(None): "null", dict: "object", list: "array"}
_fresh = count()


def sample(schema: dict[str, Any]) -> Any:
    """A value that uses every property. Callers check it with `jsonschema`."""
    if "enum" in schema or "const" in schema:
        return schema["enum"][0] if "enum" in schema else schema["const"]
    kind = schema.get("type")
    if kind is None and (branches := schema.get("anyOf") or schema.get("oneOf")):
        return sample(branches[0])
    match kind[0] if isinstance(kind, list) else kind:
        case "object":
            return {name: sample(each) for name, each in schema.get("properties", {}).items()}
        case "array":
            return [sample(schema.get("items", {}))] * schema.get("minItems", 1)
        case "integer" | "number":
            return schema.get("minimum", 1)
        case "boolean":
            return True
    return "main".ljust(schema.get("minLength", 0), "a")[: schema.get("maxLength")]


def valid_arguments(schema: dict[str, Any]) -> dict[str, Any]:
    """All the properties, or only the required ones where some rule each other out."""
    arguments = sample(schema)
    if not jsonschema.Draft202012Validator(schema).is_valid(arguments):
        arguments = {name: arguments[name] for name in schema.get("required", [])}
    jsonschema.Draft202012Validator(schema).validate(arguments)
    return arguments


def as_gemma(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{as_gemma(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(as_gemma, value))}]"
    return GEMMA_QUOTE + value + GEMMA_QUOTE if isinstance(value, str) else json.dumps(value)


def as_elements(markup: Markup, container: dict[str, Any] | list[Any]) -> Iterator[str]:
    is_object = isinstance(container, dict)
    for key, value in container.items() if is_object else (("item", item) for item in container):
        label = markup.labels and markup.labels[_TYPES.get(type(value), "number")]
        yield (markup.opener if is_object else markup.item).format(key=key, type=label, space="")
        if markup.item and isinstance(value, dict | list):
            yield from as_elements(markup, value)
        else:
            yield value if isinstance(value, str) else json.dumps(value)
        yield markup.closer.format(key=key)


def call_text(family_name: str, name: str, arguments: dict[str, Any]) -> str:
    family = CALL_FORMATS[family_name]
    if family.style in MARKUPS:
        body = "".join(as_elements(MARKUPS[family.style], arguments))
    elif family.style == PYTHON:
        body = ", ".join(f"{key}={value!r}" for key, value in arguments.items())
    else:
        body = as_gemma(arguments) if family.style == GEMMA else json.dumps(arguments)
    head, prefix = family.heads[0], "functions." if family_name == "harmony" else ""
    before = family.without_text[0] + family.section_start[0] + head.before[0] + prefix
    after = family.call_end + family.section_end[0] + family.reply_end[0]
    named = before + name + head.after[0].replace("{name}", name)
    return named.replace("{number}", "0").replace("{space}", " ") + body + after


def tokens_of(manager: StructuredOutputManager, text: str) -> list[int]:
    return [*manager.tokenizer.encode(text), manager.tokenizer.eos_token_id]


def reads_back(manager: StructuredOutputManager, request: Request, family: str, call: Any) -> bool:
    """Whether masks allow the call, and it parses to itself."""
    text = call_text(family, *call)
    tokens = tokens_of(manager, text)
    if request.error or manager.validate_tokens(request, tokens) != tokens:
        return False
    return [(each.name, each.arguments) for each in request.constraint.parse(text).calls] == [call]


def uncallable(manager: StructuredOutputManager, family: str, tools: list[Any]) -> Iterator[str]:
    """The tools whose call the whole list's constraint refuses, or reads back as another."""
    constraint = Constraint.from_tools(tools, "auto", model_family=family)
    request = started(manager, constraint)
    for tool in tools:
        if not reads_back(manager, request, family, (tool["name"], valid_arguments(tool["inputSchema"]))):
            yield tool["name"]


def read_labelled(data: Path) -> list[Any]:
    """The questions of the Berkeley Function Calling Leaderboard, each with its tools and right calls."""
    with gzip.open(data / "tool-calls.jsonl.gz", "rt", encoding="utf-8") as lines:
        return list(map(json.loads, lines))


def missed_questions(manager: StructuredOutputManager, family: str, questions: list[Any]) -> Iterator[str]:
    """Those with a right call that is refused, or read back as another."""
    for question in questions:
        request = started(manager, Constraint.from_tools(question["tools"], model_family=family))
        calls = [(call["name"], call["arguments"]) for call in question["calls"]]
        if not all(reads_back(manager, request, family, call) for call in calls):
            yield question["id"]


def unseen(tools: list[Any], size: int) -> list[Any]:
    """`size` tools that share no name and no property with any other, so that no cache knows them."""
    return [renamed(tool, f"_{next(_fresh)}") for tool in islice(cycle(tools), size)]


def renamed(tool: dict[str, Any], suffix: str) -> dict[str, Any]:
    schema = dict(tool["inputSchema"])
    schema["properties"] = {name + suffix: each for name, each in schema.get("properties", {}).items()}
    schema["required"] = [name + suffix for name in schema.get("required", [])]
    return {**tool, "name": tool["name"] + suffix, "inputSchema": schema}


def seconds_until_ready(manager: StructuredOutputManager, family: str, tools: list[Any]) -> float:
    """By the clock, since the compile takes the CPU time of another process."""
    began = time.perf_counter()
    request = started(manager, Constraint.from_tools(tools, "auto", model_family=family))
    if request.error:
        raise request.error
    return time.perf_counter() - began


def slowest_step(manager: StructuredOutputManager, family: str, tools: list[Any]) -> float:
    """Over one reply with some text and a call, for each of five tools."""
    constraint, slowest = Constraint.from_tools(tools, "auto", model_family=family), 0.0
    for tool in tools[:: len(tools) // 5][:5]:
        request = started(manager, constraint)
        text = "Let me look.\n" + call_text(family, tool["name"], valid_arguments(tool["inputSchema"]))
        for token in tokens_of(manager, text):
            began = time.process_time()
            manager.masks([request])
            request.append_output_token_ids(token)
            if not manager.advance(request):
                raise request.error
            slowest = max(slowest, time.process_time() - began)
    return slowest


def timings(manager: StructuredOutputManager, family: str, github: list[Any], size: int) -> list[str]:
    tools = unseen(github, size)
    new = seconds_until_ready(manager, family, tools)
    changed = seconds_until_ready(manager, family, tools[1:] + unseen(github, 1))
    return [f"{new:.2f} s", f"{changed:.2f} s", f"{slowest_step(manager, family, tools) * 1000:.0f} ms"]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--only", choices=["speed", "calls"])
    args = options.parse_args()
    if args.data is None:
        options.error("--data is needed, for mcp-tools and tool-calls.jsonl.gz")
    lists = read_tool_lists(args.data)
    github = lists["github"]
    with StructuredOutputManager(gpt2()) as manager:
        slowest_step(manager, TIMED[0], lists["kubernetes"])  # Builds what depends on the tokenizer alone.
        freeze_heap()
        if args.only != "calls":
            print_table(
                "Time until a list is ready, in CPU time",
                ["Family", "Tools", "New list", "One tool changed", "Slowest step"],
                (
                    [family, size, *timings(manager, family, github, size)]
                    for size in (len(github), 1000)
                    for family in TIMED
                ),
            )
        if args.only != "speed":
            print_table(
                "Tools that cannot be called",
                ["Family", *(f"{name} ({len(tools)})" for name, tools in lists.items())],
                (
                    [f, *(", ".join(uncallable(manager, f, tools)) or "none" for tools in lists.values())]
                    for f in CALL_FORMATS
                ),
            )
            questions = read_labelled(args.data)
            print_table(
                f"Of {len(questions)} questions, those whose right calls are refused or misread",
                ["Family", "Questions"],
                ([f, ", ".join(missed_questions(manager, f, questions)) or "none"] for f in CALL_FORMATS),
            )


if __name__ == "__main__":
    main()
