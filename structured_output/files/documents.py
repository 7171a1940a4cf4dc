"""The value in a JSON or YAML file, or an error that says what is wrong with the file."""

from __future__ import annotations

import json
import re
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn

from ruamel.yaml.error import MarkedYAMLError, YAMLError

from structured_output.files.text import file_error, place_of, read_text
from structured_output.files.yaml_text import parse_yaml

_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')
_FENCE = re.compile(r"^ {0,3}(?:```|~~~)", re.MULTILINE)
_JSON_START = re.compile(r"\s*(?:[{[]|//|/\*|\Z)")
_COMMENT = re.compile(r"//|/\*|#")


def read_document(path: str | PathLike[str]) -> Any:
    text = read_text(path)
    suffix = Path(path).suffix.lower()
    # Broken JSON is often valid YAML with another meaning, so it gets no second try.
    is_json = suffix not in (".yaml", ".yml") and (suffix == ".json" or _JSON_START.match(text) is not None)
    try:
        if is_json:
            return json.loads(text, parse_constant=partial(_refuse_constant, text), object_pairs_hook=_object)
        value = parse_yaml(text)
        if isinstance(value, str):  # YAML reads prose, with all that follows it, as one string.
            raise json.JSONDecodeError("expected an object", text, 0)
        return value
    except json.JSONDecodeError as error:
        problem, offset = error.msg, error.pos
    except MarkedYAMLError as error:
        problem, offset = error.problem, error.problem_mark.index
    except (YAMLError, ValueError, TypeError, AssertionError, RecursionError) as error:
        raise file_error(path, str(error).partition("\n")[0]) from None
    problem, offset = _likely_cause(text, offset, is_json=is_json) or (problem, offset)
    raise file_error(path, problem, place_of(text, offset))


def _likely_cause(text: str, offset: int, *, is_json: bool) -> tuple[str, int] | None:
    """What is left in a schema that was copied from a chat or from source code, and where it stands."""
    if fence := _FENCE.search(text):
        return "the file holds a Markdown fence; keep only what is inside it", fence.start()
    if is_json and _COMMENT.match(text, offset):
        return "JSON has no comments; remove this one", offset
    if is_json and text.startswith(("}", "]"), offset) and text[:offset].rstrip().endswith(","):
        return "JSON has no comma before a closing bracket; remove this one", text.rindex(",", 0, offset)
    if is_json and text.startswith(("'", "‘", "“"), offset):
        return 'JSON has only straight double quotes, "like these"', offset
    return None


def _refuse_constant(text: str, name: str) -> NoReturn:
    outside_strings = _JSON_STRING.sub(lambda found: " " * len(found[0]), text)
    raise json.JSONDecodeError(f"{name} is not JSON", text, outside_strings.find(name))


def _object(members: list[tuple[str, Any]]) -> dict[str, Any]:
    value: dict[str, Any] = {}
    for key, member in members:
        if key in value:
            raise ValueError(f"the key {json.dumps(key, ensure_ascii=False)} is repeated")
        value[key] = member
    return value
