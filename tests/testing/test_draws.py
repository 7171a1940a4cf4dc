import json

import jsonschema
import pytest

from structured_output import Constraint, StructuredOutputError
from structured_output.testing import random_outputs
from tests.harness import PERSON


def test_random_outputs_find_the_end_of_a_lark_grammar(auto):
    for text in random_outputs(auto, Constraint(grammar=r'start: /[^\n]+/ "\n" "END"'), 2, max_tokens=32):
        assert text.endswith("\nEND")
    with pytest.raises(StructuredOutputError, match="no end within max_tokens=2"):
        random_outputs(auto, Constraint(grammar='start: "a b c d"'), max_tokens=2)


def test_random_outputs_are_valid_and_repeatable(auto):
    outputs = random_outputs(auto, Constraint(json=PERSON), 6, seed=1)
    assert outputs == random_outputs(auto, Constraint(json=PERSON), 6, seed=1)
    assert len(set(outputs)) == 6
    for text in outputs:
        jsonschema.validate(json.loads(text), PERSON)
