"""Tokenizers whose `get_vocab` does not hold the usual names. Their own decoders are the oracle."""

import json
from importlib.resources import files

import jsonschema
import pytest
from transformers import PythonBackend

from reasoners.tokenizers import spellings_of, view_of
from structured_output import Constraint, Status, StructuredOutputManager
from tests.harness import PERSON, allowed, feed, start

tiktoken = pytest.importorskip("tiktoken")
TEXT = '{"name": "鱻 🦩 é", "age": 3}'


class BytesKeyed(PythonBackend):
    """Shaped as ChatGLM's tokenizer is: text tokens are bytes, and control tokens are strings."""

    def __init__(self, texts):
        ranks = {text: rank for rank, text in enumerate(texts)}
        self.encoding = tiktoken.Encoding("t", pat_str=r"\s?\S+|\s", mergeable_ranks=ranks, special_tokens={})
        self.names = [*texts, "<|endoftext|>", "<|user|>"]
        self.ids = {name: token for token, name in enumerate(self.names)}
        super().__init__(eos_token="<|endoftext|>")

    @property
    def vocab_size(self):
        return len(self.names)

    def get_vocab(self):
        return dict(self.ids)

    def _tokenize(self, text):
        return [self.names[token] for token in self.encoding.encode(text)]

    def _convert_token_to_id(self, token):
        return self.ids[token]

    def _convert_id_to_token(self, index):
        return self.names[index]


def mistral(name):
    from transformers import MistralCommonBackend

    return MistralCommonBackend(str(files(pytest.importorskip("mistral_common")) / "data" / name))


@pytest.fixture(scope="module", params=["tekken_240911.json", "mistral_instruct_tokenizer_241114.model.v7"])
def mistral_backend(request):
    return mistral(request.param)


def check_serves(tokenizer, backend, control):
    with StructuredOutputManager(tokenizer, backend=backend) as manager:
        request = start(manager, Constraint(json=PERSON))
        for token in (*view_of(tokenizer).encode(TEXT), tokenizer.eos_token_id):
            row = allowed(manager, request)
            assert token in row and not control & row
            feed(manager, request, [token])
        assert manager.status(request) is Status.FINISHED
        jsonschema.validate(json.loads(manager.text(request).answer), PERSON)

        request = start(manager, Constraint(regex=r"The answer is 鱻: \d"))
        feed(manager, request, manager.forced_tokens(request))
        assert manager.text(request).answer.startswith("The answer is 鱻")


def test_a_vocabulary_with_bytes_for_keys(gpt2, backend):
    tokenizer = BytesKeyed(spellings_of(gpt2).tokens[:2000])
    spellings = spellings_of(tokenizer)
    assert spellings.tokens[:2000] == [tokenizer.encoding.decode_single_token_bytes(t) for t in range(2000)]
    assert spellings.special == {2000, 2001}
    check_serves(tokenizer, backend, control={2001})


def test_every_mistral_token_is_spelled_as_it_decodes(mistral_backend):
    spellings, core = spellings_of(mistral_backend), mistral_backend.tokenizer.instruct_tokenizer.tokenizer
    assert len(spellings.tokens) == len(mistral_backend) and all(spellings.tokens)
    assert spellings.special >= set(mistral_backend.all_special_ids)
    before = core.encode("a", bos=False, eos=False)
    for token in sorted(set(range(len(spellings.tokens))) - spellings.special)[::7]:
        assert core.decode([*before, token]) == "a" + spellings.tokens[token].decode(errors="replace")


def test_mistral_common_backend(mistral_backend):
    check_serves(mistral_backend, "guidance", control=set(mistral_backend.all_special_ids) - {2})


def test_vllms_mistral_tokenizer(mistral_backend):
    wrapper = pytest.importorskip("vllm.tokenizers.mistral").MistralTokenizer(mistral_backend)
    check_serves(wrapper, "xgrammar", control=set(wrapper.all_special_ids) - {2})
