"""GBNF's tokens and repeated rules mean what they mean in llama.cpp."""

import pytest

from structured_output import Constraint, StructuredOutputManager
from structured_output.testing import find_refusal, lint, random_outputs
from tests.harness import accepts, allowed, feed, start

THOUGHT = 'root ::= <reponame> thought <filename> "yes"\nthought ::= !<filename>{0,3}'


@pytest.fixture(scope="module")
def smol(smollm):
    with StructuredOutputManager(smollm) as manager:
        yield manager


def allowed_after(manager, grammar, *texts):
    """Each of `texts` is tokenized alone."""
    request = start(manager, Constraint(grammar=grammar))
    assert request.error is None
    assert all(feed(manager, request, text) for text in texts)
    return allowed(manager, request)


def token(manager, text):
    [only] = manager.tokenizer.encode(text)
    return only


def test_an_id_is_that_token_and_no_other_spelling_of_its_text(smol):
    hello = token(smol, "hello")
    assert allowed_after(smol, f"root ::= <[{hello}]>") == {hello}
    assert allowed_after(smol, f"root ::= <[{hello}]>", "hello") == {smol.tokenizer.eos_token_id}


def test_no_token_runs_from_text_into_a_whole_token(smol):
    grammar = f'root ::= "cat" <[{token(smol, "s")}]>'
    assert token(smol, "cats") not in allowed_after(smol, grammar)
    assert allowed_after(smol, grammar, "cat") == {token(smol, "s")}


def test_a_name_is_the_token_with_that_text(smol):
    assert allowed_after(smol, THOUGHT) == {token(smol, "<reponame>")}


def test_a_special_token_may_be_given_by_its_id(smol):
    special = token(smol, "<gh_stars>")
    assert allowed_after(smol, f'root ::= "a" <[{special}]> # <filename>', "a") == {special}


def test_a_negated_token_is_any_one_other_token(smol):
    ordinary = set(range(len(smol.tokenizer))) - set(smol.tokenizer.added_tokens_decoder)
    hello, end = token(smol, "hello"), token(smol, "<filename>")
    assert allowed_after(smol, f"root ::= !<[{hello}]>") == ordinary - {hello}
    assert allowed_after(smol, THOUGHT, "<reponame>", "one two") >= ordinary | {end}
    assert allowed_after(smol, THOUGHT, "<reponame>", "one two three") == {end}


def test_a_stop_token_may_end_the_grammar(smol):
    assert allowed_after(smol, 'root ::= "a" <|im_end|>', "a") == {token(smol, "<|im_end|>")}


def test_a_budget_counts_whole_tokens(smol):
    constraint = Constraint(grammar='root ::= <reponame> !<filename>* <filename> "yes"')
    request = start(smol, constraint, max_tokens=6, finish_within_budget=True)
    assert feed(smol, request, "<reponame>one two")
    assert allowed(smol, request) == {token(smol, "<filename>")}
    for text in random_outputs(smol, constraint, 2, max_tokens=8):
        assert constraint.parse(text).endswith("yes")


def test_a_refused_text_is_located(smol):
    assert find_refusal(smol, Constraint(grammar=THOUGHT), "<reponame>hm<filename>no").offset == 22


@pytest.mark.parametrize(
    ("grammar", "cause"),
    [
        ("root ::= <think>", "<think>, which is not one token of this vocabulary, at line 1, column 10"),
        ("root ::= !<[99999]>", "the id 99999, in a vocabulary of 50257 tokens"),
        ("root ::= <[1, 2]>", "a bad token id"),
        ('root ::= !"a"', "unexpected '!'"),
        ("root ::= Token()", "needs a token's id"),
        ('root ::= Token("a")', "should be of the type int"),
        ('root ::= Regex("a", flags="x")', "only the flags"),
        ('root ::= Regex("a", greedy=true)', "has no option 'greedy'"),
        ('root ::= Regex("a" "b")', "expected , or )"),
        ('root ::= Regex("a"', "unmatched ("),
        ('root ::= TagDispatch(("a", absent))', "the undefined rule 'absent'"),
        ('root ::= TagDispatch(("a"))', "pairs of a trigger and a rule"),
        ('root ::= "a" (= "b") "c"', "must end its rule"),
        ('root ::= "a", "b"', "unexpected ','"),
        ("root[max_tokens=3] ::= [a-z]*", "cannot enforce a rule's max_tokens"),
        ("root[temperature=0.5] ::= [a-z]*", "cannot enforce a rule's temperature"),
        ("root[eager] ::= [a-z]*", "the bad attribute 'eager'"),
        ('root[lazy] ::= "(" root ")" | "a"', "a rule that is not regular"),
    ],
)
def test_a_refusal_names_its_cause(auto, grammar, cause):
    assert cause in str(start(auto, Constraint(grammar=grammar)).error)


def test_tokens_are_refused_where_they_cannot_be_held(managers):
    grammar = "root ::= <[7]>"
    for engine in ("guidance", "xgrammar"):
        assert "cannot read tokens" in str(start(managers[engine], Constraint(grammar=grammar)).error)
    tag = {"type": "structural_tag", "format": {"type": "grammar", "grammar": grammar}}
    assert "only a whole grammar=" in str(start(managers["auto"], Constraint(structural_tag=tag)).error)


@pytest.mark.engines
@pytest.mark.parametrize(
    ("grammar", "good", "bad"),
    [
        ('root ::= "a" ws "b"\nws ::= " "\nws ::= [ \\t]+', ["a b", "a\t b"], ["ab"]),
        ('root ::= absent\nroot ::= "b"', ["b"], ["a"]),
        ('root ::= (("a" tail.x "!"))\ntail.x ::= (([0-9]{1, -1})) (=("!"))', ["a12!"], ["a!"]),
        ('a.b ::= "x"\nroot ::= a.b', ["x"], ["y"]),
        ('root ::= a.a a.*\na ::= "a"', ["a-aa", "a-aa--"], ["aaa"]),
        ('root ::= Token ("b")\nToken ::= "a"', ["ab"], ["b"]),
        ('root ::= x "."\nx ::= ([ab] x)? | "c" ("d" x | "e")', [".", "acdb.", "bce."], ["c.", "cea."]),
        ('root ::= "a" root "b" | "c" root | ""', ["acabb", "c"], ["abc"]),
    ],
)
def test_texts(manager, grammar, good, bad):
    for text in good + bad:
        assert accepts(manager, Constraint(grammar=grammar), text) == (text in good), text


@pytest.mark.parametrize(
    ("grammar", "warning"),
    [
        ('root ::= ws\nws ::= " "\nws ::= [ \\t]+', "the rule ws is defined more than once"),
        ('root ::= a "c"\na ::= "a" (= "b")', "the rule a is a hint"),
        ('root ::= <think> !</think>* x\nx ::= "a" x | "b"\ny[lazy] ::= "c"', "the rule y is never used"),
    ],
)
def test_lint_warns(grammar, warning):
    [only] = lint(Constraint(grammar=grammar))
    assert warning in only
