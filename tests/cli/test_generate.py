import io
import json
import re
import subprocess
import sys

import jsonschema
import pytest

from structured_output.cli import main
from structured_output.decoding import DecodeLoop
from tests.cli.conftest import TOOL
from tests.decoding.test_loop import PERSON


@pytest.mark.slow
def test_the_real_model_prints_valid_json_and_nothing_else(tmp_path):
    schema = tmp_path / "person.json"
    schema.write_text(json.dumps(PERSON))
    arguments = ["generate", "--json-schema", str(schema), "Give the name and age as JSON: Ada is 36."]
    done = subprocess.run(
        [sys.executable, "-m", "structured_output.cli", *arguments],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    jsonschema.validate(json.loads(done.stdout), PERSON)
    assert "forward passes" in done.stderr


TAG = {"type": "structural_tag", "format": {"type": "const_string", "value": "<go>"}}


@pytest.mark.parametrize(
    ("flags", "file", "pattern"),
    [
        (["--regex", r"\d{3}-[a-f]", "--backend", "xgrammar", "--temperature", "1"], "", r"\d{3}-[a-f]"),
        (["--choice", "yes", "no"], "", "yes|no"),
        (["--choice", "yes", "no", "--reply-tokens", "2"], "", "yes|no"),
        (["--choice", "yes", "no", "--no-score-choices", "--no-describe"], "", "yes|no"),
        (["--json-schema", "file", "--reply-tokens", "2"], '{"type": "boolean"}', "true|false"),
        (
            ["--json-schema", "file", "--max-whitespace", "0"],
            '{"properties": {"a": {"const": 1}}}',
            r'\{("a":1(\.0+)?)?\}',
        ),
        (["--choice", "yes", "no", "--temperature", "1"], "", "yes|no"),
        (["--choice", "yes", "--choice", "no", "--raw"], "", "yes|no"),
        (["--grammar", "file", "--backend", "guidance"], 'root ::= "a" [0-9] "b"', r"a\db"),
        (["--structural-tag", "file"], json.dumps(TAG), "<go>"),
        (
            ["--json-schema", "file", "--max-digits", "2", "--max-whitespace", "0"],
            '{"type": "integer"}',
            r"-?\d\d?",
        ),
    ],
)
def test_each_kind_of_constraint(generate, tmp_path, flags, file, pattern):
    (tmp_path / "file").write_text(file)
    status, out, err = generate("Go on.", *flags)
    assert status == 0, err
    assert re.fullmatch(f"({pattern})\n", out)


def test_a_seed_repeats_and_the_prompt_may_come_from_stdin(generate, monkeypatch):
    flags = ["--regex", "[a-z]{12}", "--reply-tokens", "0", "--temperature", "2", "--seed"]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("Hi\r\né".encode("utf-16"))))
    seen, add = [], DecodeLoop.add
    monkeypatch.setattr(DecodeLoop, "add", lambda *call: (seen.append(call[1]), add(*call))[1])
    typed, piped, reseeded = (
        generate(*flags, *rest)[1] for rest in (["1", "Hi\né"], ["1", "-"], ["2", "Hi\né"])
    )
    assert typed == piped != reseeded
    assert seen[0].prompt_token_ids == seen[1].prompt_token_ids

    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"caf\xe9")))
    status, _, err = generate("-")
    assert status == 2 and "stdin" in err and "UTF-8" in err


def test_finish_within_budget_closes_the_object(generate):
    status, out, err = generate("--json-object", "--max-tokens", "12", "--finish-within-budget", "Go on.")
    assert (status, type(json.loads(out))) == (0, dict)
    assert "steered" in err


def test_thinking_is_capped_and_kept_out_of_the_answer(generate):
    flags = ["--reasoner", "deepseek_r1", "--thinking-budget", "4", "--regex", "[0-9]{3}", "--raw"]
    status, out, err = generate(*flags, "Pick a number. <think>")
    assert status == 0, err
    assert re.fullmatch(r"\d{3}\n", out)
    assert "reasoning: " in err


def test_what_the_masks_cannot_enforce_is_announced_and_fails_the_output(generate, tmp_path):
    schema = {"type": "array", "items": {"type": "string", "maxLength": 0}, "minItems": 2, "maxItems": 2}
    (tmp_path / "file").write_text(json.dumps(schema | {"uniqueItems": True}))
    status, _, err = generate("--json-schema", "file", "--max-whitespace", "0", "Go on.")
    assert status == 1
    assert re.fullmatch("warning: .*/uniqueItems\n.*\nerror: the output failed .*\n", err)


def test_truncated_output_says_so(generate):
    status, out, err = generate("--regex", "[0-9]{50}", "--max-tokens", "5", "Go on.")
    assert (status, len(out.strip())) == (1, 5)
    assert "truncated at 5 tokens" in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--json-schema", "absent.json", "Hi"], "absent.json"),
        (["--grammar", "absent.gbnf", "Hi"], "absent.gbnf"),
        (["--regex", "(a", "Hi"], "regex"),
        (["--choice", "yes", "no"], "prompt is missing"),
        (["--reply-tokens", "2", "Hi"], "needs choices"),
        (["--temperature", "-1", "Hi"], "temperature"),
        (["--drafts", "-1", "Hi"], "drafts"),
        (["--max-tokens", "0", "Hi"], "max_tokens"),
        (["--thinking-budget", "5", "Hi"], "needs --reasoner"),
        (["--reasoner", "oracle", "Hi"], "unknown reasoner"),
        (["--reasoner", "auto", "--regex", "a", "Hi"], "no known reasoning markers"),
        (["\udcff"], "UTF-8"),
    ],
)
def test_a_wrong_call_is_one_line(generate, arguments, message):
    status, out, err = generate(*arguments)
    assert (status, out) == (2, "")
    assert re.fullmatch(f"error: .*{message}.*\n", err)


def test_a_model_or_device_that_is_not_there_is_one_line(tmp_path, capsys):
    assert main(["generate", "--model", str(tmp_path), "Hi"]) == 2
    assert main(["generate", "--device", "abacus", "Hi"]) == 2
    assert re.fullmatch("error: cannot load model .*\nerror: cannot use device .*\n", capsys.readouterr().err)


def test_a_choice_is_scored_whole_and_its_probabilities_are_shown(generate):
    status, out, err = generate("--choice", "Rome", "Paris", "Which is in France?")
    shares = re.search(r"probabilities: '(\w+)' (\S+), '\w+' (\S+)\n", err)
    assert (status, out) == (0, f"{shares[1]}\n")
    assert float(shares[2]) + float(shares[3]) == pytest.approx(1, abs=0.002)


@pytest.mark.parametrize("last", ["Madrid", "San Luis Obispo", "Washington, D.C.", "None of these.", "?"])
def test_a_choice_is_never_taken_for_the_prompt(generate, last):
    status, out, err = generate("--choice", "Rome", "Paris", last)
    assert (status, out) == (2, "") and "put it before --choice" in err


def test_a_schemas_objects_can_be_left_open(generate, tmp_path):
    (tmp_path / "file").write_text('{"properties": {"a": {"const": 1}}, "minProperties": 2}')
    flags = ["--json-schema", "file", "--max-tokens", "2", "Go."]
    assert generate(*flags, "--no-closed-objects")[0] == 1
    assert generate(*flags)[0] == 2


def test_mistakes_and_notes_are_printed(generate, tmp_path):
    (tmp_path / "file").write_text('{"name": "string"}')
    assert "constrains nothing" in generate("--json-schema", "file", "--max-tokens", "1", "Go.")[2]
    assert re.search(r"note: at character \d+ the model wanted", generate("--regex", "a-b-c-d", "Go.")[2])


def test_a_budget_is_not_advised_for_tool_calls(generate, tmp_path):
    (tmp_path / "file").write_text(json.dumps(TOOL))
    flags = ["--tools", "file", "--tool-choice", "required", "--model-family", "qwen_3"]
    status, _, err = generate(*flags, "--max-tokens", "2", "Go.")
    assert status == 1 and "--max-tokens" in err and "budget" not in err
    assert "warning: the model has no chat template that shows tools" in err
