import json
import re
import runpy

import jsonschema
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, pipeline

import reasoners
from structured_output import Constraint, Request, StructuredOutputError, StructuredOutputManager
from structured_output.integrations.transformers import StructuredOutputLogitsProcessor
from tests.decoding.test_runner import SMALL, tiny_model
from tests.harness import ROOT

PET = {
    "type": "object",
    "properties": {"kind": {"enum": ["cat", "dog"]}, "legs": {"type": "integer", "minimum": 0, "maximum": 9}},
    "required": ["kind", "legs"],
    "additionalProperties": False,
}
PET_JSON = Constraint(json=PET, max_whitespace=1)
DATE = r" \d{4}-\d\d-\d\d"
EOS = 50256


@pytest.fixture(scope="module")
def model():
    return AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")


@pytest.fixture(scope="module")
def tokenizer():
    return AutoTokenizer.from_pretrained(
        "openai-community/gpt2", padding_side="left", pad_token="<|endoftext|>"
    )


@pytest.fixture(scope="module")
def manager(tokenizer):
    with StructuredOutputManager(tokenizer, synchronous=True) as manager:
        yield manager


@pytest.fixture
def generate(model, tokenizer):
    """Gives the texts as the tokenizer decodes them, and the processor's own results."""

    def generate(prompts, processor, model=model, **options):
        torch.manual_seed(0)
        inputs = tokenizer(prompts, padding=True, return_tensors="pt")
        options = {"max_new_tokens": 40, "pad_token_id": EOS} | options
        sequences = model.generate(**inputs, logits_processor=[processor], **options)
        texts = tokenizer.batch_decode(sequences[:, inputs.input_ids.shape[1] :], skip_special_tokens=True)
        return texts, processor.results(sequences)

    return generate


def is_pet(text):
    return jsonschema.Draft202012Validator(PET).is_valid(json.loads(text))


def test_a_left_padded_batch_equals_its_rows_alone(manager, generate):
    prompts = ["A pet:", "The letter that she sent was dated", "A pet:", "Once upon a"]
    constraints = [PET_JSON, Constraint(regex=DATE), Constraint(choice=[" cat", " dog"]), None]
    texts, results = generate(
        prompts, StructuredOutputLogitsProcessor(manager, constraints), max_new_tokens=24
    )
    assert is_pet(texts[0]) and re.fullmatch(DATE, texts[1]) and texts[2] in (" cat", " dog")
    assert texts[3].startswith(" time")
    assert [result.text for result in results] == texts
    assert [result.cut_short for result in results] == [False, False, False, True]
    for prompt, constraint, text in zip(prompts[:3], constraints, texts, strict=False):
        assert generate([prompt], StructuredOutputLogitsProcessor(manager, constraint))[0] == [text]


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [{"num_beams": 3}, {"do_sample": True}, {"num_beams": 3, "do_sample": True}],
    ids=["beams", "samples", "sampled beams"],
)
def test_several_sequences_for_each_prompt(manager, generate, options):
    processor = StructuredOutputLogitsProcessor(manager, [PET_JSON, Constraint(regex=DATE)])
    texts, results = generate(["A pet:", "It was dated"], processor, num_return_sequences=3, **options)
    assert all(map(is_pet, texts[:3]))
    assert all(re.fullmatch(DATE, text) for text in texts[3:])
    assert len(set(texts)) > 3
    assert [(result.text, result.cut_short) for result in results] == [(text, False) for text in texts]


def test_more_beams_than_the_grammar_has_outputs(manager, generate):
    processor = StructuredOutputLogitsProcessor(manager, Constraint(choice=["7"]))
    texts, results = generate(["Pick:"], processor, num_beams=4, num_return_sequences=4, max_new_tokens=6)
    assert texts[0] == "7"
    assert all(text == "7" or result.cut_short for text, result in zip(texts, results, strict=True))


def test_prompt_lookup_changes_nothing(manager, generate):
    prompts = ['{"kind": "bird", "legs": 22} {"kind": "cat", "legs": 4} {"kind": "cat", "legs": 4} ']
    plain, _ = generate(prompts, StructuredOutputLogitsProcessor(manager, PET_JSON))
    texts, results = generate(
        prompts, StructuredOutputLogitsProcessor(manager, PET_JSON), prompt_lookup_num_tokens=6
    )
    assert texts == plain and is_pet(texts[0]) and not results[0].cut_short


def test_our_assistant_saves_passes_and_changes_nothing(manager, model, generate):
    passes = []
    with model.register_forward_hook(lambda *_: passes.append(1)):
        processor = StructuredOutputLogitsProcessor(manager, PET_JSON)
        plain, _ = generate(["A pet:"], processor)
        plain_passes = len(passes)
        texts, results = generate(["A pet:"], processor, assistant_model=processor.assistant())
    assert texts == plain and is_pet(texts[0]) and not results[0].cut_short
    assert len(passes) - plain_passes < plain_passes


def test_our_assistant_keeps_the_distribution_of_a_sample(manager, tokenizer):
    small = tiny_model("gpt2", vocab_size=len(tokenizer), **SMALL)
    processor = StructuredOutputLogitsProcessor(manager, Constraint(regex="[ab]"))
    prompt, (a, b) = torch.tensor([[1]]), tokenizer.convert_tokens_to_ids(["a", "b"])
    options = {"logits_processor": [processor], "assistant_model": processor.assistant(), "do_sample": True}
    torch.manual_seed(0)
    firsts = [small.generate(prompt, max_new_tokens=2, top_k=0, **options)[0, 1].item() for _ in range(60)]
    expected = small(prompt).logits[0, -1, [a, b]].softmax(0)[0].item()
    assert set(firsts) == {a, b} and firsts.count(a) / 60 == pytest.approx(expected, abs=0.2)


def test_an_assistant_model_changes_nothing(manager, model, generate):
    assistant = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2", n_layer=3)
    constraint = Constraint(regex=r"( [a-z]{2,8}){8}\.")
    plain, _ = generate(["My dog"], StructuredOutputLogitsProcessor(manager, constraint))
    processor = StructuredOutputLogitsProcessor(manager, constraint)
    texts, results = generate(["My dog"], processor, assistant_model=assistant)
    assert texts == plain and re.fullmatch(constraint.source, texts[0]) and not results[0].cut_short


@pytest.mark.parametrize("pad", [EOS, 0])
def test_a_stop_string_cuts_one_row_short(manager, tokenizer, generate, pad):
    processor = StructuredOutputLogitsProcessor(manager, [Constraint(regex=DATE), Constraint(regex=" a; b")])
    texts, results = generate(
        ["Dated", "List"], processor, stop_strings=[";"], tokenizer=tokenizer, pad_token_id=pad
    )
    assert re.fullmatch(DATE, texts[0]) and not results[0].cut_short
    assert results[1] == (" a;", "", True, None)


def test_one_processor_serves_calls_in_turn(manager, generate):
    processor = StructuredOutputLogitsProcessor(manager, Constraint(regex=DATE))
    (first,), _ = generate(["Dated"], processor)
    calls = [["Dated"], ["Dated:"], ["Dated"], ["On", "It was on"], ["Dated"], [f"Dated{first}, and"]]
    for prompts in calls:
        texts, results = generate(prompts, processor)
        assert all(re.fullmatch(DATE, text) for text in texts)
        assert [result.text for result in results] == texts


def test_a_prompt_that_looks_like_the_last_calls_output_starts_anew(manager, model, tokenizer):
    processor = StructuredOutputLogitsProcessor(manager, Constraint(regex="( [0-9]){3}"))

    def extended(prompt):
        ids = torch.tensor([prompt])
        [whole] = model.generate(
            ids, logits_processor=[processor], max_new_tokens=9, pad_token_id=EOS
        ).tolist()
        assert re.fullmatch("( [0-9]){3}", tokenizer.decode(whole[len(prompt) : -1]))
        return whole

    prompt = tokenizer.encode("Count: 1")
    for size in (1, 2, 3, 9):  # The last takes the whole output, with its stop token.
        extended(extended(prompt)[: len(prompt) + size])


def test_a_cut_output_goes_on_when_fed_back_unless_reset(manager, generate):
    processor = StructuredOutputLogitsProcessor(manager, Constraint(regex=DATE))
    (start,), (result,) = generate(["Dated"], processor, max_new_tokens=2)
    assert result.cut_short
    (rest,), (result,) = generate([f"Dated{start}"], processor)
    assert re.fullmatch(DATE, start + rest) and result == (start + rest, "", False, None)
    processor.reset()
    assert re.fullmatch(DATE, generate([f"Dated{start}"], processor)[0][0])


def test_min_new_tokens_past_the_end_of_the_grammar(manager, generate):
    processor = StructuredOutputLogitsProcessor(manager, Constraint(choice=[" yes", " no"]))
    for options in {}, {"do_sample": True}, {"num_beams": 2}:
        (text,), (result,) = generate(["Is it?"], processor, min_new_tokens=20, **options)
        assert text in (" yes", " no") and not result.cut_short


def test_a_whole_output_without_its_stop_token_is_not_cut_short(manager, generate):
    processor = StructuredOutputLogitsProcessor(manager, [Constraint(regex="7"), Constraint(regex="7 7")])
    _, results = generate(["A", "A"], processor, max_new_tokens=1)
    assert [result.cut_short for result in results] == [False, True]


def test_a_bad_grammar_fails_its_own_row(manager, generate):
    processor = StructuredOutputLogitsProcessor(manager, [Constraint(regex="(a"), Constraint(regex=DATE)])
    with pytest.warns(UserWarning, match="prompt 0 gets no output"):
        texts, (bad, good) = generate(["A", "Dated"], processor)
    assert texts[0] == "" and bad.cut_short and isinstance(bad.error, StructuredOutputError)
    assert re.fullmatch(DATE, texts[1]) and good.error is None


def test_request_options_reach_each_row(tokenizer, generate):
    with StructuredOutputManager(tokenizer, reasoner_cls=reasoners.markers("<think>", "</think>")) as manager:
        processor = StructuredOutputLogitsProcessor(
            manager, Constraint(choice=["cat", "dog"], max_whitespace=2), thinking_budget=4
        )
        (text,), (result,) = generate(["Which pet?\n<think>"], processor)
    assert re.fullmatch(r"(?s).+</think>\s*(cat|dog)", text)
    assert text.endswith(result.text) and result.text in ("cat", "dog") and not result.cut_short


def test_long_and_refused_drafts_leave_the_masks_exact(manager, tokenizer):
    constraint = Constraint(regex="(1 2 )*")
    processor = StructuredOutputLogitsProcessor(manager, constraint)
    prompt, output = (
        tokenizer.encode("Count"),
        [token for part in "1 2 " * 20 for token in tokenizer.encode(part)],
    )
    scores = torch.zeros(1, len(tokenizer))

    def check(count):
        fresh = Request("fresh", prompt, constraint)
        manager.grammar_init(fresh)
        fresh.append_output_token_ids(output[:count])
        manager.advance(fresh)
        expected = scores.clone()
        manager.masks([fresh]).apply(expected, {"fresh": 0})
        assert torch.equal(processor(torch.tensor([prompt + output[:count]]), scores), expected)

    for count in [*range(70), 6, 7]:
        check(count)
    for junk in tokenizer.encode(" x"), tokenizer.encode(" x y"):
        processor(torch.tensor([prompt + output[:7] + junk]), scores)
    check(8)
    assert not scores.any()


def test_wrong_calls(manager):
    ids, scores = torch.tensor([[1], [2], [3]]), torch.zeros(3, EOS + 1)
    for constraints in [], PET, "a+":
        with pytest.raises(StructuredOutputError, match=r"empty|expected a Constraint"):
            StructuredOutputLogitsProcessor(manager, constraints)
    with pytest.raises(StructuredOutputError, match="2 constraints do not fit 3 rows"):
        StructuredOutputLogitsProcessor(manager, [PET_JSON, None])(ids, scores)
    processor = StructuredOutputLogitsProcessor(manager, PET_JSON)
    processor(ids, scores)
    with pytest.raises(StructuredOutputError, match="latest generate"):
        processor.results(ids + 7)
    with pytest.raises(StructuredOutputError, match="main model's tokenizer"):
        processor(ids, torch.zeros(3, 60_000))


@pytest.mark.slow
def test_the_example(capsys):
    runpy.run_path(str(ROOT / "examples" / "transformers_processor.py"))
    person, city, story = capsys.readouterr().out.splitlines()
    assert person.startswith("complete: '{") and "Ada Lovelace" in person
    assert city == "complete: 'Paris'"
    assert story.startswith("cut short")


def test_results_tell_of_overruling_and_steering(manager, generate):
    constraints = [Constraint(regex=" 7, 9"), Constraint(regex=" 7, 8"), Constraint(regex="[a-z ]+!")]
    processor = StructuredOutputLogitsProcessor(manager, constraints, max_tokens=8, finish_within_budget=True)
    counting = "1, 2, 3, 4, 5, 6,"
    _, [skipped, counted, steered] = generate([counting, counting, "Once upon a"], processor)
    assert [(note.position, note.wanted) for note in skipped.overruled] == [(3, " 8")]
    assert (counted.overruled, counted.steered, steered.steered) == ([], False, True)
    assert tuple(counted) == (" 7, 8", "", False, None)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"return_full_text": False, "batch_size": 2, "max_new_tokens": 3},
        {"return_tensors": True},
        {"num_beams": 2, "num_return_sequences": 2},
        {"prompt_lookup_num_tokens": 3},
    ],
    ids=str,
)
def test_results_take_the_output_of_a_pipeline(tokenizer, manager, options):
    small = tiny_model("gpt2", vocab_size=len(tokenizer), **SMALL)
    small.generation_config.eos_token_id = EOS
    pipe = pipeline("text-generation", small, tokenizer=tokenizer, device="cpu")
    pattern, prompts = "( ab| é){2,3}!", ["Say ab ab", "And then", "ab é ab é"]
    options = {"max_new_tokens": 12, "do_sample": False, "return_full_text": None} | options
    processor = StructuredOutputLogitsProcessor(manager, Constraint(regex=pattern))
    output = pipe(prompts, logits_processor=[processor], **options)
    results = processor.results(output)

    pairs = [(prompt, record) for prompt, records in zip(prompts, output, strict=True) for record in records]
    for (prompt, record), result in zip(pairs, results, strict=True):
        text = record.get("generated_text") or tokenizer.decode(record["generated_token_ids"], True)
        assert result.text == text.removeprefix(prompt).rstrip("\ufffd")
        assert result.cut_short == (re.fullmatch(pattern, result.text) is None)
    assert processor.results(output[1])[0] == results[len(output[0])]
    with pytest.raises(StructuredOutputError, match="return_tensors=True"):
        processor.results([{"generated_text": "It never wrote this, or anything like it."}])


def test_results_say_when_transformers_never_called_the_processor(manager):
    with pytest.raises(StructuredOutputError, match="generate_batch"):
        StructuredOutputLogitsProcessor(manager, PET_JSON).results({"req_0": object()})
