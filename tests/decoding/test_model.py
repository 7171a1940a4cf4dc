"""`Model`, on a real model where the answer matters and on a random one elsewhere."""

import itertools
import json

import pydantic
import pytest
import torch

from structured_output import Constraint, StructuredOutputError
from structured_output.decoding import Model
from structured_output.decoding.question import Question
from structured_output.testing import find_refusal
from tests.decoding.test_runner import GROUPED, tiny_model

LOOSE = {"properties": {"town": {"type": "string"}}}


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


def logprob(model, prompt, tokens):
    """By one plain pass of transformers."""
    with torch.no_grad():
        rows = model.model(torch.tensor([prompt + tokens])).logits[0, len(prompt) - 1 : -1].log_softmax(-1)
    return rows[range(len(tokens)), tokens]


def test_a_typed_answer_has_a_note_where_the_masks_changed_its_value(model, real):
    prompt = 'Repeat this JSON: {"price": 19.99}'
    answer = model.ask(prompt, Item, max_digits=4, describe=False)
    assert (answer.value, answer.finish_reason, answer.steered) == (Item(price=1999), "stop", False)
    [note] = answer.overruled
    assert (answer.text[: note.position][-2:], note.wanted) == ("19", ".")
    assert '"number"' in note.cure

    written = real.tokenizer.encode(answer.text[: note.position] + ".")
    point = logprob(model, real.chat_prompt(prompt), written)[-1].exp()
    assert 0.5 < point <= note.probability + 1e-3 <= 1.001


def test_a_plain_schema_keeps_its_facts_under_its_own_keys(model):
    schema = {"properties": {"town": {"type": "string"}, "years": {"type": "integer"}}}
    answer = model.ask("Write as JSON: Grace lives in Leeds and is 45 years old.", schema, max_tokens=40)
    assert answer.value == {"town": "Leeds", "years": 45}


@pytest.mark.parametrize(
    ("output", "options", "takes_others"),
    [
        (LOOSE, {}, (False, False)),
        (json.dumps(LOOSE), {}, (False, False)),
        (LOOSE, {"closed_objects": False}, (True, False)),
        (LOOSE, {"infer_types": False}, (False, True)),
        (Constraint(json=LOOSE), {}, (True, True)),
    ],
)
def test_a_plain_schema_is_closed_and_typed_unless_told_otherwise(auto, output, options, takes_others):
    constraint = Question(output, options).constraint
    found = tuple(find_refusal(auto, constraint, text) is None for text in ('{"city": "A"}', '"A"'))
    assert found == takes_others


def test_a_number_follows_the_models_own_reply(model):
    prompt = "How many legs has a spider?"
    assert model.ask(prompt, int, max_tokens=4).value == 8
    assert model.ask(prompt, int, max_tokens=4, reply_tokens=0).text != "8"


def test_only_a_turn_of_the_models_own_gets_a_free_reply(tiny, prompts_seen):
    digit = Constraint(regex="[0-9]")
    tiny.ask("Go", digit, reply_tokens=2)
    asked, cued = prompts_seen
    assert cued.startswith(asked) and cued.endswith("\n\nAnswer: ")
    tiny.ask("Go", digit, raw=True)
    assert prompts_seen[2:] == ["Go"]


@pytest.mark.slow
def test_an_answer_may_use_the_rest_of_the_context(smollm):
    weights = tiny_model("llama", vocab_size=len(smollm), max_position_embeddings=600, **GROUPED)
    with Model(weights, smollm, num_drafts=64) as model:
        forced = Constraint(regex="1" * 550)  # This tokenizer has a token for each digit.
        assert len(model.ask("Go", forced, raw=True).value) == 550
        endless = Constraint(regex="1{550}[0-9]{40,900}!")
        steered = model.ask("Go", endless, raw=True, finish_within_budget=True)
        assert steered.value.endswith("!") and len(steered.text) < 600
        cut = model.ask("Go", Constraint(regex="1" * 700), raw=True)
        assert cut.finish_reason == "length" and "context is full" in str(cut.error)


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
        (lambda model: model.choose("Hi", ["\ud800"]), "UTF-8"),
        (lambda model: model.choose("Hi", ["a"], score_choices=False), "always scores"),
        (lambda model: model.ask("Hi", Item, reply_tokens=5), "needs choices"),
        (lambda model: Model(model.model), "and its tokenizer"),
    ],
)
def test_a_wrong_call_names_its_cause(tiny, call, message):
    with pytest.raises(StructuredOutputError, match=message):
        call(tiny)
