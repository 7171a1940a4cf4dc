"""Plain Lark means what the `lark` package says, but for one rule. Set LARK_CASES for a longer run."""

import os
import random
from importlib.resources import files

import lark
import pytest

from benchmarks.grammars import CASES as BENCHMARKS
from structured_output import Constraint
from structured_output.testing import random_outputs
from tests.constraints.grammars.oracle import Oracle
from tests.constraints.grammars.random_lark import (
    FIXED_LOOKS,
    LONG_LOOKS,
    OTHER_LOOKS,
    PLAIN,
    REFERENCES,
    TEXTS,
    random_grammar,
)
from tests.harness import EOS, accepts, start

CASES = int(os.environ.get("LARK_CASES", 10))
SPACES = '\n%ignore " "'
LARK_OF_LARK = (files("lark") / "grammars" / "lark.lark").read_text()


def finishes(manager, request, text):
    """One token for each character, so that a grammar can be tried on many texts in little time."""
    tokens = [*(token for char in text for token in manager.tokenizer.encode(char)), EOS]
    return manager.validate_tokens(request, tokens) == tokens


def verdicts(managers, grammar, texts):
    """Whether each text finishes. All backends must agree."""
    found = []
    for manager in dict.fromkeys(managers.values()):
        request = start(manager, Constraint(grammar=grammar))
        assert request.error is None or "unsatisfiable" in str(request.error), grammar
        found.append({text: not request.error and finishes(manager, request, text) for text in texts})
    assert all(each == found[0] for each in found), grammar
    return found[0]


def random_case(seed, atoms):
    rng = random.Random(seed)
    while True:
        grammar = random_grammar(rng, atoms)
        try:
            return grammar, Oracle(grammar), TEXTS[:21] + rng.sample(TEXTS, 30)
        except lark.GrammarError:
            continue


@pytest.mark.parametrize("seed", range(CASES))
@pytest.mark.parametrize("atoms", [PLAIN, PLAIN + FIXED_LOOKS], ids=["plain", "assertions"])
def test_random_grammars_take_what_lark_takes_unless_it_cuts_a_word(managers, atoms, seed):
    grammar, oracle, texts = random_case(seed, atoms)
    for text, verdict in verdicts(managers, grammar, texts).items():
        assert oracle.fits(text, keeps_words=False) == oracle.lark_parses(text), (grammar, text)
        assert verdict == oracle.fits(text), (grammar, text)


@pytest.mark.parametrize("seed", range(CASES))
@pytest.mark.parametrize("looks", [OTHER_LOOKS, LONG_LOOKS + REFERENCES], ids=["short", "long"])
def test_assertions_see_the_whole_text_at_any_length_of_their_terminal(managers, looks, seed):
    grammar, oracle, texts = random_case(seed, PLAIN[:4] + looks)
    assert verdicts(managers, grammar, texts) == {text: oracle.fits(text) for text in texts}, grammar


@pytest.mark.parametrize("seed", range(CASES))
def test_no_allowed_token_leads_to_a_dead_end(auto, seed):
    grammar, oracle, texts = random_case(seed, PLAIN + FIXED_LOOKS + OTHER_LOOKS + LONG_LOOKS)
    if any(map(oracle.fits, texts)):
        for text in random_outputs(auto, Constraint(grammar=grammar), 3, max_tokens=8):
            assert len(text) > 20 or oracle.fits(text), (grammar, text)


@pytest.mark.engines
@pytest.mark.parametrize(
    ("grammar", "good", "bad"),
    [
        (r'start: "<think>" /(.|\n)+/ "</think>" ("yes" | "no")', ["<think>hm</think>yes"], ["<think>hm"]),
        ('start: S "," S\nS: /".*?"/', ['"a","b"'], ['"a"', '"a"b","c"']),
        ('start: "[" INT "]"\n%import common (INT, WS)\n%ignore WS', ["[ 1 ]", " [1]", "[1]\n"], ["[1 2]"]),
        ('start: "a"+\n%ignore /#[^\\n]*/\n%ignore "\\n"', ["a#b\na", "#\na#"], ["#a"]),
        ("start: ESCAPED_STRING\n%import common.ESCAPED_STRING", [r'"a\""', r'"\\"'], [r'"a\"', '"a"b"']),
        ('start: "say " TEXT\nTEXT: /([\'"])[a-z ]*\\1/', ["say 'hi'", 'say "hi there"'], ["say 'hi\""]),
        ('start: WORD (" " WORD)*\nWORD: /[a-z]+(?<!ing)(?![a-z])/', ["run far"], ["running far"]),
        ("start: /[a-z]/+ /(?<!ing)!/", ["sin!", "ng!"], ["sing!"]),
        ('start: list{"a", ","}\nlist{x, sep}: x (sep x)*', ["a,a"], ["a,"]),
        ('start: x\nx: "a"\n%extend x: "b"\n%override start: x x', ["ab"], ["a"]),
        ('?start: start "+" N -> add | N\nN.2: /\\d+/', ["1+2+٣"], ["1+"]),
    ],
)
def test_what_lark_takes_finishes(manager, grammar, good, bad):
    for text in good + bad:
        assert accepts(manager, Constraint(grammar=grammar), text) == (text in good), text
    assert all(map(Oracle(grammar).lark_parses, good))


@pytest.mark.parametrize(
    ("grammar", "good", "bad"),
    [
        ('start: NAME "FROM" NAME\nNAME: /\\w+/', ["a FROM b", "a FROMb"], ["aFROM b", "éFROM b"]),
        ('start: NUMBER ("px" | "em")\n%import common.NUMBER', ["10px", "10em", "1e2 em"], ["1 0px"]),
        ('start: /[a-z.]+/ ".*"', ["t.*"], ["t*"]),
        ('start: /\\w+/ "_b"', ["a_b"], ["_b"]),
        ('start: /\\w+/ ("IS" | "IS NOT") "NULL"', ["a IS NULL", "a IS NOT NULL"], ["a IS", "aIS NULL"]),
        ('start: /[a-z]{1,3}/ "s"', ["cats", "ca s"], ["cas"]),
        ('start: /[a-x ]{2,9}/ "x"', ["ab x"], ["abx"]),
        ('start: TYPE /\\d/\nTYPE: "int" | "int8"', ["int4", "int84", "int 8"], ["int8"]),
        ("start: /[a-z]+/~40", ["ab " * 40], ["ab " * 39, "ab " * 41]),
    ],
)
def test_where_spaces_are_ignored_a_terminal_keeps_its_letters(managers, grammar, good, bad):
    assert verdicts(managers, grammar + SPACES, good + bad) == {text: text in good for text in good + bad}


def test_where_spaces_are_written_out_a_terminal_ends_anywhere(managers):
    grammar = 'start: /[a-z]+/ (" "? ("and"i | "or"i | "like"i | "in"i) " "? start)?'
    assert all(verdicts(managers, grammar, ["sand AND oranges in tins", "aand b"]).values())


@pytest.mark.parametrize(
    ("grammar", "good", "bad"),
    [
        (
            r"start: /[a-z]+/ (/and\b/ /[a-z]+/)*" + SPACES,
            ["salt and pepper"],
            ["salt and", "salt andpepper"],
        ),
        (r"start: /[a-z ]+/ /\bend/", ["the end"], ["bend"]),
        (r'start: /(?!(if|else)\b)[a-z]+/ "=" | "if" "!"', ["i=", "iff=", "if!"], ["if=", "else="]),
        (r"start: /not(?!\s+in)/ /\s+\w+/", ["not  it"], ["not  in"]),
        (r'start: /((?!END)[a-cDEN ]){0,12}/ "END" /[ A-Z]*/', ["a ENEND END"], ["a" * 13 + "END"]),
        (r'start: /.+?(?=;)/ ";"', ["ab;"], ["a;b;"]),
        (r"start: /^(?=.*\d)[a-z\d]{3,9}$/", ["ab1"], ["abc"]),
        (r'start: /a$/ ("b" | "\n" | "\n\n")?', ["a", "a\n"], ["ab", "a\n\n"]),
        (r'start: /a\Z/ "\n"?', ["a"], ["a\n"]),
        (r'start: /(?m:^a$)/ ("\n"? start)?', ["a\na"], ["aa"]),
        (r'start: "b"? /^a*/', ["a", ""], ["b", "ba"]),
    ],
)
def test_an_assertion_sees_past_its_terminal(managers, grammar, good, bad):
    assert verdicts(managers, grammar, good + bad) == {text: text in good for text in good + bad}


def test_a_large_count_is_no_burden(auto):
    request = start(auto, Constraint(grammar='start: /.{2,100000}/ "x"' + SPACES))
    assert [finishes(auto, request, text) for text in ("ab x", "abx")] == [True, False]


def test_larks_own_grammar_reads_grammars(auto):
    request = start(auto, Constraint(grammar=LARK_OF_LARK))
    assert finishes(auto, request, LARK_OF_LARK)
    assert finishes(auto, request, '?a: b? "c"i // d\n | /e+/ -> f\n%import common.INT\n')
    assert not finishes(auto, request, 'a: "b')


def test_words_are_read_whole_as_larks_own_lexer_reads_them(managers):
    grammar, _ = BENCHMARKS["SQL, Lark"]
    good = [" select a/b - 1 from t; -- end", "SELECT 'a','b'FROM t;", "SELECT count( a ) FROM t;"]
    bad = ["SELECT aFROM b;", "SELECT 'a"]
    assert verdicts(managers, grammar, good + bad) == {text: text in good for text in good + bad}
    for text in good:
        lark.Lark(grammar).parse(text)


def test_what_finishes_parses(auto):
    grammar, _ = BENCHMARKS["JSON, Lark"]
    for text in random_outputs(auto, Constraint(grammar=grammar), 5, max_tokens=12):
        lark.Lark(grammar).parse(text)


@pytest.mark.parametrize(
    ("grammar", "good", "bad"),
    [
        ('start: text "END" "!"\ntext[stop="END"]: /.*/', "an END!", "an END END!"),
        ('start: text "!"\ntext[stop="END"]: /.*/', "an END!", "an !"),
        ('start: "a" text\ntext[stop=""]: /[b-z]*/', "abc", "aba"),
        ('start: text "!"\ntext[lazy]: /.*END/', "an END!", "END END!"),
        ('start: WORD "!"\nWORD: /[a-z]+/ & ~"no"', "yes!", "no!"),
        ("start: /[a-z&&[^x]]+/", "abc", "ax"),
        ('start: "a"{2,3}', "aa", "a"),
    ],
)
def test_llguidances_extensions_are_served(auto, grammar, good, bad):
    assert accepts(auto, Constraint(grammar=grammar), good)
    assert not accepts(auto, Constraint(grammar=grammar), bad)
