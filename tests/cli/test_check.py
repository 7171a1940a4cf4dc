import json
import re
import shlex

from structured_output.cli import main
from tests.harness import ROOT


def test_check_reads_a_wrapped_yaml_tag_and_a_crlf_sample(tmp_path):
    tag = {"type": "structural_tag", "format": {"type": "const_string", "value": "a\r\nb"}}
    (path := tmp_path / "tag.yaml").write_text(f"response_format: {json.dumps(tag)}")
    (sample := tmp_path / "sample.txt").write_bytes(b"a\r\nb\r\n")
    assert main(["check", "--structural-tag", str(path), "--text-file", str(sample)]) == 0


def test_check_points_at_the_first_refused_character(tmp_path, capsys):
    (path := tmp_path / "s.json").write_text(json.dumps({"items": {"type": "boolean"}, "format": "regex"}))
    assert main(["check", "--json-schema", str(path), "[true]"]) == 0
    assert capsys.readouterr().out == "backend: native\nunenforced: /format\ntext: accepted\n"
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


def test_the_manual_shows_what_check_prints(tmp_path, capsys, monkeypatch):
    page = (ROOT / "docs" / "testing.md").read_text(encoding="utf-8").replace("\\\n", "")
    wrong, first, second = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)
    mended = wrong.replace("priorty", "priority").replace("maxlength", "maxLength").replace("e-mail", "email")
    monkeypatch.chdir(tmp_path)
    for schema, session, status in ((wrong, first, 2), (mended, second, 1)):
        (tmp_path / "ticket.json").write_text(schema)
        command, _, printed = session.partition("\n")
        assert main(shlex.split(command)[2:]) == status
        assert "".join(capsys.readouterr()) == printed
