"""Typed answers from a GGUF model, through llama-cpp-python."""

from structured_output.asking.answer import Answer
from structured_output.integrations.llama_cpp.model import StructuredLlama

__all__ = ["Answer", "StructuredLlama"]
