"""Calls as the models' own chat templates write them. The `trl` package ships the templates."""

import json
import os
import re
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest
from transformers.utils.chat_template_utils import render_jinja_template

import reasoners
from structured_output import Constraint, Status, StructuredOutputError
from tests.constraints.tools.samples import TOOLS
from tests.constraints.tools.spelling import spelled
from tests.harness import EOS, feed, start

TRL = find_spec("trl")
pytestmark = pytest.mark.skipif(TRL is None, reason="needs requirements/templates.txt")
TEMPLATES = {
    "deepseek_r1": ["deepseekv3", "deepseekv3_v2"],
    "deepseek_v3_1": ["deepseekv3_v5"],
    "deepseek_v4_1": ["deepseekv4_1_flash"],
    "gemma_4": ["gemma4", "gemma4_v2", "gemma4_v5", "gemma4_v10"],
    "glm_4_7": ["glm4moe", "glm4_7", "glm5_3"],
    "harmony": ["gptoss"],
    "inkling": ["inkling"],
    "lfm2": ["lfm2_v2", "lfm2_2_5_v3"],
    "muse": ["muse_glimmer", "muse_spark"],
    "olmo3": ["olmo3_instruct"],
    "llama": ["llama3_1", "llama3_2"],
    "mistral": ["mistral_large_4", "mistral_medium_3_5"],
    "qwen_3": ["qwen2_5", "qwen3", "qwen3_thinking_2507"],
    "qwen_3_5": ["qwen3_5_think", "qwen3_5_nothink", "qwen3_6", "nemotron_3_nano"],
    "qwen_3_coder": ["qwen3_coder", "qwen3_coder_next"],
}
PAIRS = [(family, name) for family, names in TEMPLATES.items() for name in names]
EVERY_TYPE = {
    "text": ' a "b"\n<c> é\\',
    "count": -3,
    "ratio": 1.5,
    "flag": True,
    "note": None,
    "tags": ["x", "1"],
    "place": {"x": 1, "on": False},
}
REPLIES = [
    ("Hello.", []),
    ("", [("get", EVERY_TYPE)]),
    ("", [("get_time", {})]),
    ("Let me look.", [("get", {"flag": False, "text": "1"})]),
    ("", [("get", {"text": "true"}), ("get_time", {}), ("get", {"text": "", "tags": []})]),
]
END_OF_TURN = re.compile(r"(<\|im_end\|>|<turn\|>|<\|eot_id\|>|<｜end▁of▁sentence｜>)?\n?\Z")


def source(name):
    return (Path(TRL.origin).parent / "chat_templates" / f"{name}.jinja").read_text(encoding="utf-8")


def conversation(name, *messages, **options):
    options |= {"tools": TOOLS, "chat_template": source(name), "bos_token": "", "eos_token": ""}
    return render_jinja_template([[{"role": "user", "content": "Go."}, *messages]], **options)[0][0]


def render(name, content, calls):
    """The prompt, and what the model writes after it."""
    text = partial(conversation, name)
    spell = partial(json.dumps, ensure_ascii=False) if name.startswith("deepseekv3") else dict
    tool_calls = [
        {"id": f"abcdefgh{i}", "type": "function", "function": {"name": tool, "arguments": spell(arguments)}}
        for i, (tool, arguments) in enumerate(calls)
    ]
    whole = text({"role": "assistant", "content": content, **({"tool_calls": tool_calls} if calls else {})})
    prompts = [text(add_generation_prompt=True, **switch) for switch in ({}, {"enable_thinking": False})]
    # Some templates open the reasoning in a prompt and leave it out of a finished turn.
    prompt = max((os.path.commonprefix([each, whole]) for each in prompts), key=len)  # noqa: RUF071
    prompt = re.sub(r"<[^>]*\Z", "", prompt)
    return prompt, END_OF_TURN.sub("", whole[len(prompt) :])


@pytest.mark.parametrize(("family", "name"), PAIRS)
@pytest.mark.parametrize(("content", "calls"), REPLIES, ids=["none", "types", "empty", "text", "several"])
def test_a_rendered_reply_finishes_and_parses_back(marked, monkeypatch, family, name, content, calls):
    if family in ("llama", "harmony") and len(calls) > 1:
        return pytest.skip("its template writes one call")
    monkeypatch.setattr(marked, "reasoner_cls", reasoners.get(family))
    prompt, output = render(name, content, calls)
    for choice in ["auto", "required"] if calls and not content else ["auto"]:
        constraint = Constraint.from_tools(TOOLS, choice, model_family=family)
        request = start(marked, constraint, prompt=marked.tokenizer.encode(prompt))
        for token in (*marked.tokenizer.encode(output), EOS):
            assert marked.validate_tokens(request, [token]), (output, marked.text(request))
            assert feed(marked, request, [token])
        assert marked.status(request) is Status.FINISHED
        reasoning, answer = marked.text(request)
        reply = constraint.parse(answer)
        parsed = [(call.name, call.arguments) for call in reply.calls]
        assert json.dumps(parsed, sort_keys=True) == json.dumps(calls, sort_keys=True)
        # Llama's template drops the text beside a call, and that of gpt-oss takes it for reasoning.
        assert reply.content + reasoning == (content if content in output else "")


@pytest.mark.parametrize(("family", "name"), PAIRS)
def test_the_family_is_found_from_the_template(family, name):
    tokenizer = SimpleNamespace(chat_template=source(name), get_vocab=dict)
    assert Constraint.from_tools(TOOLS, model_family=tokenizer) == Constraint.from_tools(
        TOOLS, model_family=family
    )


@pytest.mark.parametrize(("family", "name"), PAIRS)
@pytest.mark.parametrize(("content", "calls"), REPLIES[:2], ids=["none", "types"])
def test_a_reply_goes_back_into_the_template(family, name, content, calls):
    _, output = render(name, content, calls)
    text = spelled(family, "", calls) if calls else content
    reply = Constraint.from_tools(TOOLS, model_family=family).parse(text)
    assert output in conversation(name, reply.message())


def test_a_template_that_no_family_fits_is_an_error():
    """Each has the marks of a family, and writes its calls in another way."""
    for name, mark, other in [("qwen3", '"arguments": ', '"args": '), ("glm4_7", "<arg_value>", "<value>")]:
        tokenizer = SimpleNamespace(chat_template=source(name).replace(mark, other), get_vocab=dict)
        with pytest.raises(StructuredOutputError, match="no known format"):
            Constraint.from_tools(TOOLS, model_family=tokenizer)
