"""Tests a schema with a tokenizer and no model. The assertions suit pytest as they are."""

from pydantic import BaseModel, Field
from transformers import AutoTokenizer

from structured_output import Constraint, StructuredOutputManager
from structured_output.testing import assert_accepts, assert_rejects, random_outputs


class Review(BaseModel):
    stars: int = Field(ge=1, le=5)
    comment: str = Field(max_length=20)


with StructuredOutputManager(AutoTokenizer.from_pretrained("openai-community/gpt2")) as manager:
    constraint = Constraint(json=Review, closed_objects=True)
    assert_accepts(manager, constraint, '{"stars": 5, "comment": "Lovely"}')
    print(assert_rejects(manager, constraint, '{"stars": 11, "comment": "Loud"}'))
    for text in random_outputs(manager, constraint, count=3, seed=0):
        print(repr(Review.model_validate_json(text)))
