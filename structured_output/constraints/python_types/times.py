"""Dates, times and durations, as Pydantic reads and writes them."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import date, datetime, timedelta
from typing import Any

from pydantic_core import to_jsonable_python

from structured_output.constraints.python_types import patterns
from structured_output.constraints.schema.formats import FORMATS
from structured_output.constraints.schema.pydantic_keyword import PYDANTIC

Schema = dict[str, Any]

_BOUNDS = ("le", "lt", "ge", "gt")
_HOUR_AND_MINUTE = r"(?:[01]\d|2[0-3]):[0-5]\d"
_CLOCK = rf"{_HOUR_AND_MINUTE}(?::[0-5]\d(?:\.\d{{1,12}})?)?"
_ZONE = f"(?:[Zz]|[+-]{_HOUR_AND_MINUTE})"
_FRACTION = r"(?:\.\d{1,12})?"
_MOST_YEARS = timedelta.max.days // 365


def date_schema(core: Mapping[str, Any]) -> Schema:
    schema = {"type": "string", "format": "date"}
    return schema | {"pattern": f"^{_days(core, margin=0)}$"} if _bounds(core) else schema


def datetime_schema(core: Mapping[str, Any], *, is_strict: bool) -> Schema:
    """A model that knows only the day, or no zone, need not invent the rest."""
    time = f"[Tt ]{_time(core)}"
    may_be_a_day = not is_strict and core.get("tz_constraint") in (None, "naive")
    schema = _spelled(core, "date-time", FORMATS["date"] + (f"(?:{time})?" if may_be_a_day else time))
    # Zones can move an instant by up to two days, so masks keep only near its bounds.
    return schema | {"pattern": f"^{_days(core, margin=2)}"} if _bounds(core) else schema


def time_schema(core: Mapping[str, Any]) -> Schema:
    return _spelled(core, "time", _time(core))


def timedelta_schema(core: Mapping[str, Any]) -> Schema:
    lows = [core[name] for name in ("ge", "gt") if isinstance(core.get(name), timedelta)]
    if any(low >= timedelta(0) for low in lows):
        if _bounds(core) == {"ge": "PT0S"}:
            core = {"type": "timedelta"}  # With no sign, masks hold this bound.
        return _spelled(core, "duration", _DURATION)
    return _spelled(core, "duration", f"-?{_DURATION}")


def as_number(core: Mapping[str, Any]) -> Schema:
    """For a model whose configuration writes the type as a count of seconds."""
    return {"type": "number", PYDANTIC: {"type": core["type"], **_bounds(core), "is_spare": True}}


def _time(core: Mapping[str, Any]) -> str:
    match core.get("tz_constraint"):
        case None:
            return f"{_CLOCK}{_ZONE}?"
        case "naive":
            return _CLOCK
    return _CLOCK + _ZONE


def _spelled(core: Mapping[str, Any], format: str, spelling: str) -> Schema:
    check = {"type": core["type"], **bounds} if (bounds := _bounds(core)) else {}
    return {"type": "string", "format": format, PYDANTIC: {"spelling": spelling, **check}}


def _bounds(core: Mapping[str, Any]) -> dict[str, Any]:
    return {name: to_jsonable_python(core[name]) for name in _BOUNDS if core.get(name) is not None}


def _days(core: Mapping[str, Any], *, margin: int) -> str:
    first, last = date.min.toordinal(), date.max.toordinal()
    for name, step in (("ge", 0), ("gt", 1)):
        if name in core:
            first = max(first, _ordinal(core[name]) + step - margin)
    for name, step in (("le", 0), ("lt", 1)):
        if name in core:
            last = min(last, _ordinal(core[name]) - step + margin)
    if first > last:
        return patterns.any_of([])
    return patterns.dates(date.fromordinal(first), date.fromordinal(last))


def _ordinal(bound: Any) -> int:
    """Pydantic takes a bound as text too."""
    return (bound if isinstance(bound, date) else datetime.fromisoformat(bound)).toordinal()


def _units(*units: tuple[str, int]) -> tuple[str, str]:
    """At least one of the units in their order, each with its most digits.

    The first pattern has whole numbers only. In the second, the last unit may have a fraction.
    """
    whole, fractional = [], []
    for index, (letter, most_digits) in enumerate(units):
        before = "".join(rf"(?:\d{{1,{most}}}{earlier})?" for earlier, most in units[:index])
        whole.append(rf"{before}\d{{1,{most_digits}}}{letter}")
        fractional.append(rf"{before}\d{{1,{most_digits}}}{_FRACTION}{letter}")
    return patterns.any_of(whole), patterns.any_of(fractional)


def _duration() -> str:
    """The counts of digits keep every sum within what Pydantic reads."""
    whole_days, days = _units(("Y", 6), ("M", 6), ("W", 6), ("D", 8))
    _, time = _units(("H", 5), ("M", 7), ("S", 9))
    one_large_unit = rf"\d{{9}}D|T\d{{6}}{_FRACTION}H"
    # Pydantic writes years, days and a time within one day.
    years = f"{patterns.whole_numbers(10**6, _MOST_YEARS - 1)}Y(?:{patterns.whole_numbers(1, 364)}D)?"
    last_year = f"{_MOST_YEARS}Y(?:{patterns.whole_numbers(1, timedelta.max.days % 365)}D)?"
    hours, minutes, seconds = r"(?:1?\d|2[0-3])H", r"[1-5]?\dM", r"[1-5]?\d(?:\.\d{1,6})?S"
    within_a_day = f"(?:T(?:{hours}|(?:{hours})?{minutes}|(?:{hours})?(?:{minutes})?{seconds}))?"
    return f"P(?:{days}|{whole_days}?T{time}|{one_large_unit}|(?:{years}|{last_year}){within_a_day})"


_DURATION = _duration()
