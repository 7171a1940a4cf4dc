import json

import pytest

from structured_output import Constraint, StructuredOutputError
from structured_output.files import load_constraint, load_structural_tag, load_tools
from structured_output.testing import assert_accepts, assert_rejects
from tests.harness import start

SCHEMA = {"properties": {"année": {"enum": ["no", "2024-01-01", "1:30", "010"]}, "n": {"maximum": 1000.0}}}
TEXT = json.dumps(SCHEMA, indent=2, ensure_ascii=False)
WRAPPED = {"type": "json_schema", "json_schema": {"name": "s", "schema": SCHEMA}}


@pytest.mark.parametrize(
    ("name", "data"),
    [
        *(
            ("s.json", TEXT.encode(codec))
            for codec in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32")
        ),
        ("s.json", TEXT.replace("\n", "\r\n").encode()),
        (
            "s.txt",
            f"properties: {json.dumps(SCHEMA['properties'])}".encode(),
        ),
        (
            "s.yml",
            "properties:\n  année: {enum: [no, 2024-01-01, '1:30', 010]}\n  n: {maximum: 1e3}".encode(),
        ),
        *(
            ("s.json", json.dumps(each).encode())
            for each in (
                WRAPPED,
                WRAPPED["json_schema"],
                {"response_format": WRAPPED},
                {"json_schema": WRAPPED["json_schema"]},
                {"model": "m", "text": {"format": {"type": "json_schema", "name": "s", "schema": SCHEMA}}},
                {"name": "s", "parameters": SCHEMA},
                {"type": "function", "function": {"name": "s", "parameters": SCHEMA}},
                {"name": "s", "input_schema": SCHEMA},
                {"name": "s", "strict": True, "schema": SCHEMA, "version": 2},
            )
        ),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_constraint(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    assert load_constraint(tmp_path / name) == Constraint(json=SCHEMA)


@pytest.mark.parametrize(
    ("name", "data", "where"),
    [
        ("s.json", b'{\r\n  "type" "string"}', "line 2, column 10"),
        ("s.json", b'{"title": "NaN",\n"maximum": NaN}', "line 2, column 12"),
        ("s.json", b"", "line 1, column 1"),
        ("s.json", b'{\n"const": "\xe9"}', "line 2, column 11"),
        ("s.yaml", b"type: string\n  enum: [", "line 2, column 7"),
        ("s.yaml", b"maximum: !!bool abc", "line 1, column 10: not a valid bool"),
        ("s.yaml", b"const: !!binary aGk=", "s.yaml: json cannot be written as JSON"),
        ("s.yaml", b"%YAML 1.7\n---\ntype: string", "s.yaml.*version"),
        ("s.yaml", b"&a [*a, *a]", "aliases expand to"),
        ("s.json", b'{"properties": {"a": {}, "b": {}, "\\u0061": {}}}', 'the key "a" is repeated'),
        ("s.yaml", b"properties:\n  a: {}\n  'a': {}", 'line 3, column 3: the key "a" is repeated'),
        ("s.yaml", b"const: {<<: {a: 1}, <<: {a: 2}}", 'the key "<<" is repeated'),
        ("s.yaml", b"const: {[1]: 2}", "a key must be a string"),
        ("s.json", b"[]", "expected a schema"),
        ("s.json", b'{"type": "json_schema"}', "s.json: response_format must"),
        ("s.json", b'{"type": "text"}', "constrains nothing"),
        *(
            (name, data, where)
            for name in ("s.json", "s.md", "s")
            for data, where in [
                (b'```json\n{"type": "string"}\n```\n', "line 1, column 1: .* Markdown fence"),
                (b'Here it is:\n\n```\n{"type": "string"}\n```', "line 3, column 1: .* Markdown fence"),
                (b"Here it is.\n~~~\n{}\n~~~", "line 2, column 1: .* Markdown fence"),
                (b'{\n  "type": "string" // a name\n}', "line 2, column 20: JSON has no comments"),
                (b'{/* a name */ "type": "string"}', "line 1, column 2: JSON has no comments"),
                (b'{"type": "string"}\n# the end', "line 2, column 1: JSON has no comments"),
                (b'// A name\n{"type": "string"}', "line 1, column 1: JSON has no comments"),
                (b'{"enum": [1, 2,\n]}', "line 1, column 15: JSON has no comma"),
                (b"{'type': 'string'}", "line 1, column 2: .* double quotes"),
            ]
        ),
    ],
)
def test_a_broken_file_gives_its_place_and_cause(tmp_path, name, data, where):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(StructuredOutputError, match=where) as caught:
        load_constraint(tmp_path / name)
    assert caught.value.kind == "constraint"


def test_a_missing_file_or_a_bad_option_is_the_callers_fault(tmp_path):
    (tmp_path / "s.json").write_text("{}")
    for name, options in [("absent.json", {}), ("s.json", {"max_digits": 0})]:
        with pytest.raises(StructuredOutputError) as caught:
            load_constraint(tmp_path / name, **options)
        assert caught.value.kind == "call"


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (
            "[1, -1, +1, 1., .5, .5e3, 1e3, True, ~, NULL]",
            [1, -1, 1, 1.0, 0.5, 500.0, 1000.0, True, None, None],
        ),
        ("[on, 0x1F, 0o7, 1_000, 01.5, .inf, =]", ["on", "0x1F", "0o7", "1_000", "01.5", ".inf", "="]),
        ("[!!str 1, !!float 1, '1']", ["1", 1.0, "1"]),
        ("{a:, b: [c:], d: http://e/f}", {"a": None, "b": [{"c": None}], "d": "http://e/f"}),
        (
            "{3.10: a, 3.1: b, 1e3: c, True: d, ~: e}",
            {"3.10": "a", "3.1": "b", "1e3": "c", "True": "d", "~": "e"},
        ),
        ("[&n 1.50, {*n : *n}]", [1.5, {"1.50": 1.5}]),
        ("[&x {a: 1}, &y {<<: *x, a: 2}, {<<: *y}, *y]", [{"a": 1}, {"a": 2}, {"a": 2}, {"a": 2}]),
        ("[&x {a: 1, b: 2}, {c: 3, <<: *x, b: 4}]", [{"a": 1, "b": 2}, {"a": 1, "b": 4, "c": 3}]),
        ("|\n  ```\n  // code\n  ```", "```\n// code\n```"),
    ],
)
@pytest.mark.parametrize("header", ["", "%YAML 1.1\n---\n"])
def test_yaml_values_mean_what_they_would_in_json(tmp_path, header, text, value):
    (path := tmp_path / "s.yaml").write_text(f"{header}const: {text}")
    assert load_constraint(path) == Constraint(json={"const": value})


def test_a_schema_is_not_taken_for_a_wrapper(tmp_path):
    (path := tmp_path / "s.yaml").write_text("type: [string, null]\nparameters: {a: 1}")
    assert load_constraint(path) == Constraint(json={"type": ["string", "null"], "parameters": {"a": 1}})


def test_a_null_branch_in_yaml_is_the_type(tmp_path):
    (path := tmp_path / "s.yaml").write_text("anyOf: [{type: string}, {type: null}]")
    assert load_constraint(path) == Constraint(json={"anyOf": [{"type": "string"}, {"type": "null"}]})


PERSON = {
    "$id": "https://example.com/person.json",
    "type": "object",
    "properties": {
        "home": {"$ref": "parts/my%20address.yaml"},
        "age": {"$ref": "./common.json#/$defs/count"},
        "code": {"$ref": "common.json#code"},
        "note": {"const": {"$ref": "data, not a file"}},
        "default": {"$ref": "#/$defs/common.json:$defs:count"},
    },
    "$defs": {"common.json:$defs:count": {"type": "boolean"}},
}
GOOD = '{"home": {"floor": 2, "owner": {"age": 3}}, "age": 0, "code": "A", "default": true}'
BAD = ['{"home": {"floor": -1}}', '{"home": {"owner": {"age": "x"}}}', '{"code": "B"}', '{"default": 1}']


@pytest.fixture
def folder(tmp_path):
    common = {"count": {"$ref": "#/$defs/natural"}, "natural": {"type": "integer", "minimum": 0}}
    common |= {"other": {"$anchor": "code", "const": "A"}, "unused": {"$ref": "absent.json"}}
    (tmp_path / "common.json").write_text(json.dumps({"$defs": common}), encoding="utf-16")
    (tmp_path / "person.json").write_text(json.dumps(PERSON))
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "my address.yaml").write_text(
        "properties:\n  floor: {$ref: '../common.json#/$defs/count'}\n  owner: {$ref: ../person.json}"
    )
    return tmp_path


def test_a_reference_to_a_file_is_followed_by_each_loader(auto, folder):
    reference = {"$ref": "person.json"}
    (folder / "wrapped.json").write_text(
        json.dumps({"type": "json_schema", "json_schema": {"schema": reference}})
    )
    (folder / "tag.json").write_text(
        json.dumps({"format": {"type": "json_schema", "json_schema": reference}})
    )
    (folder / "tools.json").write_text(json.dumps([{"name": "f", "parameters": reference}]))
    call = '<tool_call>\n{"name": "f", "arguments": %s}\n</tool_call>'
    for constraint, frame in [
        (load_constraint(folder / "person.json"), "%s"),
        (load_constraint(folder / "wrapped.json"), "%s"),
        (load_structural_tag(folder / "tag.json"), "%s"),
        (load_tools(folder / "tools.json", model_family="qwen_3"), call),
    ]:
        assert str(folder) not in constraint.source
        assert_accepts(auto, constraint, frame % GOOD)
        for text in BAD:
            assert_rejects(auto, constraint, frame % text)


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"$ref": "absent.json"}, "s.json: cannot read .*absent.json"),
        ({"$ref": "common.json#/$defs/absent"}, "common.json: .* #/.defs/absent"),
        ({"$ref": "common.json#absent"}, "common.json: .* #absent"),
        ({"$schema": "http://json-schema.org/draft-04/schema#", "$ref": "new.json"}, "another draft"),
    ],
)
def test_a_broken_reference_names_its_file(folder, schema, cause):
    (folder / "new.json").write_text(
        '{"$schema": "https://json-schema.org/draft/2020-12/schema", "const": 1}'
    )
    (folder / "s.json").write_text(json.dumps(schema))
    with pytest.raises(StructuredOutputError, match=cause):
        load_constraint(folder / "s.json")


def test_a_requests_schema_never_leads_to_a_file(auto, folder, monkeypatch):
    monkeypatch.chdir(folder)
    for reference in ("person.json", str(folder / "person.json"), (folder / "person.json").as_uri()):
        assert "is not in this schema" in str(start(auto, {"$ref": reference}).error)


PING = {"name": "ping", "parameters": {"type": "object", "properties": {"host": {"type": "string"}}}}
BEDROCK = {"toolSpec": {"name": "ping", "inputSchema": {"json": PING["parameters"]}}}


@pytest.mark.parametrize(
    ("body", "choice"),
    [
        ({"functionDeclarations": [PING]}, "auto"),
        (
            {
                "tools": [{"functionDeclarations": [PING]}],
                "toolConfig": {"functionCallingConfig": {"mode": "ANY"}},
            },
            "required",
        ),
        ({"modelId": "m", "toolConfig": {"tools": [BEDROCK], "toolChoice": {"any": {}}}}, "required"),
    ],
)
def test_a_file_of_tools_may_be_a_body_for_gemini_or_bedrock(tmp_path, body, choice):
    (path := tmp_path / "tools.json").write_text(json.dumps(body))
    assert load_tools(path, model_family="hermes") == Constraint.from_tools(
        [PING], choice, model_family="hermes"
    )
