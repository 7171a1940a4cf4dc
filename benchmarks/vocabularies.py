"""The tokenizers that the benchmarks run on."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any

from transformers import AutoConfig, AutoTokenizer, LlamaTokenizer

from benchmarks.common import GPT2, gpt2


@contextmanager
def model_of(vocabulary: str) -> Iterator[tuple[str, Any]]:
    """A name or folder that a server can load as a model, and its tokenizer, for "gpt2" or "tekken"."""
    if vocabulary == "gpt2":
        yield GPT2, gpt2()
        return
    with tempfile.TemporaryDirectory() as folder:
        tokenizer = _converted_tekken()
        tokenizer.save_pretrained(folder)
        AutoConfig.from_pretrained(GPT2, vocab_size=len(tokenizer)).save_pretrained(folder)
        yield folder, AutoTokenizer.from_pretrained(folder, model_max_length=10**9)


def tekken() -> Any:
    """Mistral's byte-level tokenizer, with 131,072 tokens."""
    with model_of("tekken") as (_, tokenizer):
        return tokenizer


def sentencepiece() -> Any:
    """Mistral 7B's byte-fallback tokenizer, with 32,000 tokens."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(_mistral_file("tokenizer.model.v1"), Path(folder, "tokenizer.model"))
        return LlamaTokenizer.from_pretrained(folder)


def _converted_tekken() -> Any:
    from transformers.integrations.mistral import convert_tekken_tokenizer

    tokenizer = convert_tekken_tokenizer(_mistral_file("tekken_240911.json"))
    tokenizer.eos_token = "</s>"
    return tokenizer


def _mistral_file(name: str) -> str:
    return str(files("mistral_common") / "data" / name)


TOKENIZERS = {"gpt2": gpt2, "tekken": tekken, "sentencepiece": sentencepiece}
