"""`lint`, `--version`, and the files that `--tools` reads."""

import json
import tomllib

import pytest
import yaml

from structured_output import Constraint, StructuredOutputError
from structured_output.cli import main
from structured_output.files import load_tools
from structured_output.testing import assert_rejects
from tests.cli.conftest import TOOL
from tests.harness import PERSON, ROOT


@pytest.fixture
def lint(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def call(*arguments, **files):
        for name, value in files.items():
            (tmp_path / name).write_text(json.dumps(value))
        return main(["lint", *arguments]), "".join(capsys.readouterr())

    return call


def test_the_version_is_the_projects(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert capsys.readouterr().out == f"structured-output {project['version']}\n"


def test_lint_exits_by_the_worst_of_its_files(lint):
    assert lint("good", good=PERSON) == (0, "")
    status, printed = lint("sample", "good", sample={"name": "Ada"})
    assert status == 1 and printed.startswith("warning: sample: the schema constrains nothing")
    status, printed = lint("absent", "bad", "sample", bad={"type": "strnig"})
    assert (status, printed.count("error: "), printed.count("warning: ")) == (2, 2, 1)
    assert [lint("--regex", regex)[0] for regex in ("a", "[A-z]", "(a")] == [0, 1, 2]
    assert lint()[0] == 2


@pytest.mark.parametrize(
    ("tool", "warning"),
    [
        ({"name": "f", "parameter": PERSON}, '/tools/f/parameter: "parameter" is ignored'),
        ({"type": "function", "function": {"name": "f", "args": PERSON}}, 'did you mean "parameters"?'),
        ({"name": "f", "parameters": PERSON["properties"]}, 'put "name" and "age" under "properties"'),
        ({"name": "f", "parameters": {"type": "object", **PERSON["properties"]}}, 'under "properties"'),
        ({"name": "f", "parameters": {"city": "string"}}, "constrains nothing"),
        ({"name": "f", "annotations": {"readOnlyHint": True}}, ""),
        (TOOL, ""),
    ],
)
def test_a_tool_whose_arguments_are_lost_gets_a_warning(lint, tool, warning):
    status, printed = lint("--tools", "tools", tools=[tool])
    assert status == bool(warning) and warning in printed


@pytest.mark.parametrize("write", [json.dumps, yaml.safe_dump])
@pytest.mark.parametrize(
    "value", [[TOOL], TOOL, {"tools": [TOOL]}, {"jsonrpc": "2.0", "id": 1, "result": {"tools": [TOOL]}}]
)
def test_every_form_of_a_tools_file_is_one_constraint(tmp_path, value, write):
    (path := tmp_path / "tools").write_text(write(value, sort_keys=False), encoding="utf-16")
    assert load_tools(path, model_family="llama") == Constraint.from_tools([TOOL], model_family="llama")


def test_a_body_gives_its_tool_choice_unless_the_caller_does(tmp_path):
    (path := tmp_path / "body.json").write_text(json.dumps({"tools": [TOOL], "tool_choice": "required"}))
    for options, choice in (({}, "required"), ({"tool_choice": "none"}, "none")):
        expected = Constraint.from_tools([TOOL], choice, model_family="llama")
        assert load_tools(path, model_family="llama", **options) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[\n{"name": "f"},\n]', "line 2, column 14: JSON has no comma"),
        (json.dumps(PERSON), "line 1, column 1: expected a list of tools"),
        ('[{"title": "f"}]', "tools.json: invalid tools: tool 0 needs a name"),
    ],
)
def test_a_broken_tools_file_is_blamed(tmp_path, text, message):
    (path := tmp_path / "tools.json").write_text(text)
    with pytest.raises(StructuredOutputError, match=message):
        load_tools(path, model_family="llama")


@pytest.mark.parametrize(
    ("family", "text"),
    [
        ("qwen_3", '<tool_call>\n{"name": "scale", "arguments": {"pods": 7}}\n</tool_call>'),
        (
            "qwen_3_coder",
            "<tool_call>\n<function=scale>\n<parameter=pods>\n7\n</parameter>\n</function>\n</tool_call>",
        ),
        ("gemma_4", "<|tool_call>call:scale{pods:7}<tool_call|>"),
    ],
)
def test_a_refused_argument_names_its_keyword(auto, family, text):
    refusal = assert_rejects(auto, Constraint.from_tools([TOOL], model_family=family), text)
    assert "/tools/scale/properties/pods/maximum" in refusal.reason
