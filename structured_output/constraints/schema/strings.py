"""How string values are written in JSON text.

A string with no limit but its length may use any escape. Any other is written in the one way that
`json.dumps(ensure_ascii=False)` would write it, so no second spelling can slip past an exclusion.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from json.encoder import encode_basestring

from structured_output.constraints.schema.cases import String
from structured_output.language import terms
from structured_output.language.terms import ANY_CHAR, Term, alt, both, chars, literal, one_of, repeat, seq

QUOTE = literal('"')
_NEEDING_ESCAPE = [*map(chr, range(0x20)), '"', "\\"]
_HEX = one_of("0123456789abcdefABCDEF")
_HEX2 = repeat(_HEX, 2, 2)
_D = one_of("dD")
_ONE_CODE = alt([seq(one_of("0123456789abcefABCEF"), _HEX, _HEX2), seq(_D, one_of("01234567"), _HEX2)])
_CODE = alt([_ONE_CODE, seq(_D, one_of("89abAB"), _HEX2, literal("\\u"), _D, one_of("cdefCDEF"), _HEX2)])
_ESCAPE = seq(literal("\\"), alt([one_of('"\\/bfnrt'), seq(literal("u"), _CODE)]))
_CHARACTER = alt([chars(terms.complement((ord(char), ord(char)) for char in _NEEDING_ESCAPE)), _ESCAPE])


class Spelling:
    """How characters are written inside quotation marks. Any that `ways` lacks stands for itself."""

    def __init__(self, ways: Mapping[str, Sequence[str]]) -> None:
        self._ways = ways
        self._special = re.compile(f"([{re.escape(''.join(ways))}])")

    def of(self, term: Term) -> Term:
        """Every way to write the texts of `term`. A difference stays exact, since both sides get them all."""
        return _spelled(term, self)

    def of_text(self, text: str) -> Term:
        parts: list[Term] = []
        fixed = ""
        for piece in self._special.split(text):
            ways = self._ways.get(piece, (piece,))
            if len(ways) == 1:
                fixed += ways[0]
            else:
                parts += [_writable(fixed), alt(map(literal, ways))]
                fixed = ""
        return seq(*parts, _writable(fixed))

    def of_chars(self, term: terms.Chars) -> Term:
        endings: defaultdict[str, str] = defaultdict(str)
        for char, ways in self._ways.items():
            for text in ways if term.matches(char) else ():
                endings[text[:-1]] += text[-1]
        special = [(ord(char), ord(char)) for char in self._ways]
        others = terms.complement([*terms.complement(term.ranges), *special])
        raw = chars([*others, *((ord(char), ord(char)) for char in endings.pop("", ""))])
        return alt([raw, *(seq(literal(start), one_of(last)) for start, last in endings.items())])


IN_JSON = Spelling({char: [encode_basestring(char)[1:-1]] for char in _NEEDING_ESCAPE})


def value_term(case: String) -> Term:
    """The values of `case`, before any quoting."""
    if case.among is not None:
        return alt(map(literal, case.among))
    shape = both(term for term, _ in case.shapes)
    if case.low <= shape.shortest and shape.longest <= case.high:
        return shape
    if isinstance(shape, terms.Repeat) and shape.item.shortest == shape.item.longest == 1:
        return repeat(shape.item, max(shape.low, case.low), min(shape.high, case.high))
    return both([shape, repeat(ANY_CHAR, case.low, case.high)])


def string_term(case: String) -> Term:
    """The JSON texts of `case`."""
    if case.among is not None:
        return alt(map(quote, case.among))
    if not case.shapes:
        return seq(QUOTE, repeat(_CHARACTER, case.low, case.high), QUOTE)
    return quoted(value_term(case))


def quote(value: str) -> Term:
    text = encode_basestring(value)
    return literal(text) if text.isascii() else _writable(text)


@lru_cache(maxsize=256)
def quoted(values: Term) -> Term:
    """The canonical JSON texts of `values`."""
    if isinstance(values, terms.Both):
        # llguidance skips whole slices of the vocabulary only when an intersection is outermost.
        return both(map(quoted, values.include), quoted(values.exclude))
    return seq(QUOTE, IN_JSON.of(values), QUOTE)


@lru_cache(maxsize=1024)
def _spelled(term: Term, spelling: Spelling) -> Term:
    match term:
        case terms.Text(text=text):
            return spelling.of_text(text)
        case terms.Chars():
            return spelling.of_chars(term)
        case terms.Seq(parts=parts):
            return seq(*(_spelled(part, spelling) for part in parts))
        case terms.Alt(options=options):
            return alt(_spelled(option, spelling) for option in options)
        case terms.Repeat(item=item, low=low, high=high):
            return repeat(_spelled(item, spelling), low, high)
        case terms.Both(include=include, exclude=exclude):
            return both((_spelled(part, spelling) for part in include), _spelled(exclude, spelling))
    return term


def _writable(text: str) -> Term:
    """A lone surrogate has no UTF-8 form, so it becomes an escape."""
    return literal(text.encode(errors="backslashreplace").decode())
