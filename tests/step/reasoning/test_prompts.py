"""The starting phase, for prompts that no template of a family would write."""

import pytest

import reasoners

USER = "<|im_start|>user\nIs it so?<|im_end|>\n"
TURN = USER + "<|im_start|>assistant\n"
LONG = "Let me see. " * 300

TEMPLATED = [
    (TURN + "<think>\n", "thinking"),
    (TURN + "<think>\nFirst,", "thinking"),
    (TURN + "<think>" + LONG, "thinking"),
    (TURN + "<think>\nSteps:", "thinking"),
    (TURN + "<think>They wrote `<think>`, so", "thinking"),
    (TURN + "<think>a</think>\n<think>And then", "thinking"),
    (TURN + "<think>a</think>\nThe JSON is ", "answer"),
    (TURN + "<think>a</think>" + LONG, "answer"),
    (TURN + "<think>a<tool_call>\n", "answer"),
    (TURN + "I will not use <think> here. ", "undecided"),
    (TURN + "<think>cut short<|im_end|>\n" + TURN, "undecided"),
    ("<|im_start|>system\n<think>\nplan\n</think>\nanswer<|im_end|>\n" + TURN, "undecided"),
]
PLAIN = [
    ("", "undecided"),
    (LONG, "undecided"),
    ("<think>", "thinking"),
    ("</think>", "answer"),
    ("Question: 2+2? <think>", "thinking"),
    ("Question: 2+2? <think>Let me", "thinking"),
    ('Question: 2+2?\n<think>"Plus" means', "thinking"),
    ("Question: 2+2?\n<think>\n" + LONG, "thinking"),
    ("Put your thoughts in <think> tags. What is 2+2?", "undecided"),
    ("Begin with: <think>. What is 2+2?", "undecided"),
    ("Use <think> and </think>. What is 2+2?", "undecided"),
    ("Q: a\n<think>b</think>c\nQ: d\n", "undecided"),
    ("Q: a\nA: <think>cut short\nQ: d\nA:", "undecided"),
    ("<|endoftext|>System: <think>plan</think>answer\nWhat is 2+2?", "undecided"),
    ("User: a\nAssistant: <think>b</think>c\nUser: d\nAssistant:", "undecided"),
    ("User: a\nAssistant: <think>cut short\nUser: d\nAssistant: Well,", "undecided"),
    ("User: a\nAssistant: <think>b</think>c\nUser: d\nAssistant: <think>So", "thinking"),
    ("User: a\nAssistant: <think>b</think>The JSON is ", "answer"),
]


def short(value):
    return value.removeprefix(TURN)[:50]


@pytest.mark.parametrize(("prompt", "phase"), TEMPLATED, ids=short)
@pytest.mark.parametrize("tokens", ["ordinary", "special"])
def test_templated_prompts(request, tokens, prompt, phase):
    bench = request.getfixturevalue(tokens)
    assert bench.phase(bench.start("qwen3", prompt)) == phase


@pytest.mark.parametrize(("prompt", "phase"), PLAIN, ids=short)
def test_prompts_without_a_template(bench, prompt, phase):
    assert bench.phase(bench.start(reasoners.markers(), prompt)) == phase


def test_an_ordinary_added_token_does_not_begin_a_turn(ordinary):
    assert ordinary.phase(ordinary.start("qwen3", TURN + "<think>I see <code>x")) == "thinking"


def test_reasoning_on_a_channel_may_begin_in_the_prompt(special):
    prompt = "<|start|>user<|message|>Hi<|end|><|start|>assistant<|channel|>analysis<|message|>We need"
    assert special.phase(special.start("gpt_oss", prompt)) == "thinking"


def test_the_end_marker_may_begin_in_the_prompt(plain):
    request = plain.start("olmo3", "<think>Done.</")
    assert plain.feed(request, "think", ">", '{"')
    assert plain.allowed(request) == plain.oracle('{"')
    assert plain.text(request) == ("", '{"')


@pytest.mark.parametrize(
    "prompt", [TURN, TURN + "<think>\n", "User: a\nAssistant:", "So? <think>"], ids=short
)
def test_a_long_history_is_not_read(special, prompt):
    class Counting(list):
        reads = 0

        def __getitem__(self, key):
            found = super().__getitem__(key)
            self.reads += len(found) if isinstance(key, slice) else 1
            return found

        def __reversed__(self):
            return (self[at] for at in reversed(range(len(self))))

        def __iter__(self):
            return (self[at] for at in range(len(self)))

    tokens = Counting(special.ids(" a") * 100_000 + special.ids(prompt))
    reasoners.get("qwen3")(tokenizer=special.tokenizer).is_reasoning_end(tokens)
    assert 0 < tokens.reads < 200
