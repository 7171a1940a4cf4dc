"""Tests a constraint with a tokenizer and no model."""

from structured_output.testing.draws import random_outputs
from structured_output.testing.draws import random_token as random_token
from structured_output.testing.mistakes import lint
from structured_output.testing.refusals import Refusal, assert_accepts, assert_rejects, find_refusal

__all__ = ["Refusal", "assert_accepts", "assert_rejects", "find_refusal", "lint", "random_outputs"]
