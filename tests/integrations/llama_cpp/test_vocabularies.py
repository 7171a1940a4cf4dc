"""A `Llama` as the tokenizer. The oracle is the Hugging Face tokenizer that its file was made from."""

import numpy as np
import pytest
from tokenizers import Tokenizer

import reasoners
from structured_output import Constraint, StructuredOutputError, StructuredOutputManager
from tests.harness import PERSON, feed, rows, start
from tests.integrations.llama_cpp.models import FOLDER, load, needs_llama_cpp

pytestmark = needs_llama_cpp
CASES = [
    (Constraint(json=PERSON), '{"name": "鱻 🦩 é\\n",\n\t"age": 3}'),
    (Constraint(regex=r" ?The answer is 鱻: .*"), "The answer is 鱻: " + "=" * 70),
]


@pytest.mark.parametrize("name", ["gpt2", "smollm", "sentencepiece"])
def test_a_llama_gives_the_rows_of_its_hugging_face_tokenizer(name):
    tokenizer = Tokenizer.from_file(str(FOLDER / f"{name}.json")).compile()
    with (
        StructuredOutputManager(load(FOLDER / f"{name}.gguf", vocab_only=True)) as ours,
        StructuredOutputManager(tokenizer, eos_token_ids=ours.eos_token_ids) as theirs,
    ):
        assert ours.tokenizer.token_eos() in ours.eos_token_ids
        for constraint, text in CASES:
            tokens = [*tokenizer.encode(text, add_special_tokens=False).ids, ours.tokenizer.token_eos()]
            requests = {manager: start(manager, constraint) for manager in (ours, theirs)}
            assert np.array_equal(*(rows(*pair, tokens) for pair in requests.items()))
            assert ours.forced_tokens(requests[ours]) == theirs.forced_tokens(requests[theirs])
            assert feed(ours, requests[ours], tokens)
            assert ours.text(requests[ours]).answer.strip() == text


def test_a_tokenizer_that_is_not_compiled_is_told_so():
    with pytest.raises(StructuredOutputError, match=r"pass tokenizer.compile\(\)"):
        StructuredOutputManager(Tokenizer.from_file(str(FOLDER / "gpt2.json")), eos_token_ids=[0])


def test_the_family_is_read_from_the_files_template():
    llama = load(vocab_only=True)
    with pytest.raises(StructuredOutputError, match="shows no known format for tool calls"):
        Constraint.from_tools([], model_family=llama)
    llama.metadata["tokenizer.chat_template.tool_use"] = "<think> Call inside <tool_call></tool_call>."
    assert Constraint.from_tools([], model_family=llama) == Constraint.from_tools([], model_family="qwen_3")
    assert reasoners.detect(llama) == "olmo3"


def test_a_closed_llama_is_an_error_and_no_crash():
    llama = load(vocab_only=True)
    with StructuredOutputManager(llama) as manager:
        request = start(manager, Constraint(regex=r"hello \d"))
        llama.close()
        with pytest.raises(ValueError, match="has been closed"):
            manager.forced_tokens(request)
    with pytest.raises(StructuredOutputError, match="has been closed"):
        StructuredOutputManager(llama)
