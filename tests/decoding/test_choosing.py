"""Answers that are chosen from a list."""

import copy
import enum
from types import SimpleNamespace
from typing import Annotated, Literal

import pydantic
import pytest
import torch

from structured_output import Constraint
from structured_output.decoding import Model, choosing, scoring
from structured_output.decoding.mentions import MentionFinder
from structured_output.decoding.sampler import Sampler
from tests.decoding.test_model import logprob
from tests.decoding.test_runner import GROUPED, tiny_model

CITIES = ["Paris", "Rome", "Tokyo", "Nairobi", "The Valley"]
BARE = {"describe": False, "reply_tokens": 0}


class City(enum.Enum):
    VALLEY = "The Valley"
    PARIS = "Paris"


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


@pytest.fixture
def reply_with(monkeypatch):
    """Has any model reply with a text and then stop. The draw among the choices stays real."""

    def script(model, text):
        tokens, draw = iter([*model.tokenizer.encode(text), model.tokenizer.eos_token_id]), Sampler.draw
        monkeypatch.setattr(
            Sampler, "draw", lambda self, row: next(tokens) if len(row) > 1000 else draw(self, row)
        )
        return tokens

    return script


@pytest.fixture
def scored(monkeypatch):
    """Gets the `prompt` and the `choices` of the last scoring, as tokens."""
    seen = SimpleNamespace()

    def noting(runner, prompt, choices, stops):
        seen.prompt, seen.choices = prompt, choices
        return scoring.log_probabilities(runner, prompt, choices, stops)

    monkeypatch.setattr(choosing, "log_probabilities", noting)
    return seen


def chat(model, text):
    messages = [{"role": "user", "content": text}]
    return model.tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)


@pytest.mark.slow
def test_a_whole_answer_is_right_where_masks_follow_the_first_word(model):
    prompt = "What is the capital of France?"
    masked = model.ask(prompt, Constraint(choice=CITIES), score_choices=False, describe=False)
    assert masked.value == "The Valley"
    assert [(note.position, note.wanted) for note in masked.overruled] == [(3, " capital")]
    assert model.ask(prompt, Literal[tuple(CITIES)]).value == "Paris"
    assert list(model.stream(prompt, City)) == [City.PARIS]


@pytest.mark.parametrize(
    ("output", "names", "values"),
    [
        (bool, {"yes", "no"}, [True, False]),
        (bool | None, {"yes", "no", "none"}, [True, False, None]),
        (Level, {"low", "high"}, list(Level)),
        (Literal[1, "1", 2.5], {"1", '"1"', "2.5"}, [1, "1", 2.5]),
        ({"enum": ['a "b"', "é", "long"], "maxLength": 3}, {"é"}, ["é"]),
        (
            {"anyOf": [{"const": "a"}, {"$ref": "#/$defs/b"}], "$defs": {"b": {"enum": [7]}}},
            {"a", "7"},
            ["a", 7],
        ),
    ],
)
def test_each_kind_of_list_is_scored_and_parsed(tiny, output, names, values):
    answer = tiny.ask("Which?", output, reply_tokens=2)
    assert answer.probabilities.keys() == names
    assert sum(answer.probabilities.values()) == pytest.approx(1)
    assert (answer.value, type(answer.value)) in [(value, type(value)) for value in values]


def test_a_validator_that_refuses_the_choice_is_an_error(tiny):
    def refuse(value):
        raise ValueError("never")

    answer = tiny.ask("Which?", Annotated[bool, pydantic.AfterValidator(refuse)], reply_tokens=0)
    assert answer.finish_reason == "error" and "never" in str(answer.error)


def test_with_no_reply_the_probabilities_are_those_of_whole_turns(tiny, monkeypatch):
    monkeypatch.setattr(scoring, "_TOKENS_AT_ONCE", 4)
    listed = ["New York", "New York City", "New", "", "Zürich 😀", "a", "New Delhi"]
    prompt, encode = chat(tiny, "Where?"), tiny.tokenizer.encode
    scores = [
        torch.stack([logprob(tiny, prompt, [*encode(choice), stop]).sum() for stop in (0, 2)]).logsumexp(0)
        for choice in listed
    ]
    found = tiny.choose("Where?", [*listed, "a"], **BARE)
    assert list(found.values()) == sorted(found.values(), reverse=True)
    logs = torch.tensor([found[each] for each in listed], dtype=torch.float64).log()
    torch.testing.assert_close(logs, torch.stack(scores).double().log_softmax(0), atol=1e-2, rtol=0)


@pytest.mark.parametrize(
    ("reply", "lead_in"),
    [
        ("😀 Not Rome, but Oslo. Or Rome.", "😀 Not Rome, but"),
        ("Rome or Oslo? It is Oslo", "Rome or Oslo? It is"),
        ("Who knows. ", "Who knows.\n\nAnswer:"),
    ],
)
def test_choices_are_scored_where_the_reply_names_one_or_else_after_it(tiny, reply_with, reply, lead_in):
    reply_with(tiny, reply)
    found, encode = tiny.choose("Where?", ["Rome", "Oslo"], describe=False), tiny.tokenizer.encode
    rome, oslo = (
        logprob(tiny, chat(tiny, "Where?") + encode(lead_in), encode(f" {name}")).sum()
        for name in ("Rome", "Oslo")
    )
    assert found["Oslo"] / found["Rome"] == pytest.approx(float((oslo - rome).exp()), rel=0.01)


def test_a_reply_stops_once_its_answer_is_settled(tiny, reply_with):
    left = reply_with(tiny, "It is Rome. It has many hills, as you know.")
    tiny.choose("Where?", ["Rome", "Oslo"])
    assert "hills" in tiny.tokenizer.decode(list(left))


@pytest.mark.parametrize(("denied", "other"), [("Rome", "Oslo"), ("Oslo", "Rome")])
def test_a_reply_that_only_denies_a_choice_rules_it_out_and_gets_a_note(tiny, reply_with, denied, other):
    reply_with(tiny, f"It is not {denied}.")
    answer = tiny.ask("Where?", Constraint(choice=["Rome", "Oslo"]))
    assert (answer.value, answer.probabilities) == (other, {other: 1, denied: 0})
    assert [note.wanted for note in answer.overruled] == [f"It is not {denied}."]


@pytest.mark.parametrize(
    ("choices", "marked"),
    [
        ("Rome Paris", "Not Rome, but |Paris."),
        ("Rome Paris", "It isn't in Rome. It is in |Paris"),
        ("Rome Paris", "Rome is not the capital; |Paris is."),
        ("Rome Paris", "I do not think that it is Rome. Try |paris."),
        ("Rome Paris", "|Paris, not Rome."),
        ("Rome Paris", "Not only |Paris is large."),
        ("Rome Paris Oslo", "Of Rome, Paris and Oslo, it is |Oslo."),
        ("Rome Paris", "The options are:\n1. Rome\n2. Paris\nI pick **|Paris**."),
        ("Rome Paris", "Is it Rome? No, it is |Paris."),
        ("Rome Paris", "Neither Rome nor Paris."),
        ("Rome Paris", "Romania has no Parisians."),
        ("good bad", 'The review "good grief, what junk" is "|bad".'),
        ("mammal bird", "Bats are |mammals that do not lay eggs."),
        ("yes no", "There is no doubt: |yes."),
        ("yes no", "|No, it is not."),
        ("A B", "A dog barks, so the answer is |B."),
        ("1 2 3", "On a scale of 1 to 3 it beats 1.5, with |2 stars."),
        ("sci_fi drama", "It is |sci-fi."),
        ("C C++", "Use |C++ here."),
        ("北京 上海", "中国的首都是|北京。"),
    ],
)
def test_only_a_name_that_is_given_as_the_answer_counts(choices, marked):
    """The replies are model-labelled: `|` stands before the answer."""
    finder = MentionFinder({choice: (choice,) for choice in choices.split()})
    mention = finder.read(marked.replace("|", "")).answer
    assert (mention.start if mention else -1) == marked.find("|")


def test_a_choice_may_itself_be_a_denial():
    finder = MentionFinder({choice: (choice,) for choice in ("spam", "not spam", "")})
    assert finder.read("This is not spam.").answer.choice == "not spam"


def test_a_long_list_has_every_choice_and_the_right_best_one(tiny, monkeypatch):
    listed = ["a", *(f"part {number}" for number in range(10, 40))]
    everything = tiny.choose("Which?", listed, **BARE)
    monkeypatch.setattr(scoring, "_TOKENS_AT_ONCE", 4)
    monkeypatch.setattr(scoring, "_ALWAYS_SCORED", 2)
    some = tiny.choose("Which?", listed, **BARE)
    assert 0 in some.values()
    assert some == pytest.approx(everything, abs=1e-3)
    assert tiny.choose("Which?", listed[1:], **BARE).keys() == set(listed[1:])


def test_a_temperature_draws_among_the_choices_and_a_seed_repeats(tiny):
    def drawn():
        letters = Constraint(choice=list("abcdef"))
        return [tiny.ask("Which?", letters, temperature=50, seed=seed, **BARE).value for seed in range(5)]

    assert len(set(first := drawn())) > 1 and first == drawn()


def test_a_choice_begins_with_sentencepieces_own_space(sentencepiece, scored):
    with Model(tiny_model("llama", vocab_size=len(sentencepiece), **GROUPED), sentencepiece) as model:
        model.choose("Answer:", ["Paris"], raw=True, **BARE)
    assert scored.choices == [tuple(sentencepiece.encode("Paris", add_special_tokens=False))]


def test_thinking_is_not_read_for_the_choice(tiny, reply_with):
    prompt, thought = "Where? <think>", "It is Rome. Or not.</think>"
    with Model(tiny.model, tiny.tokenizer, reasoner="deepseek_r1") as model:
        reply_with(model, f"{thought} It is not Rome, no.")
        answer = model.ask(prompt, Literal["Rome", "Oslo"], raw=True, reply_tokens=5)
        assert (answer.value, answer.reasoning) == ("Oslo", "It is Rome. Or not.")
        assert answer.overruled[0].wanted == "It is not Rome,"

        reply_with(model, thought)
        cut = model.ask(prompt, Literal["Rome", "Oslo"], raw=True, max_tokens=4)
        assert cut.finish_reason == "length" and "truncated" in str(cut.error)


def test_with_no_reasoner_an_open_thinking_block_is_closed_first(smollm, scored):
    tokenizer = copy.deepcopy(smollm)
    tokenizer.add_tokens(["<think>", "</think>"])
    with Model(tiny_model("llama", vocab_size=len(tokenizer), **GROUPED), tokenizer) as model:
        model.choose("Where? <think>", ["Rome", "Oslo"], raw=True, reply_tokens=2)
    assert tokenizer.decode(scored.prompt).partition("<think>")[2].lstrip().startswith("</think>")
