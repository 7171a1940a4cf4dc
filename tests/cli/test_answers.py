"""`generate --input`."""

import io
import json
import re
import sys

import pytest

from structured_output.decoding import DecodeLoop

HELLO = [{"role": "user", "content": "Hello"}]


def answered(generate, tmp_path, lines, *flags):
    data = b"\n".join(line if isinstance(line, bytes) else json.dumps(line).encode() for line in lines)
    (tmp_path / "in.jsonl").write_bytes(data)
    status, out, err = generate("--input", "in.jsonl", *flags)
    return status, [json.loads(line) for line in out.splitlines()], err


def test_each_line_gets_the_answer_that_it_gets_alone_in_order(generate, tmp_path, monkeypatch):
    flags = ["--regex", "[a-z]{1,30}", "--temperature", "0.05", "--seed", "3", "--reply-tokens", "3"]
    prompts = ["Hello", "Name a colour", "Why?", "Count to ten, slowly", "Hi"]
    alone = [generate(*flags, prompt)[1].strip() for prompt in prompts]
    assert len(set(alone)) > 1

    sizes, decode = [], DecodeLoop._decode
    monkeypatch.setattr(
        DecodeLoop, "_decode", lambda loop, batch: (sizes.append(len(batch)), decode(loop, batch))
    )
    status, answers, err = answered(generate, tmp_path, prompts, *flags, "--batch-size", "3")
    assert status == 0
    assert answers == [
        {"line": line, "answer": answer, "finish_reason": "stop", "error": None}
        for line, answer in enumerate(alone, 1)
    ]
    assert max(sizes) == 3
    assert "5 complete, 0 truncated, 0 failed" in err


def test_every_form_of_one_prompt_gets_one_answer(generate, tmp_path):
    parts = [{"role": "user", "content": [{"type": "text", "text": "Hello"}]}]
    lines = [
        "Hello",
        HELLO,
        b" ",
        {"id": 7, "prompt": "Hello", "label": 1},
        {"messages": parts, "prompt": None},
    ]
    status, answers, err = answered(generate, tmp_path, lines, "--regex", "[a-z]{12}")
    assert status == 0
    assert len({answer["answer"] for answer in answers}) == 1
    assert [(answer["line"], answer.get("id")) for answer in answers] == [
        (1, None),
        (2, None),
        (4, 7),
        (5, None),
    ]
    assert "not read: label" in err


def test_a_bad_line_fails_alone(generate, tmp_path):
    bad = [
        (b"Hello", "not one JSON value: Expecting value at column 1"),
        (b'"caf\xe9"', "UTF-8"),
        (b'"\\ud800"', "UTF-8"),
        (b"[" * 100_000, "cannot be read"),
        (3, "must be a string or a list"),
        ([], "must be a string or a list"),
        ({"text": "Hello"}, "exactly one of"),
        ({"prompt": "a", "messages": HELLO}, "exactly one of"),
        ([*HELLO, {"role": "user"}], "message 2 must be"),
        ([{"role": "user", "content": [{"type": "image_url"}]}], "not text"),
        ([{"role": "User", "content": "Hello"}], "lower-case"),
        ("word " * 9000, "the prompt has 9"),
    ]
    lines = ["first", *(line for line, _ in bad), "last\u2028line".join('""').encode()]
    status, (first, *failed, last), _ = answered(generate, tmp_path, lines, "--choice", "yes", "no")
    assert status == 1
    assert {first["answer"], last["answer"]} <= {"yes", "no"}
    for answer, (_, message) in zip(failed, bad, strict=True):
        assert (answer["answer"], answer["finish_reason"]) == (None, "error")
        assert message in answer["error"]


def test_a_truncated_answer_keeps_its_text(generate, tmp_path):
    flags = ["--regex", "[0-9]{50}", "--max-tokens", "5", "--raw"]
    status, [cut, chat], _ = answered(generate, tmp_path, ["a", HELLO], *flags)
    assert (status, len(cut["answer"]), cut["finish_reason"]) == (1, 5, "length")
    assert "--max-tokens" in cut["error"]
    assert "--raw" in chat["error"]


@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16"])
def test_stdin_as_windows_writes_it_and_a_bar_on_a_terminal(generate, monkeypatch, codec):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO('"é"\r\n"b"\r\n'.encode(codec))))
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    status, out, err = generate("--regex", "a", "--input", "-")
    assert (status, [json.loads(line)["answer"] for line in out.splitlines()]) == (0, ["a", "a"])
    assert "2/2" in err


@pytest.mark.parametrize(
    ("lines", "flags", "message"),
    [
        ([], [], "no prompts"),
        ([b"[", b'"a",', b'"b"', b"]"], [], "one JSON value over several lines"),
        (["a"], ["Hi"], "not both"),
        (["a"], ["--beams", "2"], "one prompt"),
        (["a"], ["--batch-size", "0"], "--batch-size"),
        (["a", "b"], ["--regex", "(a"], "regex"),
    ],
)
def test_a_fault_of_the_whole_run_is_one_line(generate, tmp_path, lines, flags, message):
    status, answers, err = answered(generate, tmp_path, lines, *flags)
    assert (status, answers) == (2, [])
    assert re.fullmatch(f"error: .*{message}.*\n", err)


def test_openais_batch_lines_bring_their_own_settings(generate, tmp_path):
    def line(name, **body):
        return {"custom_id": name, "method": "POST", "url": "/v1/chat/completions", "body": body}

    seven = {"type": "json_schema", "json_schema": {"name": "n", "schema": {"const": "seven"}}}
    lines = [
        line("a", model="m", messages=HELLO, response_format=seven),
        line("b", input="Hello", max_output_tokens=2),
        line("c", messages=HELLO, temperature="hot"),
        line("d", messages=HELLO, response_format={"type": "json_schema", "schema": {"type": "strnig"}}),
    ]
    _, [a, b, c, d], err = answered(generate, tmp_path, lines)
    assert (a["custom_id"], a["answer"]) == ("a", '"seven"')
    assert "truncated at 2 tokens" in b["error"] and "body.temperature" in c["error"]
    assert "invalid schema" in d["error"]
    assert "not read: body.model\n" in err

    _, [a, *_], err = answered(generate, tmp_path, lines, "--choice", "yes", "no")
    assert a["answer"] in ("yes", "no")
    assert "body.response_format" in err and "line 1: probabilities: " in err


def test_a_steered_line_is_told_of_on_stderr_too(generate, tmp_path):
    flags = ["--regex", "[a-z]+!", "--max-tokens", "4", "--finish-within-budget"]
    _, [answer], err = answered(generate, tmp_path, ["Hello"], *flags)
    assert answer["steered"] and "line 1: the output was steered" in err and "1 complete (1 steered)" in err
