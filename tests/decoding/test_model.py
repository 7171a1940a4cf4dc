"""`Model`, on a real model where the answer matters and on a random one elsewhere."""

import copy
import itertools
import json

import pydantic
import pytest
import torch

from structured_output import Constraint, StructuredOutputError
from structured_output.decoding import DecodeLoop, Model, choices
from structured_output.decoding.lead_in import lead_in
from tests.decoding.test_runner import GROUPED, tiny_model

CITIES = ["Paris", "Rome", "Tokyo", "Nairobi", "The Valley"]


class Item(pydantic.BaseModel):
    price: int


class Pair(pydantic.BaseModel):
    word: str = pydantic.Field(pattern="^[a-z]{20}$")
    flag: bool


class Even(pydantic.BaseModel):
    number: int = pydantic.Field(ge=1, le=1)

    @pydantic.field_validator("number")
    @classmethod
    def check(cls, number):
        if number % 2:
            raise ValueError("it is odd")
        return number


@pytest.fixture(scope="module")
def model(real):
    with Model(real.model, real.tokenizer) as model:
        yield model


@pytest.fixture(scope="module")
def tiny(smollm):
    weights = tiny_model("llama", vocab_size=len(smollm), max_position_embeddings=256, **GROUPED)
    with Model(weights, copy.copy(smollm), batch_size=2) as model:
        yield model


@pytest.fixture
def prompts_seen(tiny, monkeypatch):
    seen, add = [], DecodeLoop.add

    def noting(loop, request, sampling):
        seen.append(tiny.tokenizer.decode(request.prompt_token_ids))
        return add(loop, request, sampling)

    monkeypatch.setattr(DecodeLoop, "add", noting)
    return seen


def logprob(model, prompt, tokens):
    """By one plain pass of transformers."""
    with torch.no_grad():
        rows = model.model(torch.tensor([prompt + tokens])).logits[0, len(prompt) - 1 : -1].log_softmax(-1)
    return rows[range(len(tokens)), tokens]


def test_a_typed_answer_has_a_note_where_the_masks_changed_its_value(model, real):
    prompt = 'Repeat this JSON: {"price": 19.99}'
    answer = model.ask(prompt, Item, max_digits=4)
    assert (answer.value, answer.finish_reason, answer.steered) == (Item(price=1999), "stop", False)
    [note] = answer.overruled
    assert (answer.text[: note.position][-2:], note.wanted) == ("19", ".")
    assert '"number"' in note.cure

    written = real.tokenizer.encode(answer.text[: note.position] + ".")
    point = logprob(model, real.chat_prompt(prompt), written)[-1].exp()
    assert 0.5 < point <= note.probability + 1e-3 <= 1.001


def test_choose_is_right_where_masks_follow_the_first_word(model):
    prompt = "What is the capital of France?"
    masked = model.ask(prompt, Constraint(choice=CITIES))
    assert masked.value == "The Valley"
    assert [(note.position, note.wanted) for note in masked.overruled] == [(3, " capital")]
    assert next(iter(model.choose(prompt, CITIES))) == "Paris"


def test_choose_gives_the_probabilities_of_whole_turns(tiny, monkeypatch):
    monkeypatch.setattr(choices, "_TOKENS_AT_ONCE", 4)
    listed = ["New York", "New York City", "New", "", "Zürich 😀", "a", "New Delhi"]
    prompt = tiny.tokenizer.apply_chat_template(
        [{"role": "user", "content": "Where?"}], add_generation_prompt=True, return_dict=False
    )
    scores = [
        torch.stack(
            [logprob(tiny, prompt, [*tiny.tokenizer.encode(choice), stop]).sum() for stop in (0, 2)]
        ).logsumexp(0)
        for choice in listed
    ]
    found = tiny.choose("Where?", [*listed, "a"])
    assert list(found.values()) == sorted(found.values(), reverse=True)
    expected = torch.stack(scores).double().log_softmax(0)
    torch.testing.assert_close(
        torch.tensor([found[each] for each in listed], dtype=torch.float64).log(), expected, atol=1e-2, rtol=0
    )


def test_a_choice_begins_with_sentencepieces_own_space(sentencepiece):
    with Model(tiny_model("llama", vocab_size=len(sentencepiece), **GROUPED), sentencepiece) as model:
        prompt = sentencepiece.encode("Answer:")
        assert list(model._spelled("Paris", prompt)) == sentencepiece.encode(
            "Paris", add_special_tokens=False
        )


def test_choose_can_score_the_choices_where_the_models_own_reply_names_one(model, real):
    prompt, listed = "What is the capital of Egypt?", ["Cairo", "Paris", "Paris, Texas"]
    found = model.choose(prompt, listed, reply_tokens=8)
    before = real.chat_prompt(prompt) + real.tokenizer.encode("The capital of Egypt is")
    cairo, paris, texas = (
        float(logprob(model, before, real.tokenizer.encode(f" {choice}")).sum().exp()) for choice in listed
    )
    assert next(iter(found)) == "Cairo"
    assert found["Paris, Texas"] / found["Cairo"] == pytest.approx(texas / cairo, rel=0.01)
    assert found["Paris"] < paris / cairo


def test_a_reply_that_names_no_choice_changes_nothing(tiny):
    assert tiny.choose("Which?", CITIES, reply_tokens=3) == tiny.choose("Which?", CITIES)


@pytest.mark.parametrize(
    ("reply", "start", "text", "written"),
    [
        ("Not now: bats are mammals.", 0, "Not now: bats are", " no"),
        ("Mammal.", 0, "", "No"),
        ('<think>no</think>It is "no".', 16, '<think>no</think>It is "', "no"),
    ],
)
def test_a_lead_in_ends_before_the_first_whole_choice(reply, start, text, written):
    found = lead_in(reply, start, ["no", "mammal", ""])
    assert (found.text, found.written("no")) == (text, written)


def test_past_its_limit_choose_scores_the_most_promising_and_says_so(tiny, monkeypatch):
    listed = [f"part {number}" for number in range(10, 40)]
    everything = tiny.choose("Which?", listed)
    monkeypatch.setattr(choices, "_TOKENS_AT_ONCE", 4)
    monkeypatch.setattr(choices, "MAX_CHOICES", 12)
    with pytest.warns(UserWarning, match="30 choices, so only the 12"):
        some = tiny.choose("Which?", listed)
    assert len(some) == 12 and sum(some.values()) == pytest.approx(1)
    assert next(iter(some)) == next(iter(everything))


def test_a_batch_gives_each_prompt_its_own_answer_and_a_bad_one_fails_alone(tiny):
    word = Constraint(regex="[a-z]{1,8}")
    prompts = ["Hello", [{"role": "user", "content": "Why?"}], [{"role": "user"}], "Count", "word " * 300]
    answers = tiny.ask_all(prompts, word)
    assert [answer.finish_reason for answer in answers] == ["stop", "stop", "error", "stop", "error"]
    for index in (0, 1, 3):
        assert answers[index].value == tiny.ask(prompts[index], word).value
    assert len({answers[index].text for index in (0, 1, 3)}) > 1
    with pytest.raises(StructuredOutputError, match="message 1 must be"):
        _ = answers[2].value
    assert tiny.ask_all([], word) == []


def test_an_answer_with_no_value_raises_when_it_is_read(tiny):
    cut = tiny.ask("Go", Constraint(regex="[0-9]{50}"), max_tokens=5)
    assert (cut.finish_reason, len(cut.text)) == ("length", 5)
    with pytest.raises(StructuredOutputError, match="truncated at 5 tokens"):
        _ = cut.value
    odd = tiny.ask("Go", Even, max_whitespace=0)
    assert (odd.finish_reason, odd.text) == ("error", '{"number":1}')
    with pytest.raises(StructuredOutputError, match="it is odd"):
        _ = odd.value


def test_a_stream_grows_to_the_value_that_ask_gives(tiny):
    stream = tiny.stream("Go", Pair, max_whitespace=0)
    *partial, whole = stream
    assert whole == stream.answer.value == tiny.ask("Go", Pair, max_whitespace=0).value
    assert {"word": whole.word} in partial and len(partial) > 3
    assert all(whole.word.startswith(each.get("word", "")) for each in partial)
    assert all(one != other for one, other in itertools.pairwise(partial))


def test_a_stream_that_is_cut_short_raises_at_its_end(tiny):
    stream, texts = tiny.stream("Go", Constraint(regex="[0-9]{50}"), max_tokens=5), []
    with pytest.raises(StructuredOutputError, match="truncated"):
        texts.extend(stream)
    assert texts and stream.answer.text.startswith(texts[-1])


def test_the_chat_template_gets_the_tools_with_their_descriptions(tiny, prompts_seen, monkeypatch):
    schema = {"type": "object", "properties": {"city": {"type": "string", "description": "In English"}}}
    tools = [
        {"name": "weather", "description": "Today's", "input_schema": schema},
        {"name": "buy", "parameters": Item},
    ]
    constraint = Constraint.from_tools(tools, model_family="qwen_3")
    with pytest.warns(UserWarning, match="no chat template that shows tools"):
        tiny.ask("Hi", constraint, max_tokens=1)
    monkeypatch.setattr(tiny.tokenizer, "chat_template", "{{ {'tools': tools, 'mood': mood} | tojson }}")
    tiny.ask("Hi", constraint, max_tokens=1, template_options={"mood": "calm"})
    shown = json.loads(prompts_seen[-1])
    assert shown["mood"] == "calm"
    assert [tool["function"] for tool in shown["tools"]] == [
        {"name": "weather", "description": "Today's", "parameters": schema},
        {"name": "buy", "description": "", "parameters": Item.model_json_schema()},
    ]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.ask("Hi", "[0-9]+"), "Constraint\\(regex"),
        (lambda model: model.ask("Hi", ["a", "b"]), "call choose"),
        (lambda model: model.ask("Hi", {"type": "strnig"}), "invalid schema"),
        (lambda model: model.ask("Hi", int, max_new_tokens=5), "unknown option 'max_new_tokens'"),
        (lambda model: model.ask("Hi", Constraint(json=int), key_order="any"), "has its own options"),
        (lambda model: model.ask("Hi", thinking_budget=5), "needs a reasoner"),
        (lambda model: model.ask(["Hi", "Ho"]), "message 1 must be"),
        (lambda model: model.ask("word " * 300), "the prompt has"),
        (lambda model: model.ask_all("Hi"), "list of prompts"),
        (lambda model: model.ask_all(["Hi"], max_tokens=0), "max_tokens"),
        (lambda model: model.choose("Hi", "yes"), "list of one or more"),
        (lambda model: model.choose("Hi", []), "list of one or more"),
        (lambda model: model.choose("Hi", ["word " * 300]), "does not fit"),
        (lambda model: Model(model.model), "and its tokenizer"),
    ],
)
def test_a_wrong_call_names_its_cause(tiny, call, message):
    with pytest.raises(StructuredOutputError, match=message):
        call(tiny)
