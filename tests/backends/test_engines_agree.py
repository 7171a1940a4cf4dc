"""The core and each engine get their own form of the rules, so each is an oracle for the others.

`pytest -m engines` runs these, and the tests elsewhere that an engine must pass as the core does.
"""

import random

import pytest

from structured_output import Constraint, Status
from structured_output.testing import random_token
from tests.harness import EOS, accepts, allowed, feed, ids_in, rows, start
from tests.random_schemas import realistic_schema

pytestmark = pytest.mark.engines

# Whitespace, and bytes that begin characters of each length and the surrogates.
AWKWARD_BYTES = b" \n\xc3\xe3\xed\xf0\xa0\x80"
PATTERNS = [
    ".+",
    "Answer: .{3,9}",
    r"(\w{1,5} ?){1,4}",
    "[a-z]{130,300}x",
    r"([a-z]+\.)*[^a]{0,3}",
    "[a-z ]{260,}",
]
GRAMMARS = [
    ('root ::= item+\nitem ::= "(" root ")" | [^()]+', "a(b)"),
    ('root ::= "「" [^「」]* root? "」"', "「abc「」」"),
    ('root ::= [^。(]+ ("(" root ")")? "。"', "你好。"),
    ('root ::= "é"+ root? "è"', "ééèè"),
    ('root ::= ("😀" | "😀😁") root? "😂"', "😀😂"),
]
CONSTRAINTS = [
    *(Constraint(regex=pattern) for pattern in PATTERNS),
    *(Constraint(grammar=grammar) for grammar, _ in GRAMMARS),
    *(Constraint(json_object=True, max_whitespace=cap) for cap in (1, 2, 3, 64, 200)),
    *(Constraint(json={"type": "string", "format": name}) for name in ("uri", "email")),
    *(Constraint(json=realistic_schema(random.Random(seed))) for seed in range(6)),
    Constraint(json={"type": "string", "pattern": "^(?!ab)[a-c]+$", "maxLength": 5}),
    Constraint(json={"type": "number", "minimum": -1.5, "maximum": 30, "multipleOf": 0.25}),
    Constraint(choice=["yes", "yet", "né"]),
    Constraint(grammar='start: "[" start* "]" | NAME\nNAME: /[a-z]+/\n%ignore " "'),
    Constraint(
        structural_tag={"triggers": ["<f"], "structures": [{"begin": "<f>", "schema": {}, "end": "</f>"}]}
    ),
]


@pytest.mark.parametrize("constraint", CONSTRAINTS, ids=repr)
def test_rows_are_the_same_on_every_backend(managers, constraint):
    core, rng = managers["auto"], random.Random(0)
    awkward = [core.model_vocabulary.tokens.index(bytes([byte])) for byte in AWKWARD_BYTES]
    request = start(core, constraint)
    twins = {name: start(managers[name], constraint) for name in ("guidance", "xgrammar")}
    while core.status(request) is Status.READY and len(request.output_token_ids) < 30:
        [row] = rows(core, request)
        choices = [token for token in awkward if row[token >> 5] >> (token & 31) & 1]
        token = rng.choice(choices) if choices and rng.random() < 0.4 else random_token(core, request, rng)
        for name, twin in twins.items():
            assert not ids_in(rows(managers[name], twin)[0] ^ row), (name, core.text(request).answer)
            assert feed(managers[name], twin, [token])
        assert feed(core, request, [token])
    assert request.output_token_ids


@pytest.mark.parametrize(("grammar", "text"), GRAMMARS)
def test_a_delimiter_may_share_its_first_byte_with_the_text(manager, grammar, text):
    assert accepts(manager, Constraint(grammar=grammar), text)


@pytest.mark.parametrize("length", [0, 126, 127, 128, 256, 257, 384, 385])
@pytest.mark.parametrize(("least", "most"), [(0, 257), (127, 384), (257, None)])
def test_long_runs_are_counted_exactly(manager, length, least, most):
    constraint = Constraint(regex=f"[a-z]{{{least},{most or ''}}}!")
    assert accepts(manager, constraint, "a" * length + "!") == (least <= length <= (most or length))


@pytest.mark.parametrize(
    "constraint",
    [
        Constraint(regex="(?s).+"),
        Constraint(grammar="start: /[^x]+/"),
        Constraint(structural_tag={"format": {"type": "any_tokens"}}),
        Constraint(
            structural_tag={
                "format": {"type": "sequence", "elements": [{"type": "exclude_token", "exclude_tokens": [5]}]}
            }
        ),
    ],
    ids=repr,
)
def test_the_engines_own_stop_token_is_never_text(managers, constraint):
    manager = managers["xgrammar"]
    request = start(manager, constraint)
    assert (EOS in allowed(manager, request)) == (manager.validate_tokens(request, [EOS]) == [EOS])
    assert (EOS in allowed(manager, request)) == ("any_tokens" in constraint.source)


@pytest.mark.parametrize("char", "é€😀")
def test_a_refusal_that_quotes_half_a_character_is_still_a_refusal(manager, char):
    error = start(manager, Constraint(grammar=f'%llguidance {{}}\nstart: "a" {char}')).error
    assert "refuses the grammar" in str(error)


def test_no_engine_takes_a_surrogate(manager):
    request = start(manager, {"type": "string"})
    tokens = manager.model_vocabulary.tokens
    assert feed(manager, request, [tokens.index(b'"'), tokens.index(b"\xed")])
    assert {tokens[token][0] for token in allowed(manager, request)} == set(range(0x80, 0xA0))


def test_many_words_that_begin_alike_keep_their_language(manager):
    words = ["", "é", *(f"id{n}" for n in range(700)), *("a" * n for n in range(1, 300))]
    constraint = Constraint(choice=words)
    for text in ["", "é", "id0", "id69", "id699", "id700", "id", "id01", "a", "a" * 299, "a" * 300, "aid1"]:
        assert accepts(manager, constraint, text) == (text in words)
