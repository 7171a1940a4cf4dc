"""What xgrammar prints has the texts that it has in xgrammar. Set PRINTED_CASES for a longer run."""

import os
import random

import pytest
import xgrammar

from benchmarks.grammars import CASES as BENCHMARKS
from structured_output import Constraint, Limits
from structured_output.constraints.grammars.read_grammar import grammar_root
from structured_output.language.freezing import freeze, is_text_of
from structured_output.testing.readable import readable_text
from tests.harness import PERSON, allowed, feed, ids_in, start

CASES = int(os.environ.get("PRINTED_CASES", 10))
CHARACTERS = [*map(chr, range(1, 128)), "é", "É", "日"]
STOP = len(CHARACTERS)
COMPILER = xgrammar.GrammarCompiler(
    xgrammar.TokenizerInfo([*CHARACTERS, "<stop>"], stop_token_ids=[STOP]), max_threads=1
)
SCHEMAS = [
    PERSON,
    {"type": "object", "properties": {"a.b": {"type": "number"}, "é?": {"enum": ["'", 1, None]}}},
    {"type": "array", "items": {"type": "integer", "minimum": -5, "maximum": 120}, "minItems": 2},
    {"type": "string", "pattern": r"^[a-c]+\S.\d{2,}$"},
    {"type": "string", "minLength": 2, "maxLength": 5},
    {"type": "string", "minLength": 3},
    {"anyOf": [{"type": "string", "format": name} for name in ("date", "email", "ipv4", "uuid")]},
    {"type": "object", "properties": {"next": {"$ref": "#"}}, "additionalProperties": {"type": "boolean"}},
    "true",
]
REGEXES = [r"(ab|c)*d+", r"[^a\]-]{2,}x?", r"\w+@\w{1,3}\.(com|é)", r".\s\\"]
GRAMMARS = [
    *(grammar for grammar, _ in BENCHMARKS.values() if "::=" in grammar and " .)" not in grammar),
    r'root ::= Regex("a.[bé]+", flags="i") Regex("\\S.", json_string=true) Regex(".")',
    'root ::= Substring("ab", "", "c", "ab", "d") "."',
    'root ::= TagDispatch(("<a", x), ("b>", y), excludes=("ab",)) "."\nx ::= [0-9]+ ">"\ny ::= "" | "c"',
    'root ::= TagDispatch(("<a", x), loop_after_dispatch=false) "."\nx ::= "(" x ")" | "1"',
    'root ::= x "b"* y\nx[lazy, capture="]"] ::= [ab]* "b"\ny[capture] ::= "a"?',
    'root ::= x "." x\nx[max_chars=3] ::= [a.]*',
    'root ::= x "."\nx[max_chars=3] ::= ("ab" | "c")+',
]
LARK = [
    'start: A+ b\nA: /[a-c]{2}/i\nb: "x" | "(" b ")"\n%ignore " "',
    'start: t "!"\nt[suffix="b"]: /[ab]*/',
]
CALL = {"begin": "<f=a>", "content": {"type": "json_schema", "json_schema": PERSON}, "end": "</f>"}
TAGS = [
    {"type": "triggered_tags", "triggers": ["<f="], "tags": [CALL]},
    {"type": "tags_with_separator", "separator": ",", "tags": [CALL]},
    {"type": "tag", "begin": "<t>", "content": {"type": "any_text"}, "end": "</t>"},
    {"type": "tag", "begin": "<", "content": {"type": "any_text", "max_chars": 4}, "end": "ab"},
    {"type": "json_schema", "json_schema": PERSON, "style": "qwen_xml"},
]
SOURCES = [
    *((xgrammar.Grammar.from_json_schema, each) for each in SCHEMAS),
    *((xgrammar.Grammar.from_regex, each) for each in REGEXES),
    *((xgrammar.Grammar.from_ebnf, each) for each in GRAMMARS),
    *((xgrammar.Grammar.from_lark, each) for each in LARK),
    *((xgrammar.Grammar.from_structural_tag, {"type": "structural_tag", "format": each}) for each in TAGS),
]


def has_text(compiled, text):
    matcher = xgrammar.GrammarMatcher(compiled)
    return matcher.accept_string(text) and matcher.is_completed()


def drawn_by_xgrammar(compiled, rng):
    matcher, row, text = xgrammar.GrammarMatcher(compiled), xgrammar.allocate_token_bitmask(1, STOP + 1), ""
    while len(text) < 60:
        matcher.fill_next_token_bitmask(row)
        tokens = sorted(token for token in ids_in(row[0].numpy()) if token <= STOP)
        marks = [token for token in tokens if token == STOP or CHARACTERS[token] in '"]}>ab.']
        if not tokens or (token := rng.choice(marks if marks and rng.random() < 0.5 else tokens)) == STOP:
            break
        assert matcher.accept_token(token)
        text += CHARACTERS[token]
    return text


def check_printed(grammar, count):
    """On texts from either side, and on each of those with one character changed."""
    rng, compiled = random.Random(0), COMPILER.compile_grammar(grammar)
    for printed in (str(grammar), str(compiled.grammar)):
        root = grammar_root(printed, Limits())
        ours = freeze(root)
        for _ in range(count):
            for text in (drawn_by_xgrammar(compiled, rng), readable_text(root, rng, 30)):
                at = rng.randint(0, len(text))
                changed = text[:at] + rng.choice(["", *text, *"ab.\n"]) + text[at + rng.randrange(2) :]
                for each in (text, changed):
                    assert is_text_of(ours, each, Limits()) == has_text(compiled, each), (printed, each)


@pytest.mark.parametrize("index", range(len(SOURCES)))
def test_a_printed_grammar_keeps_its_texts(index):
    make, source = SOURCES[index]
    check_printed(make(source), CASES)


@pytest.mark.parametrize(
    "grammar",
    [
        'root ::= Token(64, 65) ExcludeToken(64, 66){1,2} "c"',
        'root ::= TokenTagDispatch((64, x), (65, x), excludes=(66,)) Token(66)\nx ::= "b"{1,2} Token(67)',
        'root ::= TokenTagDispatch((64, x), loop_after_dispatch=false)\nx ::= "b"+',
    ],
)
def test_printed_tokens_give_xgrammars_rows(auto, gpt2, grammar):
    """The ids 64 to 67 are a to d. No free token follows text, where xgrammar lets one token span both."""
    info = xgrammar.TokenizerInfo.from_huggingface(gpt2)
    compiled, rng = xgrammar.GrammarCompiler(info, max_threads=1).compile_grammar(grammar), random.Random(0)
    row = xgrammar.allocate_token_bitmask(1, info.vocab_size)
    for _ in range(4):
        matcher = xgrammar.GrammarMatcher(compiled)
        request = start(auto, Constraint(grammar=str(compiled.grammar)))
        for _ in range(6):
            matcher.fill_next_token_bitmask(row)
            theirs = {token for token in ids_in(row[0].numpy()) if token < info.vocab_size}
            assert allowed(auto, request) == theirs
            if not (letters := sorted(theirs & {64, 65, 66, 67})):
                break
            token = rng.choice(letters)
            assert matcher.accept_token(token)
            assert feed(auto, request, [token])
