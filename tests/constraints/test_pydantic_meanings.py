"""Masks allow a text exactly if Pydantic reads it, and `parse` keeps its value."""

import datetime as dt
import enum
import json
import random
import re
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Any, Literal

import pydantic
import pytest
from pydantic import AliasPath, Field

from structured_output import Constraint, StructuredOutputError
from structured_output.testing import assert_accepts, assert_rejects
from tests.constraints.schema.test_key_order import passes
from tests.constraints.test_pydantic_dumps import Access, Cash, Estimate, Level, limited
from tests.harness import start


def is_read(adapter, text):
    try:
        adapter.validate_json(text)
    except (pydantic.ValidationError, TypeError):
        return False
    return True


class Nested(pydantic.BaseModel):
    first: str = Field(validation_alias=AliasPath("names", 0))
    city: str = Field("", validation_alias=AliasPath("home", "city"))


class ByPython(pydantic.RootModel, regex_engine="python-re"):
    root: Annotated[str, Field(pattern=r"^(?!x)\w$")]


@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        (limited(Decimal, max_digits=6), ["12.75", "123456", "0.5"], ["1234.567", "1234567"]),
        (Decimal, ["12345678901234567.89", "19.90"], ["true"]),
        (dt.datetime, ['"2025-03-04T14:00:00"', '"2025-03-04T14:00:00Z"'], ['"2025-02-30T14:00:00"']),
        (dt.datetime, ['"2025-03-04 14:00"', '"2025-03-04"'], ['"2025-03-04T14"']),
        (limited(dt.datetime, strict=True), ['"2025-03-04T14:00"'], ['"2025-03-04"']),
        (pydantic.AwareDatetime, ['"2025-03-04T14:00:00-05:00"'], ['"2025-03-04T14:00:00"']),
        (pydantic.NaiveDatetime, ['"2025-03-04T14:00:00"'], ['"2025-03-04T14:00:00Z"']),
        (dt.time, ['"14:00"', '"14:00:00.5Z"'], ['"24:00"']),
        (dt.timedelta, ['"PT0.25S"', '"PT2H"', '"-P1DT1.5H"'], ['"PT"', '"PT1.5H2M"', '"P2739726Y10D"']),
        (limited(dt.timedelta, le=dt.timedelta(hours=1)), ['"PT60M"'], ['"PT61M"']),
        (limited(int | float, ge=0, le=1), ["1", "0.85"], ["85", "-0.5"]),
        (limited(int | str | None, ge=0), ["1", "null"], ["-1", '"a"']),
        (limited(str | list[int] | dict[str, int], max_length=1), ["[1]"], ["[1, 2]", '{"a": 1, "b": 2}']),
        (limited(Any, gt=3), ["3.5"], ["3", '"a"']),
        (limited(Level, gt=1), ["5"], ["1"]),
        (limited(Literal["a", "bb"], min_length=2), ['"bb"'], ['"a"']),
        (limited(Literal["a", "bb"], pattern="^a"), ['"a"'], ['"bb"']),
        (Access, ["0", "1", "3", "7"], ["8"]),
        (enum.Flag("Wide", [f"BIT{place}" for place in range(40)]), [str(2**40 - 1)], [str(2**40)]),
        (limited(str, pattern=re.compile("^[a-f]{3}$", re.I)), ['"abc"', '"ABC"'], ['"ABG"']),
        (limited(str, pattern=r"^\w+$"), ['"Zoe"', '"Zoë"'], ['"Zo e"']),
        (ByPython, ['"é"'], ['"x"']),
        (pydantic.HttpUrl, ['"https://münchen.de/Straße"'], ['"https://xn--a.com"']),
        (Nested, ['{"names": ["A", "B"], "home": {"city": "C"}}'], ['{"first": "A"}', '{"names": []}']),
        (re.Pattern, ['"(?>a)"'], ['"("']),
    ],
)
def test_masks_and_pydantic_agree(auto, kind, good, bad):
    constraint, adapter = Constraint(json=kind), pydantic.TypeAdapter(kind)
    for text in good:
        assert is_read(adapter, text)
        assert_accepts(auto, constraint, text)
        constraint.parse(text)
    for text in bad:
        assert not is_read(adapter, text)
        assert_rejects(auto, constraint, text)


def test_every_limit_of_a_decimal(auto):
    rng, verdicts = random.Random(0), []
    choices = {
        "max_digits": [1, 3, 4, 20],
        "decimal_places": [0, 1, 3],
        "multiple_of": [Decimal("0.01"), Decimal("0.1"), Decimal(1)],
        **{name: [Decimal(0), Decimal("-2.5"), Decimal("0.01")] for name in ("ge", "gt")},
        **{name: [Decimal(10), Decimal("100.01")] for name in ("le", "lt")},
    }
    for _ in range(40):
        limits = {name: rng.choice(choices[name]) for name in rng.sample(list(choices), rng.randint(1, 3))}
        kind = limited(Decimal, **limits)
        request, adapter = start(auto, Constraint(json=kind)), pydantic.TypeAdapter(kind)
        for _ in range(60):
            digits = "".join(rng.choices("001259", k=rng.randint(1, 5)))
            value = Decimal(f"{rng.choice('++-') if int(digits) else ''}{digits}E{rng.randint(-8, 2)}")
            text = format(value, rng.choice("fe"))
            verdicts.append(is_read(adapter, f'"{text}"'))
            for written in (text, f'"{text}"'):
                assert passes(auto, request, written) == verdicts[-1], (limits, written)
    assert 0.2 < sum(verdicts) / len(verdicts) < 0.8


PATTERNS = [r"^\w+$", r"^[^\W\d_]\D?$", r"\s", r"^\S.$", r"a\b", r"^[a-fé]+$", r"^[^k]$", r"^a$", r"[]a]"]
RUST_PATTERNS = [r"^[\w&&[^a]]$", r"^[[:alpha:]\pN]+$", r"(?i)^[^k]é?$", r"(?x)^[a b] \x{e9}?$"]


@pytest.mark.parametrize(
    "pattern",
    [
        *PATTERNS,
        *RUST_PATTERNS,
        *(re.compile(source, flags) for source in PATTERNS for flags in (0, re.I | re.S, re.A | re.I | re.M)),
        re.compile(r"(?ax) ^ \w [ ]? $ # a comment"),
    ],
    ids=repr,
)
def test_a_pattern_has_pydantics_dialect(auto, pattern):
    kind = limited(str, pattern=pattern)
    request, adapter = start(auto, Constraint(json=kind)), pydantic.TypeAdapter(kind)
    alphabet = ["", *"aAk1_] \n\réÉ٣²\u0301\u00a0\x1c\x85\ufeff"]
    for text in (json.dumps(first + second, ensure_ascii=False) for first in alphabet for second in alphabet):
        assert passes(auto, request, text) == is_read(adapter, text), text


class Mixed(pydantic.BaseModel, strict=True):
    exact: list[Decimal | None]
    rough: float
    either: int | Decimal
    anything: Any
    payments: list[Cash | Estimate]


def test_a_decimal_keeps_every_digit():
    for text in ("12345678901234567.89", "19.90", "1E+2", "0.1000000000000000000000001"):
        assert repr(Constraint(json=Decimal).parse(text)) == repr(Decimal(text))
    assert Constraint(json=Fraction).parse("0.12345678901234567890") == Fraction("0.12345678901234567890")
    assert (
        Constraint(json=limited(Decimal, max_digits=20, decimal_places=4)).parse("9" * 16 + ".9999") < 10**16
    )
    payments = '[{"kind": "estimate", "amount": 1.10}, {"kind": "cash", "amount": 1.10}]'
    value = Constraint(json=Mixed).parse(
        '{"exact": [null, 1.10], "rough": 1.10, "either": 1.10, "anything": [1.10], '
        f'"payments": {payments}}}'
    )
    numbers = [
        value.exact[1],
        value.rough,
        value.either,
        *value.anything,
        *(each.amount for each in value.payments),
    ]
    assert list(map(str, numbers)) == ["1.10", "1.1", "1.10", "1.1", "1.1", "1.10"]


def test_a_decimal_that_pydantic_would_round_is_an_error():
    assert Constraint(json=Decimal | str).parse("1.5") == Decimal("1.5")
    with pytest.raises(StructuredOutputError, match="would round"):
        Constraint(json=Decimal | str).parse("12345678901234567.89")


def test_a_model_is_shown_a_tools_types_without_the_patterns_of_the_masks():
    def pay(amount: Decimal, at: dt.datetime, site: pydantic.HttpUrl):
        pass

    listing = Constraint.from_tools([pay], model_family="hermes")._listing
    assert "date-time" in listing and "x-pydantic" not in listing and len(listing) < 600
