"""How string values are written in JSON text.

A string with no limit but its length may use any escape. Any other is written in the one way that
`json.dumps(ensure_ascii=False)` would write it, so no second spelling can slip past an exclusion.
"""

from __future__ import annotations

from functools import lru_cache
from json.encoder import encode_basestring

from structured_output.constraints.schema.cases import String
from structured_output.language import terms
from structured_output.language.terms import ANY_CHAR, Term, alt, both, chars, literal, one_of, repeat, seq

QUOTE = literal('"')
_ESCAPED = {mark: [(point, point) for point in (*range(0x20), ord(mark), ord("\\"))] for mark in "\"'"}
"""The characters that need an escape between two of a quotation mark."""
_HEX = one_of("0123456789abcdefABCDEF")
_HEX2 = repeat(_HEX, 2, 2)
_D = one_of("dD")
_ONE_CODE = alt([seq(one_of("0123456789abcefABCEF"), _HEX, _HEX2), seq(_D, one_of("01234567"), _HEX2)])
_CODE = alt([_ONE_CODE, seq(_D, one_of("89abAB"), _HEX2, literal("\\u"), _D, one_of("cdefCDEF"), _HEX2)])
_PYTHON_ESCAPE = seq(literal("\\"), alt([one_of("'\"\\bfnrt"), seq(literal("u"), _ONE_CODE)]))
_ESCAPE = seq(literal("\\"), alt([one_of('"\\/bfnrt'), seq(literal("u"), _CODE)]))
_CHARACTER = alt([chars(terms.complement(_ESCAPED['"'])), _ESCAPE])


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


def python_string_term(case: String, mark: str) -> Term:
    """The Python literals of `case` between two of `mark`. They have JSON's escapes, where Python agrees."""
    if case.among is not None or case.shapes:
        inside = escaped(value_term(case), mark)
    else:
        inside = repeat(alt([chars(terms.complement(_ESCAPED[mark])), _PYTHON_ESCAPE]), case.low, case.high)
    return seq(literal(mark), inside, literal(mark))


def quote(value: str) -> Term:
    # A lone surrogate has no UTF-8 form, so it stays an escape.
    return literal(encode_basestring(value).encode(errors="backslashreplace").decode())


def quoted(values: Term) -> Term:
    """The canonical JSON texts of `values`."""
    if isinstance(values, terms.Both):
        # llguidance skips whole slices of the vocabulary only when an intersection is outermost.
        return both(map(quoted, values.include), quoted(values.exclude))
    return seq(QUOTE, escaped(values, '"'), QUOTE)


@lru_cache(maxsize=1024)
def escaped(term: Term, mark: str) -> Term:
    """The texts of `term`, as they stand between two of the quotation mark `mark`."""
    match term:
        case terms.Text(text=text):
            return literal(_inside_quotes(text, mark))
        case terms.Chars(ranges=ranges):
            endings: dict[str, str] = {}
            for point, _ in _ESCAPED[mark]:
                if term.matches(chr(point)):
                    text = _inside_quotes(chr(point), mark)
                    endings[text[:-1]] = endings.get(text[:-1], "") + text[-1]
            raw = chars(terms.complement([*terms.complement(ranges), *_ESCAPED[mark]]))
            return alt([raw, *(seq(literal(start), one_of(last)) for start, last in endings.items())])
        case terms.Seq(parts=parts):
            return seq(*(escaped(part, mark) for part in parts))
        case terms.Alt(options=options):
            return alt(escaped(option, mark) for option in options)
        case terms.Repeat(item=item, low=low, high=high):
            return repeat(escaped(item, mark), low, high)
        case terms.Both(include=include, exclude=exclude):
            return both((escaped(part, mark) for part in include), escaped(exclude, mark))
    return term


def _inside_quotes(text: str, mark: str) -> str:
    inside = encode_basestring(text)[1:-1].encode(errors="backslashreplace").decode()
    return inside if mark == '"' else inside.replace('\\"', '"').replace("'", "\\'")
