"""Every way to hand over one vocabulary gives the rows of its Hugging Face tokenizer."""

from importlib.resources import files
from types import SimpleNamespace

import numpy as np
import pytest
from tokenizers import Tokenizer
from xgrammar import TokenizerInfo

import reasoners
from structured_output import Constraint, Status, StructuredOutputManager, Vocabulary
from tests.harness import PERSON, feed, rows, start

tiktoken = pytest.importorskip("tiktoken")
spm = pytest.importorskip("sentencepiece")
MISTRAL = files(pytest.importorskip("mistral_common")) / "data"
CASES = [
    (Constraint(json=PERSON), '{"name": "鱻 🦩 é\\n",\n\t"age": 3}'),
    (Constraint(regex=r" ?The answer is 鱻: .*"), "The answer is 鱻: <b> x"),
    (Constraint(grammar='root ::= " "? "a" [^b]*'), "a\x01\x7f ß"),
    (Constraint(json={"type": "string"}), '"Hm"'),
]


def from_bytes(texts, eos, special, encode):
    options = {"eos_token_ids": [eos], "special_token_ids": special}
    return {
        "Vocabulary": Vocabulary(texts, **options, encode=encode),
        "Vocabulary without encode": Vocabulary(texts, **options),
    }


def ways_of_fast(tokenizer):
    """xgrammar has its own reading of each token's bytes."""
    texts = TokenizerInfo.from_huggingface(tokenizer).decoded_vocab
    bare = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
    special = [token for token, entry in tokenizer.added_tokens_decoder.items() if entry.special]
    encode = lambda text: tokenizer.encode(text, add_special_tokens=False)  # noqa: E731
    return {"tokenizers": bare, **from_bytes(texts, tokenizer.eos_token_id, special, encode)}, texts


def gpt2_ways(request):
    tokenizer = request.getfixturevalue("gpt2")
    ways, texts = ways_of_fast(tokenizer)
    encoding = tiktoken.Encoding(
        "gpt2",
        pat_str=r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+",
        mergeable_ranks={text: token for token, text in enumerate(texts[:-1])},
        special_tokens={"<|endoftext|>": len(texts) - 1},
    )
    return tokenizer, {**ways, "tiktoken": encoding, "list without encode": texts}


def smollm_ways(request):
    tokenizer = request.getfixturevalue("smollm")
    return tokenizer, ways_of_fast(tokenizer)[0]


def sentencepiece_ways(request):
    from mistral_common.tokens.tokenizers.mistral import MistralTokenizer

    tokenizer, mistral = request.getfixturevalue("sentencepiece"), MistralTokenizer.v1()
    return tokenizer, {
        **ways_of_fast(tokenizer)[0],
        "sentencepiece": spm.SentencePieceProcessor(model_file=str(MISTRAL / "tokenizer.model.v1")),
        "MistralTokenizer": mistral,
        "SentencePieceTokenizer": mistral.instruct_tokenizer.tokenizer,
    }


def tekken_ways(request):
    from mistral_common.tokens.tokenizers.base import SpecialTokenPolicy
    from transformers import MistralCommonBackend

    tokenizer = MistralCommonBackend(str(MISTRAL / "tekken_240911.json"))
    instruct = tokenizer.tokenizer.instruct_tokenizer
    core = instruct.tokenizer
    texts = [core.id_to_byte_piece(token, SpecialTokenPolicy.KEEP) for token in range(core.n_words)]
    encode = lambda text: core.encode(text, bos=False, eos=False)  # noqa: E731
    ways = {"MistralTokenizer": tokenizer.tokenizer, "InstructTokenizer": instruct, "Tekkenizer": core}
    return tokenizer, ways | from_bytes(texts, core.eos_id, range(core.num_special_tokens), encode)


def walk(way, tokenizer, eos_token_ids):
    """What a manager on `way` gives along each case, with and without reasoning."""
    seen = SimpleNamespace(rows=[], texts=[], forced=[])
    with StructuredOutputManager(way, eos_token_ids=eos_token_ids, synchronous=True) as manager:
        for thought in ("", "<think>Hm.</think>"):
            manager.reasoner_cls = reasoners.get("qwen3") if thought else None
            for constraint, text in CASES:
                request = start(manager, constraint, prompt=[])
                tokens = tokenizer.encode(thought + text, add_special_tokens=False)
                if thought and manager.model_vocabulary.spellings.adds_space:
                    tokens = tokenizer.encode("\n" + thought + text, add_special_tokens=False)[2:]
                seen.forced.append(manager.forced_tokens(request))
                seen.rows.append(rows(manager, request, tokens))
                assert feed(manager, request, [*tokens, tokenizer.eos_token_id]), request.error
                assert manager.status(request) is Status.FINISHED
                seen.texts.append(manager.text(request))
    return seen


@pytest.mark.parametrize(
    "ways_of", [gpt2_ways, smollm_ways, sentencepiece_ways, pytest.param(tekken_ways, marks=pytest.mark.slow)]
)
def test_each_way_in_gives_the_same_rows(request, ways_of):
    tokenizer, ways = ways_of(request)
    expected = walk(tokenizer, tokenizer, [])
    assert [text.answer.strip() for text in expected.texts] == [text for _, text in CASES] * 2
    for name, way in ways.items():
        # These two do not know their EOS.
        seen = walk(way, tokenizer, [tokenizer.eos_token_id] if isinstance(way, Tokenizer | list) else [])
        assert np.array_equal(np.concatenate(seen.rows), np.concatenate(expected.rows)), name
        assert seen.texts == expected.texts, name
        assert "without encode" in name or seen.forced == expected.forced, name
