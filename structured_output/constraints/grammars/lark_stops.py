"""Rewrites llguidance's `stop=` as `suffix=`, which both engines serve.

A stop text is meant to be taken back out of the output, which a scheduler cannot do: llguidance may panic
when it tries. So the stop text stays, and where the grammar goes on with that very text, it is written once.
"""

from __future__ import annotations

import json
import re
from contextlib import suppress

from structured_output.constraints.grammars.lark_pieces import pieces_of
from structured_output.errors import StructuredOutputError

_MAX_STOPS = 100


def without_stops(source: str) -> str:
    if not re.search(r"stop\s*+=", source):
        return source
    pieces = list(pieces_of(source))
    texts = [*(piece[0] for piece in pieces), "\n", "\n"]
    options = [at for at in range(1, len(pieces)) if texts[at : at + 2] == ["stop", "="]]
    if len(options) > _MAX_STOPS:
        raise StructuredOutputError(f"unsupported grammar: more than {_MAX_STOPS} uses of stop=; use suffix=")
    edits: dict[int, str] = {}
    for at in options:
        edits |= _edits(texts, at)
    kept, copied = [], 0
    for at, text in sorted(edits.items()):
        kept += [source[copied : pieces[at].start()], text]
        copied = pieces[at].end()
    return "".join(kept) + source[copied:]


def _edits(texts: list[str], at: int) -> dict[int, str]:
    """New texts for some of the pieces, for the `stop` that is piece number `at`."""
    opening = next((index for index in range(at, 0, -1) if texts[index] == "["), None)
    if opening is None or "]" not in texts[at:]:
        return {}  # The engine says what is wrong.
    name, stop = texts[opening - 1], texts[at + 2]
    if stop == '""':  # The model's own stop token ends the rule, and the output with it.
        return {at: "capture", at + 1: "", at + 2: ""}
    followers = [index + 1 for index, text in enumerate(texts) if text == name and index != opening - 1]
    repeats = {index: rest for index in followers if (rest := _after(stop, texts[index])) is not None}
    # With `max_tokens` the rule may end before its stop text, so the text after it is needed after all.
    is_clear = not repeats or "max_tokens" not in texts[opening : texts.index("]", at)]
    if any(index not in repeats and _string(texts[index]) is None for index in followers):
        is_clear &= not any(
            _after(stop, text) is not None
            for index, text in enumerate(texts[:-1])
            if index not in repeats and texts[index - 1] != "=" and texts[index + 1] != ":"
        )
    if is_clear:
        return {at: "suffix", **repeats}
    if len((_string(stop) or "").encode(errors="replace")) == 1:
        return {}  # llguidance can hide one byte.
    raise StructuredOutputError(
        f"unsupported grammar: it is unclear whether the stop= text of {name[:40]!r} is written again; "
        "use suffix="
    )


def _after(stop: str, piece: str) -> str | None:
    """What is left of `piece` if it starts with the stop text."""
    if piece == stop:
        return '""'
    start, text = _string(stop), _string(piece)
    return json.dumps(text.removeprefix(start)) if start and text and text.startswith(start) else None


def _string(piece: str) -> str | None:
    with suppress(ValueError):
        return str(json.loads(piece)) if piece[0] == '"' else None
    return None
