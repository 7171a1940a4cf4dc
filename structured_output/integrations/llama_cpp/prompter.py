"""Writes prompts with the chat template in a GGUF file."""

from __future__ import annotations

from typing import Any

from structured_output.errors import StructuredOutputError
from structured_output.replies.chat_template import render

_TEMPLATE = "tokenizer.chat_template"


class GgufPrompter:
    """The three members of a transformers tokenizer that `prompt_tokens` uses.

    llama-cpp-python's own formatter will not do: it drops a template's options, such as `enable_thinking`.
    """

    def __init__(self, llama: Any) -> None:
        self._llama = llama
        self.chat_template: str | None = llama.metadata.get(_TEMPLATE)
        self._ends = {
            name: llama.detokenize([token], special=True).decode(errors="replace") if token >= 0 else ""
            for name, token in [("bos_token", llama.token_bos()), ("eos_token", llama.token_eos())]
        }

    def encode(self, text: str) -> list[int]:
        """With a BOS, if the model takes one."""
        return list(self._llama.tokenize(text.encode(), add_bos=True, special=True))

    def apply_chat_template(
        self, messages: list[Any], *, tokenize: bool = True, return_dict: bool = False, **options: Any
    ) -> str | list[int]:
        if options.get("continue_final_message"):
            raise StructuredOutputError(
                "continue_final_message is not supported; pass the text with raw=True"
            )
        for_tools = self._llama.metadata.get(f"{_TEMPLATE}.tool_use") if options.get("tools") else None
        variables = {"tools": None, "documents": None, **self._ends, **options, "messages": messages}
        text = render(for_tools or self.chat_template or "", **variables)
        # The template writes the BOS itself.
        return self._llama.tokenize(text.encode(), add_bos=False, special=True) if tokenize else text
