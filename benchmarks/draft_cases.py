"""Outputs to guess, each with its prompt and constraint."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.common import read_lines
from structured_output import Constraint

_LONGEST_OUTPUT = 6_000
_LONGEST_SCHEMA = 60_000
_JSON_FORM = '<tool_call>\n{"name": <function-name>, "arguments": <args-json-object>}\n</tool_call>'
_XML_FORM = (
    "<tool_call>\n<function=example>\n<parameter=example>\nvalue\n</parameter>\n</function>\n</tool_call>"
)
_CALLS_GRAMMAR = r"""
root   ::= "[" call (", " call)* "]"
call   ::= name "(" (pair (", " pair)*)? ")"
pair   ::= [A-Za-z_] [A-Za-z0-9_]* "=" value
value  ::= string | number | "True" | "False" | "None" | list | dict
list   ::= "[" (value (", " value)*)? "]"
dict   ::= "{" (string ": " value (", " string ": " value)*)? "}"
string ::= "'" ([^'\\] | "\\" [^\n])* "'" | "\"" ([^"\\] | "\\" [^\n])* "\""
number ::= "-"? [0-9]+ ("." [0-9]+)? ("e" [-+]? [0-9]+)?
name   ::= """


class Case(NamedTuple):
    constraint: Constraint
    prompt: str
    output: str


def instances(data: Path, start: int, end: int, indent: int | None = None) -> Iterator[Case]:
    """The first valid instance of each of these MaskBench schemas. The prompt does not show the schema."""
    for row in read_lines(data / "maskbench.jsonl.gz")[start:end]:
        valid = [test["data"] for test in row["tests"] if test["valid"]]
        if not valid or len(json.dumps(row["schema"])) >= _LONGEST_SCHEMA:
            continue
        output = json.dumps(valid[0], ensure_ascii=False, indent=indent)
        if len(output) < _LONGEST_OUTPUT:
            constraint = Constraint(json=row["schema"], closed_objects=True, infer_types=True)
            yield Case(constraint, "Write an example as JSON.", output)


def json_calls(data: Path) -> Iterator[Case]:
    for row in read_lines(data / "tool-calls.jsonl.gz"):
        calls = [
            f"<tool_call>\n{json.dumps(call, ensure_ascii=False)}\n</tool_call>" for call in row["calls"]
        ]
        constraint = Constraint.from_tools(row["tools"], model_family="qwen_3")
        yield Case(constraint, _prompt(row, _JSON_FORM), "\n".join(calls))


def xml_calls(data: Path) -> Iterator[Case]:
    for row in read_lines(data / "tool-calls.jsonl.gz"):
        constraint = Constraint.from_tools(row["tools"], model_family="qwen_3_coder")
        yield Case(constraint, _prompt(row, _XML_FORM), "\n".join(map(_as_xml, row["calls"])))


def grammar_calls(data: Path) -> Iterator[Case]:
    """As Python, under a GBNF grammar that knows only the names of the functions."""
    for row in read_lines(data / "tool-calls.jsonl.gz"):
        names = " | ".join(json.dumps(tool["function"]["name"]) for tool in row["tools"])
        output = "[" + ", ".join(map(_as_python, row["calls"])) + "]"
        yield Case(Constraint(grammar=_CALLS_GRAMMAR + names), _prompt(row, "[name(key=value)]"), output)


def _prompt(row: dict[str, Any], form: str) -> str:
    """Qwen's template, in short."""
    tools = "\n".join(json.dumps(tool, ensure_ascii=False) for tool in row["tools"])
    question = "\n".join(message["content"] for message in row["messages"])
    return f"<tools>\n{tools}\n</tools>\n{form}\n{question}\nassistant\n"


def _as_xml(call: dict[str, Any]) -> str:
    lines = ["<tool_call>", f"<function={call['name']}>"]
    for key, value in call["arguments"].items():
        text = json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else str(value)
        lines += [f"<parameter={key}>", text, "</parameter>"]
    return "\n".join([*lines, "</function>", "</tool_call>"])


def _as_python(call: dict[str, Any]) -> str:
    arguments = ", ".join(f"{key}={value!r}" for key, value in call["arguments"].items())
    return f"{call['name']}({arguments})"
