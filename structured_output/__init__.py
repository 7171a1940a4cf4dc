"""Make an LLM's output obey a JSON schema, regex, choice, grammar or structural tag."""

import logging

from structured_output.constraint import Constraint
from structured_output.errors import StructuredOutputError
from structured_output.limits import Limits
from structured_output.manager import StructuredOutputManager
from structured_output.masks import Masks
from structured_output.step.drafts import DraftTree
from structured_output.step.request import Request, Status
from structured_output.tokens.vocabulary import Vocabulary

__all__ = [
    "Constraint",
    "DraftTree",
    "Limits",
    "Masks",
    "Request",
    "Status",
    "StructuredOutputError",
    "StructuredOutputManager",
    "Vocabulary",
]

logging.getLogger(__name__).addHandler(logging.NullHandler())
