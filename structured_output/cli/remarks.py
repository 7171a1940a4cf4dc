"""What `generate` says on stderr about an answer."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from structured_output.cli.console import say

if TYPE_CHECKING:
    from structured_output.decoding import Answer

_MAX_NOTES = 5
_MAX_CHOICES = 20


def remark_on(answer: Answer[Any], label: str = "") -> None:
    if answer.probabilities:
        shares = [f"{choice!r} {share:.3f}" for choice, share in answer.probabilities.items()]
        more = f", and {len(shares) - _MAX_CHOICES} more" if len(shares) > _MAX_CHOICES else ""
        say(f"{label}probabilities: {', '.join(shares[:_MAX_CHOICES])}{more}")
    if answer.steered:
        say(f"warning: {label}the output was steered to its end, so its last values may be cut off")
    notes = [] if answer.finish_reason == "error" else answer.overruled
    for note in notes[:_MAX_NOTES]:
        say(f"note: {label}{note}")
    if len(notes) > _MAX_NOTES:
        say(f"note: {label}the masks overruled the model in {len(notes) - _MAX_NOTES} more places")
