"""Numerals under bounds, against Python's exact arithmetic."""

import random
from fractions import Fraction

import pytest

from structured_output import Constraint
from structured_output.testing import assert_accepts, assert_rejects
from tests.constraints.schema.test_key_order import passes
from tests.harness import start

BOUNDS = [0, 1, 5, 10, 0.05, 0.1, 2.5e-7, 0.999, 1234.5, 1e21, 6.02e23, 1e-300, 1.5e300]


def random_schema(rng):
    low, high = sorted(rng.choice([1, 1, -1]) * bound for bound in rng.sample(BOUNDS, 2))
    sides = [
        (rng.choice(["minimum", "exclusiveMinimum"]), low),
        (rng.choice(["maximum", "exclusiveMaximum"]), high),
    ]
    return {"type": "number", **dict(rng.sample(sides, rng.randint(1, 2)))}


def random_numeral(rng, bound):
    """Near `bound`, with one digit before the point."""
    mantissa, power = f"{bound:.4e}".split("e")
    digits = str(max(int(mantissa.strip("-").replace(".", "")) + rng.choice([0, 0, -1, 1, 7000, -7000]), 0))
    digits = "0" * rng.choice([0, 0, 0, 1, 2]) + digits
    power = int(power) + len(digits) - 5 + rng.choice([0, 0, 0, -1, 1])
    after = digits[1:].rstrip("0") + "0" * rng.randrange(2)
    sign = "-" if bound < 0 else ""
    exponent = format(power, rng.choice(["", "+", "+03"]))
    return f"{sign}{digits[0]}{'.' * bool(after)}{after}{rng.choice('eE')}{exponent}"


def holds(schema, text):
    value, bound = Fraction(text), {name: Fraction(repr(schema[name])) for name in schema if name != "type"}
    return (
        bound.get("minimum", value) <= value <= bound.get("maximum", value)
        and bound.get("exclusiveMinimum", value - 1) < value < bound.get("exclusiveMaximum", value + 1)
        and value % bound.get("multipleOf", value or 1) == 0
    )


def test_scientific_notation_is_exact_under_any_bounds(manager):
    rng, verdicts = random.Random(0), []
    for _ in range(80):
        schema = random_schema(rng)
        request = start(manager, schema)
        for _ in range(40):
            text = random_numeral(rng, rng.choice(list(schema.values())[1:]))
            if Fraction(text) or not text.startswith("-"):
                verdicts.append(passes(manager, request, text))
                assert verdicts[-1] == holds(schema, text), (schema, text)
    assert 0.2 < sum(verdicts) / len(verdicts) < 0.8


def test_scientific_notation_keeps_to_a_count_of_places(auto):
    schema = {"type": "number", "multipleOf": 0.001, "minimum": -0.5, "maximum": 250}
    request = start(auto, schema)
    for mantissa in ("1", "2.5", "2.51", "-5", "-5.001", "9.999"):
        for text in (f"{mantissa}e{power}" for power in range(-5, 4)):
            assert passes(auto, request, text) == holds(schema, text), text


@pytest.mark.engines
@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        (
            {"type": "number", "minimum": 0, "maximum": 0.05},
            ["2.5e-2", "5e-2", "4.99E-02"],
            ["5.1e-2", "2.5e-1"],
        ),
        ({"type": "integer", "minimum": 0}, [str(2**256 - 1)], ["-1"]),
        ({"type": "integer", "minimum": -(2**255), "maximum": 2**255 - 1}, [str(-(2**255))], [str(2**255)]),
        ({"type": "number"}, ["1.7976931348623157e308", "5e-324", str(2**256)], ["1.8e308", "18e307"]),
        ({"type": "number", "exclusiveMinimum": 0}, ["5e-324", "1.7e308"], ["1e-400", "0e0", "1e309"]),
    ],
)
def test_the_edges_of_a_range(manager, schema, good, bad):
    for text in good:
        assert_accepts(manager, Constraint(json=schema), text)
    for text in bad:
        assert_rejects(manager, Constraint(json=schema), text)
