"""Tokenizers, stop tokens, special tokens and allowed ids."""

import json

import jsonschema
import pytest
from transformers import AutoTokenizer

from structured_output import Constraint, Status, StructuredOutputError, StructuredOutputManager
from structured_output.testing import random_outputs
from tests.harness import EOS, PERSON, allowed, feed, ids_in, rows, start

IM_START, IM_END, REPO_NAME = 1, 2, 3


@pytest.fixture(scope="module")
def chat(smollm, backend):
    with StructuredOutputManager(smollm, 49152 + 100, backend, eos_token_ids=[0]) as manager:
        yield manager


@pytest.mark.engines
def test_every_stop_id_is_allowed_exactly_at_the_end(chat, smollm):
    [period] = smollm.encode(".")
    stops = {0, IM_END, period}
    for stop in stops:
        request = start(chat, Constraint(regex=r"a[.b]c"), stop_token_ids=[period])
        feed(chat, request, "a")
        assert not stops & allowed(chat, request)
        feed(chat, request, "bc")
        assert allowed(chat, request) == stops
        assert feed(chat, request, [stop])
        assert chat.status(request) is Status.FINISHED
    other = start(chat, Constraint(regex=r"a[.b]c"))
    feed(chat, other, "a")
    assert period in allowed(chat, other)


@pytest.mark.parametrize(
    "constraint",
    [Constraint(json={"type": "string"}), Constraint(regex=".*x"), Constraint(grammar="start: /.*x/")],
)
def test_special_and_padding_tokens_are_not_text(chat, smollm, constraint):
    request = start(chat, constraint)
    feed(chat, request, '"')
    assert rows(chat, request).shape == (1, 1540)
    assert set(range(17, 49152)) > allowed(chat, request) > set(smollm.encode("<|a"))
    assert chat.validate_tokens(request, [IM_START]) == chat.validate_tokens(request, [49160]) == []


@pytest.mark.parametrize(
    "constraint",
    [
        Constraint(grammar='start: <|im_start|> "1!"'),
        Constraint(grammar='start: <[1]> "1!"'),
        Constraint(
            structural_tag={
                "triggers": ["<|im_start|>"],
                "structures": [{"begin": "<|im_start|>", "schema": {"const": 1}, "end": "!"}],
            }
        ),
    ],
)
def test_a_grammar_may_name_a_special_token(chat, smollm, constraint):
    request = start(chat, constraint)
    assert IM_START in allowed(chat, request)
    assert REPO_NAME not in allowed(chat, request)
    feed(chat, request, [IM_START])
    assert allowed(chat, request) == set(smollm.encode("1"))
    assert feed(chat, request, [*smollm.encode("1!"), IM_END])


def test_a_stop_token_that_ends_a_tag_completes_it(chat):
    format = {
        "type": "tag",
        "begin": "a",
        "content": {"type": "const_string", "value": "b"},
        "end": "<|im_end|>",
    }
    request = start(chat, Constraint(structural_tag={"format": format}))
    assert IM_END not in allowed(chat, request)
    feed(chat, request, "ab")
    assert allowed(chat, request) & {0, IM_END} == {IM_END}
    assert feed(chat, request, [IM_END])
    assert chat.status(request) is Status.FINISHED


@pytest.mark.engines
def test_byte_fallback_sentencepiece(sentencepiece, backend):
    with StructuredOutputManager(sentencepiece, backend=backend) as manager:
        request, text = start(manager, PERSON), '{"name": "鱻 🦩", "age": 3}'
        tokens = sentencepiece.encode(text, add_special_tokens=False)
        assert any(name.startswith("<0x") for name in sentencepiece.convert_ids_to_tokens(tokens))
        for token in (*tokens, sentencepiece.eos_token_id):
            assert token in allowed(manager, request)
            assert not {sentencepiece.bos_token_id, sentencepiece.unk_token_id} & allowed(manager, request)
            feed(manager, request, [token])
        assert manager.text(request).answer == text
        for output in random_outputs(manager, request.constraint, 5, max_tokens=40, readable=False):
            jsonschema.validate(json.loads(output), PERSON)


@pytest.mark.parametrize("name", ["google-t5/t5-small", "google-bert/bert-base-uncased"])
def test_a_tokenizer_that_cannot_work_is_refused(name, backend):
    with pytest.raises(StructuredOutputError, match="byte for byte"):
        StructuredOutputManager(AutoTokenizer.from_pretrained(name), backend=backend)


def test_logits_narrower_than_the_tokenizer_are_refused(gpt2):
    with pytest.raises(StructuredOutputError, match="vocab_size"):
        StructuredOutputManager(gpt2, 1000)


def test_allowed_ids_alone(manager):
    request = start(manager, allowed_token_ids=[5, 7, EOS])
    assert [ids_in(row) for row in rows(manager, request, [5, 6, 7])] == [{5, 7, EOS}] * 4
    assert manager.validate_tokens(request, [5, 7, 6, 5]) == [5, 7]
    assert feed(manager, request, [7, EOS])
    assert manager.status(request) is Status.FINISHED


def test_allowed_ids_meet_the_grammar_and_touch_no_other_request(manager, gpt2):
    digits = Constraint(regex="[0-9]+")
    before = rows(manager, start(manager, digits), gpt2.encode("1"))
    one, two, letter = (gpt2.encode(text)[0] for text in "12a")
    request = start(manager, digits, allowed_token_ids=[one, letter, EOS])
    assert [ids_in(row) for row in rows(manager, request, [one, two])] == [{one}, {one, EOS}, {one, EOS}]
    assert manager.validate_tokens(request, [one, two]) == [one]
    manager.release(request)
    assert (rows(manager, start(manager, digits), [one]) == before).all()


def test_an_empty_row_after_a_draft_fails_only_once_the_draft_is_taken(manager, gpt2):
    [letter] = gpt2.encode("a")
    request = start(manager, Constraint(regex="ab"), allowed_token_ids=[letter])
    assert [ids_in(row) for row in rows(manager, request, [letter])] == [{letter}, {EOS}]
    assert manager.status(request) is Status.READY
    feed(manager, request, [letter])
    assert manager.masks([request]).failed == ["r"]
