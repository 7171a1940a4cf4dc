import json
import re

from structured_output.cli import main


def test_check_reads_a_wrapped_yaml_tag_and_a_crlf_sample(tmp_path):
    tag = {"type": "structural_tag", "format": {"type": "const_string", "value": "a\r\nb"}}
    (path := tmp_path / "tag.yaml").write_text(f"response_format: {json.dumps(tag)}")
    (sample := tmp_path / "sample.txt").write_bytes(b"a\r\nb\r\n")
    assert main(["check", "--structural-tag", str(path), "--text-file", str(sample)]) == 0


def test_check_points_at_the_first_refused_character(tmp_path, capsys):
    (path := tmp_path / "s.json").write_text(json.dumps({"items": {"type": "boolean"}, "format": "regex"}))
    assert main(["check", "--json-schema", str(path), "[true]"]) == 0
    assert capsys.readouterr().out == "backend: guidance\nunenforced: /format\ntext: accepted\n"
    assert main(["check", "--choice", "a cat", "a cow", "--text", "a dog"]) == 1
    assert capsys.readouterr().out.splitlines()[2:] == [
        'text: refused at line 1, column 3: expected "cat" or "cow", not "d"',
        "  a dog",
        "    ^",
    ]
    assert main(["check", "--regex", "(a"]) == 2
    assert "missing )" in capsys.readouterr().err


def test_check_takes_several_texts_and_fails_if_one_is_refused(tmp_path, capsys):
    (sample := tmp_path / "sample.txt").write_text("7\n")
    flags = ["--regex", "[0-9]", "--text", "3", "--text-file", str(sample), "--random", "1"]
    assert main(["check", "1", "x", *flags]) == 1
    lines = [line for line in capsys.readouterr().out.splitlines()[2:] if line[0] != " "]
    assert re.fullmatch("random output: '[0-9]'", lines[0])
    assert lines[1:] == [
        "text 1: accepted",
        'text 2: refused at line 1, column 1: expected one of [0-9], not "x"',
        "text 3: accepted",
        f"{sample}: accepted",
    ]


def test_check_warns_also_of_a_schema_that_does_not_compile(tmp_path, capsys):
    schema = {"type": "object", "maxproperties": 1, "required": ["a"], "additionalProperties": False}
    (path := tmp_path / "s.json").write_text(json.dumps(schema))
    assert main(["check", "--json-schema", str(path)]) == 2
    out, err = capsys.readouterr()
    [warning] = out.splitlines()
    assert warning.startswith("warning: /maxproperties: ")
    assert 'the key "a" is required, but it is not declared' in err
