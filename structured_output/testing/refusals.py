"""Finds the character at which a text leaves its constraint. The masks decide; `reasons/` says why."""

from __future__ import annotations

import re
from typing import NamedTuple

from structured_output.constraint import Constraint
from structured_output.manager import StructuredOutputManager
from structured_output.step.request import Request
from structured_output.testing.reasons import why_refused
from structured_output.testing.requests import started
from structured_output.tokens.vocabulary import allows, tokens_of

_SURROGATE = re.compile("[\ud800-\udfff]")


class Refusal(NamedTuple):
    """Where a text leaves its constraint. `str` gives a message with a pointer."""

    text: str
    offset: int
    """In characters."""
    reason: str
    allowed: list[str]
    """The tokens that could have come there, shortest first. The stop token is written `<stop>`."""

    def __str__(self) -> str:
        before = self.text[: self.offset].rpartition("\n")[2]
        line = self.text.count("\n", 0, self.offset) + 1
        shown = before[-60:]
        after = self.text[self.offset :].partition("\n")[0][:30]
        excerpt = re.sub("[\0-\x1f]", " ", shown + after)
        return f"line {line}, column {len(before) + 1}: {self.reason}\n  {excerpt}\n  {' ' * len(shown)}^"


def find_refusal(manager: StructuredOutputManager, constraint: Constraint, text: str) -> Refusal | None:
    """None if each token of `text`, and then a stop token, is allowed. Raises if the constraint is bad."""
    vocabulary = manager.model_vocabulary
    with started(manager, constraint) as request:
        if surrogate := _SURROGATE.search(text):
            printable = _SURROGATE.sub("\ufffd", text)
            return Refusal(printable, surrogate.start(), "a lone surrogate is not text", [])
        done = b""
        for token in (*vocabulary.tokenize(text), min(vocabulary.eos)):
            row = _row(manager, request)
            if request.error is None and not allows(row, token):
                return _inside_token(manager, constraint, request, text, done, token)
            request.append_output_token_ids(token)
            if not manager.advance(request):
                return Refusal(text, len(done.decode(errors="ignore")), str(request.error), [])
            done += vocabulary.tokens[token]
    return None


def assert_accepts(manager: StructuredOutputManager, constraint: Constraint, text: str) -> None:
    __tracebackhide__ = True
    if (refusal := find_refusal(manager, constraint, text)) is not None:
        raise AssertionError(f"the constraint refuses the text at {refusal}")


def assert_rejects(manager: StructuredOutputManager, constraint: Constraint, text: str) -> Refusal:
    __tracebackhide__ = True
    if (refusal := find_refusal(manager, constraint, text)) is None:
        raise AssertionError(f"the constraint accepts {text!r}")
    return refusal


def _inside_token(
    manager: StructuredOutputManager,
    constraint: Constraint,
    request: Request,
    text: str,
    done: bytes,
    token: int,
) -> Refusal:
    """Tries the refused token byte by byte, to find the first character that cannot come."""
    vocabulary = manager.model_vocabulary
    spelled = b"" if done == text.encode() else vocabulary.tokens[token]
    bytewise = [vocabulary.spellings.spell(bytes([byte]))[0] for byte in spelled]
    taken = len(manager.validate_tokens(request, bytewise))
    if spelled and taken == len(spelled):
        kind = "special token" if token in vocabulary.special else "token"
        reason = (
            f"the {kind} {spelled.decode(errors='backslashreplace')!r} is refused, though its text is not"
        )
        return Refusal(text, len(done.decode(errors="ignore")), reason, _allowed(manager, request))
    fitting = (done + spelled[:taken]).decode(errors="ignore")
    request.append_output_token_ids(bytewise[: max(len(fitting.encode()) - len(done), 0)])
    manager.advance(request)
    allowed = _allowed(manager, request)
    return Refusal(
        text, len(fitting), why_refused(constraint, vocabulary, text, len(fitting), allowed), allowed
    )


def _row(manager: StructuredOutputManager, request: Request) -> bytes:
    return bytes(manager.masks([request]).bitmask[0].tobytes())


def _allowed(manager: StructuredOutputManager, request: Request) -> list[str]:
    vocabulary = manager.model_vocabulary
    spellings = {
        "<stop>" if token in vocabulary.eos else vocabulary.tokens[token].decode(errors="backslashreplace")
        for token in tokens_of(_row(manager, request)).tolist()
    }
    return sorted(spellings, key=lambda each: (each != "<stop>", len(each), each))
