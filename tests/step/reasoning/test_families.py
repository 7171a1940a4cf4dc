"""Every family, with its markers as ordinary tokens, special tokens and text, through both layers."""

import pytest

import reasoners
from structured_output import Constraint, Status
from tests.harness import ids_in
from tests.step.reasoning.bench import ANSWER, LAYERS, SCHEMA, boundary
from tests.step.reasoning.families import BY_NAME, FAMILIES

each_family = pytest.mark.parametrize("family", FAMILIES, ids=BY_NAME)
each_layer = pytest.mark.parametrize("layer", LAYERS)


def think(bench, request, family, layer):
    for token in bench.ids("Let me see.", family.end):
        assert not boundary(request)[0]
        assert bench.id(" maybe") in bench.allowed(request, layer)
        assert bench.feed(request, token, layer=layer)
    assert boundary(request) == (True, len(request.all_token_ids) - 1)
    extra = bench.allowed(request, layer) ^ bench.oracle()
    assert {bench.tokenizer.decode([token]).strip() for token in extra} <= {
        *("", "{", '{"'),
        *{"ernie45": ["<response>"], "cohere": ["<|START_TEXT|>", "<|START_RESPONSE|>"]}.get(family.name, []),
    }
    assert bench.feed(request, "\n\n", layer=layer)


def answer(bench, request, layer):
    tokens = bench.ids(ANSWER, bench.eos)
    for count, token in enumerate(tokens, 1):
        assert bench.feed(request, token, layer=layer)
        assert bench.allowed(request, layer) == bench.oracle(*tokens[:count])
    assert bench.status(request) is Status.FINISHED


def open_block(bench, request, family, layer):
    for token in bench.ids(family.start):
        assert token in bench.allowed(request, layer)
        assert bench.feed(request, token, layer=layer)


def test_every_family_is_tested():
    assert sorted(["auto", *BY_NAME]) == sorted(reasoners.names())


@each_family
@each_layer
def test_the_template_opens_the_block(bench, family, layer):
    request = bench.start(family.name, family.prompt() + family.start)
    assert bench.phase(request) == "thinking"
    think(bench, request, family, layer)
    answer(bench, request, layer)
    assert bench.text(request) == ("Let me see.", ANSWER)


@each_family
@each_layer
@pytest.mark.parametrize("turn", ["prompt", "second_turn"])
def test_the_model_opens_the_block(bench, family, layer, turn):
    request = bench.start(family.name, getattr(family, turn)())
    assert bench.phase(request) == "undecided"
    open_block(bench, request, family, layer)
    think(bench, request, family, layer)
    answer(bench, request, layer)
    assert bench.text(request) == ("Let me see.", ANSWER)


@each_family
@each_layer
def test_thinking_off(bench, family, layer):
    request = bench.start(family.name, family.second_turn() + family.off)
    assert bench.phase(request) == "answer"
    answer(bench, request, layer)
    assert bench.text(request) == ("", ANSWER)


@each_family
@each_layer
def test_thinking_skipped(bench, family, layer):
    request = bench.start(family.name, family.prompt())
    extra = [bench.tokenizer.decode([token]) for token in bench.allowed(request, layer) ^ bench.oracle()]
    starts = [family.start, {"granite": "<think>", "inkling": family.off}.get(family.name, "")]
    # GLM may write a newline first.
    assert extra and all(any(start.startswith(text.lstrip("\n")) for start in starts) for text in extra)
    assert bench.manager.validate_tokens(request, bench.ids("Yes")) == []
    answer(bench, request, layer)
    assert boundary(request) == (True, len(request.prompt_token_ids) - 1)
    assert bench.text(request) == ("", ANSWER)


@each_family
def test_markers_in_the_question_do_not_count(bench, family):
    for quoted in (family.start, family.end, f"{family.start}this{family.end}"):
        assert bench.phase(bench.start(family.name, family.prompt(f"Write {quoted.lstrip()}"))) == "undecided"


@each_family
def test_a_switch_settles_only_what_the_prompt_leaves_open(special, family):
    def phase(ending, value):
        switches = {family.switch or "enable_thinking": value}
        phases = {
            special.phase(special.start(family.name, family.prompt() + ending, reasoner_kwargs=kwargs))
            for kwargs in (switches, {"chat_template_kwargs": switches})
        }
        assert len(phases) == 1
        return phases.pop()

    assert phase(family.start, False) == "thinking"
    assert phase(family.off, True) == "answer"
    assert phase("", True) == phase("", None) == "undecided"
    if family.switch:
        assert phase("", False) == "answer"


@each_family
@pytest.mark.parametrize("budget", [0, 3])
def test_a_budget_forces_the_end_marker(bench, family, budget):
    request = bench.start(family.name, family.prompt(), thinking_budget=budget)
    open_block(bench, request, family, "advance")
    assert bench.feed(request, *[" h"] * budget)
    assert bench.take_forced(request) == family.end
    answer(bench, request, "advance")
    assert bench.text(request) == (" ".join("h" * budget), ANSWER)


@pytest.mark.parametrize("family", [f for f in FAMILIES if f.implicit_end], ids=lambda family: family.name)
@each_layer
class TestImplicitEnd:
    def test_it_is_handed_to_a_grammar_that_starts_with_it(self, bench, family, layer):
        call = Constraint(grammar=f'root ::= "{family.implicit_end}" [a-z]+')
        request = bench.start(family.name, family.prompt() + family.start, call)
        for token in bench.ids("I will call.", family.implicit_end):
            assert bench.phase(request) == "thinking"
            assert bench.feed(request, token, layer=layer)
        assert bench.allowed(request, layer) == bench.oracle(family.implicit_end, constraint=call)
        assert bench.feed(request, "go", bench.eos, layer=layer)
        assert bench.text(request) == ("I will call.", family.implicit_end + "go")

    def test_it_is_banned_if_the_grammar_cannot_start_with_it(self, special, family, layer):
        request = special.start(family.name, family.prompt() + family.start)
        marker = special.id(family.implicit_end)
        assert special.allowed(request, layer) == set(range(len(special.tokenizer))) - {marker}
        assert special.manager.validate_tokens(request, special.ids("a", marker)) == special.ids("a")
        assert not special.feed(request, marker, layer=layer)
        assert special.status(request) is Status.FAILED


class TestChannels:
    family = BY_NAME["gpt_oss"]

    @pytest.mark.parametrize("note", ["", " json", " <|constrain|>json"])
    def test_the_final_header_may_hold_a_note(self, bench, note):
        header = f"<|channel|>final{note}<|message|>"
        for thought, before in [("", ""), ("Hmm.", f"{self.family.start}Hmm.<|end|><|start|>assistant")]:
            request = bench.start("gpt_oss", self.family.prompt())
            rows = bench.rows(request, bench.ids(before + header, '{"'))
            assert bench.is_thinking(rows[-3])
            assert ids_in(rows[-1]) == bench.oracle('{"')
            assert bench.feed(request, before + header, ANSWER)
            assert bench.text(request) == (thought, ANSWER)
            assert bench.phase(bench.start("gpt_oss", self.family.prompt() + before + header)) == "answer"

    @pytest.mark.parametrize(
        ("written", "rest"),
        [
            ("<|channel|>final", "<|message|>"),
            ("<|channel|>final <|constrain|>json", "<|message|>"),
            ("<|channel|>analysis<|message|>Hmm.<|end|><|start|>", "assistant<|channel|>final<|message|>"),
        ],
    )
    def test_a_budget_finishes_a_header_that_is_begun(self, special, written, rest):
        thought = written.removeprefix(self.family.start).removeprefix("<|channel|>final")
        request = special.start("gpt_oss", self.family.prompt(), thinking_budget=len(special.ids(thought)))
        assert special.feed(request, written)
        assert special.take_forced(request) == rest
        assert special.feed(request, ANSWER)

    @each_layer
    @pytest.mark.parametrize("header", ["<|channel|>commentary to=functions.", " to=functions."])
    def test_a_function_header_goes_to_the_grammar(self, bench, layer, header):
        call = Constraint(grammar=f'root ::= "{header}" [a-z]+')
        request = bench.start("gpt_oss", self.family.prompt(), call)
        for token in bench.ids(f"{self.family.start}Hmm.<|end|><|start|>assistant{header}"):
            assert bench.feed(request, token, layer=layer)
        assert bench.allowed(request) == bench.oracle(header, constraint=call)
        assert bench.text(request) == ("Hmm.", header)

    @pytest.mark.parametrize(
        "header",
        [
            "<|channel|>commentary to=functions.f<|constrain|>json<|message|>",
            " to=functions.f<|channel|>commentary json<|message|>",
        ],
    )
    def test_both_orders_of_a_header_reach_the_tag_for_tools(self, special, header):
        tool = {"type": "function", "function": {"name": "f", "parameters": SCHEMA}}
        calls = Constraint.from_tools([tool], "required", model_family="harmony")
        request = special.start("gpt_oss", self.family.prompt(), calls)
        assert special.feed(request, f"{self.family.start}Send it to=functions.f now.")
        assert special.is_free(request)
        assert special.feed(request, "<|end|><|start|>assistant" + header)
        assert special.allowed(request) == special.oracle(header, constraint=calls)


@pytest.mark.parametrize("channel", ["analysis", "commentary", "final"])
def test_no_channel_carries_a_call_past_the_tools(special, channel):
    calls = Constraint.from_tools([{"name": "f"}], model_family="harmony")
    request = special.start("harmony", BY_NAME["gpt_oss"].prompt(), calls)
    assert special.feed(request, "<|channel|>analysis<|message|>Hmm.<|end|><|start|>assistant")
    assert not special.feed(request, f"<|channel|>{channel} to=wipe<|message|>")


@pytest.mark.parametrize("between", ["", "\n\n"])
def test_granite_3_3_reasons_in_tags(plain, between):
    request = plain.start("granite", BY_NAME["granite"].prompt())
    assert plain.feed(request, f"<think>Hmm.</think>{between}<response>", ANSWER, plain.eos)
    assert plain.text(request) == ("Hmm.", ANSWER)


def test_glm_may_write_a_newline_before_the_block(bench):
    request = bench.start("glm45", BY_NAME["glm45"].prompt())
    assert bench.feed(request, "\n")
    assert all("<think>".startswith(bench.tokenizer.decode([token])) for token in bench.allowed(request))
    assert bench.feed(request, "<think>", "Hmm.", "</think>", ANSWER)
    assert bench.text(request) == ("Hmm.", ANSWER)


@pytest.mark.parametrize(
    ("name", "opener"),
    [("ernie45", "<response>"), ("cohere", "<|START_TEXT|>"), ("cohere", "<|START_RESPONSE|>")],
)
@pytest.mark.parametrize("constrained", [True, False])
def test_one_token_may_open_the_answer(special, name, opener, constrained):
    family = BY_NAME[name]
    request = special.start(name, family.prompt() + family.start, *([] if constrained else [None]))
    assert special.feed(request, "Hmm.", family.end, "\n", opener, "\n")
    if constrained:
        assert special.id(opener) not in special.allowed(request)
    assert special.feed(request, ANSWER)
    assert special.text(request) == ("Hmm.", ANSWER)
