"""Which bans get a note. The cases are model-labelled: `|` is where the model wanted another token."""

import itertools
import json
import random

import pytest
import torch

import reasoners
from structured_output import Constraint, StructuredOutputError, StructuredOutputManager
from structured_output.overruling import Ban, bans_in, notes_on
from structured_output.sampling import banned_probability
from structured_output.testing import random_outputs
from tests.harness import EOS, feed, start

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
USER = Constraint(
    json={"properties": {"name": TEXT, "age": NUMBER, "nickname": TEXT}, "required": ["name", "age"]}
)
DECLARED = Constraint(json=USER.source, key_order="declared")
USERS = Constraint(json={"items": json.loads(USER.source)}, key_order="declared")
ANY = Constraint(json=True)
WORDS = Constraint(regex="[A-Za-z0-9 é]+")


def notes(manager, constraint, marked, wanted, **options):
    encode = manager.tokenizer.encode
    before, _, after = marked.partition("|")
    request = start(manager, constraint, **options)
    assert feed(manager, request, [*encode(before), *encode(after), EOS]), request.error
    [token] = encode(wanted)
    return notes_on(manager, request, {len(encode(before)): Ban(token, 0.9)})


@pytest.mark.parametrize(
    ("constraint", "marked", "wanted", "cure"),
    [
        (USER, '{"name": "é😀", "age": 19|99}', ".", '"number"'),
        (USER, '{"name": "A", "age": 170|}', "0", "maximum"),
        (USER, '{"name": "A", "age": |5}', "-", "minimum"),
        (USER, '{"name": "A", "age": 3|6}', "\n", "maximum"),
        (USER, '{"name": "A", "age":| 0}', " null", "allow null"),
        (DECLARED, '{"|name": "A", "age": 1}', "nick", 'key_order="required"'),
        (USER, '{"name": "A", "age": 1, "|nickname": "B"}', "name", "keys in the prompt"),
        (USER, '{"|name": "A", "age": 1}', "user", "keys in the prompt"),
        (USER, '{"name": "A|", "age": 1}', '"}', "optional"),
        (USER, '{"name": "Ada|Love", "age": 1}', " Love", "pattern"),
        (USER, '|{"name": "A", "age": 1}', "[", "type of value"),
        (USERS, '[{"|name": "A", "age": 1}, {"name": "B", "age": 2, "nickname": "C"}]', "nick", "key_order"),
        (ANY, "[1, 2|]", ",", "maxItems"),
        (ANY, "170|", "0", "maximum"),
        (ANY, "19|", ".", '"number"'),
        (ANY, "|5", "-", "minimum"),
        (WORDS, "12|345", "<|endoftext|>", "loosen"),
        (Constraint(choice=["The Valley"]), "The| Valley", " capital", "choose"),
    ],
)
def test_a_ban_that_may_have_changed_the_answer_gets_a_note(auto, constraint, marked, wanted, cure):
    [note] = notes(auto, constraint, marked, wanted)
    assert (note.position, note.probability) == (marked.index("|"), 0.9)
    assert note.wanted == wanted.replace("<|endoftext|>", "<stop>")
    assert cure in note.cure


@pytest.mark.parametrize(
    ("constraint", "marked", "wanted"),
    [
        (USER, '|{"name": "A", "age": 1}', "Here"),
        (USER, '|{"name": "A", "age": 1}', "``"),
        (USER, '{|"name": "A", "age": 1}', "\n"),
        (USER, '{"name":|"A", "age": 1}', ' "'),
        (USER, '{"name": "A", "age": 1}|', "``"),
        (USER, '{"name": "A", "age": 1}|', "The"),
        (USER, '{"name": "A", "age": 1|}', ","),
        (USER, '{"|name": "A", "age": 1, "nickname": "B"}', "nick"),
        (WORDS, "|1969", "The"),
        (WORDS, "Paris|", "."),
        (WORDS, "Paris|", " is"),
    ],
)
def test_layout_and_what_stands_around_the_answer_get_none(auto, constraint, marked, wanted):
    assert notes(auto, constraint, marked, wanted) == []


@pytest.mark.parametrize(
    ("marked", "wanted"),
    [
        ('{"|name": "Ada", "age": 36}', "user"),
        ('{"name": "Ada|", "age": 36}', '"}'),
        ('{"name": "Ada", "age":| 36}', ' "'),
        ('{"name":| "Ada", "age": 36}', " {"),
    ],
)
def test_another_shape_gets_a_note_only_if_the_value_may_be_made_up(auto, marked, wanted):
    given, others = map(auto.tokenizer.encode, ["ADA is 36.", "Canada has 365 lakes."])
    assert notes(auto, USER, marked, wanted, prompt=given) == []
    assert len(notes(auto, USER, marked, wanted, prompt=others)) == 1


@pytest.mark.parametrize(
    ("marked", "wanted"),
    [
        ('{"|name": "Ada", "age": 36}', "nick"),
        ('{"name": "Ada", "age": 36|}', "."),
        ('{"name": "Ada", "age":| 36}', " null"),
        ('{"name":| "Ada is 36", "age": 36}', " {"),
        ('{"name":| "Ada", "age": 36}', " ["),
    ],
)
def test_a_value_from_the_prompt_does_not_hide_a_loss(auto, marked, wanted):
    assert len(notes(auto, USER, marked, wanted, prompt=auto.tokenizer.encode("Ada is 36."))) == 1


@pytest.mark.parametrize("constraint", [USERS, ANY, WORDS], ids=["users", "any", "words"])
def test_any_ban_at_any_token_of_a_whole_or_cut_answer_is_placed_in_its_text(auto, constraint):
    rng, encode = random.Random(0), auto.tokenizer.encode
    wishes = [
        EOS,
        *(
            token
            for text in [
                "",
                '"',
                '",',
                '":',
                '"}',
                "{",
                "}",
                "]",
                ",",
                ".",
                "1",
                "\n",
                "\\",
                "nick",
                "null",
                "é",
            ]
            for token in encode(text)
        ),
    ]
    for text in random_outputs(auto, constraint, 12, max_tokens=24, readable=False):
        tokens = [*encode(text), EOS][: rng.randint(1, 40)]
        request = start(auto, constraint)
        feed(auto, request, tokens)
        for index, wish in itertools.product(range(len(tokens)), wishes):
            for note in notes_on(auto, request, {index: Ban(wish, 1.0)}):
                assert text[: note.position] == auto.tokenizer.decode(tokens[:index]).rstrip("\ufffd")


def test_a_required_key_that_is_held_back_asks_for_any_order(auto):
    request = start(auto, USER)
    tokens = auto.tokenizer.encode('{"name": "')
    feed(auto, request, tokens)
    [note] = notes_on(auto, request, {1: Ban(auto.tokenizer.encode("age")[0], 0.9)})
    assert 'key_order="any"' in note.cure


def test_a_word_gets_one_note(auto):
    request = start(auto, WORDS)
    feed(
        auto,
        request,
        [*map(auto.tokenizer.convert_tokens_to_ids, "abc"), *auto.tokenizer.encode(" d e f"), EOS],
    )
    found = notes_on(auto, request, dict.fromkeys([1, 2, 5], Ban(auto.tokenizer.encode("!")[0], 0.6)))
    assert [note.position for note in found] == [1, 7]


def test_positions_are_in_the_answer_and_reasoning_gets_no_note(gpt2):
    with StructuredOutputManager(gpt2, reasoner_cls=reasoners.get("deepseek_r1")) as manager:
        options = {"prompt": gpt2.encode("<think>")}
        assert notes(manager, ANY, "Hm 1|</think>\n170", "0", **options) == []
        [note] = notes(manager, ANY, "Hm 1</think>\n170|", "0", **options)
        assert note.position == 3


def test_a_budget_that_cuts_a_value_is_named_as_the_cause(auto):
    before, after = '{"name": "web-1', '","age":1}'
    budget = len(auto.tokenizer.encode(before)) + len(auto.tokenizer.encode(after)) + 1
    [note] = notes(auto, USER, f"{before}|{after}", "-", max_tokens=budget, finish_within_budget=True)
    assert "raise max_tokens" in note.cure


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_banned_probability_is_what_the_mask_leaves_out(dtype):
    torch.manual_seed(0)
    logits = (torch.randn(40, 5000) * 3).to(dtype)
    allowed = torch.rand(40, 5000) < torch.linspace(0, 1, 40)[:, None]
    masked = logits.masked_fill(~allowed, -torch.inf)
    expected = 1 - (masked.double().logsumexp(1) - logits.double().logsumexp(1)).exp()
    torch.testing.assert_close(banned_probability(logits, masked).double(), expected, atol=1e-5, rtol=0)
    for row, ban in enumerate(bans_in(logits, masked)):
        assert (ban is not None) == (expected[row] > 0.5)
        if ban is not None:
            assert not allowed[row, ban.token] and logits[row, ban.token] == logits[row, ~allowed[row]].max()


def test_the_banned_probability_reads_nothing_back_and_checks_its_shapes():
    on_device = torch.empty(3, 7, device="meta")
    assert banned_probability(on_device, on_device).shape == (3,)
    with pytest.raises(StructuredOutputError, match="one shape"):
        banned_probability(torch.zeros(3, 7), torch.zeros(2, 7))
