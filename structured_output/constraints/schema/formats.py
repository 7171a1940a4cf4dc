"""The string formats that are enforced. Any other is an annotation."""

from __future__ import annotations

from structured_output.constraints.regex.patterns import read_pattern
from structured_output.language.terms import Term
from structured_output.limits import Limits

_HEX = "[0-9A-Fa-f]"
_YEAR = r"(?:[1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9])"
_FOURS = "(?:0[48]|[2468][048]|[13579][26])"
_DAY = r"(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
_DATE = rf"(?:{_YEAR}-{_DAY}|(?:\d\d{_FOURS}|{_FOURS}00)-02-29)"
_CLOCK = r"(?:[01]\d|2[0-3]):[0-5]\d"
_TIME = rf"{_CLOCK}:[0-5]\d(?:\.\d{{1,12}})?(?:[Zz]|[+-]{_CLOCK})"
_HOURS = r"T(?:\d+H(?:\d+M)?(?:\d+S)?|\d+M(?:\d+S)?|\d+S)"
_OCTET = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_IPV4 = rf"(?:{_OCTET}\.){{3}}{_OCTET}"
_PERCENT = f"%{_HEX}{{2}}"
_POINTER = "(?:/(?:[^~/]|~[01])*)*"
_WIDE = r"\u00a0-\ud7ff\uf900-\ufdcf\ufdf0-\uffef\U00010000-\U000efffd"


def _ipv6() -> str:
    """RFC 3986, section 3.2.2."""
    group = f"{_HEX}{{1,4}}"
    last_two = f"(?:{group}:{group}|{_IPV4})"
    tails = [*(f"(?:{group}:){{{count}}}{last_two}" for count in range(5, -1, -1)), group, ""]
    heads = ["", *(f"(?:(?:{group}:){{0,{count}}}{group})?" for count in range(7))]
    shortened = (f"{head}::{tail}" for head, tail in zip(heads, tails, strict=True))
    return f"(?:(?:{group}:){{6}}{last_two}|{'|'.join(shortened)})"


def _uri(wide: str, *, relative: bool) -> str:
    """RFC 3986, appendix A; with `wide` characters, RFC 3987."""

    def unit(extra: str) -> str:
        return f"(?:[A-Za-z0-9._~!$&'()*+,;={wide}{extra}-]|{_PERCENT})"

    path = f"(?:/{unit(':@/')}*)?"
    authority = rf"//(?:{unit(':')}*@)?(?:\[{_ipv6()}\]|{unit('')}*)(?::\d*)?{path}"
    scheme = "[A-Za-z][A-Za-z0-9+.-]*:"
    rootless = f"{unit(':@')}{unit(':@/')}*"
    start = f"{scheme}(?:{authority}|/?(?:{rootless})?)"
    if relative:
        start = f"(?:{start}|{authority}|/(?:{rootless})?|{unit('@')}+{path}|)"
    return rf"{start}(?:\?{unit(':@/?')}*)?(?:#{unit(':@/?')}*)?"


def _host(wide: str) -> str:
    label = f"[A-Za-z0-9{wide}](?:[A-Za-z0-9{wide}-]{{0,61}}[A-Za-z0-9{wide}])?"
    return rf"{label}(?:\.{label})*"


def _email(wide: str) -> str:
    atom = f"[A-Za-z0-9!#$%&'*+/=?^_`{{|}}~{wide}-]+"
    return rf"{atom}(?:\.{atom})*@(?:{_host(wide)}|\[{_IPV4}\])"


_VARIABLE = rf"(?:\w|{_PERCENT})(?:\.?(?:\w|{_PERCENT}))*(?::[1-9]\d{{0,3}}|\*)?"
_EXPRESSION = rf"\{{[+#./;?&]?{_VARIABLE}(?:,{_VARIABLE})*\}}"
FORMATS = {
    "date": _DATE,
    "time": _TIME,
    "date-time": f"{_DATE}[Tt]{_TIME}",
    "duration": rf"P(?:(?:\d+Y(?:\d+M)?(?:\d+D)?|\d+M(?:\d+D)?|\d+D)(?:{_HOURS})?|{_HOURS}|\d+W)",
    "email": _email(""),
    "idn-email": _email(_WIDE),
    "hostname": _host(""),
    "idn-hostname": _host(_WIDE),
    "ipv4": _IPV4,
    "ipv6": _ipv6(),
    "uuid": f"{_HEX}{{8}}(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}}",
    # Pydantic's names for a UUID of one version.
    **{
        f"uuid{n}": f"{_HEX}{{8}}-{_HEX}{{4}}-{n}{_HEX}{{3}}-[89ABab]{_HEX}{{3}}-{_HEX}{{12}}"
        for n in range(1, 9)
    },
    "uri": _uri("", relative=False),
    "uri-reference": _uri("", relative=True),
    "iri": _uri(_WIDE, relative=False),
    "iri-reference": _uri(_WIDE, relative=True),
    "uri-template": rf"(?:[!#$&(-;=?-\[\]_a-z~{_WIDE}]|{_PERCENT}|{_EXPRESSION})*",
    "json-pointer": _POINTER,
    "relative-json-pointer": rf"(?:0|[1-9]\d*)(?:#|{_POINTER})",
}
MAX_LENGTHS = {"hostname": 253, "idn-hostname": 253}
_LIMITS = Limits()


def format_term(name: str) -> Term:
    return read_pattern(FORMATS[name], _LIMITS).term
