"""Requests that this library refuses, and that vLLM's own backends then serve."""

import json
import time

import numpy as np
import pytest

pytest.importorskip("vllm")

from vllm.sampling_params import StructuredOutputsParams
from vllm.tokenizers import get_tokenizer
from vllm.v1.structured_output import StructuredOutputManager as StockManager

from structured_output import StructuredOutputError
from tests.integrations.vllm.conftest import DRAFTS
from tests.integrations.vllm.driving import accept, admitted, rows

FOR_XGRAMMAR, FOR_GUIDANCE, FOR_US = "a$b+", "(?U)ab+", "ab+"


@pytest.fixture
def small(bytewise):
    return get_tokenizer(bytewise["tokenizer"])


@pytest.fixture
def admit(small):
    def admit(manager, xargs=None, name="r", **constraint):
        request = admitted(
            manager, small, [1], StructuredOutputsParams(**constraint), {"extra_args": xargs}, name
        )
        while request.structured_output_request.grammar is None:
            time.sleep(0.01)
        return request

    return admit


@pytest.mark.parametrize("launcher", ["uni", "external_launcher"])
def test_a_batch_with_three_servers_has_each_requests_own_rows(build, bytewise, admit, small, launcher):
    manager = build(model=bytewise, launcher=launcher)
    patterns = [FOR_US, FOR_XGRAMMAR, FOR_GUIDANCE, FOR_US, FOR_XGRAMMAR]
    requests = {
        str(place): admit(manager, name=str(place), regex=pattern) for place, pattern in enumerate(patterns)
    }
    for name in "1", "3":
        assert accept(manager, requests[name], small.encode("a"))
    drafts = {name: small.encode("bbb" if name in "13" else "abb") for name in requests}
    blocks = np.split(manager.grammar_bitmask(requests, list(requests), drafts), len(requests))
    for block, (name, request) in zip(blocks, requests.items(), strict=True):
        alone = manager.grammar_bitmask({name: request}, [name], drafts)
        assert len(block) == DRAFTS + 1 and np.array_equal(block, alone)
    assert not np.array_equal(blocks[1], blocks[4])
    assert manager.trim_spec_tokens(requests["4"], small.encode("axb")) == small.encode("ax")
    assert not accept(manager, requests["4"], small.encode("b"))
    assert manager.fallback.served == 3


@pytest.mark.parametrize(
    ("ours", "xargs", "pattern", "cause"),
    [
        ({"lenient": False}, None, FOR_XGRAMMAR, "no text fits"),
        ({}, {"strict": 1}, FOR_XGRAMMAR, "no text fits"),
        ({}, {"finish_within_budget": 1}, FOR_XGRAMMAR, "no text fits"),
        ({"require_all": True}, None, FOR_XGRAMMAR, "no text fits"),
        ({"limits": {"max_repeat": 5}}, None, "a{6}", "max_repeat=5"),
        ({}, None, "(" * 101 + "a" + ")" * 101, "max_nesting=100"),
        ({}, None, "(a", "invalid regex: missing \\)"),
    ],
)
def test_when_the_refusal_stands(build, bytewise, admit, ours, xargs, pattern, cause):
    request = admit(build(model=bytewise, ours=ours), xargs, regex=pattern)
    with pytest.raises(StructuredOutputError, match=cause):
        raise request.structured_output_request.grammar


def test_a_tokenizer_that_cannot_be_read_is_left_to_vllm(build):
    tokenizer = get_tokenizer("google-t5/t5-small")
    model = {"tokenizer": "google-t5/t5-small", "get_vocab_size": lambda: len(tokenizer)}
    ours, stock = (
        rows(manager, admitted(manager, tokenizer, [1], StructuredOutputsParams(regex="[a-z]+")))
        for manager in (build(model=model), build(StockManager, model=model))
    )
    assert np.array_equal(ours[0], stock[0])


@pytest.mark.parametrize(
    "end", [{"type": "integer"}, {"type": "integer", "multipleOf": 2}], ids=["xgrammar", "guidance"]
)
def test_a_long_chain_of_references_is_refused_at_once_and_overflows_no_stack(build, bytewise, admit, end):
    links = {str(n): {"$ref": f"#/$defs/{n + 1}"} for n in range(5000)} | {"5000": end}
    request = admit(build(model=bytewise), json=json.dumps({"$ref": "#/$defs/0", "$defs": links}))
    assert "max_depth" in str(request.structured_output_request.grammar)
