"""Custom and namespace tools, Python's functions and classes, and the keys that people have."""

import ast
import json
import random
from typing import Annotated, Literal

import lark
import pydantic
import pytest

from structured_output import Constraint, StructuredOutputError
from structured_output.constraints.tools.families import FAMILIES
from structured_output.testing import assert_accepts, assert_rejects, lint, random_outputs
from tests.constraints.tools.samples import NAMES, TOOLS, function, random_replies
from tests.constraints.tools.spelling import spelled
from tests.constraints.tools.test_replies import assert_invalid, calls_in
from tests.constraints.tools.test_streams import assert_stream_equals_parse
from tests.harness import start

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


def test_a_faulty_format_names_its_tool(auto):
    for tool in (custom("regex", "("), custom("lark", "start: missing"), custom("lark", "start: %json {}")):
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


def forecast(
    city: str, days: Annotated[int, pydantic.Field(le=7)] = 1, *, unit: Literal["C", "F"] = "C", _x=None
):
    """The weather."""


class Note(pydantic.BaseModel):
    text: str


def test_functions_and_classes_are_tools(auto):
    constraint = Constraint.from_tools([forecast, Note], model_family="qwen_3")
    for call in [
        ("forecast", {"city": "a"}),
        ("forecast", {"unit": "F", "city": "", "_x": [1]}),
        ("Note", {"text": ""}),
    ]:
        assert_accepts(auto, constraint, spelled("qwen_3", "", [call]))
        assert calls_in(constraint, spelled("qwen_3", "", [call])) == [call]
    for arguments in [
        {},
        {"city": 1},
        {"city": "", "days": 8},
        {"city": "", "unit": "K"},
        {"city": "", "y": 1},
    ]:
        assert_rejects(auto, constraint, spelled("qwen_3", "", [("forecast", arguments)]))
    named = Constraint.from_tools([forecast, Note], Note, model_family="qwen_3")
    assert_rejects(auto, named, spelled("qwen_3", "", [("forecast", {"city": "a"})]))


def test_a_function_that_cannot_be_a_tool_says_why():
    def by_position(a, /): ...
    def unknown(a: "Missing"): ...  # noqa: F821

    def in_words(a: "a temperature in C"): ...  # noqa: F722

    for tool, message in [(by_position, "passed by name"), (unknown, "Missing"), (in_words, "in_words")]:
        with pytest.raises(StructuredOutputError, match=message):
            Constraint.from_tools([tool], model_family="qwen_3")


@each_family
def test_keys_as_people_have_them(marked, family):
    keys = dict.fromkeys(["src/main.py", "filter[name]", "Send Mail", "é@b"], 1)
    named = {"type": "object", "properties": dict.fromkeys(keys, {})}  # noqa: RUF024
    # This style has named keys only.
    for schema in [named] + [{"additionalProperties": {"type": "integer"}}] * (family != "minimax_m3"):
        is_flat = FAMILIES[family].style != "python"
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


class AsPython(ast.NodeTransformer):
    def visit_Name(self, node):
        return ast.Constant(json.loads(node.id))


def test_python_reads_random_calls_as_we_do(marked):
    tools = [*TOOLS, function("any", "a", a={"type": "object"})]
    constraint = Constraint.from_tools(tools, "required", model_family="llama4_pythonic", max_whitespace=2)
    drawn = random_replies(marked, constraint, "llama4_pythonic", 12, length=30)
    for text in (*drawn, *random_outputs(marked, constraint, 12, max_tokens=80, readable=False)):
        source = text[text.index("[") : text.rindex("]") + 1]
        assert calls_in(constraint, text) == [
            (
                call.func.id,
                {each.arg: ast.literal_eval(AsPython().visit(each.value)) for each in call.keywords},
            )
            for call in ast.parse(source, mode="eval").body.elts
        ]


@pytest.mark.parametrize(
    "inside", ["text='a' count=1", "text='a', count=1 2", r"text='\q'", "'a'", "text='a']"]
)
def test_malformed_python_is_an_error(inside):
    assert_invalid(Constraint.from_tools(TOOLS, model_family="llama4_pythonic"), f"[get({inside})]")
