"""Custom and namespace tools, and the keys that people have."""

import random

import lark
import pytest
from llguidance import LLMatcher, LLTokenizer

from structured_output import Constraint
from structured_output.asking.prompts import tools_of
from structured_output.constraints.grammars.lark_stops import without_stops
from structured_output.constraints.tools.known_formats import CALL_FORMATS
from structured_output.testing import assert_accepts, assert_rejects, lint, random_outputs
from tests.constraints.tools.samples import NAMES, function
from tests.constraints.tools.spelling import spelled
from tests.constraints.tools.test_replies import assert_invalid, calls_in
from tests.constraints.tools.test_streams import assert_stream_equals_parse
from tests.harness import EOS, start

each_family = pytest.mark.parametrize("family", NAMES)
PATCH = r"""
start: "begin\n" line+ "end"
line: ("+" | "-") /[^\n]+/? "\n"
"""
NESTED = r"""
start: item
item: "(" item ")" | /["'\\a-c]+/
"""


def custom(syntax, definition):
    return {
        "type": "custom",
        "name": "f",
        "format": {"type": "grammar", "syntax": syntax, "definition": definition},
    }


@each_family
@pytest.mark.parametrize(
    ("tool", "good", "bad"),
    [
        ({"type": "custom", "custom": {"name": "f"}}, 'any "text"\n', None),
        (custom("regex", r'\d+ "[a-z]+"'), '12 "ab"', "12 ab"),
        (custom("lark", PATCH), "begin\n+é \"a\" 'b' \\\n-\nend", "begin\n*a\nend"),
        (custom("lark", NESTED), "((\"a'\\))", "((a)"),
    ],
    ids=["text", "regex", "regular", "recursive"],
)
def test_a_custom_tool_takes_one_input_in_its_format(marked, family, tool, good, bad):
    constraint = Constraint.from_tools([tool], {"type": "custom", "name": "f"}, model_family=family)
    text = spelled(family, "", [("f", {"input": good})])
    reply = assert_stream_equals_parse(marked, constraint, text, random.Random(0))
    assert reply.calls[0].arguments == {"input": good}
    for arguments in [{}, {"input": good, "more": 1}] + [{"input": bad}] * bool(bad):
        assert_rejects(marked, constraint, spelled(family, "", [("f", arguments)]))
        assert_invalid(constraint, spelled(family, "", [("f", arguments)]))


@pytest.mark.engines
def test_every_backend_takes_a_format(manager):
    constraint = Constraint.from_tools([custom("lark", NESTED)], "required", model_family="qwen_3_coder")
    [text] = random_outputs(manager, constraint, 1, max_tokens=60)
    assert lark.Lark(NESTED).parse(constraint.parse(text).calls[0].arguments["input"])


@pytest.mark.parametrize("family", ["qwen_3", "qwen_3_coder", "gemma_4", "lfm2"])
@pytest.mark.parametrize("grammar", [PATCH, NESTED], ids=["regular", "recursive"])
def test_lark_parses_random_inputs(manager, family, grammar):
    constraint = Constraint.from_tools([custom("lark", grammar)], "required", model_family=family)
    for text in random_outputs(manager, constraint, 2, max_tokens=80):
        assert lark.Lark(grammar).parse(constraint.parse(text).calls[0].arguments["input"])


@pytest.mark.parametrize(
    ("family", "mark"),
    [
        ("glm_4_7", "</arg_value>"),
        ("qwen_3", "</tool_call>"),
        ("lfm2", "<|tool_call_end|>"),
        ("qwen_3_coder", "</function>"),
        ("qwen_3_coder", "\n</parameter>\n<parameter=input>\n"),
    ],
)
def test_an_input_cannot_hold_a_mark_that_ends_it(auto, family, mark):
    for definition, unenforced in [("start: /.+/s", []), ('start: /./s start | "!"', ["/tools/f/format"])]:
        constraint = Constraint.from_tools([custom("lark", definition)], model_family=family)
        assert start(auto, constraint).unenforced == unenforced
        assert_accepts(auto, constraint, spelled(family, "", [("f", {"input": "a!"})]))
        assert_rejects(auto, constraint, spelled(family, "", [("f", {"input": f"a{mark}b!"})]))


# Each with whether masks hold it, and texts to try. llguidance says which of them fit.
DIALECT = [
    ('start: "ext " D{2,4}\nD: /[0-9]/', True, ["ext 2", "ext 20", "ext 2045", "ext 20451"]),
    ('start: ("a" | "b"){2,} "c"{,1} "D"i{2}', True, ["abdd", "adD", "abbacDd", "abccdd", "abd"]),
    ('start: first-part{1,} "{2}"\nfirst-part: A-Z\nA-Z: "a".."c"{2,}', True, ["ab{2}", "a{2}", "ab"]),
    ('%llguidance {}\nstart: word\nword[capture="a]b"]: /[a-z]+/ # a {1} note', True, ["ab", "a1"]),
    ('start: head /[0-9]/\nhead[lazy]: /(.|\\n)*/ "::"', True, ['a "b"\n::1', "a::b::1", "a1"]),
    ('start: head "!"\nhead[suffix=";"]: /.*/', True, ["a;!", "a;b;!", "a!"]),
    ('start: head ";" "!"\nhead[stop=";"]: /.*/', True, ["a;!", "a;;!"]),
    (
        'start: "put " %json {\n"type": "object", "properties": {"a-b": {"type": "string"}},'
        ' "required": ["a-b"]\n}',
        True,
        ['put {"a-b": "x\\n"}', "put {}", 'put {"a-b": 1}'],
    ),
    ('start: "at" N{2} %json {"type": "array"}\nN: /[0-9]/\n%ignore " "', True, ["at 1 2[1]", "at 1[1]"]),
    ("start: WORD\nWORD: /[a-z]+/ & ~/if|else/", False, ["iffy", "if", "A"]),
    ('start: S\nS: %regex {"substring_words": "one two three"}', False, ["two three", "one three"]),
]


def llguidance_takes(grammar, text):
    matcher = LLMatcher(LLTokenizer("byte"), LLMatcher.grammar_from_lark(without_stops(grammar)), log_level=0)
    assert not matcher.is_error()
    return matcher.consume_tokens(list(text.encode())) and matcher.is_accepting()


@pytest.mark.parametrize("family", ["qwen_3", "qwen_3_coder", "gemma_4", "lfm2"])
@pytest.mark.parametrize(("grammar", "is_masked", "texts"), DIALECT, ids=range(len(DIALECT)))
def test_a_format_in_llguidances_dialect(marked, family, grammar, is_masked, texts):
    constraint = Constraint.from_tools([custom("lark", grammar)], model_family=family)
    verdicts = [llguidance_takes(grammar, text) for text in texts]
    assert set(verdicts) == {True, False}
    for text, fits in zip(texts, verdicts, strict=True):
        reply = spelled(family, "", [("f", {"input": text})])
        if fits:
            assert_accepts(marked, constraint, reply)
            assert calls_in(constraint, reply) == [("f", {"input": text})]
        else:
            tokens = [*marked.tokenizer.encode(reply), EOS]
            assert (marked.validate_tokens(start(marked, constraint), tokens) != tokens) == is_masked
            assert_rejects(marked, constraint, reply)
            assert_invalid(constraint, reply, "breaks its format")


def test_a_special_token_in_a_format_is_its_text(auto):
    constraint = Constraint.from_tools([custom("lark", 'start: <|go|> "a"')], model_family="qwen_3")
    assert_accepts(auto, constraint, spelled("qwen_3", "", [("f", {"input": "<|go|>a"})]))
    assert_rejects(auto, constraint, spelled("qwen_3", "", [("f", {"input": "a"})]))


def test_the_model_is_shown_the_format():
    [shown] = tools_of(Constraint.from_tools([custom("lark", PATCH)], model_family="qwen_3"))
    assert PATCH in shown["function"]["description"]


def test_a_faulty_format_names_its_tool(auto):
    grammars = [
        "start: missing",
        "start: missing{2}",
        "start: <[7]>",
        "start[max_tokens=2]: /a+/",
        "start: (",
    ]
    for tool in [custom("regex", "("), *(custom("lark", each) for each in grammars)]:
        assert "tool 'f'" in str(start(auto, Constraint.from_tools([tool], model_family="qwen_3")).error)


def test_chat_completions_nests_the_grammar():
    grammar = {"type": "grammar", "grammar": {"syntax": "regex", "definition": "a"}}
    nested, flat = {"type": "custom", "custom": {"name": "f", "format": grammar}}, custom("regex", "a")
    assert len({Constraint.from_tools([each], model_family="qwen_3") for each in (nested, flat)}) == 1


def test_a_namespace_is_part_of_its_tools_names(auto):
    tools = [
        {
            "type": "namespace",
            "name": "crm",
            "tools": [{"type": "function", "name": "find"}, custom("regex", "a")],
        }
    ]
    find, other = (spelled("qwen_3", "", [call]) for call in [("crm__find", {}), ("crm__f", {"input": "a"})])
    constraint = Constraint.from_tools(tools, model_family="qwen_3")
    assert calls_in(constraint, find + other) == [("crm__find", {}), ("crm__f", {"input": "a"})]
    assert_rejects(auto, constraint, spelled("qwen_3", "", [("find", {})]))
    one = Constraint.from_tools(
        tools, {"type": "function", "name": "find", "namespace": "crm"}, model_family="qwen_3"
    )
    assert_accepts(auto, one, find)
    assert_rejects(auto, one, other)


def test_gpt_oss_browses_and_runs_python(marked):
    tools = [{"type": "web_search"}, {"type": "code_interpreter", "container": {"type": "auto"}}]
    constraint, head = Constraint.from_tools(tools, model_family="harmony"), "<|channel|>analysis to="
    for text, call in [
        ('browser.open code<|message|>{"id": 3}<|call|>', ("browser.open", {"id": 3})),
        ('python code<|message|>print("a")\n<|call|>', ("python", {"code": 'print("a")\n'})),
        ("python<|message|>1 < 2", ("python", {"code": "1 < 2"})),
    ]:
        assert_stream_equals_parse(marked, constraint, head + text, random.Random(0))
        assert calls_in(constraint, head + text) == [call]
    assert_rejects(marked, constraint, head + "browser.find code<|message|>{}<|call|>")
    only = Constraint.from_tools(tools, {"type": "code_interpreter"}, model_family="harmony")
    assert_rejects(marked, only, head + "browser.open code<|message|>{}<|call|>")


@each_family
def test_keys_as_people_have_them(marked, family):
    keys = dict.fromkeys(["src/main.py", "filter[name]", "Send Mail", "é@b"], 1)
    named = {"type": "object", "properties": dict.fromkeys(keys, {})}  # noqa: RUF024
    for schema in [named, {"additionalProperties": {"type": "integer"}}]:
        is_flat = CALL_FORMATS[family].style != "python"
        for parameters, arguments in [({"properties": {"a": schema}}, {"a": keys})] + [
            (schema, keys)
        ] * is_flat:
            constraint = Constraint.from_tools([{"name": "f", "parameters": parameters}], model_family=family)
            text = spelled(family, "", [("f", arguments)])
            assert (
                assert_stream_equals_parse(marked, constraint, text, random.Random(0)).calls[0].arguments
                == arguments
            )


@pytest.mark.parametrize(("family", "key"), [("gemma_4", "a:b"), ("qwen_3_coder", "a>b"), ("olmo3", "a-b")])
def test_an_optional_key_that_cannot_be_written_is_left_out_and_reported(auto, family, key):
    pointer, properties = f"/tools/f/properties/{key}", {key: {"type": "null"}, "ok": {"type": "null"}}
    constraint = Constraint.from_tools([function("f", **properties)], model_family=family)
    assert_accepts(auto, constraint, spelled(family, "", [("f", {"ok": None})]))
    assert_rejects(auto, constraint, spelled(family, "", [("f", {key: None})]))
    assert start(auto, constraint).unenforced == [pointer]
    assert lint(constraint) == [f"{pointer}: {family} cannot write this key, so it is left out"]
    required = Constraint.from_tools([function("f", [key], **properties)], model_family=family)
    assert f"cannot write the key {key!r}" in str(start(auto, required).error)
