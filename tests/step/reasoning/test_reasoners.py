"""Choosing a reasoner, and bringing your own."""

import logging
import shutil
from importlib.resources import files

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoTokenizer, LlamaTokenizer, PreTrainedTokenizerFast

import reasoners
from reasoners import Format, registry
from structured_output import Constraint, Request, Status, StructuredOutputError, StructuredOutputManager
from tests.harness import ids_in
from tests.step.reasoning.bench import ANSWER, JSON, LAYERS, Bench, TwoMethods, boundary, is_free
from tests.step.reasoning.families import BY_NAME, FAMILIES


def byte_tokenizer(added, template=None):
    vocabulary = {name: token for token, name in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}
    inner = Tokenizer(models.BPE(vocabulary, []))
    inner.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=inner, eos_token="<|eos|>", chat_template=template)
    tokenizer.add_tokens(added)
    return tokenizer


class TestNames:
    @pytest.mark.parametrize("name", ["nope", "", None])
    def test_an_unknown_name_lists_the_known_ones(self, name):
        with pytest.raises(ValueError, match=r"unknown reasoner .*auto, cohere.*qwen3"):
            reasoners.get(name)

    @pytest.mark.parametrize(
        ("alias", "name"), [("GPT-OSS", "gpt_oss"), ("openai_gptoss", "gpt_oss"), ("glm-4.7", "glm45")]
    )
    def test_other_spellings(self, gpt2, alias, name):
        assert reasoners.get(alias)(tokenizer=gpt2, format="unused switch").format.name == name

    def test_a_registered_format_is_found_by_name(self, plain, monkeypatch):
        monkeypatch.setattr(registry, "_formats", dict(registry._formats))
        reasoners.register(Format(name="scratch", start="<scratch>", end=["</scratch>", "FINAL:"]))
        assert "scratch" in reasoners.names()
        request = plain.start("scratch", "So?")
        assert plain.feed(request, "<scratch>so FINAL: " + ANSWER, plain.eos)
        assert plain.text(request) == ("so", ANSWER)

    @pytest.mark.parametrize("name", ["qwen3", "Qwen-3", "glm47", "auto"])
    def test_a_name_that_is_taken_is_refused(self, name):
        with pytest.raises(ValueError, match="already called"):
            reasoners.register(Format(name=name, start="a", end="b"))

    @pytest.mark.parametrize(
        "fields",
        [
            {"start": ""},
            {"end": []},
            {"end": [3]},
            {"end": "<think>"},
            {"end": "a{note}"},
            {"closing": "x"},
            {"implicit_end": "a{answer}"},
        ],
    )
    def test_a_format_that_cannot_work_is_refused(self, fields):
        with pytest.raises(ValueError, match=r"format's|marker"):
            reasoners.markers(**fields)


class TestAuto:
    @pytest.mark.parametrize("family", FAMILIES, ids=BY_NAME)
    def test_it_picks_the_family_and_says_so(self, family, caplog):
        extra = {"glm45": ["[gMASK]"], "ernie45": ["<response>"], "deepseek_r1": ["<tool_call>"]}
        template = f"{family.second_turn()} {family.switch} {family.implicit_end}"
        tokenizer = byte_tokenizer(family.control_tokens() + extra.get(family.name, []), template)
        # Step 3.5 has the markers of Qwen3.
        name = "qwen3" if family.name == "step3p5" else family.name
        with caplog.at_level(logging.INFO, "reasoners"):
            assert reasoners.get("auto")(tokenizer=tokenizer).format.name == name
        assert reasoners.detect(tokenizer) == name
        assert caplog.messages == [f"picked the reasoner {name}"]

    def test_granite_3_3_is_not_olmo3(self):
        tokenizer = byte_tokenizer(
            [], "thoughts between <think></think>, response between <response></response>"
        )
        assert reasoners.detect(tokenizer) == "granite"
        assert reasoners.get("auto")(tokenizer=tokenizer).format.closing == "</think><response>"

    def test_with_no_markers_it_fails_the_request(self, plain):
        request = plain.start("auto", "So?")
        assert plain.manager.masks([request]).failed == ["r"]
        assert "no known reasoning markers" in str(request.error)


class TestOwnTokenizers:
    def test_smollm3_with_its_chat_template(self):
        bench = Bench(AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM3-3B"), backend="guidance")
        question = {"role": "user", "content": "Is it so?"}
        earlier = [question, {"role": "assistant", "content": "<think>Hmm.</think>Yes."}]

        def start(messages, **switches):
            # Its system prompt quotes both markers.
            prompt = bench.tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=True, **switches
            )
            return bench.start("auto", prompt)

        with bench.manager:
            assert reasoners.detect(bench.tokenizer) == "qwen3"
            for messages in ([question], [*earlier, question]):
                assert bench.phase(start(messages, enable_thinking=False)) == "answer"
                for thought, block in [("Hmm.", "<think>\nHmm.\n</think>\n"), ("", "")]:
                    request = start(messages, enable_thinking=True)
                    assert bench.allowed(request) == bench.oracle() | {bench.id("<think>")}
                    assert bench.feed(request, block + ANSWER, bench.eos)
                    assert bench.text(request) == (thought, ANSWER)

    def test_mistral_sentencepiece_with_the_markers_added(self, tmp_path):
        model = files("mistral_common") / "data" / "mistral_instruct_tokenizer_241114.model.v7"
        shutil.copy(model, tmp_path / "tokenizer.model")
        tokenizer = LlamaTokenizer.from_pretrained(tmp_path)
        tokenizer.add_tokens(["[THINK]", "[/THINK]"], special_tokens=True)
        bench = Bench(tokenizer, backend="guidance")
        with bench.manager:
            prompt = "<s>[INST]Is it so?[/INST]"
            assert bench.phase(bench.start("auto", prompt + "[THINK][/THINK]")) == "answer"
            request = bench.start("auto", f"{prompt}[THINK]a[/THINK]Yes.</s>[INST]And now?[/INST]")
            assert bench.allowed(request) == bench.oracle() | {bench.id("[THINK]")}
            assert bench.feed(request, "[THINK]Hmm, 🦉.")
            assert bench.id("[TOOL_CALLS]") not in bench.allowed(request)
            assert bench.feed(request, "[/THINK]\n\n" + ANSWER, bench.eos)
            assert bench.text(request) == ("Hmm, 🦉.", ANSWER)

    def test_a_tokenizer_that_cannot_be_read_is_refused(self):
        for tokenizer in (None, "gpt2"):
            with pytest.raises(StructuredOutputError, match="unusable tokenizer"):
                StructuredOutputManager(tokenizer)


class TestTwoMethods:
    @pytest.mark.parametrize("layer", LAYERS)
    def test_any_object_with_them_works(self, plain, layer):
        request = plain.start(TwoMethods, "So?", reasoner_kwargs={"marker": "!!"})
        rows = plain.rows(request, plain.ids("###", "!!", '{"'), layer)
        assert is_free(rows[:2])
        assert [ids_in(row) for row in rows[2:]] == [plain.oracle(), plain.oracle('{"')]
        assert plain.feed(request, "so", "!!", ANSWER, plain.eos, layer=layer)
        assert boundary(request) == (True, len(request.prompt_token_ids) + 1)
        assert plain.text(request) == ("so!!", ANSWER)

    def test_the_prompt_may_be_past_the_reasoning(self, plain):
        assert plain.phase(plain.start(TwoMethods, "So?\n###")) == "answer"

    def test_each_token_is_shown_once_with_its_history(self, plain):
        seen = []

        class Watching(TwoMethods):
            def is_reasoning_end_streaming(self, input_ids, delta_ids):
                assert list(input_ids[-1:]) == [input_ids[-1]] == list(delta_ids)
                seen.append(list(input_ids))
                return False

        request = plain.start(Watching, "So?")
        assert plain.feed(request, " a", " b")
        plain.rows(request, plain.ids(" c", " d"))
        assert seen == [plain.ids("So? a b c d")[:size] for size in range(3, 7)]

    def test_built_in_reasoners_have_them(self, bench):
        reasoner = reasoners.markers()(tokenizer=bench.tokenizer)
        thought = bench.ids("<think>", "so", "</think>")
        tokens = thought + bench.ids("Yes, it is.")
        for size in range(1, len(tokens) + 1):
            assert reasoner.is_reasoning_end(tokens[:size]) == (size >= len(thought))
            for start in range(size):
                ends_here = start < len(thought) <= size
                assert reasoner.is_reasoning_end_streaming(tokens[:size], tokens[start:size]) == ends_here

    @pytest.mark.parametrize("method", ["__init__", "is_reasoning_end", "is_reasoning_end_streaming"])
    @pytest.mark.parametrize("call", ["masks", "validate_tokens", "advance", "should_advance"])
    def test_one_that_raises_fails_its_request_alone(self, plain, method, call):
        def broken(*args, **kwargs):
            raise KeyError("oops")

        manager, token = plain.manager, plain.id("so")
        request = plain.start(type("Broken", (TwoMethods,), {method: broken}), "So?")
        other = Request("other", [token], Constraint(json=JSON.source), constrain_reasoning=True)
        manager.grammar_init(other)
        if call == "masks":
            assert manager.masks([request, other], {"r": [token]}).failed == ["r"]
        elif call == "validate_tokens":
            assert manager.validate_tokens(request, [token]) == []
        else:
            request.append_output_token_ids(token)
            assert not getattr(manager, call)(request)
        assert plain.status(request) is Status.FAILED
        assert "the reasoner raised KeyError" in str(request.error)
        masks = manager.masks([request, other])
        assert [ids_in(row) for row in masks.bitmask] == [{plain.eos}, plain.oracle()]
