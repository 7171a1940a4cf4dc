"""`propose`: its drafts are allowed, depend on their own request alone, and are good guesses."""

import json
import random

import pytest

import reasoners
from benchmarks.tools import call_text
from benchmarks.vocabularies import tekken
from structured_output import Constraint, Request, Status, StructuredOutputError, StructuredOutputManager
from structured_output.constraints.tools.known_formats import CALL_FORMATS
from tests.harness import EOS, PERSON, allowed, feed, start

TEXT = {"type": "string"}
SHOP = {
    "type": "object",
    "properties": {
        "shop_name": TEXT,
        "size": {"enum": ["small", "large", "larger"]},
        "items": {"type": "array", "items": PERSON},
        "is_open": {"type": "boolean"},
    },
    "required": ["shop_name"],
}
WEATHER = {
    "name": "get_weather",
    "parameters": {
        "properties": {"city_name": TEXT, "days_ahead": {"type": "integer"}},
        "required": ["city_name"],
    },
}
PROMPT = 'The shop "Corner" in San Jose has Ada, 36, and Grace, 45. Is it open? yes, yes, no.'
CONSTRAINTS = {
    "none": None,
    "schema": Constraint(json=SHOP),
    "any order": Constraint(json=SHOP, key_order="any", max_whitespace=0),
    "any object": Constraint(json_object=True),
    "regex": Constraint(regex=r"[A-Z][a-z]+ (has|had) \d{2}(, (yes|no))*\."),
    "choice": Constraint(choice=["San Jose", "San José de Ocoa", "Corner"]),
    "grammar": Constraint(grammar='root ::= item{9}\nitem ::= "(" item* ")" | "yes, " | <[13]> "no"'),
    "lark": Constraint(grammar='start: WORD (", " WORD)*\nWORD: /[a-z]+/'),
    "tools": Constraint.from_tools([WEATHER], "required", model_family="hermes"),
    "xml tools": Constraint.from_tools([WEATHER], model_family="qwen_3_coder"),
}


def propose(manager, request, k=8, **options):
    return manager.propose([request], k, **options)[request.request_id]


def guessed(manager, constraint, output, prompt="Hi", k=40):
    request = start(manager, constraint, prompt=manager.tokenizer.encode(prompt))
    assert feed(manager, request, output)
    return manager.tokenizer.decode(propose(manager, request, k))


def wander(manager, request, rng):
    """Takes some of a draft or a random token, and now and then goes back. Yields after each move."""
    for _ in range(25):
        if manager.status(request) is not Status.READY:
            return
        draft = propose(manager, request, least_chance=0)
        if request.output_token_ids and rng.random() < 0.15:
            manager.rollback(request, rng.randint(1, min(len(request.output_token_ids), 6)))
        elif draft and rng.random() < 0.7:
            feed(manager, request, draft[: rng.randint(1, len(draft))])
        else:
            tokens = allowed(manager, request) if request.constraint else set(range(EOS))
            tokens = tokens - {EOS} or tokens
            choices = sorted((rng.random() < 0.7 and tokens.intersection(request.all_token_ids)) or tokens)
            feed(manager, request, [rng.choice(choices)])
        yield


@pytest.mark.parametrize(
    "options", [{}, {"max_tokens": 40, "finish_within_budget": True}], ids=["", "budget"]
)
@pytest.mark.parametrize("kind", CONSTRAINTS)
def test_a_draft_is_allowed_and_changes_nothing(auto, kind, options):
    request = start(auto, CONSTRAINTS[kind], prompt=auto.tokenizer.encode(PROMPT), **options)
    drafted = 0
    for _ in wander(auto, request, random.Random(kind)):
        before = auto.masks([request]).bitmask, list(request.all_token_ids), request.steered
        draft = propose(auto, request, 5, least_chance=0)
        assert len(draft) <= 5 and EOS not in draft and auto.validate_tokens(request, draft) == draft
        after = auto.masks([request]).bitmask, request.all_token_ids, request.steered
        assert (before[0] is after[0] or (before[0] == after[0]).all()) and before[1:] == after[1:]
        drafted += len(draft)
    assert request.error is None
    assert drafted > 0 or kind == "choice"


@pytest.fixture(scope="module")
def forgetful(gpt2):
    """Its cache starts anew at every step, so its nodes are made in another order."""
    with StructuredOutputManager(gpt2, shared_mask_bytes=0, synchronous=True) as manager:
        yield manager


@pytest.mark.parametrize("kind", CONSTRAINTS)
def test_a_draft_follows_from_the_constraint_and_the_tokens_alone(auto, forgetful, kind):
    prompt = auto.tokenizer.encode(PROMPT)
    request = start(auto, CONSTRAINTS[kind], prompt=prompt)
    for _ in wander(auto, request, random.Random(f"{kind} again")):
        fresh = start(forgetful, CONSTRAINTS[kind], prompt=prompt)
        forgetful.masks([fresh])
        feed(forgetful, fresh, request.output_token_ids)
        expected = propose(forgetful, fresh, least_chance=0)
        assert propose(auto, request, least_chance=0) == expected
        assert propose(auto, auto.fork(request, "twin"), least_chance=0) == expected


def test_what_another_request_wrote_is_never_proposed(auto):
    before = guessed(auto, PERSON, '{"name": "', "Hi")
    for _ in range(3):
        other = start(auto, PERSON)
        feed(auto, other, '{"name": "')
        propose(auto, other)
        feed(auto, other, 'Secret", "age": 7}')
        propose(auto, other)
    assert guessed(auto, PERSON, '{"name": "', "Hi") == before
    assert "ret" not in guessed(auto, PERSON, '{"name": "Sec', "Hi")


def test_an_edit_of_the_list_is_followed(auto):
    encode = auto.tokenizer.encode
    request = Request("r", encode("Hi"))
    request.append_output_token_ids(encode(" one two three four. one two"))
    assert auto.tokenizer.decode(propose(auto, request, 2)) == " three four"
    request.all_token_ids[1:] = encode(" one two seven nine. one two")
    assert auto.tokenizer.decode(propose(auto, request, 2)) == " seven nine"


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("{", '"shop_name": "'),
        ('{"shop_name":"Corner",', '"size":"'),
        ('{\n    "shop_name": "Corner",', '\n    "size": "'),
        ('{\n\t"shop_name": "A",\n\t"items": [', '\n\t\t{\n\t\t\t"name": "'),
        ('{"shop_name": "A", "items": [], ', '"is_open": true}'),
        ('{\n  "shop_name": "A",\n  "is_open": false', "\n}"),
        ('{"shop_name": "A", "size": "sm', 'all", "items": [{"name": "'),
    ],
)
def test_it_guesses_the_next_declared_key_in_the_outputs_own_layout(auto, output, expected):
    assert guessed(auto, SHOP, output).startswith(expected)


@pytest.mark.parametrize(
    ("prompt", "output", "expected"),
    [
        ("Write to Grace Hopper, please.", '{"name": "Grace', ' Hopper", "age":'),
        ("Her age is 1234 days.", '{"name": "Ada", "age":', " 1234}"),
    ],
)
def test_it_copies_a_value_from_the_prompt_and_ends_it(auto, prompt, output, expected):
    assert guessed(auto, PERSON, output, prompt).startswith(expected)


def test_it_stops_where_a_guess_is_unlikely(auto):
    request = start(auto, PERSON)
    feed(auto, request, '{"name": "Xanthippe')
    assert propose(auto, request, least_chance=0.9) == []
    assert auto.tokenizer.decode(propose(auto, request, least_chance=0.05)).startswith('", "age":')
    assert propose(auto, Request("free", auto.tokenizer.encode("Nothing repeats here"))) == []


@pytest.mark.parametrize("family", CALL_FORMATS)
def test_it_saves_most_passes_of_a_call_in_every_family(auto, family):
    request = start(
        auto,
        Constraint.from_tools([WEATHER], "required", model_family=family),
        prompt=auto.tokenizer.encode("What will the weather be in San Jose, 12 days ahead?"),
    )
    text = call_text(family, "get_weather", {"city_name": "San Jose", "days_ahead": 12})
    tokens, passes = auto.tokenizer.encode(text), 0
    while left := tokens[len(request.output_token_ids) :]:
        draft = propose(auto, request, 16)
        right = next(
            (at for at, pair in enumerate(zip(draft, left, strict=False)) if len(set(pair)) > 1), len(draft)
        )
        assert feed(auto, request, left[: right + 1])
        passes += 1
    assert passes <= len(tokens) / 2


def test_it_serves_the_reasoning_and_then_the_answer(gpt2):
    with StructuredOutputManager(gpt2, reasoner_cls=reasoners.markers("<think>", "</think>")) as manager:
        prompt = "Who is Augusta Ada King of Lovelace?<think>"
        assert guessed(manager, PERSON, "I know Augusta Ada", prompt).startswith(" King of Lovelace")
        assert guessed(manager, PERSON, "Hm.</think>{", prompt).startswith('"name": "')


@pytest.mark.parametrize("engine", ["guidance", "xgrammar"])
def test_on_an_engine_it_looks_the_text_up(managers, engine):
    draft = guessed(managers[engine], PERSON, '{"name": "Augusta Ada', 'She is "Augusta Ada King".')
    assert draft.startswith(" King")


@pytest.fixture(scope="module", params=["gpt2", "smollm", "sentencepiece", "tekken"])
def each_tokenizer(request):
    tokenizer = tekken() if request.param == "tekken" else request.getfixturevalue(request.param)
    with StructuredOutputManager(tokenizer, synchronous=True) as manager:
        yield manager


@pytest.mark.parametrize("indent", [None, 2, 4])
def test_a_draft_is_split_as_the_tokenizer_splits_it(each_tokenizer, indent):
    manager = each_tokenizer
    value = {
        "customerId": 20241231,
        "billing_address": {"street": "12 Rue de l'Église", "tags": ["a-b", "https://example.org/x?y=1"]},
        "unrecognisable_words": [1.25, -3, True, None, {}],
        "名前": "Zoë",
    }
    text = "x\n" + json.dumps(value, indent=indent, ensure_ascii=False)
    tokens = manager.tokenizer.encode(text, add_special_tokens=False)
    request = start(manager, Constraint(choice=[text[1:]]), prompt=tokens[:1])
    assert propose(manager, request, 500) == tokens[1:]


def test_the_statistics_count_proposed_and_accepted_tokens(gpt2):
    with StructuredOutputManager(gpt2, synchronous=True) as manager:
        request = start(manager, Constraint(regex="one two three (four|five)"))
        draft = propose(manager, request, 4)
        assert gpt2.decode(draft) == "one two three five"
        for token in gpt2.encode("one two three four"):
            feed(manager, request, [token])
        assert (manager.stats().drafts_proposed, manager.stats().drafts_accepted) == (4, 3)


def test_a_batch_with_requests_that_have_ended(auto):
    finished, failed, running = (start(auto, Constraint(regex="yes indeed"), name) for name in "abc")
    feed(auto, finished, [*auto.tokenizer.encode("yes indeed"), EOS])
    feed(auto, failed, "no")
    expected = {"a": [], "b": [], "c": auto.tokenizer.encode("yes indeed")}
    assert auto.propose([finished, failed, running], 10**30) == expected
    assert auto.propose(iter([running]), 0) == {"c": []}


def test_wrong_calls(auto):
    request = start(auto, PERSON)
    for arguments, options, words in [
        (([request], -1), {}, "k must"),
        (([request], 1.5), {}, "k must"),
        (([request], 4), {"least_chance": 2}, "least_chance"),
        ((request, 4), {}, "list of requests"),
        (([request, request], 4), {}, "two requests"),
        (([Request("new", [1], Constraint(regex="a"))], 4), {}, "grammar_init"),
    ]:
        with pytest.raises(StructuredOutputError, match=words):
            auto.propose(*arguments, **options)
