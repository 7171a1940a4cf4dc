"""What the masks allow means the same to vLLM's parsers as to ours. docs/vllm.md lists the exceptions."""

import ast
import itertools
import json
import re
from functools import cache

import pytest

pytest.importorskip("vllm")

import xgrammar
from jsonschema import Draft202012Validator
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.tool_parsers import ToolParserManager

from structured_output import Constraint
from structured_output.testing import random_outputs
from tests.constraints.tools.python_forms import ALL, FORMS, reply_with, tools_for
from tests.constraints.tools.samples import TOOLS, TYPES, function, random_replies
from tests.constraints.tools.spelling import spelled
from tests.constraints.tools.test_replies import ORDINARY_TEXTS, PING
from tests.harness import EOS, start

PARSERS = {
    "deepseek_r1": "deepseek_v3",
    "deepseek_v3_1": "deepseek_v31",
    "deepseek_v3_2": "deepseek_v32",
    "deepseek_v4": "deepseek_v4",
    "deepseek_v4_1": "deepseek_v41",
    "exaone": "hermes",
    "gemma_4": "gemma4",
    "glm_4_7": "glm47",
    "inkling": "inkling",
    "kimi": "kimi_k2",
    "kimi_k3": "kimi_k3",
    "lfm2": "lfm2",
    "llama": "llama3_json",
    "llama4_pythonic": "llama4_pythonic",
    "mimo": "mimo",
    "minimax": "minimax_m2",
    "minimax_m3": "minimax_m3",
    "mistral": "mistral",
    "muse": "muse",
    "olmo3": "olmo3",
    "qwen_3": "hermes",
    "qwen_3_5": "qwen3_xml",
    "qwen_3_coder": "qwen3_coder",
    "seed_oss": "seed_oss",
}
NOT_A_STRING = {"type": ["integer", "boolean", "null"]}
CLEAR = [
    *TYPES.values(),
    {"anyOf": [{"type": "boolean"}, {"type": "null"}]},
    {"type": "array", "items": NOT_A_STRING},
    {"type": "object", "properties": {"x": NOT_A_STRING}},
]
AMBIGUOUS = [{"type": ["string", "null"]}, {"type": ["string", "integer"]}, {}]
"""vLLM goes by the schema and not by the spelling, so here it may take "1" for 1, or the reverse."""
SPELLINGS = [
    *("null", "None", "NULL", "true", "True", "False", "1", "-0", "1.0", "1e2", "1.5E-3", "[]", "{}"),
    *("", "a", '"a"', "é", "\\n", " 1 ", "\n1\n", " a ", "\na\n", " null ", "\nnull\n", " true "),
]
PRINTS_NONE = ("gemma_4", "qwen_3_5", "qwen_3_coder", "seed_oss")
KNOWN_DIFFERENCES = {
    **dict.fromkeys(PRINTS_NONE, "None"),
    "llama4_pythonic": r"\A\[.*<\|python_end\|>",  # An end mark with no start mark.
    "mistral": r"\[CALL_ID\]",
}


_NAMES_UNREAD = ["f(_a=1)", "f(名=1)", "f(from=1)", "_f()", "a.f()", "a-f()"]
UNREAD = {"lfm2": ["f(a='it's', b='c')", "a-f()"], "llama4_pythonic": _NAMES_UNREAD, "olmo3": _NAMES_UNREAD}


def is_known(family, text):
    return family in KNOWN_DIFFERENCES and re.search(KNOWN_DIFFERENCES[family], text, re.DOTALL) is not None


def needs_repair(family, text):
    """LFM2's parser mends what Python refuses, and gives up where it sees several ways to."""
    if family != "lfm2" or not (found := re.search(r"_start\|>(.*)<\|tool_call_end", text, re.DOTALL)):
        return False
    try:
        tree = ast.parse(found[1])
    except SyntaxError:
        return True
    return any(isinstance(node, ast.BinOp | ast.Compare) for node in ast.walk(tree))


class Theirs:
    """vLLM's parser for a list of tools. It takes long to build, and keeps nothing between whole replies."""

    def __init__(self, manager, family, tools=TOOLS):
        self._request = ChatCompletionRequest(messages=[], model="m", tools=tools, tool_choice="auto")
        self._parser = ToolParserManager.get_tool_parser(PARSERS[family])(
            manager.tokenizer, self._request.tools
        )

    def tag(self):
        return self._parser.get_structural_tag(self._request)

    def calls(self, text):
        functions = [
            call.function for call in self._parser.extract_tool_calls(text, self._request).tool_calls
        ]
        return [(function.name, json.loads(function.arguments)) for function in functions]


def calls_by_us(constraint, text):
    return [(call.name, call.arguments) for call in constraint.parse(text).calls]


def comparable(value):
    """In Python, True equals 1. In JSON it does not, but 1.0 does."""
    return json.loads(json.dumps(value), parse_int=_number, parse_float=_number)


def _number(text):
    return ("number", float(text))


@cache
def tokens_of(tokenizer, text):
    return [*tokenizer.encode(text), EOS]


def allowed(manager, constraint, texts):
    request = start(manager, constraint)
    assert request.error is None
    spelled = {text: tokens_of(manager.tokenizer, text) for text in texts}
    return [text for text, tokens in spelled.items() if manager.validate_tokens(request, tokens) == tokens]


def one_tool(schema):
    tool = function("get", ["v"], v=schema)
    tool["function"]["strict"] = True
    return [tool]


def is_valid(calls, tools):
    return len(calls) == 1 and Draft202012Validator(tools[0]["function"]["parameters"]).is_valid(calls[0][1])


@cache
def respelled_calls(manager, family):
    """Each spelling in each place where a value can stand. Chance would hardly ever write one of them."""
    texts = []
    for value in 777, "zzz", None, True, [777], ["zzz"], {"x": 777}:
        constraint = Constraint.from_tools(
            one_tool({"const": value}), {"type": "function", "name": "get"}, model_family=family
        )
        call = next(text for text in random_outputs(manager, constraint, 8) if not is_known(family, text))
        *_, found = re.finditer(r"777(\.0+)?|zzz|null|None|true|True", call)
        texts += [call[: found.start()] + spelling + call[found.end() :] for spelling in SPELLINGS]
    return texts


@pytest.mark.parametrize("family", PARSERS)
def test_random_outputs_give_the_same_calls(marked, family):
    vllms = Theirs(marked, family)
    for choice, count in [("required", 3), ({"type": "function", "name": "get"}, 4), ("auto", 1)]:
        constraint = Constraint.from_tools(TOOLS, choice, model_family=family, max_whitespace=2, max_digits=6)
        drawn = random_replies(marked, constraint, family, count)
        for text in (*drawn, *random_outputs(marked, constraint, count)):
            if not is_known(family, text):
                theirs = vllms.calls(text)
                if not theirs and needs_repair(family, text):
                    continue
                assert comparable(theirs) == comparable(calls_by_us(constraint, text)), text


@pytest.mark.parametrize("family", PARSERS)
def test_every_spelling_of_a_value_gives_the_same_call(marked, family):
    texts, misread = respelled_calls(marked, family), []
    for schema in (*CLEAR, *AMBIGUOUS):
        tools = one_tool(schema)
        vllms = Theirs(marked, family, tools)
        constraint = Constraint.from_tools(tools, "required", model_family=family)
        passing = allowed(marked, constraint, texts)
        assert passing, schema
        for text in passing:
            theirs = vllms.calls(text)
            is_same = schema in AMBIGUOUS or comparable(theirs) == comparable(calls_by_us(constraint, text))
            misread += [] if is_same and is_valid(theirs, tools) else [text]
    assert not [text for text in misread if not is_known(family, text)]
    assert misread or family not in PRINTS_NONE


@pytest.mark.parametrize("family", PARSERS)
def test_text_around_calls_hides_none_of_them(marked, family):
    vllms = Theirs(marked, family)
    required, auto = (
        Constraint.from_tools(TOOLS, each, model_family=family) for each in ("required", "auto")
    )
    calls = random_outputs(marked, required, 6)
    sides = ["", "\n", " ", "Let me look.", "Let me look.\n\n", "A <b> {c}: "]
    texts = [before + call + after for call in calls for before in sides for after in sides]
    passing = allowed(marked, auto, texts)
    assert passing
    misread = [text for text in passing if vllms.calls(text) != calls_by_us(auto, text)]
    assert not [text for text in misread if not is_known(family, text)]


@pytest.mark.parametrize("family", ALL)
def test_each_python_form_is_allowed_where_the_familys_parser_reads_it(marked, family):
    vllms = Theirs(marked, family)
    for properties, call, arguments, _ in FORMS:
        constraint = Constraint.from_tools(tools_for(properties, call), "required", model_family=family)
        text, meant = reply_with(family, call), [(call.partition("(")[0], arguments)]
        assert bool(allowed(marked, constraint, [text])) == (vllms.calls(text) == meant), text


def test_the_pythonic_parser_reads_what_llama_4s_does(marked, monkeypatch):
    monkeypatch.setitem(PARSERS, "pythonic", "pythonic")
    theirs = [Theirs(marked, family) for family in ("pythonic", "llama4_pythonic")]
    for _, call, *_ in FORMS:
        assert theirs[0].calls(f"[{call}]") == theirs[1].calls(f"[{call}]")


@pytest.mark.parametrize("family", ALL)
def test_the_layout_between_python_calls(marked, family):
    vllms, constraint = Theirs(marked, family), Constraint.from_tools(TOOLS, "required", model_family=family)
    layouts = itertools.product(["", "\n  "], [",", ",\n  ", "\n"], ["", "\n", ",", ",\n"])
    texts = [reply_with(family, f"{a}get_time(){b}get(text='a'){c}") for a, b, c in layouts]
    passing = allowed(marked, constraint, texts)
    assert passing
    for text in passing:
        assert (
            vllms.calls(text) == calls_by_us(constraint, text) == [("get_time", {}), ("get", {"text": "a"})]
        )


def test_minimax_m3s_free_keys(marked):
    tools = one_tool({"type": "object", "additionalProperties": {"type": "integer"}})
    calls = [("get", {"v": {"pears": 1, "src/a.py": 2}})]
    text = spelled("minimax_m3", "", calls)
    assert allowed(marked, Constraint.from_tools(tools, model_family="minimax_m3"), [text])
    assert Theirs(marked, "minimax_m3", tools).calls(text) == calls


@pytest.mark.parametrize(
    ("family", "call"), [(family, call) for family, calls in UNREAD.items() for call in calls]
)
def test_python_calls_that_only_we_read(marked, family, call):
    constraint = Constraint.from_tools(tools_for({}, call), model_family=family, closed_objects=False)
    text = reply_with(family, call)
    assert allowed(marked, constraint, [text])
    assert len(calls_by_us(constraint, text)) == 1
    assert Theirs(marked, family).calls(text) == []


@pytest.mark.parametrize(("family", "text"), ORDINARY_TEXTS)
def test_what_stays_text_is_text_to_vllm(marked, family, text):
    assert Theirs(marked, family, PING).calls(text) == []


@pytest.mark.parametrize(
    "form", ['{"name": "ping", "parameters": %s}\n', '{\n "name": "ping",\n "parameters": %s}']
)
def test_llamas_calls_with_newlines(marked, form):
    text, constraint = form % '{"host": "a"}', Constraint.from_tools(PING, model_family="llama4_json")
    assert allowed(marked, constraint, [text])
    assert Theirs(marked, "llama", PING).calls(text) == calls_by_us(constraint, text) != []


@pytest.mark.parametrize("family", PARSERS)
def test_under_vllms_own_tag_only_what_xgrammar_allows_too_can_be_misread(marked, family):
    """This is the path of a server with the plugin. Under xgrammar, some of the tags let wrong calls pass."""
    texts, compiler = respelled_calls(marked, family), xgrammar.GrammarCompiler(xgrammar.TokenizerInfo([]))
    for schema in CLEAR:
        tools = one_tool(schema)
        vllms = Theirs(marked, family, tools)
        if (tag := vllms.tag()) is None:
            return pytest.skip("vLLM writes no tag for this parser")
        stock = compiler.compile_structural_tag(tag)
        constraint = Constraint(structural_tag=tag.model_dump(), closed_objects=True, infer_types=True)
        for text in allowed(marked, constraint, texts):
            if not xgrammar.GrammarMatcher(stock).accept_string(text):
                assert is_valid(vllms.calls(text), tools), text


@pytest.mark.parametrize(
    ("style", "form"), [("qwen_xml", "<parameter=v>{}</parameter>"), ("gemma", "{{v:{}}}")]
)
def test_a_tag_allows_null_but_not_none(marked, style, form):
    schema = {"type": "object", "properties": {"v": NOT_A_STRING}}
    tag = {"type": "structural_tag", "format": {"type": "json_schema", "json_schema": schema, "style": style}}
    texts = [form.format("null"), form.format("None")]
    assert allowed(marked, Constraint(structural_tag=tag), texts) == texts[:1]
