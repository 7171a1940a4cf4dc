"""The names that the manual gives for each family."""

import re

import pytest

import reasoners
from reasoners.families import MODEL_FAMILIES
from structured_output import Constraint
from structured_output.constraints.tools.known_formats import CALL_FORMATS
from structured_output.replies.family_detection import family_name
from tests.harness import ROOT, accepts

MODELS = {
    "qwen_3": ["Qwen2.5", "Qwen 3"],
    "qwen_3_coder": ["Qwen3-Coder", "Qwen3-Coder-Next"],
    "qwen_3_5": ["Qwen 3.5", "Qwen 3.6", "Nemotron 3"],
    "llama": ["Llama 3.1", "Llama 3.2"],
    "harmony": ["gpt-oss"],
    "mistral": ["Mistral Large 4", "Mistral Medium 3.5"],
    "lfm2": ["LFM2.5"],
    "olmo3": ["OLMo 3 Instruct"],
    "glm_4_7": ["GLM 4.5", "GLM 4.7", "GLM 5.3"],
    "deepseek_r1": ["DeepSeek V3"],
}


def test_each_name_in_the_table_is_one_of_its_rows_families():
    page = (ROOT / "docs" / "tools.md").read_text(encoding="utf-8")
    table = page.partition("## Families")[2].partition("\n## ")[0]
    rows = [
        [re.findall("`(.*?)`", cell) for cell in line.split("|")[1:3]]
        for line in table.splitlines()
        if line.startswith("| `")
    ]
    assert len(rows) > 10
    for families, others in rows:
        assert {family_name(name) for name in families + others} == set(families)


@pytest.mark.parametrize("family", MODELS)
def test_a_models_name_gives_its_family(family):
    assert {family_name(name) for name in MODELS[family]} == {family}


def test_the_table_of_families_holds_every_format_under_its_own_name():
    assert {family.reasoner for family in MODEL_FAMILIES} == set(reasoners.names()) - {"auto"}
    assert {family.calls for family in MODEL_FAMILIES} == {*CALL_FORMATS, None}
    assert [family_name(name) for name in CALL_FORMATS] == list(CALL_FORMATS)


def test_command_3_writes_a_list_of_actions(auto):
    call = '    {"tool_call_id": "%d", "tool_name": "ping", "parameters": {}}'
    text = f"<|START_ACTION|>[\n{call % 0},\n{call % 1}\n]<|END_ACTION|>"
    constraint = Constraint.from_tools([{"name": "ping"}], model_family="cohere_command3")
    assert accepts(auto, constraint, text)
    assert [call.name for call in constraint.parse(text).calls] == ["ping", "ping"]
