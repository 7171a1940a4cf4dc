"""Each family's own ending of its reasoning, before each kind of reply."""

import pytest

import reasoners
from structured_output import Constraint, Status
from structured_output.constraints.tools.known_formats import CALL_FORMATS
from tests.constraints.tools.samples import NAMES, function
from tests.constraints.tools.spelling import spelled
from tests.harness import EOS, PERSON, allowed, feed, start
from tests.step.reasoning.families import BY_NAME

TOOLS = [function("user_ping", host={"type": "string"})]
ANSWER = '{"name": "Al", "age": 3}'
# In these, the reasoning is a message, and a call is a message with a header of its own.
BEFORE_CALL = {
    "harmony": "<|end|><|start|>assistant",
    "inkling": "<|end_message|><|message_model|>",
    "muse": "<|eom|><|start|>assistant",
}


def finished(manager, reasoner, constraint, text):
    request = start(manager, constraint, prompt=manager.tokenizer.encode(BY_NAME[reasoner].prompt()))
    for token in (*manager.tokenizer.encode(text), EOS):
        assert token in allowed(manager, request), (text, manager.text(request))
        assert feed(manager, request, [token])
    assert manager.status(request) is Status.FINISHED
    return manager.text(request)


@pytest.mark.parametrize("family", NAMES)
@pytest.mark.parametrize("gap", ["", "\n", "\n\n"])
def test_any_kind_of_reply_may_follow_the_reasoning(marked, monkeypatch, family, gap):
    monkeypatch.setattr(marked, "reasoner_cls", reasoners.get(family))
    reasoner = marked.reasoner_cls(tokenizer=marked.tokenizer).format.name
    marks, text_end = BY_NAME[reasoner], CALL_FORMATS[family].text_end[0]
    before_text = f"{marks.start}Hm.{marks.end}{gap}" + "<|START_TEXT|>" * family.startswith("cohere")
    before_call = f"{marks.start}Hm.{BEFORE_CALL.get(family, marks.end + gap)}"
    call = before_call + spelled(family, "", [("user_ping", {"host": "a"})])
    for choice, response_format, text, content in [
        ("auto", PERSON, before_text + ANSWER + text_end, ANSWER),
        ("none", PERSON, before_text + ANSWER + text_end, ANSWER),
        ("auto", None, before_text + "Yes." + text_end, "Yes."),
        ("auto", PERSON, call, ""),
        ("auto", None, call, ""),
        ("required", None, call, ""),
    ]:
        constraint = Constraint.from_tools(
            TOOLS, choice, model_family=family, response_format=response_format
        )
        reasoning, answer = finished(marked, reasoner, constraint, text)
        reply = constraint.parse(answer)
        assert (reasoning, reply.content, len(reply.calls)) == ("Hm.", content, text == call)


@pytest.mark.parametrize("family", [name for name, marks in BY_NAME.items() if marks.implicit_end])
@pytest.mark.parametrize(
    "sentence",
    ["I could use {} here.", "The tag is `{}`.", "So, {}", "No call ({}).", 'Is it "{}"?', "Use **{}**"],
)
@pytest.mark.parametrize("kind", ["free", "json", "tools"])
def test_a_tag_that_is_only_mentioned_does_not_end_the_reasoning(marked, monkeypatch, family, sentence, kind):
    monkeypatch.setattr(marked, "reasoner_cls", reasoners.get(family))
    marks, tools = BY_NAME[family], Constraint.from_tools(TOOLS, model_family=family)
    constraint, thought = {"json": PERSON, "tools": tools}.get(kind), sentence.format(marks.implicit_end)
    request = start(marked, constraint, prompt=marked.tokenizer.encode(marks.prompt()))
    assert feed(marked, request, marks.start + thought + marks.end + ANSWER)
    assert marked.text(request) == (thought, ANSWER)


def test_with_no_constraint_a_tag_alone_does_not_end_the_reasoning(marked, monkeypatch):
    monkeypatch.setattr(marked, "reasoner_cls", reasoners.get("qwen3"))
    request = start(marked)
    assert feed(marked, request, "<think>A call starts so:\n<tool_call>\nBut no.</think>Hi.")
    assert marked.text(request) == ("A call starts so:\n<tool_call>\nBut no.", "Hi.")


@pytest.mark.parametrize("family", ["qwen_3", "qwen_3_coder", "kimi", "minimax", "glm_4_7"])
@pytest.mark.parametrize(
    "thought", ["Use `it`.", "So.\n", "Now. ", 'Search "Oslo"', "调用。 ", "I will call it "]
)
def test_a_call_may_follow_any_sentence_with_no_end_marker(marked, monkeypatch, family, thought):
    if family == "glm_4_7" and thought.endswith("it "):
        pytest.skip("a bare name follows its tag, so nothing tells this call from a mention")
    monkeypatch.setattr(marked, "reasoner_cls", reasoners.get(family))
    reasoner, call = (
        marked.reasoner_cls(tokenizer=marked.tokenizer).format.name,
        spelled(family, "", [("user_ping", {})]),
    )
    for constraint in [Constraint.from_tools(TOOLS, model_family=family)] + [None] * (family != "glm_4_7"):
        request = start(marked, constraint, prompt=marked.tokenizer.encode(BY_NAME[reasoner].prompt()))
        assert feed(marked, request, [*marked.tokenizer.encode(f"<think>{thought}{call}"), EOS])
        assert marked.text(request) == (thought.strip(), call)
