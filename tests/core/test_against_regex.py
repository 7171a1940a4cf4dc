"""The `regex` package as the oracle for terms. A partial match is a text that can be completed."""

from itertools import product

import regex

from structured_output.constraints.regex.patterns import read_regex
from structured_output.language import terms
from structured_output.language.freezing import freeze
from structured_output.language.search import is_empty
from structured_output.limits import Limits
from tests.core.properties import walk
from tests.core.random_rules import settled
from tests.core.reference import completions, split_at_character
from tests.core.seeds import for_seeds
from tests.core.vocabularies import BYTES, small_vocabulary

ATOMS = ["a", "b", "c", " ", "é", "日", "😀", "[ab]", "[a-z]", "[^a]", "[^ é]", "[é-日]", "[b日-😀]"]
COUNTS = ["*", "+", "?", "{2}", "{0,3}", "{2,5}", "{3,}", "{0,8}", "{9,11}", "{1,40}"]
EDGES = [ord(char) + step for char in "é日😀" for step in (-1, 0, 1)]


def random_pattern(rng, depth=2):
    """Groups repeat only a few times, or the oracle would backtrack for ever."""

    def piece():
        if depth and rng.random() < 0.3:
            return f"({random_pattern(rng, depth - 1)}){rng.choice(['', '?', '{2}', '{0,2}'])}"
        return rng.choice(ATOMS) + (rng.choice(COUNTS) if rng.random() < 0.4 else "")

    return "|".join("".join(piece() for _ in range(rng.randint(1, 3))) for _ in range(rng.randint(1, 2)))


def is_prefix(pattern, data):
    text, begun = split_at_character(data)
    ends = [""]
    if begun:
        points = completions(begun)
        ends = [chr(point) for point in [*points[:1], *EDGES] if point in points and point >> 11 != 0x1B]
    return any(pattern.fullmatch(text + end, partial=True) for end in ends)


def test_rows_equal_partial_matches():
    def check(rng):
        pattern, vocabulary = regex.compile(random_pattern(rng)), small_vocabulary(rng)
        matcher = vocabulary.matcher(freeze(settled(read_regex(pattern.pattern, Limits()))))
        for allowed in walk(rng, vocabulary, matcher, 8):
            data = vocabulary.spelled(matcher.tokens(0))
            text, begun = split_at_character(data)
            is_whole = not begun and pattern.fullmatch(text) is not None
            wanted = [
                at for at, more in enumerate(vocabulary.texts) if more and is_prefix(pattern, data + more)
            ]
            assert allowed == wanted + [vocabulary.stop] * is_whole, (pattern.pattern, data)

    for_seeds(100, check)


def test_an_intersection_allows_just_the_beginnings_of_its_texts():
    """The texts are few, so the oracle can list them all."""
    texts = ["".join(each) for size in range(5) for each in product("abé日", repeat=size)]

    def check(rng):
        patterns = ["[abé日]{0,4}", f".*({random_pattern(rng, 1)}).*", random_pattern(rng, 1) + ".*"]
        *included, excluded = (read_regex(pattern, Limits()) for pattern in patterns)
        wanted = [
            text.encode()
            for text in texts
            if [bool(regex.fullmatch(pattern, text)) for pattern in patterns] == [True, True, False]
        ]
        term = terms.both(included, excluded)
        if is_empty(term):
            assert not wanted
            return
        matcher = BYTES.matcher(freeze(settled(term)))
        for allowed in walk(rng, BYTES, matcher, 13):
            data = bytes(matcher.tokens(0))
            rests = [text.removeprefix(data) for text in wanted if text.startswith(data)]
            assert set(allowed) == {rest[0] if rest else BYTES.stop for rest in rests}, (patterns, data)

    for_seeds(30, check)
