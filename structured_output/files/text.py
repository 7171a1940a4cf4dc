"""A file's text, and errors that name a place in it."""

from __future__ import annotations

import codecs
import json
import re
import sys
from os import PathLike
from pathlib import Path

from structured_output.errors import StructuredOutputError


def read_text(path: str | PathLike[str], *, keep_newlines: bool = False) -> str:
    """The file's text, from UTF-8, UTF-16 or UTF-32, without a byte-order mark, and with LF for CRLF."""
    return decode_text(_read_bytes(path), str(path), keep_newlines=keep_newlines)


def decode_text(data: bytes, name: str, *, keep_newlines: bool = False) -> str:
    """As `read_text`, for bytes from elsewhere. An error calls them `name`."""
    text = _decoded(data, name, "strict")
    return text if keep_newlines else re.sub("\r\n?", "\n", text)


def read_lines(path: str) -> list[str]:
    """The lines of a file, or of stdin for `-`. A byte that is not text becomes a lone surrogate."""
    data = sys.stdin.buffer.read() if path == "-" else _read_bytes(path)
    # Files that were joined end to end have a byte-order mark on some later lines too.
    return [line.lstrip("\ufeff") for line in re.split("\r\n?|\n", _decoded(data, path, "surrogateescape"))]


def _read_bytes(path: str | PathLike[str]) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise StructuredOutputError(f"cannot read {path}: {error.strerror}") from None


def _decoded(data: bytes, path: str | PathLike[str], errors: str) -> str:
    try:
        return data.decode(json.detect_encoding(data), errors).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        before = codecs.decode(error.object[: error.start], error.encoding, "ignore")
        problem = f"not valid {error.encoding}; save it as UTF-8"
        raise file_error(path, problem, place_of(before, len(before))) from None


def file_error(
    path: str | PathLike[str], problem: str, place: tuple[int, int] | None = None
) -> StructuredOutputError:
    where = f", line {place[0]}, column {place[1]}" if place else ""
    return StructuredOutputError(f"{path}{where}: {problem}", kind="constraint")


def place_of(text: str, offset: int) -> tuple[int, int]:
    return text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)
