"""The forms in which people hold tools."""

import json
from pathlib import Path

import pydantic
import pytest

from structured_output import Constraint, StructuredOutputError, Vocabulary
from structured_output.asking.prompts import tools_of
from structured_output.cli import main
from structured_output.testing import assert_accepts, assert_rejects
from tests.constraints.tools.samples import NAMES, function
from tests.constraints.tools.spelling import spelled
from tests.constraints.tools.test_replies import assert_invalid
from tests.harness import accepts, start

SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"]}
CALL = '<tool_call>\n{"name": "f", "arguments": %s}\n</tool_call>'


def tools(listed, *args, **options):
    return Constraint.from_tools(listed, *args, **{"model_family": "qwen_3", **options})


def taking(schema, **options):
    return tools([{"name": "f", "inputSchema": schema}], **options)


class McpTool(pydantic.BaseModel):
    name: str = "f"
    title: str | None = None
    input_schema: dict = pydantic.Field(SCHEMA, alias="inputSchema")


@pytest.mark.parametrize(
    "listed",
    [
        [{"type": "function", "function": {"name": "f", "parameters": SCHEMA, "strict": False}}],
        [{"type": "function", "function": {"name": "f", "input_schema": SCHEMA, "parameters": None}}],
        [{"type": "function", "function": {"name": "f"}, "inputSchema": SCHEMA}],
        [{"type": "function", "name": "f", "parameters": SCHEMA}],
        [{"type": "function", "name": "f", "inputSchema": SCHEMA}],
        [{"name": "f", "description": "Any words.", "input_schema": SCHEMA}] * 2,
        [{"type": "custom", "name": "f", "input_schema": SCHEMA}],
        {"tools": [{"name": "f", "inputSchema": SCHEMA}]},
        (McpTool(),),
        {"tools": [{"toolSpec": {"name": "f", "inputSchema": {"json": SCHEMA}}}, {"cachePoint": {}}]},
        [{"functionDeclarations": [{"name": "f", "parameters": SCHEMA}]}],
        {"function_declarations": [{"name": "f", "parameters_json_schema": SCHEMA}], "google_search": None},
    ],
)
def test_every_form_is_the_same_constraint(listed):
    assert tools(listed) == taking(SCHEMA)


@pytest.mark.parametrize(
    ("listed", "choice", "message"),
    [
        ([{"type": "custom", "name": "sql", "format": {"type": "grammar"}}], "auto", "format of tool 'sql'"),
        ([{"type": "namespace", "name": "crm", "tools": [1]}], "auto", "tool 0 of 'crm' must be an object"),
        ([{"type": "web_search"}], {"type": "web_search"}, "'web_search', which qwen_3 cannot call"),
        ([{"name": "f"}], {"mode": "sometimes"}, "tool_choice must be"),
        ([{"name": "f"}], {"name": "f"}, "tool_choice must be"),
        ([{"type": "function", "function": {}}], "auto", "tool 0 needs a name"),
        (["f"], "auto", "tool 0 must be an object"),
        ("f", "auto", "expected a list"),
        ([{"name": "f"}, {"name": "f", "parameters": SCHEMA}], "auto", "two different tools are called 'f'"),
        ([{"name": "f", "parameters": SCHEMA, "inputSchema": {}}], "auto", "'f' has two different schemas"),
        ([{"name": "f", "parameters": "{}"}], "auto", "'f' cannot be written as JSON"),
        ([{"name": "f\n"}], "auto", "control character"),
        ([{"name": "</tool_call>"}], "auto", "cannot write the '<'"),
        ([{"name": "f"}], {"type": "tool", "name": "g"}, "names 'g'"),
        ([{"name": "f"}], "sometimes", "tool_choice must be"),
        ([], "required", "no tool to call"),
    ],
)
def test_a_bad_list_is_refused_with_its_cause(listed, choice, message):
    with pytest.raises(StructuredOutputError, match=message) as caught:
        tools(listed, choice)
    assert caught.value.kind == "constraint"


@pytest.mark.parametrize(
    ("sent", "meant"),
    [
        ({"properties": [], "required": None}, {"properties": {}}),
        ({"properties": {"a": []}, "required": {}}, {"properties": {"a": {}}}),
        (
            {"properties": {"a": {"required": True}, "b": {"required": False}}},
            {"properties": {"a": {}, "b": {}}, "required": ["a"]},
        ),
        (
            {"type": "OBJECT", "additionalProperties": {"type": ["int", None]}},
            {"type": "object", "additionalProperties": {"type": ["integer", "null"]}},
        ),
        ({"anyOf": [{"items": {"type": "Bool", "enum": None}}]}, {"anyOf": [{"items": {"type": "boolean"}}]}),
    ],
)
def test_a_slip_with_one_meaning_is_mended(sent, meant):
    assert taking(sent) == taking(meant)


def test_values_and_the_names_of_properties_are_not_mended(auto):
    properties = {"type": {"const": None}, "required": {"enum": [{"type": "int"}]}, "description": {}}
    assert_accepts(
        auto,
        taking({"properties": properties}),
        CALL % '{"type": null, "required": {"type": "int"}, "description": 1}',
    )
    assert_rejects(auto, taking({"properties": properties}), CALL % '{"type": 1}')


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"properties": {"a": {"type": "text"}}}, "tool 'f': invalid schema at /tools/f/properties/a/type"),
        ({"type": "array"}, "tool 'f': unsatisfiable schema: no object"),
        ({"properties": {"a": {"$ref": "#/none"}}}, "/tools/f/properties/a/$ref"),
    ],
)
@pytest.mark.parametrize("family", ["qwen_3", "glm_4_7"])
def test_any_other_fault_names_the_tool_and_the_place(auto, schema, message, family):
    assert message in str(start(auto, taking(schema, model_family=family)).error)


@pytest.mark.parametrize(
    ("schema", "options", "verdicts"),
    [
        (None, {}, "+--"),
        ({}, {"closed_objects": False}, "+--"),
        ({"type": "object"}, {}, "+++"),
        ({"type": ["object", "null"], "properties": {"a": {}}}, {}, "++-"),
        ({"properties": {"a": {"properties": {}}}}, {}, "++-"),
        ({"properties": {"a": {"properties": {"c": {}}}}}, {}, "+--"),
        ({"properties": {"a": {"properties": {"c": {}}}}}, {"closed_objects": False}, "+++"),
        ({"properties": {"a": {"properties": {"c": {}}, "additionalProperties": True}}}, {}, "++-"),
        ({"$ref": "#/$defs/t", "$defs": {"t": {"properties": {}}}}, {}, "+--"),
        ({"properties": {"a": {"properties": {}}}}, {"closed_objects": True}, "+--"),
        ({"properties": {"a": {}}}, {"closed_objects": False}, "+++"),
        ({"properties": {"a": {}}, "additionalProperties": True}, {}, "+++"),
        ({"properties": {}, "required": ["x"]}, {}, "--+"),
        ({"$ref": "#/$defs/t", "$defs": {"t": {"patternProperties": {"^a": {}}}}}, {}, "++-"),
    ],
)
def test_arguments_are_an_object_with_no_invented_key(auto, schema, options, verdicts):
    constraint = taking(schema, **options)
    for arguments, verdict in zip(["{}", '{"a": {"b": 1}}', '{"x": 1}', "null"], verdicts + "-", strict=True):
        assert accepts(auto, constraint, CALL % arguments) == (verdict == "+"), arguments


@pytest.mark.parametrize("family", NAMES)
def test_a_nested_object_takes_no_invented_key(marked, family):
    city = {"type": "object", "properties": {"city": {"type": "string"}}}
    stops = {"type": "array", "items": {"anyOf": [city, {"type": "null"}]}}
    constraint = tools([function("f", stops=stops)], model_family=family)
    good, bad = (spelled(family, "", [("f", {"stops": [{key: "a"}]})]) for key in ("city", "town"))
    assert_accepts(marked, constraint, good)
    assert constraint.parse(good).calls[0].arguments == {"stops": [{"city": "a"}]}
    assert_rejects(marked, constraint, bad)
    assert_invalid(constraint, bad, "/stops/0 has no key 'town'")


@pytest.mark.parametrize("family", ["qwen_3", "qwen_3_coder", "gemma_4", "lfm2"])
@pytest.mark.parametrize(
    ("strict", "options", "verdicts"),
    [
        (True, {}, "++-"),
        (False, {}, "+++"),
        (True, {"key_order": "any"}, "+++"),
        (True, {"key_order": "declared"}, "+--"),
    ],
)
def test_a_strict_tool_keeps_its_required_keys_in_order(marked, family, strict, options, verdicts):
    listed = [function(name, "ab", a={}, b={}, c={}) for name in "fg"]
    listed[0]["function"]["strict"] = strict
    constraint = tools(listed, model_family=family, **options)
    for keys, verdict in zip(["abc", "cab", "ba"], verdicts, strict=True):
        text = spelled(family, "", [("f", dict.fromkeys(keys, 1))])
        assert accepts(marked, constraint, text) == (verdict == "+"), keys
    other = spelled(family, "", [("g", dict.fromkeys("ba", 1))])
    assert accepts(marked, constraint, other) == (options.get("key_order") != "declared")


@pytest.mark.parametrize("family", ["qwen_3", "harmony"])
@pytest.mark.parametrize(
    ("hosted", "name"),
    [
        ({"type": "file_search", "vector_store_ids": ["a"]}, "file_search"),
        ({"type": "web_fetch_20250910", "name": "web_fetch"}, "web_fetch"),
        ({"google_search": {}}, "googleSearch"),
        ({"systemTool": {"name": "nova_grounding"}}, "nova_grounding"),
    ],
)
def test_a_hosted_tool_is_left_out_with_a_warning(family, hosted, name):
    with pytest.warns(UserWarning, match=f"'{name}'.* left out") as caught:
        constraint = tools([hosted, {"name": "f"}], model_family=family)
    assert caught[0].filename == __file__
    assert constraint == tools([{"name": "f"}], model_family=family)
    assert [each["function"]["name"] for each in tools_of(constraint)] == ["f"]
    with pytest.raises(StructuredOutputError, match="cannot call"):
        tools([hosted, {"name": "f"}], {"type": "tool", "name": name}, model_family=family)


@pytest.mark.parametrize("family", ["qwen_3_coder", "harmony"])
@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        ("bash_20250124", {"command": "1"}, {"cmd": "ls"}),
        ("bash_20241022", {"restart": True}, {"restart": "yes"}),
        ("text_editor_20250124", {"command": "undo_edit", "path": "a"}, {"command": "view"}),
        (
            "text_editor_20250728",
            {"command": "insert", "path": "a", "insert_line": 0, "insert_text": "b"},
            {"command": "undo_edit", "path": "a"},
        ),
    ],
)
def test_anthropics_own_tools_have_their_schemas(marked, family, kind, good, bad):
    constraint = tools([{"type": kind, "name": "f"}], model_family=family)
    assert_accepts(marked, constraint, spelled(family, "", [("f", good)]))
    assert constraint.parse(spelled(family, "", [("f", good)])).calls[0].arguments == good
    assert_rejects(marked, constraint, spelled(family, "", [("f", bad)]))
    [shown] = tools_of(constraint)
    assert good.keys() <= shown["function"]["parameters"]["properties"].keys()


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "ARRAY", "min_items": "2", "items": {"type": "STRING"}}, ["a", "b"], ["a"]),
        ({"type": "INTEGER", "format": "enum", "enum": ["101", "201"]}, 101, 102),
        ({"type": "STRING", "enum": ["1"], "nullable": True}, None, 1),
        ({"any_of": [{"type": "BOOLEAN"}], "type": "TYPE_UNSPECIFIED", "nullable": True}, None, 1),
        ({"ref": "#/defs/short_text"}, "a", "ab"),
        ({"type": "OBJECT", "properties": {"any_of": {"type": "NULL"}}}, {"any_of": None}, {"anyOf": None}),
    ],
)
def test_geminis_schemas_mean_what_gemini_means(auto, schema, good, bad):
    definitions = {"short_text": {"type": "STRING", "maxLength": "1"}}
    parameters = {"type": "OBJECT", "properties": {"a": schema}, "defs": definitions}
    constraint = tools([{"function_declarations": [{"name": "f", "parameters": parameters}]}])
    assert_accepts(auto, constraint, CALL % json.dumps({"a": good}))
    assert_rejects(auto, constraint, CALL % json.dumps({"a": bad}))


@pytest.mark.parametrize(
    ("sent", "meant"),
    [
        ({"mode": "required"}, "required"),
        ({"mode": "none"}, "none"),
        ({"mode": None}, "auto"),
        ({"auto": {}}, "auto"),
        ({"any": {}}, "required"),
        ({"tool": {"name": "g"}}, {"type": "tool", "name": "g"}),
        ({"functionCallingConfig": {"mode": "VALIDATED"}}, "auto"),
        (
            {"function_calling_config": {"mode": "ANY", "allowed_function_names": ["g"]}},
            {"type": "allowed_tools", "mode": "required", "tools": [{"name": "g"}]},
        ),
    ],
)
def test_the_choices_of_mcp_bedrock_and_gemini(sent, meant):
    listed = [{"name": "f"}, {"name": "g"}]
    assert tools(listed, sent) == tools(listed, meant) == tools({"tools": listed, "toolChoice": sent})


def test_a_name_stays_text(auto):
    for name, written in [('a"{number}\\', 'a\\"{number}\\\\'), ("é f", "é f")]:
        constraint, text = tools([{"name": name}]), CALL.replace('"f"', f'"{written}"') % "{}"
        assert_accepts(auto, constraint, text)
        assert constraint.parse(text).calls[0].name == name


def test_gpt_oss_calls_its_built_in_tools(auto):
    constraint = tools([{"type": "web_search_preview", "name": "browser.search"}], model_family="harmony")
    text = '<|channel|>commentary to=browser.search code<|message|>{"query": "a"}<|call|>'
    assert_accepts(auto, constraint, text)
    assert constraint.parse(text).calls[0].name == "browser.search"


def test_a_thousand_tools_go_to_the_core(auto):
    constraint = tools([function(f"f{index}", a={"const": index}) for index in range(1000)])
    assert start(auto, constraint).backend == "native"
    for number, is_valid in [(99, True), (999, False)]:
        assert accepts(auto, constraint, CALL.replace('"f"', '"f99"') % f'{{"a": {number}}}') == is_valid


def test_a_kept_tool_is_not_reused_under_other_options(auto):
    for most, is_valid in [(1, True), (0, False)]:
        assert accepts(auto, taking(SCHEMA, max_whitespace=most), CALL % '{"a": 1}') == is_valid


@pytest.mark.parametrize("name", ["native", "guidance"])
def test_a_bounded_string_beside_an_array(managers, name):
    either = {"anyOf": [{"type": "string", "maxLength": 3}, {"type": "array", "items": {"type": "integer"}}]}
    constraint = tools([function("either", a=either)], model_family="glm_4_7")
    call = "<tool_call>either<arg_key>a</arg_key><arg_value>%s</arg_value></tool_call>"
    for value, is_valid in [("[1, 2]", True), ("[a", True), ("[abc", False)]:
        assert accepts(managers[name], constraint, call % value) == is_valid


CASES = list(map(json.loads, Path(__file__).with_name("reported_cases.jsonl").read_text().splitlines()))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_a_reported_case(auto, case):
    constraint = Constraint.from_tools(**case["from_tools"])
    request = start(auto, constraint)
    assert (request.backend, request.unenforced) == ("native", case.get("unenforced", []))
    for text in case["accept"]:
        assert accepts(auto, constraint, text)
        assert "parses_to" in case or len(constraint.parse(text).calls) == 1
    for text, reply in zip(case["accept"], case.get("parses_to", ()), strict=False):
        parsed = constraint.parse(text)
        calls = [{"name": call.name, "arguments": call.arguments} for call in parsed.calls]
        assert {"content": parsed.content, "calls": calls} == reply
    assert not any(accepts(auto, constraint, text) for text in case["reject"])


def test_a_tokenizer_names_its_family_or_is_refused(gpt2):
    texts = [*(bytes([byte]) for byte in range(256)), b"[TOOL_CALLS]", b"[ARGS]", b"</s>"]
    mistral = Vocabulary(texts, eos_token_ids=[258])
    assert tools([], model_family=mistral) == tools([], model_family="mistral")
    for family in (gpt2, "unknown", 3):
        with pytest.raises(StructuredOutputError, match=r"name one of .*qwen_3"):
            tools([], model_family=family)


def test_check_takes_a_file_of_tools(tmp_path, capsys):
    path = tmp_path / "tools.json"
    path.write_text(
        '{"tools": [{"name": "f", "inputSchema": {"properties": {}}}], "tool_choice": "required"}'
    )
    flags = ["check", "--tools", str(path), "--model-family", "hermes"]
    assert main([*flags, "--tool-choice", "f", CALL % "{}"]) == 0
    assert main([*flags, "Hi."]) == 1
    assert main(flags[:3]) == 2
    assert "--model-family" in capsys.readouterr().err
    assert main(["check", "--json-object", "--model-family", "hermes"]) == 2
