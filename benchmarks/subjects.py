"""Real constraints, each with the valid outputs that are known for it."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.common import read_lines, read_tool_lists, written
from benchmarks.tools import TIMED, call_text, valid_arguments
from structured_output import Constraint


class Subject(NamedTuple):
    name: str
    constraint: Constraint
    texts: list[str]
    source: Any = None
    """The schema or the list of tools."""


def corpus_subjects(data: Path, **options: Any) -> list[Subject]:
    """All of the MaskBench schemas. Some have no valid instance."""
    return [
        Subject(
            case["name"],
            Constraint(json=case["schema"], **options),
            [written(test["data"]) for test in case["tests"] if test["valid"]],
            case["schema"],
        )
        for case in read_lines(data / "maskbench.jsonl.gz")
    ]


def tool_subjects(data: Path) -> list[Subject]:
    """Each MCP list in a JSON, an XML and Gemma's style, with a reply that calls each tool."""
    return [
        Subject(
            f"{name} in {family}",
            Constraint.from_tools(tools, "auto", model_family=family),
            [_reply(family, tool) for tool in tools],
            tools,
        )
        for name, tools in read_tool_lists(data).items()
        for family in TIMED
    ]


def _reply(family: str, tool: dict[str, Any]) -> str:
    return "Let me look.\n" + call_text(family, tool["name"], valid_arguments(tool["inputSchema"]))
