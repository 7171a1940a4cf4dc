"""Make an LLM's output obey a JSON schema, regex, choice, grammar or structural tag."""

from structured_output.errors import StructuredOutputError
from structured_output.masks import Masks

__all__ = ["Masks", "StructuredOutputError"]
