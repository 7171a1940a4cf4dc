"""Tools that a list names only by their type, because their makers have fixed their arguments."""

from __future__ import annotations

from typing import Any

_STRING = {"type": "string"}
_NUMBER = {"type": "number"}


def _object(required: tuple[str, ...] = (), **properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(required)}


def _text(description: str) -> dict[str, Any]:
    return _STRING | {"description": description}


CUSTOM_INPUT = _object(("input",), input=_STRING) | {"additionalProperties": False}

# The functions that gpt-oss's chat template declares for each of its built-in tools.
_BROWSER = {
    "browser.search": _object(("query",), query=_STRING, topn=_NUMBER, source=_STRING),
    "browser.open": _object(
        id={"type": ["number", "string"]},
        cursor=_NUMBER,
        loc=_NUMBER,
        num_lines=_NUMBER,
        view_source={"type": "boolean"},
        source=_STRING,
    ),
    "browser.find": _object(("pattern",), pattern=_STRING, cursor=_NUMBER),
}
_PYTHON = {"python": _object(("code",), code=_STRING)}

_BASH = {
    "description": "Runs a command in a bash shell that keeps its state between calls.",
    "parameters": _object(
        command=_text("The command. It is needed unless the shell is restarted."),
        restart={"type": "boolean", "description": "True restarts the shell."},
    ),
}
_LAST_EDITOR_WITH_UNDO = "text_editor_20250124"


def harmony_functions(name: str) -> dict[str, Any]:
    """The schemas of the functions that stand for a hosted tool in gpt-oss, if any do."""
    if name == "browser" or name.startswith("web_search"):
        return _BROWSER
    return _PYTHON if name in ("python", "code_interpreter") else {}


def anthropic_function(kind: str) -> dict[str, Any] | None:
    """The description and parameters of a type such as `bash_20250124`, which the client runs."""
    tool, _, version = kind.rpartition("_")
    if not version.isdigit():
        return None
    if tool == "text_editor":
        return _text_editor(is_early=kind <= _LAST_EDITOR_WITH_UNDO)
    return _BASH if tool == "bash" else None


def _text_editor(*, is_early: bool) -> dict[str, Any]:
    commands = ["view", "create", "str_replace", "insert"]
    if is_early:
        commands.append("undo_edit")
        new_texts = {"new_str": _text("For str_replace and insert: the new text.")}
    else:
        new_texts = {
            "new_str": _text("For str_replace: the new text."),
            "insert_text": _text("For insert: the new text."),
        }
    lines = {"type": "array", "items": {"type": "integer"}, "minItems": 2, "maxItems": 2}
    parameters = _object(
        ("command", "path"),
        command=_STRING | {"enum": commands},
        path=_text("Of the file or directory."),
        view_range=lines
        | {"description": "For view: the first and last line, from 1. A last of -1 is the end."},
        file_text=_text("For create: the whole text of the file."),
        old_str=_text("For str_replace: the exact text to replace, which must occur once."),
        insert_line={"type": "integer", "description": "For insert: the line before the new text, or 0."},
        **new_texts,
    )
    return {"description": "Views, creates and edits text files.", "parameters": parameters}
