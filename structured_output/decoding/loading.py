"""Loads a transformers model, and reads from it what the manager needs to know."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from structured_output.asking.prompts import prompt_tokens
from structured_output.errors import StructuredOutputError


class LoadedModel(NamedTuple):
    model: Any
    tokenizer: Any
    vocab_size: int  # The width of the logits.
    eos_token_ids: tuple[int, ...]  # Chat models often end a turn with another token than the tokenizer's.

    def chat_prompt(self, message: str) -> list[int]:
        """The message as a user's turn, or as plain text if the model has no chat template."""
        return prompt_tokens(self.tokenizer, message)


def load_model(name: str, device: str = "cpu") -> LoadedModel:
    """`name` is a Hugging Face model id or a directory."""
    try:
        target = torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, ImportError) as error:  # Torch raises each for a missing backend.
        raise StructuredOutputError(f"cannot use device {device!r}: {_first_line(error)}") from error
    try:
        # Half precision is slow on most CPUs, and its rounding makes text depend on the batch.
        model = AutoModelForCausalLM.from_pretrained(
            name, dtype=torch.float32 if target.type == "cpu" else "auto"
        )
        tokenizer = AutoTokenizer.from_pretrained(name)
    except Exception as error:  # The hub, the file formats and transformers share no error type.
        raise StructuredOutputError(f"cannot load model {name!r}: {_first_line(error)}") from error
    return described(model.to(target), tokenizer)


def described(model: Any, tokenizer: Any) -> LoadedModel:
    eos = model.generation_config.eos_token_id
    eos_token_ids = (eos,) if isinstance(eos, int) else tuple(eos or ())
    return LoadedModel(model, tokenizer, model.config.get_text_config().vocab_size, eos_token_ids)


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
