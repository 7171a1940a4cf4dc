"""Beam search under a constraint, over any engine that gives next-token log-probabilities."""

from structured_output.beam.search import Engine, beam_search, beam_search_sync
from structured_output.beam.transformers_engine import TransformersEngine
from structured_output.beam.values import BeamOptions, BeamResult

__all__ = ["BeamOptions", "BeamResult", "Engine", "TransformersEngine", "beam_search", "beam_search_sync"]
