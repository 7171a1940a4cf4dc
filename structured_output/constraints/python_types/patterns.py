"""Patterns for the strings that Pydantic parses, where its own schema would allow any string."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import date

from structured_output.constraints.schema.formats import FORMATS

_IPV4, _IPV6 = FORMATS["ipv4"], FORMATS["ipv6"]
_UNSIGNED = r"\d+(?:\.\d+)?"
_NOT_SPACE = r"[^\s\x85]"
_URL_CHAR = r"[^\x00-\x20\x7f]"
_URL_TAIL = rf"(?:[/?#]{_URL_CHAR}*)?"
_USER = r"(?:[A-Za-z0-9._~!$&'()*+;=:%-]+@)?"
_SPECIAL_SCHEMES = "(?i:https?|wss?|ftp|file)"  # A URL parser demands a host of these.
_SCHEME = "[A-Za-z][A-Za-z0-9+.-]*"
# A parser reads a last label that starts with a digit as an address, and one with xn-- as Punycode.
_LABEL = "(?![Xx][Nn]--)[A-Za-z0-9_-]+"
_HOST = rf"(?:(?:{_LABEL}\.)*(?=[A-Za-z]){_LABEL}|{_IPV4}|\[{_IPV6}\])"
_ANY_LABEL = r"[A-Za-z0-9_\u00a1-\U0010ffff-]+"
_ANY_HOST = rf"(?:{_ANY_LABEL}\.)*(?![0-9]){_ANY_LABEL}\.?"

RATIO = r"-?\d+/[1-9]\d*"
COMPLEX = f"-?{_UNSIGNED}(?:j|[+-]{_UNSIGNED}j)?"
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
    return any_of(options)


def dates(first: date, last: date) -> str:
    """Holds the bounds only, so it goes beside the format `date`."""
    return any_of(_between(first.isoformat(), last.isoformat()) if first <= last else [])


def url(schemes: Sequence[str] | None, *, needs_host: bool, has_many_hosts: bool, any_host: bool) -> str:
    """Pydantic reads every such URL. With `any_host`, it may refuse an international host name."""
    host = f"{_USER}{_ANY_HOST if any_host else _HOST}(?::{whole_numbers(0, 65535)})?"
    authority = f"//{host}(?:,{host})*{_URL_TAIL}" if has_many_hosts else f"//{host}{_URL_TAIL}"
    no_host = f"///{_URL_CHAR}*"
    if schemes is None:
        options = [f"(?!(?i:file):){_SCHEME}:{authority}"]
        without_host = [
            f"file:{no_host}",
            f"(?!{_SPECIAL_SCHEMES}:){_SCHEME}:(?:{no_host}|(?!//){_URL_CHAR}+)",
        ]
        return any_of(options if needs_host else options + without_host)
    named = [name for name in schemes if name != "file"]
    options = [any_of(list(map(re.escape, named))) + f":{authority}"] if named else []
    return any_of([*options, f"file:{no_host}"] if "file" in schemes else options)


def base64(symbols: str) -> str:
    """With padding, and with no stray bits in the last digit."""
    digit = f"[A-Za-z0-9{symbols}]"
    return f"(?:{digit}{{4}})*(?:{digit}[AQgw]==|{digit}{{2}}[AEIMQUYcgkosw048]=)?"


def _ipv4_networks() -> str:
    """The bits past the prefix are zero."""
    octet, options = whole_numbers(0, 255), []
    for length in range(32):
        whole, bits = divmod(length, 8)
        partial = any_of([str(value) for value in range(0, 256, 256 >> bits)])
        options.append(r"\.".join([octet] * whole + [partial] + ["0"] * (3 - whole)) + f"/{length}")
    return any_of([*options, f"{_IPV4}(?:/32)?"])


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


def any_of(options: Sequence[str]) -> str:
    return f"(?:{'|'.join(options)})" if options else r"[^\s\S]"


_IPV4_INTERFACE = f"{_IPV4}(?:/{whole_numbers(0, 32)})?"
_IPV6_INTERFACE = f"{_IPV6}(?:/{whole_numbers(0, 128)})?"
OF_FORMAT = {
    "base64": base64("+/"),
    "base64url": base64("_-"),
    "ipvanyaddress": any_of([_IPV4, _IPV6]),
    "ipv4interface": _IPV4_INTERFACE,
    "ipv6interface": _IPV6_INTERFACE,
    "ipvanyinterface": any_of([_IPV4_INTERFACE, _IPV6_INTERFACE]),
    "ipv4network": _ipv4_networks(),
    "ipv6network": _IPV6_INTERFACE,
    "ipvanynetwork": any_of([_ipv4_networks(), _IPV6_INTERFACE]),
}
"""For the formats that Pydantic has added to JSON Schema's."""
