"""A small continuous-batching engine over a transformers model. Start reading at loop.py."""

from structured_output.decoding.generation import Generation
from structured_output.decoding.loading import load_model
from structured_output.decoding.loop import DecodeLoop, Statistics
from structured_output.decoding.sampler import Sampling

__all__ = ["DecodeLoop", "Generation", "Sampling", "Statistics", "load_model"]
