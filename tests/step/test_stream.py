"""A stream adds up to what `parse` and `manager.text` give, however the text is split into tokens."""

import json
import random
from itertools import pairwise

import pytest

import reasoners
from structured_output import Constraint, Request, Status, StructuredOutputError, StructuredOutputManager
from tests.harness import EOS, PERSON, feed, start
from tests.step.reasoning.families import FAMILIES


def randomly_split(tokenizer, text, rng):
    cuts = sorted(rng.sample(range(len(text) + 1), len(text) // 3))
    return [token for a, b in pairwise([0, *cuts, len(text)]) for token in tokenizer.encode(text[a:b])]


def read_along(manager, request, tokens):
    """A delta for each token."""
    stream, deltas = manager.stream(request), []
    for token in tokens:
        assert feed(manager, request, [token]), request.error
        deltas.append(stream.read())
    assert not stream.read()
    return deltas


def joined(deltas):
    return "".join(delta.reasoning for delta in deltas), "".join(delta.content for delta in deltas)


@pytest.fixture(scope="module")
def thinking(gpt2):
    with StructuredOutputManager(gpt2, synchronous=True) as manager:
        yield manager


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)
@pytest.mark.parametrize("constraint", [None, Constraint(json=PERSON)], ids=["free", "json"])
def test_reasoning_and_answer_come_without_marks_or_half_characters(thinking, family, constraint):
    thinking.reasoner_cls, rng = reasoners.get(family.name), random.Random(family.name)
    thought, answer = f"é😀 a < b,\n\n {family.end[:3]} so", '{"name": "Zoë 😀", "age": 3}'
    text = f"{family.start}\n{thought} \n{family.end}\n\n{answer}"
    for _ in range(3):
        request = start(thinking, constraint, prompt=thinking.tokenizer.encode(family.prompt()))
        deltas = read_along(thinking, request, [*randomly_split(thinking.tokenizer, text, rng), EOS])
        assert joined(deltas) == thinking.text(request) == (thought, answer)
        assert sum(bool(delta.reasoning) for delta in deltas) > 4
        assert sum(bool(delta.content) for delta in deltas) > 4


@pytest.mark.parametrize(
    ("constraint", "text"),
    [
        (Constraint(regex=r"\s*\S+ "), "\n né "),
        (Constraint(choice=["a😀", "a"]), "a😀"),
        (Constraint(grammar='root ::= "(" root ")" | "é"'), "((é))"),
    ],
)
def test_a_plain_constraint_streams_as_content(manager, constraint, text):
    request = start(manager, constraint)
    assert joined(read_along(manager, request, [*manager.tokenizer.encode(text), EOS])) == ("", text)


def test_sentencepiece_loses_its_first_space_once(sentencepiece):
    with StructuredOutputManager(sentencepiece, synchronous=True) as manager:
        request = start(manager, {"type": "array"})
        tokens = sentencepiece.encode('[ "a b", 1]', add_special_tokens=False)
        assert joined(read_along(manager, request, tokens)) == ("", '[ "a b", 1]')


def test_a_late_stream_starts_at_the_beginning(auto):
    request = start(auto, PERSON)
    assert feed(auto, request, '{"name": "A')
    assert auto.stream(request).read().content == '{"name": "A'


def test_it_may_be_read_while_the_request_compiles_and_after_it_fails(auto):
    request = Request("r", [1], Constraint(json={"type": 1}))
    with pytest.raises(StructuredOutputError, match="grammar_init"):
        auto.stream(request)
    auto.grammar_init(request)
    stream = auto.stream(request)
    assert not stream.read()
    assert auto.wait(request) is Status.FAILED
    assert not stream.read()


def test_a_refused_token_is_not_shown_and_can_be_taken_back(auto):
    request = start(auto, {"type": "integer"})
    stream = auto.stream(request)
    assert not feed(auto, request, [*auto.tokenizer.encode("1"), *auto.tokenizer.encode("x")])
    assert stream.read().content == "1"
    auto.rollback(request, 1)
    assert feed(auto, request, "2")
    assert stream.read().content == "2"


@pytest.mark.parametrize("constraint", [None, {"type": "integer"}])
def test_a_rollback_of_what_was_read_is_an_error(auto, constraint):
    request = start(auto, constraint)
    stream = auto.stream(request)
    assert feed(auto, request, "1")
    assert stream.read().content == "1"
    auto.rollback(request, 1)
    assert feed(auto, request, "1")
    assert not stream.read()
    auto.rollback(request, 1)
    assert feed(auto, request, "2")
    with pytest.raises(StructuredOutputError, match="rolled back"):
        stream.read()


def test_the_lower_layer_streams_too(auto):
    request = start(auto, PERSON)
    stream, text, pieces = auto.stream(request), json.dumps({"name": "Al", "age": 3}), []
    for token in auto.tokenizer.encode(text):
        request.append_output_token_ids(token)
        assert request.structured_output_request.grammar.accept_tokens("r", [token])
        pieces.append(stream.read().content)
    assert "".join(pieces) == text
    assert all(pieces)


def test_json_that_is_constrained_from_the_first_token_is_no_reasoning(thinking):
    thinking.reasoner_cls, text = reasoners.get("qwen3"), '{"name": "A", "age": 1}'
    request = start(thinking, PERSON, prompt=thinking.tokenizer.encode("<think>\n"), constrain_reasoning=True)
    assert joined(read_along(thinking, request, [*thinking.tokenizer.encode(text), EOS])) == ("", text)
