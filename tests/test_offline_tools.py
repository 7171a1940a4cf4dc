"""Schema files, `structured-output check`, `structured_output.testing` and the examples."""

import json
import runpy

import jsonschema
import pytest
import yaml

from structured_output import Constraint, StructuredOutputError
from structured_output.cli import main
from structured_output.files import load_constraint
from structured_output.testing import assert_accepts, assert_rejects, random_outputs
from tests.harness import PERSON, ROOT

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
        ("s.txt", yaml.safe_dump(SCHEMA, sort_keys=False).encode()),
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
    ],
)
def test_a_broken_file_gives_its_line_and_column(tmp_path, name, data, where):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(StructuredOutputError, match=where):
        load_constraint(tmp_path / name)


def test_a_schema_is_not_taken_for_a_wrapper(tmp_path):
    (path := tmp_path / "s.yaml").write_text("type: [string, null]\nparameters: {a: 1}")
    assert load_constraint(path) == Constraint(json={"type": ["string", "null"], "parameters": {"a": 1}})


def test_check_reads_a_wrapped_yaml_tag_and_a_crlf_sample(tmp_path):
    tag = {"type": "structural_tag", "format": {"type": "const_string", "value": "a\r\nb"}}
    (path := tmp_path / "tag.yaml").write_text(yaml.safe_dump({"response_format": tag}))
    (sample := tmp_path / "sample.txt").write_bytes(b"a\r\nb\r\n")
    assert main(["check", "--structural-tag", str(path), "--text-file", str(sample)]) == 0


def test_check_points_at_the_first_refused_token(tmp_path, capsys):
    (path := tmp_path / "s.json").write_text(json.dumps({"items": {"type": "boolean"}, "format": "regex"}))
    assert main(["check", "--json-schema", str(path), "[true]"]) == 0
    assert capsys.readouterr().out == "backend: guidance\nunenforced: /format\ntext: accepted\n"
    assert main(["check", "--choice", "a cat", "a cow", "--text", "a dog"]) == 1
    assert capsys.readouterr().out.splitlines()[2:] == [
        "text: refused at line 1, column 2: the token ' dog' is refused",
        "  a dog",
        "   ^",
        "allowed there: ' ' ' c' ' ca' ' co' ' cat' ' cow'",
    ]
    assert main(["check", "--regex", "(a"]) == 2
    assert "missing )" in capsys.readouterr().err


def test_assertions_fail_with_the_place(auto):
    with pytest.raises(AssertionError, match="column 3: the text ends too early"):
        assert_accepts(auto, Constraint(regex="abc"), "ab")
    with pytest.raises(AssertionError, match="accepts"):
        assert_rejects(auto, Constraint(regex="abc"), "abc")


def test_a_lone_surrogate_is_refused(auto):
    refusal = assert_rejects(auto, Constraint(regex=".*"), "a\ud800")
    assert refusal.offset == 1
    assert b"surrogate" in str(refusal).encode()


def test_random_outputs_find_the_end_of_a_lark_grammar(auto):
    for text in random_outputs(auto, Constraint(grammar=r'start: /[^\n]+/ "\n" "END"'), 2, max_tokens=32):
        assert text.endswith("\nEND")
    with pytest.raises(StructuredOutputError, match="no end within max_tokens=2"):
        random_outputs(auto, Constraint(grammar='start: "a b c d"'), max_tokens=2)


def test_random_outputs_are_valid_and_repeatable(auto):
    outputs = random_outputs(auto, Constraint(json=PERSON), 6, seed=1)
    assert outputs == random_outputs(auto, Constraint(json=PERSON), 6, seed=1)
    assert len(set(outputs)) == 6
    for text in outputs:
        jsonschema.validate(json.loads(text), PERSON)


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("scheduler_step", "weather FINISHED"),
        ("draft_acceptance", "kept 3 of 5"),
        ("offline_grammar_test", "the token ' 11' is refused"),
        ("reasoning_boundary", "answer"),
    ],
)
def test_example(name, printed, capsys):
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert printed in capsys.readouterr().out
