"""Respells a bare regex, so that it means here what it means to a stock backend."""

from __future__ import annotations

import re

from structured_output.constraints.regex.syntax import RegexParser
from structured_output.errors import StructuredOutputError, UnsupportedError
from structured_output.limits import Limits

_MAX_PARSED = 10_000
_UNICODE_CLASSES = {
    r"\d": r"\p{Nd}",
    r"\D": r"\P{Nd}",
    r"\s": r"\p{White_Space}",
    r"\S": r"\P{White_Space}",
    r"\w": r"\p{Word}",
    r"\W": r"\P{Word}",
}
_ESCAPE = re.compile(r"\\.", re.DOTALL)
_POSIX_CLASS = r"\[:\^?[a-z]+:\]"
_PART = re.compile(
    rf"\\.|(?P<members>\[\^?\]?(?:\\.|{_POSIX_CLASS}|[^\]\\])*+\]?)|(?P<count>\{{[0-9, ]*+\}})|\.", re.DOTALL
)
_ONE_MEMBER = re.compile(rf"\\.|{_POSIX_CLASS}", re.DOTALL)
_SET_OPERATION = re.compile(r"\[|&&|--|~~")
_DOT_ALL_FLAG = re.compile(r"\(\?[a-zA-Z]*s")


def respelled_regex(pattern: str, backend: str) -> str:
    respelled = _from_xgrammar(pattern) if backend == "xgrammar" else _from_rust(pattern)
    # The position in an error must be that in the client's own text.
    return pattern if respelled == pattern or _is_malformed(pattern) else respelled


def _from_xgrammar(pattern: str) -> str:
    """Its `.` takes a newline."""
    return f"(?s){pattern}" if "." in pattern else pattern


def _from_rust(pattern: str) -> str:
    r"""guidance and outlines use Rust's dialect: `\w`, `\d` and `\s` are Unicode's, and `.` takes `\r`."""
    dot = "." if _DOT_ALL_FLAG.search(pattern) else r"[^\n]"

    def respell(part: re.Match[str]) -> str:
        if part["members"] and _SET_OPERATION.search(_ONE_MEMBER.sub("x", part[0][1:])):
            raise UnsupportedError("unsupported regex: a nested class, or an operation on classes")
        if part["count"] and " " in part[0]:
            raise UnsupportedError("unsupported regex: a space in a repeat count")
        if part[0] == ".":
            return dot
        return _ESCAPE.sub(lambda escape: _UNICODE_CLASSES.get(escape[0], escape[0]), part[0])

    return _PART.sub(respell, pattern)


def _is_malformed(pattern: str) -> bool:
    if len(pattern) > _MAX_PARSED:
        return False  # Its parse would hold up other requests, so the compile does it.
    try:
        RegexParser(pattern, Limits()).parse()
    except StructuredOutputError:
        return True
    return False
