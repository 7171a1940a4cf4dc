"""Serves vLLM's structured outputs. Start reading at manager.py."""

from structured_output.integrations.vllm.manager import VllmStructuredOutputManager

__all__ = ["VllmStructuredOutputManager"]
