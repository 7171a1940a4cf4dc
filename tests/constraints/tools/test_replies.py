"""What each family may write, and how it is read back."""

import copy
import json
import os
import pickle
import random
import re
import subprocess
import sys

import jsonschema
import pydantic
import pytest
import xgrammar

import reasoners
from reasoners.families import MODEL_FAMILIES
from structured_output import Constraint, StructuredOutputError
from structured_output.backends import NAMES as BACKENDS
from structured_output.testing import assert_accepts, assert_rejects, random_outputs
from tests.constraints.tools.samples import NAMES, TOOLS, function, random_replies
from tests.constraints.tools.spelling import spelled
from tests.constraints.tools.test_streams import assert_stream_equals_parse
from tests.harness import EOS, ROOT, accepts, feed, rows, start

each_family = pytest.mark.parametrize("family", NAMES)
PING = [function("ping", ["host"], host={"type": "string"})]
HERMES = '<tool_call>\n{"name": "%s", "arguments": %s}\n</tool_call>'
QWEN = "<tool_call>\n<function=%s>\n%s</function>\n</tool_call>"
K3_END = "<|close|>response<|sep|><|close|>message<|sep|>"


def calls_in(constraint, text):
    return [(call.name, call.arguments) for call in constraint.parse(text).calls]


def assert_invalid(constraint, text, message=None):
    with pytest.raises(StructuredOutputError, match=message) as caught:
        constraint.parse(text)
    assert caught.value.kind == "invalid_output"


@pytest.mark.slow
@each_family
def test_random_calls_are_valid_and_no_part_of_one_parses(marked, family):
    constraint = Constraint.from_tools(TOOLS, "required", model_family=family, max_whitespace=2)
    assert start(marked, constraint).backend == "native"
    schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in TOOLS}
    for text in random_replies(marked, constraint, family, 1):
        calls = calls_in(constraint, text)
        assert calls
        for name, arguments in calls:
            jsonschema.validate(arguments, schemas[name] | {"additionalProperties": False})
    forced = Constraint.from_tools(PING, {"type": "tool", "name": "ping"}, model_family=family)
    [call] = random_outputs(marked, forced, max_tokens=60)
    for end in range(call.index("host") + 6):
        assert_invalid(forced, call[:end])
    none = Constraint.from_tools(PING, "none", model_family=family)
    assert_rejects(marked, none, call)
    assert_invalid(none, call)


# These have no template in `trl`, so xgrammar's built-in format is the second opinion.
@pytest.mark.parametrize(
    "family", ["cohere", "deepseek_v3_2", "deepseek_v4", "exaone", "kimi", "kimi_k3", "mimo", "minimax_m3"]
)
def test_a_call_in_xgrammars_format_is_allowed(marked, family):
    tool = function("f", "ab", a={"enum": ["x y"]}, b={"type": "array", "items": {"const": 1}, "maxItems": 1})
    tool["function"]["parameters"]["additionalProperties"] = False
    choice = {"type": "function", "function": {"name": "f"}}
    tag = xgrammar.get_model_structural_tag(family, tools=[tool], tool_choice=choice, reasoning=False)
    source = tag.model_dump_json().replace("qwen_xml", "mimo_xml").replace(r"\\d+", "7")
    [text] = random_outputs(marked, Constraint(structural_tag=source, max_whitespace=0))
    text = text.replace("invoke>\n\n", "invoke>\n")
    constraint = Constraint.from_tools([tool], model_family=family)
    assert_accepts(marked, constraint, text)
    assert calls_in(constraint, text) in ([("f", {"a": "x y", "b": items})] for items in ([], [1]))


NAMED = {"properties": {"name": {"enum": ["get", "g"]}}, "type": "object"}


@pytest.mark.engines
@pytest.mark.parametrize(("family", "answer"), [("llama", NAMED), ("glm_4_7", NAMED), ("mistral", None)])
def test_every_backend_gives_the_same_rows(managers, family, answer):
    tools = [function("get", a={"type": "boolean"}), function("get_time")]
    [text] = random_outputs(
        managers["auto"],
        Constraint.from_tools(tools, "required", model_family=family, max_whitespace=1),
        max_tokens=70,
    )
    constraint = Constraint.from_tools(tools, model_family=family, response_format=answer, max_whitespace=1)
    pair = [(manager, start(manager, constraint)) for manager in map(managers.get, BACKENDS)]
    for token in managers["auto"].tokenizer.encode(text):
        assert len({rows(*each).tobytes() for each in pair}) == 1
        if not managers["auto"].validate_tokens(pair[0][1], [token]):
            break  # Beside an answer, no text may follow a call.
        assert all(feed(*each, [token]) for each in pair)


@pytest.mark.parametrize(
    ("choice", "options", "verdicts"),
    [
        ("auto", {}, "+++-+"),
        (None, {"parallel_tool_calls": None}, "+++-+"),
        ("auto", {"parallel_tool_calls": False}, "+++--"),
        ({"type": "auto", "disable_parallel_tool_use": True}, {}, "+++--"),
        ("required", {}, "-++-+"),
        ({"type": "any"}, {}, "-++-+"),
        ("none", {}, "+----"),
        ({"type": "function", "function": {"name": "a"}}, {}, "-+---"),
        ({"type": "function", "name": "a"}, {}, "-+---"),
        (
            {"type": "allowed_tools", "mode": "auto", "tools": [{"type": "function", "name": "a"}]},
            {},
            "++--+",
        ),
        (
            {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [function("b")]}},
            {},
            "--+--",
        ),
    ],
)
def test_tool_choice(auto, choice, options, verdicts):
    constraint = Constraint.from_tools(
        [{"name": "a"}, {"name": "b"}], choice, model_family="hermes", **options
    )
    a, b, x = (HERMES % (name, "{}") for name in "abx")
    for text, verdict in zip(["Hi.", a, b, x, f"{a}\n{a}"], verdicts, strict=True):
        assert accepts(auto, constraint, text) == (verdict == "+"), text
        if verdict == "+":
            assert len(calls_in(constraint, text)) == text.count("<tool_call>")
        else:
            assert_invalid(constraint, text)


PINGED = '{"host": "a"}'


@pytest.mark.parametrize(
    ("family", "text", "content"),
    [
        ("llama", '<|python_tag|>{"name": "ping", "parameters": %s}<|eom_id|>', ""),
        ("llama", '{"type":"function","name":"ping","parameters":%s}', ""),
        ("llama4_json", '{"name": "ping", "parameters": %s}\n', ""),
        ("llama", '{\n  "type": "function",\n  "name": "ping",\n  "parameters": %s}', ""),
        ("llama", 'Wait. <|python_tag|>{"name": "ping", "parameters": %s}', "Wait."),
        ("harmony", "<|channel|>commentary to=functions.ping <|constrain|>json<|message|>%s", ""),
        (
            "harmony",
            "<|channel|>commentary<|message|>Wait.<|end|><|start|>assistant"
            " to=functions.ping<|channel|>commentary json<|message|>%s<|call|>",
            "Wait.",
        ),
        (
            "cohere",
            '<|START_TEXT|>Wait.<|END_TEXT|><cofl:tool_calls><cofl:tool_call id="0" name="ping">'
            '<cofl:value name="host" type="raw">a</cofl:value></cofl:tool_call></cofl:tool_calls>',
            "Wait.",
        ),
        (
            "minimax",
            '\n\n<minimax:tool_call>\n<invoke name="ping">\n<parameter name="host">a</parameter>\n'
            "</invoke>\n</minimax:tool_call>",
            "",
        ),
        ("qwen_3", "Before.\n" + HERMES % ("ping", "%s") + "\nAfter.", "Before.\nAfter."),
    ],
)
def test_the_models_own_spelling(marked, family, text, content):
    constraint, text = Constraint.from_tools(PING, model_family=family), text.replace("%s", PINGED)
    assert_accepts(marked, constraint, text)
    assert calls_in(constraint, text) == [("ping", {"host": "a"})]
    assert constraint.parse(text).content == content


@pytest.mark.parametrize(
    ("family", "before", "after"),
    [
        ("harmony", "<|channel|>final<|message|>", "<|return|>"),
        ("harmony", "", ""),
        ("cohere", "<|START_RESPONSE|>", "<|END_RESPONSE|>"),
        ("cohere", "", "<|END_TEXT|>"),
        ("kimi_k3", "", K3_END),
        ("llama", "", ""),
    ],
)
def test_text_comes_without_its_marks(marked, family, before, after):
    constraint = Constraint.from_tools(PING, model_family=family)
    for text in (' <a to="b"> ', '{"answer": 1}'):
        assert_accepts(marked, constraint, before + text + after)
        assert constraint.parse(before + text + after).content == text
    assert_rejects(marked, Constraint.from_tools(PING, "required", model_family=family), before + after)


@pytest.mark.parametrize("choice", ["auto", "none"])
@pytest.mark.parametrize(
    ("family", "text"),
    [
        ("qwen_3_coder", "<tool_call><function=wipe>\n</function>\n</tool_call>"),
        ("qwen_3_coder", "So <function=wipe></function>"),
        ("qwen_3", '<tool_call>{"name":"wipe","arguments":{}}</tool_call>'),
        ("llama", '{"name":"wipe","parameters":{}}'),
        ("llama", '{\n "name" : "wipe", "arguments" : {}}'),
        ("llama", '{"name": "wipe", "pa\\u0072ameters": {}}'),
        ("llama", 'So: <|python_tag|>{"name": "wipe", "parameters": {}}'),
        ("llama", '{"type":"function","name":"wipe","parameters":{}}'),
        ("llama", '{"parameters": {}, "name": "wipe"}'),
        ("llama", '{"n\\u0061me": "wipe", "parameters": {}}'),
        ("llama", "<|python_tag|>wipe.call()"),
        ("minimax", "<invoke name='wipe'></invoke>"),
        ("deepseek_v4", '<｜DSML｜invoke name="wipe"></｜DSML｜invoke>'),
        ("mistral", "[TOOL_CALLS]wipe{}"),
        ("harmony", " to=wipe<|channel|>commentary<|message|>{}"),
        ("gemma_4", "<|tool_call>:wipe{}<tool_call|>"),
        ("cohere", "<|START_ACTION|>[]"),
        ("llama4_pythonic", "[wipe()]"),
        ("llama4_pythonic", "[wipe(größe=1)]"),
        ("olmo3", "<function_calls>wipe()</function_calls>"),
        ("muse", " to=wipe<|message|>"),
        ("inkling", '<|content_invoke_tool_json|>{"name":"wipe","args":{}}'),
    ],
)
def test_no_call_passes_as_text(marked, family, text, choice):
    constraint = Constraint.from_tools(PING, choice, model_family=family)
    assert_rejects(marked, constraint, text)
    assert_invalid(constraint, text)


ORDINARY_TEXTS = [
    ("llama", 'The record is {"name": "Ada", "age": 36}.'),
    ("llama", 'Call it so: {"name": "ping", "parameters": {"host": "a"}}'),
    ("llama", 'A tool is {"type": "function"}.'),
    ("llama", '{"name": "Ada", "age": 36}'),
    ("llama", '{"name": "pings", "size": 1} is the record.'),
    ("llama", '{"type": "function", "parameters": 2}'),
    ("llama4_pythonic", 'Call it so: [ping(host="a")]'),
    ("llama4_pythonic", "[len(x) for x in xs] gives the lengths."),
    ("llama4_pythonic", "[ping](https://example.com) is a link."),
    ("llama4_pythonic", "[1, 2]"),
]


@pytest.mark.parametrize("choice", ["auto", "none"])
@pytest.mark.parametrize(("family", "text"), ORDINARY_TEXTS)
def test_text_stays_text_where_a_call_has_no_mark(marked, family, text, choice):
    constraint = Constraint.from_tools(PING, choice, model_family=family)
    reply = assert_stream_equals_parse(marked, constraint, text, random.Random(0))
    assert (reply.content, reply.calls) == (text, [])


@pytest.mark.parametrize(
    ("family", "text"), [("llama", '{"name": "ping", "args": {}}'), ("llama4_pythonic", '[ping("a")]')]
)
def test_a_reply_that_begins_by_naming_a_tool_must_call_it(marked, family, text):
    constraint = Constraint.from_tools(PING, model_family=family)
    assert_rejects(marked, constraint, text)
    assert_invalid(constraint, text)


@each_family
@pytest.mark.parametrize("is_nested", [False, True])
def test_a_repeated_key_is_an_error_that_names_it(marked, family, is_nested):
    free = {"type": "object", "additionalProperties": {"type": "integer"}}
    schema = {"properties": {"a": {"type": "array", "items": free}}} if is_nested else free
    constraint = Constraint.from_tools([{"name": "f", "parameters": schema}], model_family=family)
    counts = {"pears": 1, "figs": 2, "plums": 3}
    arguments = {"a": [counts]} if is_nested else counts
    text = spelled(family, "", [("f", arguments)])
    assert_accepts(marked, constraint, text)
    assert calls_in(constraint, text) == [("f", arguments)]
    assert_invalid(constraint, text.replace("plums", "pears"), 'repeats the key "pears"')


@pytest.mark.parametrize("family", ["qwen_3_coder", "deepseek_v4", "minimax_m3"])
@pytest.mark.parametrize("schema", [{}, {"type": ["string", "object"]}, {"type": ["array", "object"]}])
def test_a_repeated_key_is_an_error_where_the_value_has_several_types(family, schema):
    constraint = Constraint.from_tools([function("f", a=schema)], model_family=family)
    text = spelled(family, "", [("f", {"a": {"pears": 1, "plums": 2}})])
    assert_invalid(constraint, text.replace("plums", "pears"), 'repeats the key "pears"')


@pytest.mark.parametrize(
    ("schema", "value"),
    [({"type": "object"}, {"item": 1}), ({}, {"item": 1, "b": [2]}), ({}, [1]), ({}, [{"b": 1}, [2]])],
)
def test_minimax_m3_writes_free_keys_and_must_close_each_with_its_own_name(marked, schema, value):
    constraint = Constraint.from_tools([function("f", a=schema)], model_family="minimax_m3")
    text = spelled("minimax_m3", "", [("f", {"a": value})])
    reply = assert_stream_equals_parse(marked, constraint, text, random.Random(0))
    assert reply.calls[0].arguments == {"a": value}
    assert_rejects(marked, constraint, text.replace("</item>", "</other>"))


@pytest.mark.parametrize(
    ("family", "call", "good", "bad"),
    [
        ("qwen_3", HERMES % ("ping", '{"host": "%s"}'), "<\\/tool_call>", "</tool_call>"),
        ("mistral", '[TOOL_CALLS]ping[ARGS]{"host": "%s"}', "[TOOL]", "[TOOL_CALLS]"),
        ("qwen_3_5", QWEN % ("ping", "<parameter=host>\n%s\n</parameter>\n"), "</p>", "< /parameter >"),
        ("qwen_3_5", QWEN % ("ping", "<parameter=host>\n%s\n</parameter>\n"), "<f=", "<function=wipe>"),
        ("gemma_4", '<|tool_call>call:ping{host:%s<|"|>a<|"|>}<tool_call|>', "\n", "\r"),
    ],
)
def test_arguments_hold_nothing_that_a_parser_would_misread(marked, family, call, good, bad):
    constraint = Constraint.from_tools(PING, model_family=family)
    assert_accepts(marked, constraint, call % good)
    assert_rejects(marked, constraint, call % bad)


def test_mimo_keeps_the_newlines_of_a_string(auto):
    constraint = Constraint.from_tools(
        [function("f", a={"type": "string", "maxLength": 2})], model_family="mimo"
    )
    call = "<tool_call><function=f><parameter=a>%s</parameter></function></tool_call>"
    assert calls_in(constraint, call % "\nx") == [("f", {"a": "\nx"})]
    assert_rejects(auto, constraint, call % "\nx\n")


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        ({"type": "string"}, "1", "1"),
        ({"type": "string"}, "True", "True"),
        ({"type": "string"}, '"a"', '"a"'),
        ({"type": "integer"}, "1", 1),
        ({"type": ["string", "integer"]}, "1", 1),
        ({"type": ["string", "integer"], "minimum": 2}, "1", "1"),
        ({"type": ["string", "array"], "items": {"type": "null"}}, "[1]", "[1]"),
        ({"type": ["string", "null"]}, "None", None),
        ({"enum": ["1", 2]}, "1", "1"),
        ({}, '{"a": [1]}', {"a": [1]}),
    ],
)
def test_the_schema_gives_xml_its_types(schema, text, value):
    keys = "abcdefgh"
    constraint = Constraint.from_tools(
        [function("f", **dict.fromkeys(keys[: 2 if "[" in text else 8], schema))], model_family="qwen_3_5"
    )
    keys = keys[: 2 if "[" in text else 8]
    [(_, arguments)] = calls_in(
        constraint, QWEN % ("f", "".join(f"<parameter={key}>\n{text}\n</parameter>\n" for key in keys))
    )
    assert json.dumps(arguments) == json.dumps(dict.fromkeys(keys, value))


@pytest.mark.parametrize(
    ("inside", "message"),
    [
        ("<parameter=text>\na\n</parameter>\n<parameter=count>\nx\n</parameter>\n", "'get'.*count/type"),
        ("<parameter=text>\na\n</parameter>\n<parameter=more>\nx\n</parameter>\n", "no argument 'more'"),
        ("", "'text' is a required"),
        ("<parameter=text>\na", "incomplete"),
    ],
)
def test_an_invalid_call_says_why(inside, message):
    assert_invalid(Constraint.from_tools(TOOLS, model_family="qwen_3_5"), QWEN % ("get", inside), message)


def test_what_masks_cannot_enforce_is_checked_at_the_end(auto):
    tools = [function("f", a={"type": "array", "items": {"type": "integer"}, "uniqueItems": True})]
    constraint = Constraint.from_tools(tools, model_family="qwen_3")
    assert start(auto, constraint).unenforced == ["/tools/f/properties/a/uniqueItems"]
    assert_accepts(auto, constraint, HERMES % ("f", '{"a": [1, 2]}'))
    assert "uniqueItems" in assert_rejects(auto, constraint, HERMES % ("f", '{"a": [1, 1]}')).reason
    strict = Constraint.from_tools(tools, model_family="qwen_3", strict=True)
    assert "tool 'f': strict=True" in str(start(auto, strict).error)


class Person(pydantic.BaseModel):
    name: str


@each_family
def test_a_reply_is_a_call_or_an_answer_in_the_schema(marked, family):
    constraint = Constraint.from_tools(PING, model_family=family, response_format=Person)
    assert start(marked, constraint).backend == "native"
    end = K3_END if family == "kimi_k3" else ""
    assert_accepts(marked, constraint, '{"name": "ping"}' + end)
    reply = constraint.parse('{"name": "ping"}' + end)
    assert (reply.content, reply.calls, reply.parsed) == ('{"name": "ping"}', [], Person(name="ping"))
    for text in ("Hello.", '{"name": 1}'):
        assert_rejects(marked, constraint, text + end)
        assert_invalid(constraint, text + end)
    for text in random_outputs(marked, constraint, 2, seed=1, max_tokens=70):
        reply = constraint.parse(text)
        assert bool(reply.calls) != isinstance(reply.parsed, Person)


def test_an_answer_cannot_pass_for_a_call(auto):
    llama = Constraint.from_tools(PING, model_family="llama", response_format={"type": "json_object"})
    assert_rejects(auto, llama, '{"name": "wipe", "parameters": {}}')
    call = f'{{"name": "ping", "parameters": {PINGED}}}'
    for text, count in [(f"{call}; {call}", 2), (f'{{"a": {call}}}', 0)]:
        assert_accepts(auto, llama, text)
        assert len(llama.parse(text).calls) == count
    hermes = Constraint.from_tools(PING, model_family="hermes", response_format={"type": "json_object"})
    assert_rejects(auto, hermes, '{"a": "<tool_call>"}')
    assert_rejects(auto, hermes, '{"<tool_call>": 1}')


def test_every_name_of_a_family_gives_the_same_reasoner(gpt2):
    for family in (family for family in MODEL_FAMILIES if family.calls):
        names = family.names[0], family.calls
        ours, theirs = (reasoners.get(name)(tokenizer=gpt2).format for name in names)
        assert (ours.start, ours.end) == (theirs.start, theirs.end)
    assert (
        len({Constraint.from_tools(PING, model_family=name) for name in ("qwen3", "qwen_3", "Hermes")}) == 1
    )


def test_no_two_calls_share_an_id_however_often_a_constraint_is_used(auto):
    constraint, text = Constraint.from_tools(PING, model_family="hermes"), HERMES % ("ping", PINGED) * 2
    copies = [constraint, copy.deepcopy(constraint), pickle.loads(pickle.dumps(constraint))]
    ids = [call.id for each in copies * 20 for call in each.parse(text).calls]
    for _ in range(2):
        request = start(auto, constraint)
        stream = auto.stream(request)
        assert feed(auto, request, text[:-30])
        [first] = stream.parse(partial=True).calls  # Before the stream has given it.
        assert feed(auto, request, [*auto.tokenizer.encode(text[-30:]), EOS])
        streamed = [piece.id for piece in stream.read().calls]
        assert streamed[0] == first.id
        assert streamed == [each["id"] for each in stream.parse().message()["tool_calls"]]
        ids += streamed
    assert len(set(ids)) == len(ids) == 124
    assert all(re.fullmatch("[A-Za-z0-9]{9}", each) for each in ids)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_worker_makes_other_ids():
    code = """if True:
        import os
        from structured_output.replies.call_ids import CallIds
        child = os.fork()
        os.write(1, f"{CallIds().at(0)} ".encode())
        os.waitpid(child, 0) if child else os._exit(0)
    """
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True, cwd=ROOT).stdout
    assert len(set(printed.split())) == 2


@pytest.mark.parametrize(
    ("family", "call", "written"),
    [
        ("mistral", "[TOOL_CALLS]ping[CALL_ID]a1b2c3d4E[ARGS]%s", "a1b2c3d4E"),
        (
            "kimi",
            "<|tool_call_begin|>functions.ping:7<|tool_call_argument_begin|>%s<|tool_call_end|>",
            "functions.ping:7",
        ),
    ],
)
def test_an_id_that_the_model_wrote_is_kept_once(marked, family, call, written):
    text = call % PINGED * 2
    text = f"<|tool_calls_section_begin|>{text}<|tool_calls_section_end|>" if family == "kimi" else text
    constraint = Constraint.from_tools(PING, model_family=family)
    assert_accepts(marked, constraint, text)
    first, second = constraint.parse(text).calls
    assert first.id == written != second.id
