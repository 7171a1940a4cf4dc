"""A request follows its output, however that is cut, and a long output makes no call dearer."""

import gc
import pickle
import weakref

import numpy as np
import pytest
from transformers import AutoTokenizer

import reasoners
from structured_output import Constraint, Status, StructuredOutputError, StructuredOutputManager
from structured_output.step.state import RequestState
from tests.harness import EOS, PERSON, allowed, feed, rows, start

WRITTEN = '{"name": "Ada", "age": 36}'
CUTS = {
    "del": lambda request, kept: request.all_token_ids.__delitem__(slice(kept, None)),
    "assign": lambda request, kept: setattr(request, "all_token_ids", request.all_token_ids[:kept]),
    "pop": lambda request, kept: [request.all_token_ids.pop() for _ in request.all_token_ids[kept:]],
}


def give(manager, request, tokens, layer):
    request.append_output_token_ids(tokens)
    if layer == "advance":
        return manager.advance(request)
    grammar = request.structured_output_request.grammar
    return not manager.should_advance(request) or grammar.accept_tokens(
        "r", manager.trim_reasoning_for_advance(request, tokens)
    )


@pytest.mark.parametrize("cut", CUTS)
@pytest.mark.parametrize("way", ["advance", "accept", "moved", "moving"])
def test_shortening_the_tokens_takes_the_request_back(auto, gpt2, cut, way):
    tokens = [*gpt2.encode(WRITTEN), EOS]
    expected = rows(auto, start(auto, PERSON), tokens)
    for kept in range(len(tokens)):
        request = start(auto, PERSON)
        assert give(auto, request, tokens, "accept" if way == "accept" else "advance")
        if way in ("moved", "moving"):
            request = pickle.loads(pickle.dumps(request))
        if way == "moved":
            auto.grammar_init(request)
            auto.wait(request)
        CUTS[cut](request, 2 + kept)
        auto.grammar_init(request)
        assert auto.wait(request) is Status.READY
        assert np.array_equal(rows(auto, request)[0], expected[kept])
        assert feed(auto, request, tokens[kept:]) and auto.status(request) is Status.FINISHED


def test_a_replaced_token_is_read_again(auto, gpt2):
    request = start(auto, Constraint(choice=["a b", "c d"]))
    feed(auto, request, "a")
    request.all_token_ids[-1] = gpt2.encode("c")[0]
    assert feed(auto, request, " d")


def test_the_prompt_cannot_be_cut(auto):
    request = start(auto, PERSON)
    with pytest.raises(StructuredOutputError, match="shorter than the prompt"):
        request.all_token_ids.clear()
    assert request.all_token_ids == [1, 2]


@pytest.mark.parametrize("cuts_first", [True, False])
def test_the_lower_layer_may_cut_its_tokens_and_roll_back_too(auto, gpt2, cuts_first):
    request, tokens = start(auto, PERSON), gpt2.encode(WRITTEN)
    expected = rows(auto, request, tokens[:-3])[-1]
    assert give(auto, request, tokens, "accept")
    calls = [
        lambda: CUTS["del"](request, -3),
        lambda: request.structured_output_request.grammar.rollback(3),
    ]
    for call in calls if cuts_first else calls[::-1]:
        call()
    assert np.array_equal(rows(auto, request)[0], expected)


@pytest.mark.parametrize("appends_first", [True, False])
def test_finish_does_not_pass_a_token_that_was_refused(manager, gpt2, appends_first):
    request = start(manager, Constraint(regex="[0-9]+"))
    for text, is_allowed in (("12", True), ("x", False)):
        tokens = gpt2.encode(text)
        request.append_output_token_ids(tokens * appends_first)
        assert request.structured_output_request.grammar.accept_tokens("r", tokens) == is_allowed
        request.append_output_token_ids(tokens * (not appends_first))
    assert not manager.finish(request)
    manager.rollback(request, 1)
    assert manager.finish(request) and manager.text(request).answer == "12"


@pytest.mark.parametrize("layer", ["advance", "accept"])
@pytest.mark.parametrize("options", [{}, {"max_tokens": 999, "finish_within_budget": True}])
def test_rollback_and_fork_read_nothing_again(gpt2, layer, options, monkeypatch):
    tokens = [token for text in (" hm" * 9, "</think>", "\n", WRITTEN) for token in gpt2.encode(text)]
    with StructuredOutputManager(gpt2, reasoner_cls=reasoners.markers()) as manager:
        request = start(manager, PERSON, prompt=gpt2.encode("<think>"), **options)
        expected = rows(manager, request, tokens)
        monkeypatch.delattr(RequestState, "_read_in_pieces")
        assert all(give(manager, request, [token], layer) for token in tokens)
        for row in expected[-2::-1]:
            request = manager.fork(request, "r")
            manager.rollback(request, 1)
            assert np.array_equal(rows(manager, request)[0], row)


@pytest.mark.parametrize("way", ["plain", "budget", "reasoning"])
def test_a_long_output_gives_the_collector_nothing_to_walk(gpt2, way):
    reasoner = reasoners.get("deepseek_r1") if way == "reasoning" else None
    options = {"max_tokens": 9_999, "finish_within_budget": way == "budget"}
    with StructuredOutputManager(gpt2, reasoner_cls=reasoner) as manager:
        request = start(manager, {"type": "string"}, **options)
        assert feed(manager, request, "<think>" if reasoner else '"')
        gc.collect()
        walked = len(gc.get_objects())
        assert feed(manager, request, " word" * 2_000)
        gc.collect()
        assert len(gc.get_objects()) < walked + 200


def test_released_requests_leave_few_filters_behind(auto):
    filters = []
    for number in range(100):
        request = start(auto, PERSON, allowed_token_ids=range(number, 5_000))
        assert allowed(auto, request)
        filters.append(weakref.ref(request._handle.state.filter))
        auto.release(request)
    assert sum(each() is not None for each in filters) <= 16


def test_a_closed_manager_keeps_nothing_alive():
    tokenizer = AutoTokenizer.from_pretrained("openai-community/gpt2")
    tools = [{"name": "ping", "input_schema": PERSON}]
    with StructuredOutputManager(tokenizer, reasoner_cls=reasoners.markers()) as manager:
        constraint = Constraint.from_tools(tools, "required", model_family="qwen_3")
        request = start(manager, constraint, prompt=tokenizer.encode("<think>"))
        assert feed(manager, request, "hm</think>") and allowed(manager, request)
    assert (manager.stats().cache_bytes, manager.stats().shared_mask_bytes) == (0, 0)
    alive = weakref.ref(tokenizer)
    del tokenizer, manager, request
    gc.collect()
    assert alive() is None
