"""Requests to replay, and the steps that a scheduler would take over them."""

from __future__ import annotations

import argparse
import json
import random
import re
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from jsonschema import Draft202012Validator

from benchmarks.common import read_lines, read_tool_lists
from benchmarks.tools import valid_arguments

DRAFT_ACCURACY = 0.7
RUN_HEADER = ["Traffic", "Vocabulary", "Batch", "Drafts"]


class Document(NamedTuple):
    source: str
    tokens: list[int]
    """The output, with its stop token."""
    kind: str = "json"
    """Or "structural_tag"."""


class Move(NamedTuple):
    request: int
    draft: list[int]
    sampled: list[int]


class Run(NamedTuple):
    kind: str
    vocabulary: str
    batch: int
    drafts: int


def add_run_options(arguments: argparse.ArgumentParser, kinds: list[str]) -> None:
    vocabularies = ["gpt2", "tekken"]
    arguments.add_argument("--vocabulary", nargs="+", choices=vocabularies, default=vocabularies)
    arguments.add_argument("--traffic", nargs="+", choices=kinds, default=["hot", "cold"])
    arguments.add_argument("--batch", nargs="+", type=int, default=[64])
    arguments.add_argument("--drafts", nargs="+", type=int, default=[0, 4])
    arguments.add_argument("--requests", type=int, help="only the first so many; by default all")


def runs_of(args: argparse.Namespace, vocabulary: str) -> list[Run]:
    return [Run(*each) for each in product(args.traffic, [vocabulary], args.batch, args.drafts)]


def plan(run: Run, args: argparse.Namespace, tokenizer: Any) -> tuple[list[Document], list[list[Move]]]:
    """The requests of a run, and its steps."""
    documents = load(run.kind, args.data, tokenizer)[: args.requests]
    if run.kind != "cold":  # A cold schema that came twice would not be cold.
        documents *= max(1, 4 * run.batch // len(documents))
    return documents, schedule(documents, run.batch, run.drafts)


def load(kind: str, data: Path | None, tokenizer: Any, schemas: int = 192) -> list[Document]:
    """ "hot" has a few schemas, taken in turn; "cold" has a new one for each request.

    "tools" is like "hot", with lists of tools in the place of schemas. Invented cold traffic has `schemas`.
    """
    if kind == "tools" and data:
        groups = _tool_calls(read_tool_lists(data)["github"])
    else:
        groups = (
            read_lines(data / f"traffic-{kind}.jsonl.gz") if data else _invented(kind, tokenizer, schemas)
        )
    keyword, stop = "structural_tag" if kind == "tools" else "json", tokenizer.eos_token_id
    turns = zip(*(group["outputs"] for group in groups), strict=False)
    schemas = [json.dumps(group["schema"]) for group in groups]
    return [
        Document(schema, [*tokenizer.encode(text, add_special_tokens=False), stop], keyword)
        for turn in turns
        for schema, text in zip(schemas, turn, strict=True)
    ]


def schedule(documents: list[Document], batch: int, drafts: int) -> list[list[Move]]:
    """A finished request is replaced at once while any are waiting. Every request runs to its end."""
    if batch > len(documents):
        raise ValueError(f"{len(documents)} requests cannot fill a batch of {batch}")
    rng = random.Random(0)
    done = dict.fromkeys(range(batch), 0)
    waiting = list(range(batch, len(documents)))[::-1]
    steps = []
    while done:
        steps.append(
            [_move(request, documents[request].tokens, at, drafts, rng) for request, at in done.items()]
        )
        for move in steps[-1]:
            done[move.request] += len(move.sampled)
            if done[move.request] == len(documents[move.request].tokens):
                del done[move.request]
                if waiting:
                    done[waiting.pop()] = 0
    return steps


def _move(request: int, tokens: list[int], at: int, drafts: int, rng: random.Random) -> Move:
    right = 0
    while right < drafts and at + right < len(tokens) - 1 and rng.random() < DRAFT_ACCURACY:
        right += 1
    draft = tokens[at : at + right] + [rng.choice(tokens[:-1]) for _ in range(drafts - right)]
    return Move(request, draft, tokens[at : at + right + 1])


def _tool_calls(tools: list[Any]) -> list[dict[str, Any]]:
    """Eight lists of 14 tools, as tags that all sides read. A reply is a sentence and a call."""
    rng = random.Random(0)
    words = re.findall(r"[A-Za-z]+", " ".join(tool["description"] for tool in tools))

    def reply(tool: dict[str, Any]) -> str:
        arguments, validator = valid_arguments(tool["inputSchema"]), Draft202012Validator(tool["inputSchema"])
        for name in list(arguments):
            varied = {**arguments, name: " ".join(rng.sample(words, rng.randint(1, 4)))}
            arguments = varied if validator.is_valid(varied) else arguments
        return (
            f"{' '.join(rng.sample(words, 8))}.\n<function={tool['name']}>{json.dumps(arguments)}</function>"
        )

    def tag(listed: list[Any]) -> dict[str, Any]:
        calls = [
            {"begin": f"<function={tool['name']}>", "schema": tool["inputSchema"], "end": "</function>"}
            for tool in listed
        ]
        return {"type": "structural_tag", "structures": calls, "triggers": ["<function="]}

    lists = [tools[start : start + 14] for start in range(0, 8 * 14, 14)]
    return [{"schema": tag(each), "outputs": [reply(rng.choice(each)) for _ in range(128)]} for each in lists]


def _invented(kind: str, tokenizer: Any, cold_schemas: int) -> list[dict[str, Any]]:
    rng = random.Random(0)
    words = sorted(
        name for name in tokenizer.get_vocab() if name.isascii() and name.isalpha() and len(name) > 3
    )

    def schema(depth: int) -> dict[str, Any]:
        if depth == 0 or (depth < 3 and rng.random() < 0.15):
            properties = {name: schema(depth + 1) for name in rng.sample(words, rng.randint(2, 9))}
            required = [name for name in properties if rng.random() < 0.6]
            return {"type": "object", "properties": properties, "required": required}
        strings = [{"type": "string"}] * 4 + [
            {"type": "string", "maxLength": 200},
            {"enum": rng.sample(words, 4)},
        ]
        others = [{"type": "integer"}, {"type": "boolean"}, {"type": "array", "items": {"type": "string"}}]
        return rng.choice(strings + others)

    def value(schema: dict[str, Any]) -> Any:
        match schema.get("type"):
            case "object":
                return {name: value(part) for name, part in schema["properties"].items()}
            case "array":
                return [value(schema["items"]) for _ in range(rng.randint(1, 3))]
            case "string":
                return " ".join(rng.sample(words, rng.randint(1, 4)))
            case "integer":
                return rng.randrange(10_000)
        return rng.choice(schema.get("enum", [True, False]))

    schemas, outputs = (8, 128) if kind == "hot" else (cold_schemas, 1)
    return [
        {"schema": each, "outputs": [json.dumps(value(each)) for _ in range(outputs)]}
        for each in [schema(0) for _ in range(schemas)]
    ]
