"""Plain Lark means what the `lark` package says. Set LARK_CASES for a longer run."""

import os
import random
from itertools import product

import lark
import pytest

from benchmarks.grammars import CASES as BENCHMARKS
from structured_output import Constraint, StructuredOutputManager
from structured_output.testing import random_outputs
from tests.harness import EOS, accepts, start

CASES = int(os.environ.get("LARK_CASES", 16))
TEXTS = ["".join(letters) for size in range(5) for letters in product("ab( ", repeat=size)]
ATOMS = ['"a"', '"ab"', '"B"i', '"("', '"a".."b"', "/[ab]+/", "/a+b?/", "/[^b]+/", r"/\(.*?\(/", "x", "Y"]
SPACES = '\n%ignore " "'


def expression(rng, depth):
    if depth == 0:
        return rng.choice(ATOMS)
    left, right = expression(rng, depth - 1), expression(rng, rng.randrange(depth))
    count = rng.choice(["*", "+", "?", "~2", "~1..2"])
    return rng.choice([f"{left} {right}", f"({left} | {right})", f"({left}){count}", f"[{left}] {right}"])


def parses(parser, text):
    try:
        parser.parse(text)
    except lark.UnexpectedInput:
        return False
    except RuntimeError as error:
        if "multiple start symbol items" not in str(error):  # `lark` trips on finding two parses.
            raise
    return True


def finishes(manager, request, text):
    """One token for each character, so that a grammar can be tried on many texts in little time."""
    tokens = [*(manager.tokenizer.encode(char)[0] for char in text), EOS]
    return manager.validate_tokens(request, tokens) == tokens


@pytest.fixture(scope="module")
def unhurried(gpt2):
    """Managers with no clock, since a random grammar may be very ambiguous."""
    options = {"synchronous": True, "shared_mask_bytes": 0}
    with (
        StructuredOutputManager(gpt2, **options) as auto,
        StructuredOutputManager(gpt2, backend="xgrammar", **options) as xgrammar,
    ):
        yield {"auto": auto, "xgrammar": xgrammar}


@pytest.mark.parametrize("seed", range(CASES))
def test_random_grammars_take_what_lark_takes(unhurried, seed):
    rng = random.Random(seed)
    grammar = f'start: {expression(rng, 2)}\nx: "b" | {expression(rng, 2)}\nY: "a" "b"*' + SPACES * (seed % 2)
    try:
        # Only this lexer tries each length of a terminal.
        complete = lark.Lark(grammar, lexer="dynamic_complete", ambiguity="forest", maybe_placeholders=False)
    except lark.GrammarError:
        pytest.skip("lark refuses two alternatives that are alike")
    requests = {name: start(unhurried[name], Constraint(grammar=grammar)) for name in ("auto", "xgrammar")}
    assert [request.error for request in requests.values()] == [None, None]
    for text in rng.sample(TEXTS, 120):
        expected = parses(complete, text)
        assert finishes(unhurried["xgrammar"], requests["xgrammar"], text) == expected, (grammar, text)
        if finishes(unhurried["auto"], requests["auto"], text) != expected:
            assert expected, (grammar, text)
            assert grammar.endswith(SPACES), (grammar, text)  # Its words may need a space between them.


@pytest.mark.parametrize(
    ("grammar", "good", "bad"),
    [
        (r'start: "<think>" /(.|\n)+/ "</think>" ("yes" | "no")', ["<think>hm</think>yes"], ["<think>hm"]),
        ('start: S "," S\nS: /".*?"/', ['"a","b"'], ['"a"', '"a"b","c"']),
        ('start: "[" INT "]"\n%import common (INT, WS)\n%ignore WS', ["[ 1 ]", " [1]", "[1]\n"], ["[1 2]"]),
        ('start: "a"+\n%ignore /#[^\\n]*/\n%ignore "\\n"', ["a#b\na", "#\na#"], ["#a"]),
        ("start: ESCAPED_STRING\n%import common.ESCAPED_STRING", [r'"a\""', r'"\\"'], [r'"a\"', '"a"b"']),
        ('start: list{"a", ","}\nlist{x, sep}: x (sep x)*', ["a,a"], ["a,"]),
        ('start: x\nx: "a"\n%extend x: "b"\n%override start: x x', ["ab"], ["a"]),
        ('?start: start "+" N -> add | N\nN.2: /\\d+/', ["1+2+٣"], ["1+"]),
    ],
)
def test_what_lark_takes_finishes(manager, grammar, good, bad):
    oracle = lark.Lark(grammar, lexer="dynamic_complete")
    for text in good + bad:
        assert accepts(manager, Constraint(grammar=grammar), text) == (text in good), text
    assert all(parses(oracle, text) for text in good)


def test_words_are_read_whole_as_larks_own_lexer_reads_them(auto):
    grammar, query = BENCHMARKS["SQL, Lark"]
    oracle = lark.Lark(grammar)
    texts = [query, " select a/b - 1 from t; -- end", "SELECT 'a','b'FROM t;", "SELECT aFROM b;", "SELECT 'a"]
    assert [accepts(auto, Constraint(grammar=grammar), text) for text in texts] == [1, 1, 1, 0, 0]
    assert [parses(oracle, text) for text in texts] == [1, 1, 1, 0, 0]


def test_many_keywords_are_read_whole_where_spaces_are_written_out(auto):
    grammar = 'start: /[a-z]+/ (" "? ("and"i | "or"i | "like"i | "in"i) " "? start)?'
    assert accepts(auto, Constraint(grammar=grammar), "sand AND oranges in tins")
    assert not accepts(auto, Constraint(grammar=grammar), "aand b")
    assert accepts(auto, Constraint(grammar='start: /[a-z]+/ ("s" | "ed" | "ing" | "er")'), "walked")


def test_what_finishes_parses(auto):
    grammar, _ = BENCHMARKS["JSON, Lark"]
    for text in random_outputs(auto, Constraint(grammar=grammar), 5, max_tokens=12):
        assert parses(lark.Lark(grammar), text)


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


@pytest.mark.parametrize(
    ("grammar", "cause"),
    [
        ('start: text x\ntext[stop="END"]: /.*/\nx: "END" | "!"', "use suffix="),
        ("start: A\n%import secrets.A", "%import reads only"),
        ("start: A\n%import .common.A", "%import reads only"),
        ("start: A\n%declare A", "%declare"),
        ('start: A\nA: "a" A', "holds itself"),
        ('start: "a"\nstart: "b"', "defined twice"),
        ('start: /a(?=b)/ "b"', "looks past its terminal"),
    ],
)
def test_a_refusal_names_its_cause(auto, grammar, cause):
    assert cause in str(start(auto, Constraint(grammar=grammar)).error)
