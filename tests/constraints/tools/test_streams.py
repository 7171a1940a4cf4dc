"""A reply while it is written: its stream, and `parse` with `partial=True`."""

import json
import random

import jsonschema
import pytest

import reasoners
from structured_output import Constraint, Status, StructuredOutputManager
from structured_output.constraints.tools.known_formats import CALL_FORMATS
from structured_output.testing import random_outputs
from tests.constraints.tools.samples import NAMES, TOOLS, TYPES, function, random_replies
from tests.constraints.tools.spelling import spelled
from tests.harness import EOS, PERSON, feed, start
from tests.random_schemas import random_schema, random_value
from tests.step.test_stream import joined, randomly_split, read_along

each_family = pytest.mark.parametrize("family", NAMES)
TEXT = {"type": "string"}
# In a style that does not say types, most of these texts have several readings.
AMBIGUOUS = function(
    "mix",
    ["text"],
    text={"type": ["string", "number", "null"]},
    note={},
    tags={"anyOf": [TEXT | {"maxLength": 4}, TYPES["tags"]]},
    place={
        "anyOf": [
            {"properties": {"x": kind, "item": kind}, "type": "object"} for kind in (TEXT, TYPES["count"])
        ]
    },
)


def calls_in(deltas):
    calls = []
    for piece in (piece for delta in deltas for piece in delta.calls):
        if piece.index == len(calls):
            calls.append([piece.id, piece.name, ""])
        else:
            assert (piece.index, piece.id, piece.name) == (len(calls) - 1, None, None)
        calls[-1][2] += piece.arguments
    return calls


def assert_stream_equals_parse(manager, constraint, text, rng):
    reply, request = constraint.parse(text), start(manager, constraint)
    stream, deltas = manager.stream(request), []
    for token in [*randomly_split(manager.tokenizer, text, rng), EOS]:
        assert feed(manager, request, [token]), (text, request.error)
        deltas.append(stream.read())
    assert manager.status(request) is Status.FINISHED
    assert joined(deltas) == ("", reply.content), text
    streamed = [(id, name, repr(json.loads(arguments))) for id, name, arguments in calls_in(deltas)]
    whole = stream.parse()
    assert whole == reply
    assert streamed == [(call.id, call.name, repr(call.arguments)) for call in whole.calls], text
    assert len({call.id for call in reply.calls}) == len(reply.calls)
    return reply


@each_family
def test_random_replies_stream_as_they_parse_and_every_prefix_parses(marked, family):
    rng, tools = random.Random(family), [*TOOLS, AMBIGUOUS]
    schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in tools}
    mix = {"type": "function", "name": "mix"}
    for choice, answer in [("auto", None), ("auto", PERSON), ("required", None), (mix, None)]:
        constraint = Constraint.from_tools(
            tools, choice, model_family=family, response_format=answer, max_whitespace=2
        )
        drawn = random_replies(marked, constraint, family, 1, length=25)
        for text in (*drawn, *random_outputs(marked, constraint, 1, max_tokens=90)):
            reply = assert_stream_equals_parse(marked, constraint, text, rng)
            for call in reply.calls:
                jsonschema.validate(call.arguments, schemas[call.name])
            for end in range(len(text) + 1):
                so_far = constraint.parse(text[:end], partial=True)
                assert reply.content.startswith(so_far.content), text[:end]
                assert so_far.calls == reply.calls[: len(so_far.calls)], text[:end]


@each_family
def test_a_cut_loses_only_the_call_that_it_falls_in(marked, family):
    constraint = Constraint.from_tools(TOOLS, model_family=family)
    content = "Wait." if CALL_FORMATS[family].before_calls else ""
    first = {"text": "a 'b' \"c\"\n", "tags": ["1"], "place": {"x": 1}}
    text = spelled(family, content, [("get", first), ("get", {"text": "cut here"})])
    assert_stream_equals_parse(marked, constraint, text, random.Random(0))
    reply = constraint.parse(text[: text.index(" here")], partial=True)
    assert (reply.content, [(call.name, call.arguments) for call in reply.calls]) == (
        content,
        [("get", first)],
    )


@each_family
@pytest.mark.parametrize("schema", [TEXT, {"type": ["string", "null", "array"]}, {}, {"type": "array"}])
def test_a_long_string_streams_while_it_is_written(marked, family, schema):
    constraint = Constraint.from_tools([function("f", a=schema)], model_family=family)
    words = "[so on " + "and on " * 20
    text = spelled(
        family, "", [("f", {"a": [words + "END"] if schema == {"type": "array"} else words + "END"})]
    )
    request = start(marked, constraint)
    deltas = read_along(marked, request, marked.tokenizer.encode(text[: text.index("END")]))
    [(_, name, arguments)] = calls_in(deltas)
    assert name == "f"
    assert arguments.rstrip().endswith(words.rstrip())
    assert max(len(piece.arguments) for delta in deltas for piece in delta.calls) < 20


@pytest.mark.parametrize("family", ["qwen_3_coder", "glm_4_7", "minimax_m3"])
@pytest.mark.parametrize("kind", ["text", "count"])
def test_arguments_wait_for_the_one_that_gives_their_types(marked, family, kind):
    keys = "abcdefg"
    options = [
        {"properties": {"as": {"const": name}, **dict.fromkeys(keys, TYPES[name])}, "required": ["as"]}
        for name in ("text", "count")
    ]
    constraint = Constraint.from_tools([{"name": "f", "parameters": {"oneOf": options}}], model_family=family)
    arguments = dict.fromkeys(keys, "1" if kind == "text" else 1) | {"as": kind}
    reply = assert_stream_equals_parse(
        marked, constraint, spelled(family, "", [("f", arguments)]), random.Random(0)
    )
    assert reply.calls[0].arguments == arguments


def test_a_reply_after_reasoning(marked, monkeypatch):
    monkeypatch.setattr(marked, "reasoner_cls", reasoners.get("qwen3"))
    request = start(marked, Constraint.from_tools(TOOLS, model_family="qwen3"))
    text = "<think>\nHm.\n</think>\n\n" + spelled("qwen_3", "Wait.\n", [("get_time", {})]) + "\nDone. "
    deltas = read_along(marked, request, [*marked.tokenizer.encode(text), EOS])
    assert joined(deltas) == ("Hm.", "Wait.\nDone.")
    assert [call[1:] for call in calls_in(deltas)] == [["get_time", "{}"]]


def test_what_only_looks_like_a_mark_comes_at_the_end(auto):
    request = start(auto, Constraint.from_tools(TOOLS, model_family="qwen3"))
    stream = auto.stream(request)
    assert feed(auto, request, "a <tool_")
    assert stream.read().content == "a"
    assert auto.finish(request)
    assert stream.read().content == " <tool_"


def assert_what_finishes_parses(manager, family, seed):
    """The schema and the values are random. Says how many replies finished."""
    rng, finished = random.Random(seed), 0
    inner = {"anyOf": [random_schema(rng), random_schema(rng, 1)]}
    schema = rng.choice([inner, {"properties": {"a": inner, "b": random_schema(rng, 1)}}])
    constraint = Constraint.from_tools([{"name": "f", "parameters": schema}], model_family=family)
    first = start(manager, constraint)
    for _ in range(30 if first.error is None else 0):
        arguments = {key: random_value(rng) for key in rng.sample("ab", rng.randint(1, 2))}
        text, request = spelled(family, "", [("f", arguments)]), manager.fork(first, "twin")
        if feed(manager, request, [*manager.tokenizer.encode(text), EOS]):
            [call] = assert_stream_equals_parse(manager, constraint, text, rng).calls
            jsonschema.validate(call.arguments, schema)
            finished += 1
    return finished


@pytest.mark.parametrize("family", ["qwen_3_coder", "minimax_m3", "cohere"])
def test_what_finishes_under_a_random_schema_parses_to_a_valid_value(marked, family):
    assert sum(assert_what_finishes_parses(marked, family, seed) for seed in range(4)) > 15


@pytest.mark.parametrize(
    ("family", "mark"), [("qwen_3", "</tool_call>"), ("lfm2", "<|tool_call_end|>"), ("harmony", "<|call|>")]
)
def test_a_reply_parses_when_its_last_mark_is_a_stop_token(marked, family, mark):
    constraint = Constraint.from_tools(TOOLS, model_family=family)
    request = start(marked, constraint, stop_token_ids=marked.tokenizer.encode(mark))
    text = spelled(family, "", [("get_time", {})]).removesuffix(mark) + mark
    assert len(calls_in(read_along(marked, request, marked.tokenizer.encode(text)))) == 1
    assert marked.status(request) is Status.FINISHED
    assert len(constraint.parse(marked.text(request).answer).calls) == 1


@pytest.mark.parametrize("family", ["mistral", "llama"])
def test_an_answer_may_start_with_sentencepieces_space(sentencepiece, family):
    constraint = Constraint.from_tools(TOOLS, model_family=family, response_format=PERSON)
    with StructuredOutputManager(sentencepiece, synchronous=True) as manager:
        request, text = start(manager, constraint), '{"name": "Al", "age": 3}'
        tokens = [*sentencepiece.encode(text, add_special_tokens=False), sentencepiece.eos_token_id]
        assert joined(read_along(manager, request, tokens)) == ("", text)
        assert constraint.parse(manager.text(request).answer).parsed == json.loads(text)
