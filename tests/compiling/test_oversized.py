"""Oversized inputs get a clear refusal or a working grammar."""

import json
import re
from itertools import product

import pytest

from structured_output import Constraint, Limits, StructuredOutputError, StructuredOutputManager
from structured_output.constraints.regex.patterns import read_regex
from tests.children import run_module
from tests.compiling.oversized import CASES, REFUSALS, cases_for, doubling, wrapped
from tests.harness import EOS, accepts, feed, rows, start


@pytest.mark.parametrize("backend", ["auto", "guidance", pytest.param("xgrammar", marks=pytest.mark.slow)])
def test_under_a_memory_cap(backend):
    outcomes = dict(map(json.loads, run_module("tests.compiling.oversized", backend).splitlines()))
    assert list(outcomes) == cases_for(backend)
    for name, outcome in outcomes.items():
        expected = CASES[name][1]
        assert (expected if expected.startswith(REFUSALS) else "finished") in outcome, name
        assert len(outcome) < 300, name


@pytest.mark.parametrize("value", [0, -1, "3", None, float("nan")])
def test_a_limit_must_be_positive(value):
    with pytest.raises(StructuredOutputError, match="max_depth"):
        Limits(max_depth=value)


def test_each_limit_can_be_set_and_is_inclusive(gpt2):
    makers = {
        "max_size": lambda n: Constraint(regex="a" * (100 * n)),
        "max_nesting": lambda n: Constraint(regex="(" * n + "a" + ")" * n),
        "max_choices": lambda n: Constraint(choice=list("abcdefg"[:n])),
        "max_properties": lambda n: Constraint(json={"required": list("abcdefg"[:n])}),
        "max_repeat": lambda n: Constraint(regex=f"a{{{n}}}"),
    }
    with StructuredOutputManager(
        gpt2, limits=Limits(**dict.fromkeys(makers, 5) | {"max_size": 500})
    ) as built:
        for name, make in makers.items():
            assert start(built, make(5)).error is None
            assert name in str(start(built, make(6)).error)


def test_a_schema_inside_lark_is_enforced_or_refused(managers, capfd):
    grammar = Constraint(grammar='start: "=" %json {"allOf": [{"type": "integer"}, {"maximum": 5}]}')
    assert accepts(managers["auto"], grammar, "=5")
    assert not accepts(managers["auto"], grammar, "=6")
    assert "cannot enforce %json/allOf" in str(start(managers["xgrammar"], grammar).error)
    assert capfd.readouterr().err == ""


def test_checking_an_output_cannot_take_exponential_time(auto):
    request = start(auto, json.loads(doubling("allOf", 60).source) | {"uniqueItems": True})
    assert feed(auto, request, "[1]")
    assert not feed(auto, request, [EOS])
    assert "could not be checked" in str(request.error)


@pytest.mark.parametrize(
    ("pattern", "kind"), [("a?" * 3000, "limit"), (wrapped(99, "(_b|c)*", "a"), None)], ids=["wide", "deep"]
)
def test_a_costly_grammar_is_served_or_fails_alone(auto, pattern, kind):
    for _ in range(2):
        request = start(auto, Constraint(regex=pattern))
        for _ in range(2):
            rows(auto, request)
            feed(auto, request, "a" if pattern[0] == "a" else "c")
        assert getattr(request.error, "kind", None) == kind
        assert accepts(auto, Constraint(regex="ab"), "ab")


def test_nested_repeats_are_joined_without_changing_the_language():
    bounds = [f"{{{low},{high}}}" for low in range(4) for high in ("", *range(low, 5))]
    for inner, outer in product(bounds, repeat=2):
        pattern = f"(a{inner}){outer}"
        term = read_regex(pattern, Limits())
        for text in ("a" * count for count in range(18)):
            assert term.matches(text) == bool(re.fullmatch(pattern, text)), (pattern, text)
    assert read_regex("((a?){0,3}){1,12}", Limits()) is read_regex("a{0,36}", Limits())
