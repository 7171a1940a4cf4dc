"""From the bans of a request's tokens to notes on its answer."""

from __future__ import annotations

import re
from codecs import getincrementaldecoder
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate, takewhile

from structured_output.manager import StructuredOutputManager
from structured_output.overruling.bans import Ban
from structured_output.overruling.cures import FOR_BUDGET, likely_cure
from structured_output.overruling.spot import STOP, Spot, declared_keys
from structured_output.step.request import Request

_ONE_WORD = re.compile(r" ?\w*")


@dataclass(frozen=True)
class Note:
    """A place where the masks banned most of the model's probability."""

    position: int
    """In the answer's text, in characters."""
    wanted: str
    """The most likely of the banned tokens. A stop token is written `<stop>`."""
    probability: float
    """That of all the banned tokens."""
    cure: str

    def __str__(self) -> str:
        return (
            f"at character {self.position} the model wanted {self.wanted!r} "
            f"({self.probability:.0%} banned): {self.cure}"
        )


def notes_on(manager: StructuredOutputManager, request: Request, bans: Mapping[int, Ban]) -> list[Note]:
    """`bans` are by the index of the output's token. Those before the answer get no note."""
    constraint = request.constraint
    if constraint is None or not bans:
        return []
    text, spell = manager.text(request).answer, manager.model_vocabulary.spellings.text
    stops = manager.eos_token_ids | request.stop_token_ids
    tokens = list(takewhile(lambda token: token not in stops, request.output_token_ids))
    decoder = getincrementaldecoder("utf-8")("replace")
    sizes = [*(len(decoder.decode(spell([token]))) for token in tokens), 0]  # The last is the stop token's.
    # The answer is the end of the output, so counting back from there passes over any reasoning.
    starts = list(accumulate(sizes, initial=len(text) - sum(sizes)))

    prompt = spell(request.prompt_token_ids).decode(errors="replace")
    keys = declared_keys(constraint.source) if constraint.kind == "json" else None
    notes, last = [], None
    for index in range(min(len(sizes), len(request.output_token_ids))):
        is_before_answer = starts[index] < 0 and starts[index + 1] <= 0
        if (ban := bans.get(index)) is None or is_before_answer:
            continue
        wanted = STOP if ban.token in stops else spell([ban.token]).decode(errors="backslashreplace")
        spot = Spot(text, max(starts[index], 0), wanted, prompt, keys)
        is_steered = _is_steered_at(manager, request, index)
        # What a budget cuts off is no epilogue, and the schema may have had more keys.
        if spot.is_layout or (spot.is_beside_the_answer and not is_steered):
            continue
        # Once it is off its course, a model is overruled again and again until the word ends.
        if last is None or not _ONE_WORD.fullmatch(text, last, spot.position):
            cure = FOR_BUDGET if is_steered else likely_cure(spot, constraint)
            notes.append(Note(spot.position, wanted, ban.probability, cure))
        last = spot.position
    return notes


def _is_steered_at(manager: StructuredOutputManager, request: Request, index: int) -> bool:
    if not request.steered:
        return False
    earlier = manager.fork(request, request.request_id)
    manager.rollback(earlier, len(request.output_token_ids) - index - 1)
    return earlier.steered
