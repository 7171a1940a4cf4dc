"""Converts the test models to GGUF with llama.cpp's own script. It needs torch and transformers.

    python -m tests.integrations.llama_cpp.make_models CONVERT_HF_TO_GGUF FOLDER

Each gets its Hugging Face tokenizer beside it, as the oracle. Only SmolLM2 gets its weights.
"""

import logging
import runpy
import sys
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

from huggingface_hub import snapshot_download
from transformers import AutoTokenizer, LlamaConfig, LlamaTokenizer


def convert(script, source, tokenizer, target, *flags):
    tokenizer.backend_tokenizer.save(str(target.with_suffix(".json")))
    sys.argv = [script, str(source), "--outfile", str(target.with_suffix(".gguf")), *flags]
    runpy.run_path(script, run_name="__main__")


def main(script, folder):
    logging.basicConfig(level=logging.WARNING)  # Or the script would list every tensor.
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as source:
        model = files("mistral_common") / "data" / "tokenizer.model.v1"
        (Path(source) / "tokenizer.model").write_bytes(model.read_bytes())
        tokenizer = LlamaTokenizer.from_pretrained(source)
        LlamaConfig(architectures=["LlamaForCausalLM"]).save_pretrained(source)
        convert(script, source, tokenizer, folder / "sentencepiece", "--vocab-only")

    texts = ["config.json", "tokenizer*.json", "special_tokens_map.json", "vocab.json", "merges.txt"]
    source = snapshot_download("openai-community/gpt2", allow_patterns=texts)
    convert(script, source, AutoTokenizer.from_pretrained(source), folder / "gpt2", "--vocab-only")

    source = snapshot_download(
        "HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=[*texts, "model.safetensors"]
    )
    convert(script, source, AutoTokenizer.from_pretrained(source), folder / "smollm", "--outtype", "q8_0")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
