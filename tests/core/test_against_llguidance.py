"""llguidance as the oracle on real vocabularies, for what both can serve exactly."""

from importlib.resources import files

import pytest
from transformers import MistralCommonBackend

from structured_output import Constraint, Status, StructuredOutputManager
from structured_output.testing import random_token
from tests.core.seeds import for_seeds
from tests.core.test_against_regex import random_pattern
from tests.harness import feed, ids_in, rows, start
from tests.random_schemas import realistic_schema


@pytest.fixture(scope="module")
def tekken():
    return MistralCommonBackend(str(files("mistral_common") / "data" / "tekken_240911.json"))


@pytest.fixture(scope="module", params=["gpt2", "sentencepiece", "tekken"])
def sides(request):
    """Ours, with so little room that it evicts now and then, and theirs. Neither has a clock."""
    tokenizer = request.getfixturevalue(request.param)
    managers = [
        StructuredOutputManager(tokenizer, backend="native", synchronous=True, shared_mask_bytes=1 << 20),
        StructuredOutputManager(tokenizer, backend="guidance", synchronous=True),
    ]
    yield managers
    for manager in managers:
        manager.close()


def a_schema(rng):
    return Constraint(json=realistic_schema(rng), key_order=rng.choice(["declared", "any"]))


def a_regex(rng):
    return Constraint(regex=random_pattern(rng))


def a_tool_list(rng):
    def parameters():
        properties = {name: realistic_schema(rng, 1) for name in rng.sample(["path", "paths", "mode"], 2)}
        return {"type": "object", "properties": properties, "required": list(properties)[:1]}

    tools = [{"name": name, "inputSchema": parameters()} for name in ("read", "read_all", "write")]
    return Constraint.from_tools(tools, "required", model_family=rng.choice(["qwen_3", "llama"]))


@pytest.mark.parametrize("make", [a_schema, a_regex, a_tool_list])
def test_rows_are_equal(sides, make):
    def check(rng):
        constraint = make(rng)
        requests = {manager: start(manager, constraint) for manager in sides}
        ours, request = sides[0], requests[sides[0]]
        while ours.status(request) is Status.READY and len(request.output_token_ids) < 40:
            row, theirs = (rows(*pair)[0] for pair in requests.items())
            assert [each.error for each in requests.values()] == [None, None]
            assert not ids_in(row ^ theirs), (constraint.source, ours.text(request).answer)
            token = random_token(ours, request, rng)
            assert all(feed(*pair, [token]) for pair in requests.items())
        assert request.output_token_ids
        for manager, each in requests.items():
            manager.release(each)

    for_seeds(4, check)
