"""Budgets, forced tokens, `parse` and reasons all follow left-recursive, ambiguous and Lark grammars."""

import random

import pytest

from benchmarks.grammars import CASES
from structured_output import Constraint, Limits, Status, StructuredOutputError, StructuredOutputManager
from structured_output.testing import assert_rejects, random_outputs, random_token
from tests.constraints.grammars.oracle import Oracle
from tests.harness import accepts, feed, start

TIGHT = 'start: e " is the whole sum."\ne: e "+" e | "(" e ")" | DIGIT\nDIGIT: /[0-9]/'
SPACED = 'start: e "is the whole sum."\ne: e "+" e | "(" e ")" | DIGIT\nDIGIT: /\\w+/\n%ignore " "'
GBNF = 'root ::= e " is the whole sum."\nDIGIT ::= [0-9]\n'
# Each with the same grammar in Lark, for the oracle.
GRAMMARS = {
    "left-recursive GBNF": (GBNF + 'e ::= e "+" atom | atom\natom ::= "(" e ")" | DIGIT', TIGHT),
    "ambiguous GBNF": (GBNF + 'e ::= e "+" e | "(" e ")" | DIGIT', TIGHT),
    "ambiguous Lark": (TIGHT, TIGHT),
    "Lark that ignores spaces": (SPACED, SPACED),
}


@pytest.fixture(params=GRAMMARS)
def case(request):
    grammar, in_lark = GRAMMARS[request.param]
    return Constraint(grammar=grammar), Oracle(in_lark)


def test_an_output_ends_within_its_budget(auto, case):
    constraint, oracle = case
    for seed in range(3):
        rng = random.Random(seed)
        request = start(auto, constraint, max_tokens=24, finish_within_budget=True)
        feed(auto, request, "((1+")
        while auto.status(request) is Status.READY:
            feed(auto, request, [random_token(auto, request, rng)])
        assert auto.status(request) is Status.FINISHED
        assert len(request.output_token_ids) <= 24
        assert oracle.lark_parses(auto.text(request).answer)


def test_what_must_follow_is_forced(auto, case):
    request = start(auto, case[0])
    feed(auto, request, "1+(2+3)+4")
    assert " whole" not in auto.tokenizer.decode(auto.forced_tokens(request))
    feed(auto, request, " is")
    assert auto.tokenizer.decode(auto.forced_tokens(request)).startswith(" the whole")


@pytest.mark.parametrize("start_of_text", ["1+2+(3) ", "1+(2 ", "1 + 2 ", "1+2", "(1)", ""])
def test_parse_takes_just_the_texts_of_the_grammar(case, start_of_text):
    constraint, oracle = case
    text = start_of_text + "is the whole sum."
    if oracle.fits(text):
        assert constraint.parse(text) == text
    else:
        with pytest.raises(StructuredOutputError, match="not a whole text") as caught:
            constraint.parse(text)
        assert caught.value.kind == "invalid_output"


def test_parse_leaves_llguidances_dialect_unchecked():
    assert Constraint(grammar='start: "a"{2}').parse("b") == "b"


def test_a_reason_names_the_rules(auto, case):
    refusal = assert_rejects(auto, case[0], "1+2+?")
    assert refusal.offset == 4
    assert '"("' in refusal.reason
    assert "in the rule e (inside " in refusal.reason
    assert refusal.reason.endswith("DIGIT could start")
    assert 'expected "the whole sum.", not "a"' in assert_rejects(auto, case[0], "(1) is a").reason


def test_ignored_space_begins_no_rule_in_a_reason(auto):
    constraint = Constraint(grammar='start: "[" item "]"\nitem: "(" ")"\n%ignore " "')
    reason = assert_rejects(auto, constraint, "[ x").reason
    assert reason == 'expected " " or "(", not "x", in the rule start, where item could start'


def test_a_palindrome_takes_no_walk_over_the_vocabulary(gpt2):
    """A new state for each token would take ten times this work."""
    grammar, _ = CASES["palindrome"]
    with StructuredOutputManager(gpt2, limits=Limits(max_work=1_000_000)) as manager:
        for text in ("rotavator", "amanaplanacanalpanama", "rotator s"):
            assert accepts(manager, Constraint(grammar=grammar), text) == (text != "rotator s")


def test_a_palindrome_finishes_within_a_budget(gpt2):
    grammar, _ = CASES["palindrome"]
    with StructuredOutputManager(gpt2, limits=Limits(max_work=10_000_000)) as manager:
        for text in random_outputs(manager, Constraint(grammar=grammar), 1, max_tokens=5, readable=False):
            assert text == text[::-1]
