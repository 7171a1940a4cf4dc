"""Patterns for the strings that Pydantic parses, where its own schema would allow any string."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import date

from structured_output.constraints.schema.formats import FORMATS

_IPV4, _IPV6 = FORMATS["ipv4"], FORMATS["ipv6"]
_UNSIGNED = r"\d+(?:\.\d+)?"
_NOT_SPACE = r"[^\s\x85]"
_URL_TAIL = r"(?:[/?#].*)?"
_SPECIAL_SCHEMES = "(?i:https?|wss?|ftp|file)"  # A URL parser demands a host of these.
_SCHEME = "[A-Za-z][A-Za-z0-9+.-]*"
# A parser reads a last label that starts with a digit as an address, and one with xn-- as Punycode.
_LABEL = "(?![Xx][Nn]--)[A-Za-z0-9_-]+"
_HOST = rf"(?:(?:{_LABEL}\.)*(?=[A-Za-z]){_LABEL}|{_IPV4}|\[{_IPV6}\])"

DECIMAL = f"-?{_UNSIGNED}"
FRACTION = r"-?\d+(?:\.\d+|/[1-9]\d*)?"
COMPLEX = f"{DECIMAL}(?:j|[+-]{_UNSIGNED}j)?"
NAIVE_DATETIME = rf"{FORMATS['date']}T(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d{{1,6}})?"
SHORT_DURATION = r"(?:[A-Z]+\d{1,6})+(?:\d{0,3}S|[A-Z])"
ASCII = r"[\x00-\x7f]*"
STRIPPED = rf"(?:{_NOT_SPACE}(?:[\s\S]*{_NOT_SPACE})?)?"
HEX = "(?:[0-9A-Fa-f]{2})*"


def whole_numbers(low: int | None, high: int | None) -> str:
    """Those from `low` to `high`, each in its one plain spelling. None is no bound."""
    options = []
    if low is None or low < 0:
        nearest = 1 if high is None else max(-high, 1)
        options += [f"-{pattern}" for pattern in _naturals(nearest, None if low is None else -low)]
    options += _naturals(max(low or 0, 0), high)
    return _any_of(options)


def dates(first: date, last: date) -> str:
    """Holds the bounds only, so it goes beside the format `date`."""
    return _any_of(_between(first.isoformat(), last.isoformat()) if first <= last else [])


def url(schemes: Sequence[str] | None, *, needs_host: bool) -> str:
    """Holds the scheme, host and port, so it goes beside the format `uri`."""
    authority = f"//(?:[^/?#@,]+@)?{_HOST}(?::{whole_numbers(0, 65535)})?{_URL_TAIL}"
    local_file = "file:///.*"
    if schemes is None:
        options = [f"(?!(?i:file):){_SCHEME}:{authority}"]
        without_host = [local_file, f"(?!{_SPECIAL_SCHEMES}:){_SCHEME}:(?:///.*|/?[^/].*)"]
        return _any_of(options if needs_host else options + without_host)
    return _any_of([local_file if name == "file" else f"{re.escape(name)}:{authority}" for name in schemes])


def base64(symbols: str) -> str:
    """With padding, and with no stray bits in the last digit."""
    digit = f"[A-Za-z0-9{symbols}]"
    return f"(?:{digit}{{4}})*(?:{digit}[AQgw]==|{digit}{{2}}[AEIMQUYcgkosw048]=)?"


def _ipv4_networks() -> str:
    """The bits past the prefix are zero."""
    octet, options = whole_numbers(0, 255), []
    for length in range(32):
        whole, bits = divmod(length, 8)
        partial = _any_of([str(value) for value in range(0, 256, 256 >> bits)])
        options.append(r"\.".join([octet] * whole + [partial] + ["0"] * (3 - whole)) + f"/{length}")
    return _any_of([*options, f"{_IPV4}(?:/32)?"])


def _naturals(low: int, high: int | None) -> list[str]:
    longest = len(str(low if high is None else high))
    options = [rf"[1-9]\d{{{longest},}}"] if high is None else []
    top = 10**longest - 1 if high is None else high
    for size in range(len(str(low)), longest + 1):
        first, last = max(low, 10 ** (size - 1) if size > 1 else 0), min(top, 10**size - 1)
        if first <= last:
            options += _between(str(first), str(last))
    return options


def _between(low: str, high: str) -> list[str]:
    """The texts from `low` to `high`, which have their digits in the same places."""
    if low == high:
        return [low]
    if low[0] == high[0]:
        return [low[0] + rest for rest in _between(low[1:], high[1:])]
    zeros, nines, free = (re.sub(r"\d", digit, low[1:]) for digit in ("0", "9", r"\\d"))
    first, last, options = int(low[0]), int(high[0]), []
    if low[1:] != zeros:
        options += _between(low, low[0] + nines)
        first += 1
    if high[1:] != nines:
        options += _between(high[0] + zeros, high)
        last -= 1
    return [*options, f"[{first}-{last}]{free}"] if first <= last else options


def _any_of(options: Sequence[str]) -> str:
    return f"(?:{'|'.join(options)})" if options else r"[^\s\S]"


_IPV4_INTERFACE = f"{_IPV4}(?:/{whole_numbers(0, 32)})?"
_IPV6_INTERFACE = f"{_IPV6}(?:/{whole_numbers(0, 128)})?"
OF_FORMAT = {
    "base64": base64("+/"),
    "base64url": base64("_-"),
    "ipvanyaddress": _any_of([_IPV4, _IPV6]),
    "ipv4interface": _IPV4_INTERFACE,
    "ipv6interface": _IPV6_INTERFACE,
    "ipvanyinterface": _any_of([_IPV4_INTERFACE, _IPV6_INTERFACE]),
    "ipv4network": _ipv4_networks(),
    "ipv6network": _IPV6_INTERFACE,
    "ipvanynetwork": _any_of([_ipv4_networks(), _IPV6_INTERFACE]),
}
"""For the formats that Pydantic has added to JSON Schema's."""
