"""Regexes mean what the `regex` package says. Set REGEX_CASES for a longer run."""

import os
import random
from itertools import product
from math import inf

import pytest
import regex

from structured_output import Constraint, Limits, StructuredOutputError
from structured_output.constraints.regex import backtracking
from structured_output.constraints.regex.patterns import read_pattern, read_regex
from structured_output.testing import random_outputs
from tests.harness import accepts, start

CASES = int(os.environ.get("REGEX_CASES", 250))
TEXTS = ["".join(letters) for size in range(5) for letters in product("ab \n", repeat=size)]
ATOMS = ["a", "b", "ab", r"\ ", r"\n", ".", r"\w", r"\W", "[^a]", r"[\s\S]"]
ASSERTIONS = ["^", "$", r"\b", r"\B", r"\A", r"\Z", "(?<=a)", r"(?<!\s)", "(?<![ab])"]
LOOKS_BACK = ["(?<=ab)", r"(?<!a\s)", "(?<!aba|bb)", "(?<=^|b)", r"(?<!\ba)", "(?<=a.*)", "(?<=(?<!b)a)"]
GROUPS = ["[ab]", "a|ab", r"[a\ ]?", "[ab]{1,2}", "a+"]
COUNTS = ["*", "+", "?", "*?", "{2}", "{1,3}", "{2,}"]


def random_regex(rng, depth=3, assertions=ASSERTIONS):
    def inner():
        return random_regex(rng, depth - 1, assertions)

    if depth == 0 or rng.random() < 0.15:
        return rng.choice(ATOMS if rng.random() < 0.7 else assertions)
    shapes = [
        lambda: inner() + inner(),
        lambda: inner() + inner() + inner(),
        lambda: f"(?:{inner()}|{inner()})",
        lambda: f"(?:{inner()}){rng.choice(COUNTS)}",
        lambda: f"(?{rng.choice('=!')}{inner()})",
        lambda: f"(?:(?!{inner()}){rng.choice(ATOMS)}){rng.choice(COUNTS)}",
    ]
    return rng.choice(shapes)()


def with_long_looks(rng):
    return random_regex(rng, assertions=ASSERTIONS[:3] + 2 * LOOKS_BACK)


def with_references(rng):
    """A group, which need not have matched, and references to it in any place."""
    before, between = (random_regex(rng, rng.randrange(2)) for _ in "12")
    after = random_regex(rng, 2, [r"\1", r"\1", r"(?i:\1)", r"(?<!\1\ )"]) + rng.choice(["", r"\1"])
    group = f"({rng.choice(GROUPS)})"
    frame = rng.choice(
        ["{}{}{}{}"] * 4 + ["{}(?:{}{}{})+", "{}(?!{}{}{})..", r"{}{}{}([ab]){}\2", "{}{}?{}{}"]
    )
    return frame.format(before, group, between, after)


def oracle(pattern):
    """In ECMA-262, `$` does not match before a last newline."""
    return regex.compile(pattern if "(?m" in pattern else pattern.replace("$", r"\Z"), regex.ASCII)


@pytest.mark.parametrize("search", [False, True])
@pytest.mark.parametrize(
    ("make", "count", "least_exact"),
    [(random_regex, CASES, 0.97), (with_long_looks, CASES // 3, 0.9), (with_references, CASES // 3, 0.6)],
)
def test_random_regexes_match_as_the_regex_package_does(make, count, least_exact, search):
    exact = 0
    for seed in range(count):
        rng = random.Random(f"{search} {seed}")
        pattern = rng.choice(["", "(?m)", "(?s)", "(?mx) "]) + make(rng)
        term, inexact = read_pattern(pattern, Limits(), search=search)
        matches = oracle(pattern).search if search else oracle(pattern).fullmatch
        exact += inexact is None
        for text in TEXTS:
            if matches(text):
                assert term.matches(text), (pattern, text)
            elif not inexact:
                assert not term.matches(text), (pattern, text)
        for text in rng.sample(TEXTS, 10) if search else ():
            assert backtracking.search(pattern, text, Limits()) == bool(matches(text)), (pattern, text)
    assert exact > least_exact * count


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"((?!end).)*", "an en d", "the end"),
        (r"((?!end).)*end", "en end", "end end"),
        (r"((?!aba).)*aba", "bbaba", "ababa"),
        (r"(.(?!end))*", "end", "bend"),
        (r"((?!\bbad\b).){3,200}", "a badge", "a bad one"),
        (r"(?s)<t>((?!</t>).)+</t>\d", "<t>a</\n</t>1", "<t></t></t>1"),
        (r"((?!--)[a-z-]){1,20}", "a-b-", "a--b"),
        (r"(\b\w+\b\s*)+\.", "one two.", " one."),
        (r"(\b\w+\b ?){1,5}", "a b c d e", "a b c d e f"),
        (r".{0,9}\bcat\b.{0,9}", "a cat.", "a cats"),
        (r"(?m)(^- .{1,9}$\n?)+", "- a\n- b\n", "- a\nb"),
        (r'"(.*(?<!\\))"', r'"a\b"', r'"a\"'),
        ("(?x) a \\  b # c\n [ #] (?-x: ) {2}", "a b#  ", "ab#  "),
        (r"a(?#one)+[^]\]", "aa\n]", "a]"),
        (r"(['\"])[a-z ]*\1", "'hi'", "'hi\""),
        (r"<(?<tag>b|em)>\w+</\k<tag>>", "<em>a</em>", "<em>a</b>"),
        (r"(?i)(strong|em):\1", "Strong:sTRONG", "em:strong"),
        (r"(?P<sep>[-/])\d(?P=sep)(\d)\2", "-1-22", "-1-23"),
        (r"(?!.*(\w)\1)\w+", "abab", "abba"),
        (r"([a-z]).*\1", "trot", "trod"),
        (r".+(?<!\.exe|\.bat|\.com|\.dll)", "a.exes", "a.bat"),
        (r"\w+ (?<!\bnot )ok", "knot ok", "not ok"),
        (r"[^][]+", "ab", "a["),
        (r"([\ud83d-\ud83e][\ude00-\ude4f])+", "😀🙏", "🚀"),
        ("\ud83d[\ude00-\ude4f]", "😀", "🚀"),
        (r"[\ud83d\ude00-\ud83d\ude4f]", "🙏", "🚀"),
        (r"[^\ud800-\udbff\udc00-\udfff]", "-", "--"),
    ],
    ids=ascii,
)
def test_masks_enforce_a_regular_regex(manager, pattern, good, bad):
    constraint = Constraint(regex=pattern)
    assert accepts(manager, constraint, good)
    assert not accepts(manager, constraint, bad)


@pytest.mark.parametrize("pattern", [r"(\b[a-c]+\b ?)+", r"(?m)(^a.?$\n?){2,}", r"((?!ab)[ab]){2,}ba"])
def test_what_finishes_matches(auto, pattern):
    for text in random_outputs(auto, Constraint(regex=pattern), 5, max_tokens=12, readable=False):
        assert oracle(pattern).fullmatch(text)


@pytest.mark.parametrize("pattern", [r"(?m)^\bid\b((?!--).)*$", r"^(-|/)a\1$", "(?<!ing)$"])
def test_a_pattern_with_assertions_needs_no_final_check(manager, pattern):
    request = start(manager, {"type": "string", "pattern": pattern})
    assert (request.error, request.unenforced) == (None, [])


@pytest.mark.parametrize(
    "pattern",
    [
        r"(a+)\1",
        r"(a)?\1",
        r"\1(a)",
        r".*([a-z]).*\1",
        r"a(?<=a\b)",
        "a++",
        "(?>a)",
        "(a)(?(1)b|c)",
        "a(?R)?",
        "(?U)a",
        r"a\Kb",
        r"\X",
        r"(\ba ){999}",
    ],
)
def test_what_another_dialect_takes_is_unsupported_rather_than_invalid(pattern):
    with pytest.raises(StructuredOutputError, match=r"^unsupported regex"):
        read_regex(pattern, Limits())


@pytest.mark.parametrize("pattern", ["(a", "a)", "*a", "[b-a]", "a{2,1}", r"\y", "(?%a)", "(?#a"])
def test_a_mistake_is_invalid(pattern):
    with pytest.raises(StructuredOutputError, match=r"^invalid regex"):
        read_regex(pattern, Limits())


@pytest.mark.parametrize("name", ["nv=inf", "nv=-inf", "nv=1e999", "ccc=infinity", "inf", "1" * 400], ids=len)
@pytest.mark.parametrize("frame", [r"\p{%s}", r"[^a\P{%s}]"])
def test_a_property_whose_value_is_no_finite_number_is_invalid(frame, name):
    with pytest.raises(StructuredOutputError, match="invalid regex: an unknown character class"):
        read_regex(frame % name, Limits())


def test_backtracking_has_no_clock_where_masks_have_none(monkeypatch):
    monkeypatch.setattr(backtracking, "_SECONDS", 0)
    pattern, text = r"^(a|aa)+\1$", "a" * 22 + "b"
    assert not backtracking.search(pattern, text, Limits(mask_seconds=inf))
    with pytest.raises(TimeoutError):
        backtracking.search(pattern, text, Limits())
