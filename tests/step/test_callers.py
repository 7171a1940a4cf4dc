"""The ways in which schedulers really call: with arrays, from two threads, and across both layers."""

import numpy as np
import pytest
import torch

import reasoners
from structured_output import Constraint, DraftTree, Status, StructuredOutputError, StructuredOutputManager
from tests.harness import EOS, allowed, feed, rows, start


@pytest.mark.parametrize("kind", [tuple, np.array, torch.tensor])
def test_tokens_may_come_in_any_sequence(manager, gpt2, kind):
    schema, tokens = {"type": "object"}, gpt2.encode('{"a":1}')
    first, second = start(manager, schema), start(manager, schema)
    assert manager.validate_tokens(first, kind([*tokens, EOS])) == [*tokens, EOS]
    assert (rows(manager, first, kind(tokens)) == rows(manager, second, tokens)).all()
    for token in tokens:
        assert first.structured_output_request.grammar.accept_tokens("r", kind([token]))
        feed(manager, second, [token])
        assert allowed(manager, first) == allowed(manager, second)


@pytest.mark.parametrize(
    "call",
    [
        lambda manager, request: manager.validate_tokens(request, None),
        lambda manager, request: manager.validate_tokens(request, DraftTree([1], [-1])),
        lambda manager, request: manager.masks([request], {"r": [1.5]}),
        lambda manager, request: manager.masks([request], [[1]]),
        lambda manager, request: manager.masks(request),
        lambda manager, request: request.append_output_token_ids(np.array([[90]])),
    ],
)
def test_a_wrong_type_is_a_clear_error_and_leaves_no_trace(auto, call):
    request = start(auto, {"type": "object"})
    before = allowed(auto, request)
    with pytest.raises(StructuredOutputError):
        call(auto, request)
    assert allowed(auto, request) == before


@pytest.mark.engines
def test_the_lower_layer_is_safe_beside_start_masks(manager, gpt2):
    draft = gpt2.encode('{"a": [1, 2, "three"], "b": null}')
    for round in range(20):
        request = start(manager, {"type": "object", "title": f"race {round}"})
        future = manager.start_masks([request], {"r": draft})
        while not future.done():
            assert (
                request.structured_output_request.grammar.validate_tokens(draft[: round + 1])
                == draft[: round + 1]
            )
        assert (future.result().bitmask == rows(manager, request, draft)).all()


def test_status_does_not_wait_for_a_step(auto):
    class Asking:
        def is_reasoning_end(self, input_ids):
            seen.append(auto._background.submit(auto.status, waiting).result(timeout=20))
            return True

    seen, running = [], start(auto, {"type": "null"}, max_tokens=9, finish_within_budget=True)
    waiting = type(running)("w", [], running.constraint, max_tokens=9, finish_within_budget=True)
    auto.grammar_init(waiting)
    running.structured_output_request.reasoner = Asking()
    auto.masks([running])
    assert seen == [Status.READY]


def test_advance_may_follow_should_advance(gpt2):
    with StructuredOutputManager(gpt2, reasoner_cls=reasoners.markers()) as manager:
        request = start(manager, Constraint(choice=["yes"]), prompt=gpt2.encode("<think>"))
        request.append_output_token_ids([*gpt2.encode("hm</think>"), *gpt2.encode("yes"), EOS])
        assert manager.should_advance(request)
        assert manager.advance(request)
        assert manager.status(request) is Status.FINISHED


def test_text_after_a_marker_is_never_taken_for_a_stop_token(gpt2):
    with StructuredOutputManager(gpt2, reasoner_cls=reasoners.markers()) as manager:
        options = {"prompt": gpt2.encode("<think>"), "stop_token_ids": gpt2.encode(".")}
        request = start(manager, Constraint(regex="[a-z]*"), **options)
        assert not feed(manager, request, "hm</think>.")


def test_a_reasoner_that_lacks_a_method_fails_only_its_request(auto):
    class Half:
        def is_reasoning_end(self, input_ids):
            return False

    request, other = start(auto, {"type": "null"}), start(auto, {"type": "null"}, "other")
    request.structured_output_request.reasoner = Half()
    assert auto.masks([other, request], {"r": [1]}).failed == ["r"]
    assert "is_reasoning_end_streaming" in str(request.error)


@pytest.mark.engines
def test_a_dead_end_in_a_draft_fails_nothing(manager, gpt2):
    request = start(manager, Constraint(grammar='start: "b" | "a" /[^\\s\\S]/'))
    assert manager.masks([request], {"r": gpt2.encode("a")}).failed == []
    assert len(manager.validate_tokens(request, [*gpt2.encode("a"), *gpt2.encode("c")])) < 2
    assert feed(manager, request, [*gpt2.encode("b"), EOS])
