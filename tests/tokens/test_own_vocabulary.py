"""A `Vocabulary` made from the bytes of each id. None of this needs a tokenizer's package."""

import pickle

import pytest

import reasoners
from structured_output import Constraint, Status, StructuredOutputError, StructuredOutputManager, Vocabulary
from structured_output.testing import assert_accepts
from tests.harness import allowed, feed, start

BYTES = [bytes([byte]) for byte in range(256)]
END = 256


def vocabulary(*more, **options):
    """The ids of `more` start at 257."""
    return Vocabulary([*BYTES, b"<end>", *more], eos_token_ids=[END], **options)


def test_ids_with_the_same_bytes_are_allowed_together():
    with StructuredOutputManager(vocabulary(b"a", b"ab", b"ab", b"")) as manager:
        assert allowed(manager, start(manager, Constraint(regex="abc"))) == {ord("a"), 257, 258, 259}
        for first in (258, 259):
            request = start(manager, Constraint(regex="abc"))
            assert feed(manager, request, [first, ord("c"), END])
            assert manager.text(request).answer == "abc"


def test_a_special_token_does_not_stand_in_for_text_with_its_bytes():
    with StructuredOutputManager(
        vocabulary(b"hello", b"hello", b"", special_token_ids=[258, 259])
    ) as manager:
        request = start(manager, Constraint(regex=r"hello \d"))
        assert allowed(manager, request) == {ord("h"), 257}
        assert manager.forced_tokens(request) == [257, ord(" ")]


@pytest.mark.parametrize("special", [[], [257, 258, 259, 260]])
@pytest.mark.parametrize("opener, closer", [(257, 259), (258, 260)])
def test_each_id_of_a_marker_is_that_marker(special, opener, closer):
    tokens = vocabulary(b"<think>", b"<think>", b"</think>", b"</think>", special_token_ids=special)
    assert reasoners.detect(tokens) == "deepseek_r1"
    with StructuredOutputManager(tokens, reasoner_cls=reasoners.get("auto")) as manager:
        request = start(manager, Constraint(regex="1"), prompt=b"Hi")
        assert opener in allowed(manager, request)
        assert feed(manager, request, [opener, *b"Hm", closer, *b"1", END])
        assert manager.text(request) == ("Hm", "1")


def test_the_chat_template_shows_the_family():
    tokens = vocabulary(b"</think>", b"<tool_call>", chat_template="Use <tool_call> and </tool_call>.")
    assert reasoners.detect(tokens) == "qwen3"
    assert Constraint.from_tools([], model_family=tokens) == Constraint.from_tools([], model_family="qwen3")


def test_forced_tokens_follow_encode_or_else_are_the_longest():
    for encode, expected in [(str.encode, list(b"abc")), (None, [257, ord("c")])]:
        with StructuredOutputManager(vocabulary(b"ab", encode=encode)) as manager:
            assert manager.forced_tokens(start(manager, Constraint(regex=r"abc\d"))) == expected
            assert_accepts(manager, Constraint(regex=r"abc\d"), "abc1")


@pytest.mark.parametrize("adds_space", [True, False])
def test_adds_space_lets_json_start_with_one(adds_space):
    with StructuredOutputManager(vocabulary(adds_space=adds_space)) as manager:
        assert (ord(" ") in allowed(manager, start(manager, {"type": "object"}))) is adds_space


def test_a_list_of_bytes_and_wider_logits():
    with StructuredOutputManager([*BYTES, b""], 300, eos_token_ids=[END]) as manager:
        request = start(manager, Constraint(regex="a?"))
        assert allowed(manager, request) == {ord("a"), END}
        assert manager.vocab_size == 300 and len(manager.tokenizer) == 257


def test_a_request_moves_to_a_manager_on_a_pickled_vocabulary():
    tokens = vocabulary(b"ab")
    with StructuredOutputManager(tokens) as here:
        request = start(here, Constraint(regex="abc"))
        feed(here, request, [257])
        sent = pickle.dumps((tokens, request))
    tokens, request = pickle.loads(sent)
    with StructuredOutputManager(tokens, synchronous=True) as there:
        there.grammar_init(request)
        assert feed(there, request, [ord("c"), END]) and there.status(request) is Status.FINISHED


@pytest.mark.parametrize(
    "tokens, options, problem",
    [
        (["a", "b"], {}, "token 0 is 'a', which is not bytes"),
        ([*BYTES, None], {}, "token 256 is None"),
        (dict.fromkeys(BYTES), {}, "in order, and a dict does not"),
        (5, {}, "in order"),
        (BYTES, {"eos_token_ids": []}, "eos_token_ids is empty"),
        (BYTES, {"eos_token_ids": 0}, "eos_token_ids must be a list"),
        (BYTES, {"eos_token_ids": [256]}, "eos_token_ids holds 256, outside"),
        (BYTES, {"special_token_ids": [300]}, "special_token_ids holds 300, outside"),
        (BYTES, {"encode": "utf-8"}, "encode must be a function"),
        (BYTES, {"encode": lambda text: [1, *text.encode()]}, "with no BOS"),
        (BYTES, {"encode": len}, "into a list of ids"),
        (BYTES, {"encode": str.split}, "into a list of ids"),
        (BYTES, {"chat_template": b""}, "chat_template must be a str"),
        ([text.replace(b" ", "Ġ".encode()) for text in BYTES], {}, "the bytes that it stands for"),
    ],
)
def test_a_wrong_argument_is_named(tokens, options, problem):
    with pytest.raises(StructuredOutputError, match=problem):
        Vocabulary(tokens, **{"eos_token_ids": [0], **options})


@pytest.mark.parametrize("tokenizer", ["gpt2", None, {"a": 0}])
def test_what_is_no_tokenizer_is_told_what_is(tokenizer):
    with pytest.raises(StructuredOutputError, match=r"expected a Vocabulary, or a tokenizer of .*tiktoken"):
        StructuredOutputManager(tokenizer)
