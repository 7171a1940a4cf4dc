"""SmolLM2-135M in the real llama.cpp."""

import json
import re

import pytest
from pydantic import BaseModel

from structured_output import Constraint, StructuredOutputError
from structured_output.integrations.llama_cpp import StructuredLlama
from tests.harness import ROOT
from tests.integrations.llama_cpp.models import SMOLLM, load, needs_llama_cpp

pytestmark = needs_llama_cpp
GRACE = "Write as JSON: Grace is 45 years old."


class Person(BaseModel):
    name: str
    age: int


@pytest.fixture(scope="module")
def model():
    with StructuredLlama(load(logits_all=True)) as model:
        yield model


def passes_of(model, monkeypatch):
    """Grows by the size of each forward pass."""
    sizes, evaluate = [], model.llama.eval
    monkeypatch.setattr(model.llama, "eval", lambda tokens: (sizes.append(len(tokens)), evaluate(tokens)))
    return sizes


def test_the_first_example_in_the_docs():
    code = re.search(r"(?s)```python\n(.*?)```", (ROOT / "docs" / "llama-cpp.md").read_text())[1]
    names = {}
    exec(code.replace("model.gguf", str(SMOLLM)), names)
    assert names["person"].model_dump() == {"name": "Grace", "age": 45}
    names["model"].close()
    assert names["model"].llama.model is None
    with pytest.raises(StructuredOutputError, match="closed"):
        names["model"].ask("Hi")


def test_free_text_is_what_llama_cpp_writes_itself(model):
    messages = [{"role": "user", "content": "What is the capital of France?"}]
    chat = model.llama.create_chat_completion(messages, temperature=0, max_tokens=30)["choices"][0]
    answer = model.ask(messages, max_tokens=30)
    assert (answer.text, answer.finish_reason) == (chat["message"]["content"], chat["finish_reason"])
    completion = model.llama.create_completion("One, two,", temperature=0, max_tokens=6)["choices"][0]
    assert model.ask("One, two,", raw=True, max_tokens=6).text == completion["text"]


def test_a_grammar_gives_what_llama_cpps_own_sampler_gives(model):
    from llama_cpp import LlamaGrammar

    grammar = 'root ::= " " [A-Z] [a-z]{2,8} ", in " [0-9]{4} "."'
    prompt = "The first person to walk on the Moon was"
    own = model.llama.create_completion(prompt, temperature=0, grammar=LlamaGrammar.from_string(grammar))
    assert model.ask(prompt, Constraint(grammar=grammar), raw=True).value == own["choices"][0]["text"]


def test_sampling_obeys_the_constraint_and_a_seed(model):
    constraint, seed = Constraint(regex="[a-z]{6}é🦩"), model.llama._seed
    texts = [model.ask("A", constraint, raw=True, temperature=2, seed=seed).value for seed in (1, 2, 1)]
    assert all(re.fullmatch("[a-z]{6}é🦩", text) for text in texts)
    assert texts[0] == texts[2] != texts[1] and model.llama._seed == seed


@pytest.mark.parametrize("sampling", [{}, {"temperature": 0.3, "seed": 3}])
def test_drafts_save_passes_and_change_nothing(model, monkeypatch, sampling):
    sizes = passes_of(model, monkeypatch)
    plain = model.ask(GRACE, Person, **sampling)
    plain_passes = len(sizes)
    with StructuredLlama(model.llama, num_drafts=4) as drafting:
        assert drafting.ask(GRACE, Person, **sampling).text == plain.text
    assert len(sizes) - plain_passes < 0.8 * plain_passes
    assert model.llama.draft_model is None and model.llama.model is not None


def test_a_draft_model_of_the_callers_own(model, monkeypatch):
    from llama_cpp.llama_speculative import LlamaPromptLookupDecoding

    plain = model.ask(GRACE, Person)
    monkeypatch.setattr(model.llama, "draft_model", LlamaPromptLookupDecoding(num_pred_tokens=3))
    sizes = passes_of(model, monkeypatch)
    assert model.ask(GRACE, Person).text == plain.text and 4 in sizes[1:]


@pytest.mark.parametrize("num_drafts", [0, 4])
def test_a_full_context_cuts_the_output_or_a_budget_ends_it(num_drafts):
    with StructuredLlama(SMOLLM, n_ctx=20, n_threads=1, n_threads_batch=1, num_drafts=num_drafts) as small:
        counting = Constraint(regex=r"( 1, 2,){30}|( 1, 2,)+ end")
        cut = small.ask("Count: 1, 2,", Constraint(regex="( 1, 2,){30}"), raw=True)
        assert cut.finish_reason == "length" and "context is full" in str(cut.error)
        steered = small.ask("Count: 1, 2,", counting, raw=True, finish_within_budget=True)
        assert steered.value.endswith(" end")
        with pytest.raises(StructuredOutputError, match="raise n_ctx"):
            small.ask("Hi")


def test_the_final_check_fails_an_output(model):
    schema = {"type": "array", "items": {"type": "object", "maxProperties": 0}, "minItems": 2, "maxItems": 2}
    with pytest.warns(UserWarning, match="uniqueItems"):
        answer = model.ask("A list:", {**schema, "uniqueItems": True}, raw=True, max_whitespace=0)
    assert (answer.text, answer.finish_reason, answer.error.kind) == ("[{},{}]", "error", "invalid_output")


def test_a_tool_call_in_the_family_of_the_template():
    def weather(city: str) -> str:
        """The weather in a city."""
        return f"Sun in {city}"

    llama = load()
    template = llama.metadata["tokenizer.chat_template"]
    shown = "{{ tools | tojson }} Call one inside <tool_call></tool_call>."
    llama.metadata["tokenizer.chat_template.tool_use"] = shown + template
    with StructuredLlama(llama) as model:
        tools = Constraint.from_tools([weather], "required", model_family=llama, parallel_tool_calls=False)
        answer = model.ask("The weather in Oslo?", tools, max_tokens=40, finish_within_budget=True)
    assert answer.text.startswith("<tool_call>")
    [call] = answer.value.calls
    assert call.run() == f"Sun in {call.arguments['city']}"


def test_reasoning_ends_at_its_budget_and_a_template_gets_its_options(model, monkeypatch):
    template = model.llama.metadata["tokenizer.chat_template"] + "{% if enable_thinking %}<think>{% endif %}"
    monkeypatch.setitem(model.llama.metadata, "tokenizer.chat_template", template)
    with StructuredLlama(model.llama, reasoner="qwen3") as thinker:
        choice = Constraint(choice=["yes", "no"])
        on, off = (
            thinker.ask(
                "Is ice cold?", choice, thinking_budget=5, template_options={"enable_thinking": is_on}
            )
            for is_on in (True, False)
        )
    assert on.reasoning and not off.reasoning and {on.value, off.value} <= {"yes", "no"}


def test_a_note_says_where_the_masks_overruled_the_model(model):
    young = {"properties": {"age": {"type": "integer", "maximum": 20}}, "required": ["age"]}
    note = model.ask(GRACE, young).overruled[-1]
    assert note.wanted == "5" and "maximum" in note.cure


def test_a_stream_grows_to_the_answer_until_another_call_starts(model):
    *parts, last = stream = model.stream(GRACE, Person)
    assert {"name": "Grace"} in parts and last == Person(name="Grace", age=45)
    assert json.loads(stream.answer.text) == last.model_dump()
    stream = model.stream(GRACE, Person)
    next(stream)
    model.ask("Hi", raw=True, max_tokens=1)
    with pytest.raises(StructuredOutputError, match="a later call"):
        next(stream)


def test_an_exception_inside_the_sampler_is_not_lost(model, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("structured_output.integrations.llama_cpp.run.ban_in", interrupt)
        model.ask("A", Constraint(regex="a"), raw=True)
    assert model.ask("A", Constraint(regex="a"), raw=True).value == "a"


@pytest.mark.parametrize(
    "call, problem",
    [
        (lambda model: model.ask("Hi", stop="a"), "unknown option 'stop'"),
        (lambda model: model.ask("Hi", temperature=-1), "temperature"),
        (lambda model: model.ask("Hi", top_p="high"), "top_p"),
        (lambda model: model.ask("Hi", top_k=0.5), "top_k"),
        (lambda model: model.ask("Hi", seed=-1), "seed"),
        (lambda model: model.ask("Hi", max_tokens=0), "max_tokens"),
        (lambda model: model.ask("Hi", thinking_budget=3), "needs a reasoner"),
        (lambda model: model.ask("", raw=True), "the prompt is empty"),
        (lambda model: model.ask([{"content": "Hi"}]), "message 1"),
        (lambda model: model.ask("Hi", template_options={"continue_final_message": True}), "raw=True"),
        (lambda model: model.stream("Hi", Constraint(grammar="root ::= missing")), "missing"),
        (lambda model: StructuredLlama("absent.gguf"), "cannot load 'absent.gguf'"),
        (lambda model: StructuredLlama(__file__), "cannot load"),
        (lambda model: StructuredLlama(3), "the path of a GGUF file"),
        (lambda model: StructuredLlama(SMOLLM, context=3), "context is no option"),
        (lambda model: StructuredLlama(model.llama, n_ctx=3), "n_ctx goes with a path"),
        (lambda model: StructuredLlama(model.llama, num_drafts=512), "below n_batch"),
        (lambda model: StructuredLlama(load(), num_drafts=2), "logits_all=True"),
    ],
)
@pytest.mark.filterwarnings("ignore:Exception ignored in.*LlamaModel.__del__")  # After a failed load.
def test_a_wrong_call_is_named(model, call, problem):
    with pytest.raises(StructuredOutputError, match=problem):
        call(model)
