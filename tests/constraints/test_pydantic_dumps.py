"""What Pydantic writes for a value passes the masks, and parses back to that value."""

import collections
import dataclasses
import datetime as dt
import enum
import ipaddress
import pathlib
import re
import uuid
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Literal, NamedTuple

import pydantic
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from pydantic import Field

from structured_output import Constraint, Status
from structured_output.testing import random_outputs
from tests.harness import EOS, feed, start

Access = enum.Flag("Access", "READ WRITE RUN")
Sparse = enum.IntFlag("Sparse", {f"BIT{place}": 1 << place for place in range(13) if place != 4})
Level = enum.IntEnum("Level", {"LOW": 1, "MID": 5, "HIGH": 9})
Colour = enum.StrEnum("Colour", "RED GREEN BLUE")


class Point(NamedTuple):
    x: Decimal
    y: float


@dataclasses.dataclass
class Line:
    price: Annotated[Decimal, Field(max_digits=8, decimal_places=2)]
    at: dt.datetime | None = None


class Cash(pydantic.BaseModel):
    kind: Literal["cash"]
    amount: Decimal


class Estimate(pydantic.BaseModel):
    kind: Literal["estimate"]
    amount: float


class Order(pydantic.BaseModel):
    note: str = ""
    lines: list[Line]
    payment: Annotated[Cash | Estimate, Field(discriminator="kind")]
    access: Access
    level: Annotated[Level, Field(gt=1)]
    usual: Level


class InSeconds(pydantic.BaseModel, ser_json_timedelta="float"):
    took: dt.timedelta


class Blob(pydantic.BaseModel, val_json_bytes="base64", ser_json_bytes="base64"):
    data: Annotated[bytes, Field(min_length=2, max_length=4)]


def limited(kind, **limits):
    return Annotated[kind, Field(**limits)]


floats = st.floats(allow_nan=False, allow_infinity=False)
decimals = st.builds(
    lambda digits, power: Decimal(f"{digits}E{power}"),
    st.integers(-999, 999) | st.integers(-(10**25), 10**25),
    st.integers(-4, 3) | st.integers(-40, 40),
)
cents = st.integers(-(10**8) + 1, 10**8 - 1).map(lambda count: Decimal(count).scaleb(-2))
zones = st.integers(-1439, 1439).map(lambda minutes: dt.timezone(dt.timedelta(minutes=minutes)))
moments = st.datetimes(timezones=st.none() | zones)
lines = st.builds(Line, cents, st.none() | moments)
payments = st.builds(Cash, amount=decimals) | st.builds(Estimate, amount=floats)
accesses = st.integers(0, 7).map(Access)
words = st.text("abzABZ019_ -.\n\réßÉ٣ж漢\u0301\u00a0\x1c", max_size=4)
paths = st.text("az/?#%[]|^{é ", max_size=6)
hosts = st.sampled_from(["example.com", "münchen.de", "10.0.0.1", "[::1]:8080", "u:p@a.b", "example.com."])

# Values that the type refuses are skipped, so a strategy may give more than the valid ones.
TYPES = {
    "int": (int, st.integers(-(2**256), 2**256)),
    "float": (float, floats),
    "small float": (limited(float, gt=0, le=0.05), st.floats(0, 0.05)),
    "wide float": (limited(float, ge=-3.5e20, lt=7e-9), st.floats(-3.5e20, 7e-9)),
    "Decimal": (Decimal, decimals),
    "Decimal digits": (limited(Decimal, max_digits=6), decimals),
    "Decimal places": (limited(Decimal, decimal_places=2), decimals),
    "Decimal both": (limited(Decimal, max_digits=22, decimal_places=2), decimals),
    "Decimal below one": (limited(Decimal, max_digits=3, decimal_places=3), decimals),
    "Decimal bounds": (limited(Decimal, gt=Decimal("0.1"), lt=Decimal("12345678901234567.89")), decimals),
    "Decimal step": (limited(Decimal, multiple_of=Decimal("0.05")), cents.map(lambda value: value * 5)),
    "Fraction": (Fraction, st.fractions()),
    "Fraction bounds": (limited(Fraction, gt=0), st.fractions()),
    "complex": (complex, st.builds(complex, st.floats(-1e30, 1e30), st.floats(-1e30, 1e30))),
    "datetime": (dt.datetime, moments),
    "aware": (pydantic.AwareDatetime, moments),
    "naive": (pydantic.NaiveDatetime, moments),
    "datetime bounds": (limited(dt.datetime, ge=dt.datetime(1990, 5, 6, 7)), moments),
    "date bounds": (limited(dt.date, lt=dt.date(2031, 1, 1)), st.dates()),
    "time": (dt.time, st.times(timezones=st.none() | zones)),
    "time bounds": (limited(dt.time, ge=dt.time(9)), st.times()),
    "timedelta": (dt.timedelta, st.timedeltas() | st.timedeltas(-dt.timedelta(1), dt.timedelta(1))),
    "timedelta bounds": (limited(dt.timedelta, ge=dt.timedelta(0)), st.timedeltas()),
    "seconds": (InSeconds, st.builds(InSeconds, took=st.timedeltas(-dt.timedelta(9), dt.timedelta(9)))),
    "Flag": (Access, accesses),
    "sparse Flag": (Sparse, st.integers(0, 2**13 - 1).map(lambda bits: Sparse(bits & ~16))),
    "union limit": (limited(int | float, ge=0, le=1), st.integers(0, 1) | st.floats(0, 1)),
    "union length": (limited(str | list[int], min_length=2), words | st.lists(st.integers(), max_size=3)),
    "enum limit": (limited(Level, ge=5), st.sampled_from(Level)),
    "Literal limit": (limited(Literal[1, 2, 3], lt=3), st.integers(1, 3)),
    "enum pattern": (limited(Colour, pattern="e"), st.sampled_from(Colour)),
    "word": (limited(str, pattern=r"^\w+$"), words),
    "no digit": (limited(str, pattern=r"^[^\d\s]*.$"), words),
    "class operation": (limited(str, pattern=r"^[\p{L}--[a-z]]"), words),
    "flags": (limited(str, pattern=re.compile(r"^[a-z]\w*.?$", re.I | re.S)), words),
    "bytes": (limited(bytes, min_length=2, max_length=4), words.map(str.encode)),
    "Blob": (Blob, st.builds(Blob, data=st.binary(min_size=2, max_size=4))),
    "Base64Str": (limited(pydantic.Base64Str, max_length=3), st.sampled_from(["w6nDqcOp", "YQ==", ""])),
    "UUID": (uuid.UUID, st.uuids()),
    "Path": (pathlib.Path, words),
    "HttpUrl": (pydantic.HttpUrl, st.builds("https://{}/{}".format, hosts, paths)),
    "PostgresDsn": (pydantic.PostgresDsn, st.sampled_from(["postgres://u:p@a:1,b:2/db", "postgres://a/b?c"])),
    "address": (pydantic.IPvAnyAddress, st.ip_addresses()),
    "network": (
        ipaddress.IPv6Network,
        st.ip_addresses(v=6).map(lambda ip: ipaddress.ip_network((ip, 40), 0)),
    ),
    "float keys": (dict[limited(float, ge=0), int], st.dictionaries(floats.map(abs), st.just(1), max_size=3)),
    "Decimal keys": (
        dict[limited(Decimal, max_digits=8), int],
        st.dictionaries(cents, st.just(1), max_size=3),
    ),
    "date keys": (dict[dt.datetime, bool], st.dictionaries(st.datetimes(), st.booleans(), max_size=2)),
    "enum keys": (dict[Colour, Decimal], st.dictionaries(st.sampled_from(Colour), decimals)),
    "set": (frozenset[Decimal], st.frozensets(decimals, max_size=3)),
    "deque": (collections.deque[float], st.lists(floats, max_size=3)),
    "NamedTuple": (Point, st.builds(Point, decimals, floats)),
    "model": (
        Order,
        st.builds(
            Order,
            lines=st.lists(lines, max_size=2),
            payment=payments,
            access=accesses,
            level=st.just(Level.MID),
        ),
    ),
}


@pytest.mark.parametrize("name", TYPES)
def test_what_pydantic_dumps_finishes_and_parses_back_equal(auto, name):
    kind, values = TYPES[name]
    constraint, adapter = Constraint(json=kind), pydantic.TypeAdapter(kind)

    @settings(max_examples=40)
    @given(values)
    def check(drawn):
        try:
            value = adapter.validate_python(drawn)
        except pydantic.ValidationError:
            assume(False)
        text = adapter.dump_json(value).decode()
        request = start(auto, constraint)
        assert feed(auto, request, [*auto.tokenizer.encode(text), EOS]), (text, request.error)
        assert auto.status(request) is Status.FINISHED
        assert constraint.parse(text) == value

    check()


@pytest.mark.parametrize("name", TYPES)
def test_what_finishes_parses(auto, name):
    kind, _ = TYPES[name]
    constraint = Constraint(json=kind, max_whitespace=0)
    request = start(auto, constraint)
    assert request.error is None
    for text in random_outputs(auto, constraint, 8, max_tokens=90, readable=False):
        constraint.parse(text)
