"""The calls for a batch and for a fixed buffer agree with those for one request."""

import gc
import weakref

import numpy as np
import pytest

import reasoners
from structured_output import (
    Constraint,
    DraftTree,
    Limits,
    Request,
    Status,
    StructuredOutputError,
    StructuredOutputManager,
)
from tests.harness import EOS, PERSON, allowed, feed, ids_in, rows, start

DIGITS = Constraint(regex="[0-9]+")
UNTOUCHED = 7


def new_buffer(manager, height=8):
    return np.full((height, (manager.vocab_size + 31) // 32), UNTOUCHED, dtype=np.int32)


def test_validate_all_gives_each_prefix(manager, gpt2):
    requests = [start(manager, DIGITS, name) for name in ("list", "array", "tree", "none")]
    requests.append(Request("free", [0]))
    one, x = gpt2.encode("1x")
    drafts = {"list": [one, x, one], "array": np.array([one, -1]), "free": [x, x], "other": [1]}
    drafts["tree"] = DraftTree([x, one, one, EOS], [-1, -1, 0, 1])
    before = manager.stats()
    valid = manager.validate_all(requests, drafts)
    assert valid == {
        "list": [one],
        "array": [one],
        "tree": DraftTree([one, EOS], [-1, 0]),
        "none": [],
        "free": [x, x],
    }
    assert drafts["list"] == [one, x, one]
    after = manager.stats()
    assert (
        after.draft_tokens - before.draft_tokens,
        after.draft_tokens_refused - before.draft_tokens_refused,
    ) == (11, 5)
    assert len(manager.masks(requests, valid).bitmask) == 8


def test_advance_all_gives_those_that_end_in_this_call(manager, gpt2):
    texts = {"on": "1", "done": "1<|endoftext|>", "refused": "x", "idle": ""}
    requests = [start(manager, DIGITS, name) for name in texts]
    requests += [Request("free", [0]), start(manager, {"uniqueItems": True}, "invalid")]
    for request, text in zip(requests, [*texts.values(), "<|endoftext|>", "[1,1]<|endoftext|>"], strict=True):
        request.append_output_token_ids(gpt2.encode(text))
    ended = manager.advance_all(iter(requests))
    assert {each.request_id: manager.status(each) for each in ended} == {
        "done": Status.FINISHED,
        "refused": Status.FAILED,
        "free": Status.FINISHED,
        "invalid": Status.FAILED,
    }
    assert manager.advance_all(requests) == []
    assert EOS in allowed(manager, requests[0])


def test_advance_all_reports_a_request_whose_reasoner_cannot_be_built(gpt2):
    with StructuredOutputManager(gpt2, reasoner_cls=lambda tokenizer: 1 / 0) as manager:
        request = start(manager, DIGITS)
        assert manager.advance_all([request]) == [request]
        assert "ZeroDivisionError" in str(request.error)


@pytest.mark.parametrize("step", [1, 2])
@pytest.mark.parametrize("draft", [(), [16, 17], [16, -1, 17], DraftTree([16, 87, 17], [-1, -1, 0])])
def test_fill_writes_the_rows_of_masks_at_one_place(manager, draft, step):
    request = start(manager, DIGITS)
    buffer = new_buffer(manager).repeat(step, axis=1)[:, ::step]
    assert manager.fill(request, buffer, np.int64(2), draft)
    end = 3 + len(draft)
    assert np.array_equal(buffer[2:end], rows(manager, request, draft))
    assert (buffer[:2] == UNTOUCHED).all() and (buffer[end:] == UNTOUCHED).all()


def test_fill_leaves_no_old_row_in_the_place_of_a_free_or_failed_request(auto):
    buffer = new_buffer(auto, 3)
    assert auto.fill(Request("free", [0]), buffer, 0, [5])
    assert not auto.fill(start(auto, Constraint(regex="(")), buffer, 2)
    assert (buffer[:2] == -1).all() and ids_in(buffer[2]) == {EOS}


def test_masks_fill_puts_each_request_at_its_own_place(auto):
    requests = [start(auto, DIGITS, "a"), start(auto, PERSON, "b"), Request("free", [0])]
    masks, buffer = auto.masks(requests, {"a": [16]}), new_buffer(auto)
    assert masks.fill(buffer, {"b": 1, "free": 0, "a": 6}) is buffer
    assert np.array_equal(buffer[[6, 7, 1]], masks.bitmask)
    assert (buffer[[0, 2, 3, 4, 5]] == UNTOUCHED).all()


WRONG_CALLS = [
    lambda manager, request, buffer: manager.fill(request, buffer, 7, [16]),
    lambda manager, request, buffer: manager.fill(request, buffer, -1),
    lambda manager, request, buffer: manager.fill(request, buffer, 2**70),
    lambda manager, request, buffer: manager.fill(request, buffer, 1.0),
    lambda manager, request, buffer: manager.fill(request, buffer, 0, [1.5]),
    lambda manager, request, buffer: manager.fill(request, buffer[0], 0),
    lambda manager, request, buffer: manager.fill(request, buffer[:, 1:], 0),
    lambda manager, request, buffer: manager.fill(request, buffer.view(np.float32), 0),
    lambda manager, request, buffer: manager.fill(request, None, 0),
    lambda manager, request, buffer: manager.fill(None, buffer, 0),
    lambda manager, request, buffer: manager.masks([request], {"r": [16]}).fill(buffer, {"r": 7}),
    lambda manager, request, buffer: manager.masks([request]).fill(None, {"r": 0}),
    lambda manager, request, buffer: manager.validate_all([request, request], {}),
    lambda manager, request, buffer: manager.validate_all([request], [[16]]),
    lambda manager, request, buffer: manager.validate_all(["r"], {}),
    lambda manager, request, buffer: manager.advance_all(request),
    lambda manager, request, buffer: manager.advance_all([request, None]),
    lambda manager, request, buffer: manager.advance_all([request, Request("new", [0], DIGITS)]),
]


@pytest.mark.parametrize("call", WRONG_CALLS)
def test_a_wrong_call_writes_nothing_and_moves_nothing(auto, call):
    request, buffer = start(auto, DIGITS), new_buffer(auto)
    request.append_output_token_ids([16])
    with pytest.raises(StructuredOutputError) as caught:
        call(auto, request, buffer)
    assert caught.value.kind == "call"
    assert (buffer == UNTOUCHED).all() and EOS not in allowed(auto, request)


def test_a_draft_that_takes_too_much_work_is_cut_and_fails_nothing(gpt2):
    with StructuredOutputManager(gpt2, limits=Limits(max_work=20_000)) as manager:
        request = start(manager, Constraint(regex="1|2[a-m ]*[n-z]{3}"))
        draft = gpt2.encode("2") + gpt2.encode("a")
        assert manager.validate_tokens(request, draft)
        masks = manager.masks([request], {"r": draft})
        assert masks.failed == [] and ids_in(masks.bitmask[-1]) == {EOS}
        twin = manager.fork(request, "twin")
        feed(manager, twin, draft)
        assert manager.masks([twin]).failed and "max_work" in str(twin.error)
        assert feed(manager, request, [*gpt2.encode("1"), EOS])


def test_a_built_in_reasoner_is_asked_about_a_token_once(gpt2, monkeypatch):
    asked, step = [], reasoners.matcher.MarkerReasoner.step
    with StructuredOutputManager(gpt2, reasoner_cls=reasoners.markers()) as manager:
        thought = gpt2.encode(" so it is")
        assert feed(manager, start(manager, DIGITS, prompt=gpt2.encode("<think>")), thought)
        monkeypatch.setattr(
            reasoners.matcher.MarkerReasoner, "step", lambda *given: asked.append(given) or step(*given)
        )
        other = start(manager, PERSON, prompt=gpt2.encode("<think>"))
        assert manager.validate_tokens(other, thought) == thought and feed(manager, other, thought)
        assert asked == []


def test_a_reasoner_that_holds_its_request_is_still_collected(auto):
    class Holder:
        def is_reasoning_end(self, input_ids):
            return False

    request, reasoner = start(auto, DIGITS), Holder()
    reasoner.request = request
    request.structured_output_request.reasoner = reasoner
    assert allowed(auto, request)
    alive = weakref.ref(reasoner)
    del request, reasoner
    gc.collect()
    assert alive() is None
