"""Tests a constraint with a tokenizer and no model."""

from __future__ import annotations

import random
import re
from typing import Any, NamedTuple

from structured_output.constraints.constraint import Constraint
from structured_output.errors import StructuredOutputError
from structured_output.manager import StructuredOutputManager
from structured_output.step.drafts import DraftTree
from structured_output.step.request import Request, Status
from structured_output.tokens.vocabulary import allows, tokens_of

__all__ = ["Refusal", "assert_accepts", "assert_rejects", "find_refusal", "random_outputs"]

_EXAMPLES = 12
_TRIES_PER_OUTPUT = 50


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
        shown = before[-60:].expandtabs(1)
        after = self.text[self.offset :].partition("\n")[0][:30]
        lines = [
            f"line {line}, column {len(before) + 1}: {self.reason}",
            f"  {shown}{after}",
            f"  {' ' * len(shown)}^",
        ]
        if self.allowed:
            more = f" and {len(self.allowed) - _EXAMPLES} more" * (len(self.allowed) > _EXAMPLES)
            lines.append(f"allowed there: {' '.join(map(repr, self.allowed[:_EXAMPLES]))}{more}")
        return "\n".join(lines)


def find_refusal(manager: StructuredOutputManager, constraint: Constraint, text: str) -> Refusal | None:
    """None if each token of `text`, and then a stop token, is allowed. Raises if the constraint is bad."""
    vocabulary = manager._vocabulary
    request = _started(manager, constraint)
    if surrogate := re.search("[\ud800-\udfff]", text):
        printable = re.sub("[\ud800-\udfff]", "\ufffd", text)
        return Refusal(printable, surrogate.start(), "a lone surrogate is not text", [])
    done = b""
    for token in (*vocabulary.tokenize(text), stop := min(vocabulary.eos)):
        row = manager.masks([request]).bitmask[0].tobytes()
        offset = len(done.decode(errors="ignore"))
        if request.error is None and not allows(row, token):
            spelled = {
                t: "<stop>" if t in vocabulary.eos else _shown(manager, t) for t in (token, *tokens_of(row))
            }
            reason = (
                "the text ends too early" if token == stop else f"the token {spelled[token]!r} is refused"
            )
            del spelled[token]
            allowed = sorted(set(spelled.values()), key=lambda each: (each != "<stop>", len(each), each))
            return Refusal(text, offset, reason, allowed)
        request.append_output_token_ids(token)
        if not manager.advance(request):
            return Refusal(text, offset, str(request.error), [])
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


def random_outputs(
    manager: StructuredOutputManager,
    constraint: Constraint,
    count: int = 1,
    *,
    seed: int = 0,
    max_tokens: int = 256,
) -> list[str]:
    """Finished outputs, drawn under the masks. The same seed gives the same ones."""
    rng = random.Random(seed)
    outputs: list[str] = []
    failures = overruns = 0
    while len(outputs) < count:
        request = _started(manager, constraint, max_tokens=max_tokens, finish_within_budget=True)
        # The budget cannot steer a grammar that only the engine has read, so its draws overrun.
        patience = rng.randrange(max_tokens // 8 + 1) if overruns else max_tokens
        while manager.status(request) is Status.READY:
            draw = random_token if len(request.output_token_ids) < patience else _onward_token
            request.append_output_token_ids(draw(manager, request, rng))
            manager.advance(request)
        if request.error is None:
            outputs.append(manager.text(request).answer)
            continue
        has_overrun = not request.steered and len(request.output_token_ids) >= max_tokens
        failures, overruns = failures + 1, overruns + has_overrun
        if failures >= _TRIES_PER_OUTPUT * (len(outputs) + 1):
            reason = f"it found no end within max_tokens={max_tokens}" if has_overrun else request.error
            raise StructuredOutputError(f"{failures} random outputs failed; the last: {reason}")
    return outputs


def random_token(manager: StructuredOutputManager, request: Request, rng: random.Random) -> int:
    """An allowed token. An even draw would almost never close a string, so punctuation is favoured."""
    vocabulary = manager._vocabulary
    tokens = tokens_of(manager.masks([request]).bitmask[0].tobytes())
    stops = [token for token in sorted(vocabulary.eos) if token in tokens]
    draw = rng.random()
    if stops and draw < 0.2:
        return stops[0]
    firsts = vocabulary.first_bytes[tokens]
    favoured = (
        tokens[firsts == ord('"')] if draw < 0.3 else tokens[~vocabulary.is_word[tokens] & (firsts > 0x20)]
    )
    pool = favoured if len(favoured) and draw < 0.6 else tokens
    return int(pool[rng.randrange(len(pool))])


def _onward_token(manager: StructuredOutputManager, request: Request, rng: random.Random) -> int:
    """A stop token if one is allowed, or else a character that changes what may follow."""
    vocabulary = manager._vocabulary
    tokens = tokens_of(manager.masks([request]).bitmask[0].tobytes()).tolist()
    if stops := vocabulary.eos.intersection(tokens):
        return min(stops)
    characters = [t for t in tokens if len(text := vocabulary.tokens[t]) == 1 and text.isascii()]
    tree = DraftTree(characters, [-1] * len(characters))
    now, *rows = manager.masks([request], {request.request_id: tree}).bitmask
    changing = [token for token, row in zip(characters, rows, strict=True) if (row != now).any()]
    return int(rng.choice(changing or characters or tokens))


def _started(manager: StructuredOutputManager, constraint: Constraint, **options: Any) -> Request:
    request = Request("test", [], constraint, constrain_reasoning=True, **options)
    manager.grammar_init(request)
    manager.wait(request)
    if request.error is not None:
        raise request.error
    return request


def _shown(manager: StructuredOutputManager, token: int) -> str:
    return manager._vocabulary.tokens[token].decode(errors="backslashreplace")
