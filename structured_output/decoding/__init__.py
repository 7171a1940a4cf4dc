"""A small continuous-batching engine over a transformers model (loop.py), and `Model` on top of it."""

# ruff: noqa: E402
from structured_output.packages import require

require(__name__, "torch", "transformers")

from structured_output.asking.answer import Answer
from structured_output.decoding.generation import Generation
from structured_output.decoding.loading import load_model
from structured_output.decoding.loop import DecodeLoop, Statistics
from structured_output.decoding.model import Model
from structured_output.decoding.sampler import Sampling
from structured_output.overruling import Note

__all__ = ["Answer", "DecodeLoop", "Generation", "Model", "Note", "Sampling", "Statistics", "load_model"]
