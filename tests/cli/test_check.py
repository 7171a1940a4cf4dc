import json

from structured_output.cli import main


def test_check_reads_a_wrapped_yaml_tag_and_a_crlf_sample(tmp_path):
    tag = {"type": "structural_tag", "format": {"type": "const_string", "value": "a\r\nb"}}
    (path := tmp_path / "tag.yaml").write_text(f"response_format: {json.dumps(tag)}")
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
