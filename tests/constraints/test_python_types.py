"""What finishes under a type parses, and its usual texts can finish. Pydantic is the oracle."""

import collections
import datetime
import decimal
import enum
import fractions
import ipaddress
import re
import zoneinfo
from typing import Annotated, Literal

import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import Field, StringConstraints

from structured_output import Constraint
from structured_output.constraints.python_types.patterns import dates, whole_numbers
from structured_output.testing import assert_accepts, assert_rejects, random_outputs


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 20


class Plain(enum.Enum):
    ONE = 1


class Report(pydantic.BaseModel):
    """An enum that is used twice becomes a reference."""

    worst: Level
    shares: dict[Level, float]


class Base64Blob(pydantic.BaseModel, val_json_bytes="base64"):
    data: bytes


class HexBlob(pydantic.BaseModel, val_json_bytes="hex"):
    data: bytes


# Each type with a text that a user would write for it. The texts are model-labelled.
SAMPLES = [
    (dict[int, str], '{"1": "x", "-20": "y"}'),
    (dict[Annotated[int, Field(gt=2, le=270)], int], '{"3": 0, "270": 0}'),
    (dict[Level, float], '{"20": 0.5}'),
    (Report, '{"worst": 1, "shares": {"1": 0.5}}'),
    (dict[float, bool], '{"-1.5": true}'),
    (dict[bool, int], '{"true": 1, "false": 0}'),
    (dict[decimal.Decimal, int], '{"19.99": 1}'),
    (dict[int | Literal["all"] | None, int], '{"all": 1, "7": 2}'),
    (dict[Annotated[str, Field(pattern="^a+$")], bool], '{"aa": true}'),
    (dict[pydantic.NaiveDatetime, int], '{"2024-02-29T10:00:00": 1}'),
    (collections.Counter[int], '{"4": 2}'),
    (collections.OrderedDict[int, int], '{"4": 2}'),
    (collections.defaultdict[int, int], '{"4": 2}'),
    (Annotated[set, Field(max_length=1)], '["a"]'),
    (complex, '"1.5-2j"'),
    (fractions.Fraction, '"-1/3"'),
    (Annotated[fractions.Fraction, Field(gt=0)], "0.5"),
    (datetime.timedelta, '"P3DT12H30M5S"'),
    (
        Annotated[datetime.date, Field(gt=datetime.date(2020, 1, 31), le=datetime.date(2031, 7, 4))],
        '"2020-02-01"',
    ),
    (zoneinfo.ZoneInfo, '"Europe/Paris"'),
    (ipaddress.IPv4Network, '"172.16.0.0/12"'),
    (pydantic.IPvAnyAddress, '"2001:db8::1"'),
    (pydantic.IPvAnyInterface, '"192.168.1.7/24"'),
    (pydantic.AnyUrl, '"mailto:ada@example.com"'),
    (pydantic.HttpUrl, '"https://ada@www.example.com:8080/a%20b?c=d#e"'),
    (pydantic.FileUrl, '"file:///etc/hosts"'),
    (pydantic.PostgresDsn, '"postgresql+psycopg://ada:secret@10.0.0.1:5432/shop"'),
    (pydantic.Base64Bytes, '"QWRhIQ=="'),
    (pydantic.Base64UrlBytes, '"_-8="'),
    (Base64Blob, '{"data": "QWRh"}'),
    (HexBlob, '{"data": "00fF"}'),
    (pydantic.ByteSize, '"1.5 GiB"'),
    (Annotated[bytes, Field(min_length=2, max_length=3)], '"abc"'),
    (Annotated[str, StringConstraints(strip_whitespace=True, min_length=2, max_length=3)], '"a b"'),
    (Annotated[str, StringConstraints(ascii_only=True)], '"plain"'),
]


@pytest.mark.parametrize(("kind", "sample"), SAMPLES, ids=[sample for _, sample in SAMPLES])
def test_masks_hold_a_type_and_leave_room_for_its_usual_texts(auto, kind, sample):
    constraint, adapter = Constraint(json=kind, max_whitespace=1), pydantic.TypeAdapter(kind)
    assert_accepts(auto, constraint, sample)
    for text in [sample, *random_outputs(auto, constraint, 6, max_tokens=40, readable=False)]:
        assert constraint.parse(text) == adapter.validate_json(text)


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        (dict[int, str], '{"one": "x"}'),
        (dict[Level, float], '{"2": 0.5}'),
        (pydantic.HttpUrl, '"ftp://example.com"'),
        (pydantic.HttpUrl, '"http://example.com:65536"'),
        (pydantic.HttpUrl, '"http://example.999"'),
        (pydantic.HttpUrl, '"http://xn--a.com"'),
        (pydantic.AnyUrl, '"http:"'),
        (ipaddress.IPv4Network, '"172.17.0.0/12"'),
    ],
)
def test_masks_refuse_what_pydantic_does(auto, kind, text):
    with pytest.raises(pydantic.ValidationError):
        pydantic.TypeAdapter(kind).validate_json(text)
    assert assert_rejects(auto, Constraint(json=kind, strict=True), text).offset < len(text)


@pytest.mark.parametrize("key", [Plain, Literal[1, 2], tuple[int, int]])
def test_keys_that_pydantic_cannot_read_get_a_warning(auto, key):
    with pytest.warns(UserWarning, match="stays empty"):
        constraint = Constraint(json=dict[key, int])
    assert_accepts(auto, constraint, "{}")
    assert_rejects(auto, constraint, '{"1": 1}')


bounds = st.none() | st.integers(-1200, 1200)


@given(bounds, bounds)
def test_the_pattern_of_a_range_of_numbers(low, high):
    matches = re.compile(whole_numbers(low, high)).fullmatch
    for number in [*range(-1300, 1300), -(10**9), 10**9]:
        fits = (low is None or low <= number) and (high is None or number <= high)
        assert bool(matches(str(number))) == fits


@given(st.dates(), st.dates(), st.dates())
def test_the_pattern_of_a_range_of_dates(first, last, other):
    matches = re.compile(dates(first, last)).fullmatch
    near = [end.toordinal() + step for end in (first, last) for step in (-31, -1, 0, 1, 31)]
    days = [datetime.date.fromordinal(day) for day in near if 1 <= day <= datetime.date.max.toordinal()]
    for day in [other, *days]:
        assert bool(matches(day.isoformat())) == (first <= day <= last)
