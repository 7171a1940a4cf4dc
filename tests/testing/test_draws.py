import json
import random
import re

import jsonschema
import pytest

from structured_output import Constraint, StructuredOutputError
from structured_output.testing import random_outputs
from tests.harness import PERSON
from tests.random_schemas import realistic_schema


def test_random_outputs_find_the_end_of_a_lark_grammar(auto):
    lines = Constraint(grammar='%llguidance {}\nstart: /[^\\n]+/ "\\n" "END"')
    for text in random_outputs(auto, lines, 2, max_tokens=32):
        assert text.endswith("\nEND")
    with pytest.raises(StructuredOutputError, match="no end within max_tokens=2"):
        random_outputs(auto, Constraint(grammar='%llguidance {}\nstart: "a b c d"'), max_tokens=2)


@pytest.mark.parametrize("readable", [True, False])
def test_random_outputs_are_valid_and_repeatable(auto, readable):
    outputs = random_outputs(auto, Constraint(json=PERSON), 6, seed=1, readable=readable)
    assert outputs == random_outputs(auto, Constraint(json=PERSON), 6, seed=1, readable=readable)
    assert len(set(outputs)) == 6
    for text in outputs:
        jsonschema.validate(json.loads(text), PERSON)


def test_readable_outputs_have_only_declared_keys_and_plain_text(auto):
    rng = random.Random(0)
    for _ in range(25):
        schema = realistic_schema(rng)
        for text in random_outputs(auto, Constraint(json=schema), 3):
            jsonschema.validate(json.loads(text), schema)
            assert set(re.findall(r'"([^"]*)":', text)) <= {"id", "idea", "name", "tags"}
            assert re.fullmatch(r"[ -~é]+", text)


def test_readable_outputs_fit_in_max_tokens(auto, gpt2):
    constraint = Constraint(grammar='root ::= "(" root root ")" | [a-z]+')
    outputs = random_outputs(auto, constraint, 5, max_tokens=12)
    assert [len(gpt2.encode(text)) < 12 for text in outputs] == [True] * 5
