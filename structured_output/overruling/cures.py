"""What would most likely have let the model write what it wanted."""

from __future__ import annotations

from structured_output.constraint import Constraint
from structured_output.overruling.spot import STOP, Spot, required_keys

FOR_BUDGET = "the token budget steered the answer here; raise max_tokens"
FOR_NO_CHOICE = "its reply named no choice, so this one is a guess; add the choice that is missing, if any"

_NUMBER_STARTS = tuple("-0123456789")


def likely_cure(spot: Spot, constraint: Constraint) -> str:
    if constraint.kind == "choice":
        return "score each whole choice, as Model.choose does, or add the one that is missing"
    if spot.place is None:
        return "say in the prompt what the answer must look like, or loosen the constraint"
    if spot.meant_key is not None and (order := _order_that_frees(spot.meant_key, constraint)):
        option = f'key_order="{order}" (--key-order {order})'
        return f'if it meant "{spot.meant_key}", let that key come early with {option}'
    if spot.wanted_key is not None:
        return "name the schema's keys in the prompt, or add this one to the schema"
    if spot.place.token.startswith('"'):
        return "loosen the string's enum, pattern, format or length, or name its values in the prompt"

    at, wanted = spot.fork
    written, after_digit = spot.text[at:].lstrip(), spot.text[:at][-1:].isdigit()
    if after_digit and wanted.startswith("."):
        return 'the value has a fraction; make its type "number" (float), or loosen its bounds'
    wants_digits, got_digits = wanted.startswith(_NUMBER_STARTS), written.startswith(_NUMBER_STARTS)
    if (wants_digits and got_digits) or (after_digit and (wants_digits or got_digits)):
        return "loosen the number's minimum, maximum or multipleOf"
    if wanted.startswith(("}", STOP)):
        return "the model had no more to say, and may have made up the rest; make those keys optional"
    if wanted.startswith("]") or written.startswith("]"):
        return "loosen the array's minItems or maxItems"
    if wanted == "null":
        return "the model had no value, and may have made one up; allow null"
    return "allow this type of value, or give the schema in the prompt"


def _order_that_frees(key: str, constraint: Constraint) -> str | None:
    """None if the order of keys is not what holds this one back."""
    if key in required_keys(constraint.source) or constraint.require_all:
        return None if constraint.key_order == "any" else "any"
    return "required" if constraint.key_order == "declared" else None
