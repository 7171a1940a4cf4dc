"""Rolling back, ending early, moving and awaiting a request; and what a wrong call gets."""

import asyncio
import os
import pickle
from copy import deepcopy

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
from tests.compiling.slow_grammars import slow_in_python
from tests.harness import EOS, PERSON, allowed, feed, rows, start

DIGITS = Constraint(regex=r"[0-9]{2,}")
UNIQUE = {"type": "array", "uniqueItems": True}


def moved(request, manager):
    twin = pickle.loads(pickle.dumps(request))
    manager.grammar_init(twin)
    manager.wait(twin)
    return twin


def test_rollback_replaces_a_wrong_guess(auto, gpt2):
    request = start(auto, DIGITS)
    assert not feed(auto, request, gpt2.encode("1") + gpt2.encode("x"))
    auto.rollback(request, 1)
    assert (request.error, request.output_token_ids) == (None, gpt2.encode("1"))
    assert feed(auto, request, [*gpt2.encode("2"), EOS])
    auto.rollback(request, 1)
    assert (auto.status(request), auto.text(request).answer) == (Status.READY, "12")


def test_rollback_does_not_undo_a_failed_compile(auto):
    request = start(auto, Constraint(regex="("))
    feed(auto, request, [1, 2])
    auto.rollback(request, 2)
    assert auto.status(request) is Status.FAILED


def test_finish_needs_a_complete_answer_that_passes_the_final_check(auto):
    request = start(auto, UNIQUE)
    feed(auto, request, "[1,1")
    assert not auto.finish(request) and auto.status(request) is Status.READY
    feed(auto, request, "]")
    assert not auto.finish(request) and request.error.kind == "invalid_output"
    auto.rollback(request, 2)
    request.append_output_token_ids(auto.tokenizer.encode("2]"))
    assert auto.finish(request) and auto.status(request) is Status.FINISHED
    assert auto.text(request).answer == "[1,2]"


@pytest.mark.parametrize("length", [3, 3000])
@pytest.mark.parametrize("options", [{}, {"max_tokens": 3004, "finish_within_budget": True}])
def test_a_moved_request_carries_its_own_data_and_resumes(managers, length, options):
    request = start(managers["auto"], PERSON, **options)
    feed(managers["auto"], request, '{"name":"')
    assert feed(managers["auto"], request, managers["auto"].tokenizer.encode(" a") * (length - 20))
    assert len(pickle.dumps(request)) < 2000 + 4 * length
    twin = moved(request, managers["xgrammar"])
    assert twin.backend == "xgrammar"
    assert allowed(managers["xgrammar"], twin) == allowed(managers["auto"], request)


def test_a_request_can_be_copied_while_it_compiles_or_before(auto):
    fresh = Request("r", [0], Constraint(regex="copied early"))
    early = deepcopy(fresh)
    auto.grammar_init(fresh)
    assert allowed(auto, moved(fresh, auto)) == allowed(auto, moved(early, auto))


def test_an_assigned_reasoner_moves_without_its_tables(auto, gpt2):
    request = start(auto, DIGITS, prompt=gpt2.encode("<think>"))
    request.structured_output_request.reasoner = reasoners.markers()(tokenizer=gpt2)
    feed(auto, request, "hm</")
    assert len(pickle.dumps(request)) < 3000
    twin = moved(request, auto)
    assert feed(auto, twin, "think>") and allowed(auto, twin) >= allowed(auto, start(auto, DIGITS))
    assert len(allowed(auto, twin)) < 5000


def test_a_move_needs_the_same_tokenizer_and_a_reasoner(auto, gpt2, smollm):
    with StructuredOutputManager(smollm) as other, pytest.raises(StructuredOutputError, match="tokenizer"):
        moved(start(auto, DIGITS), other)
    with StructuredOutputManager(gpt2, reasoner_cls=reasoners.markers()) as thinking:
        request = start(thinking, DIGITS, prompt=gpt2.encode("<think>"))
        feed(thinking, request, "hm")
        with pytest.raises(StructuredOutputError, match="reasoner_cls"):
            moved(request, auto)


def test_ready_can_be_cancelled_and_awaited_by_many(gpt2):
    async def main(manager):
        slow, quick = Request("slow", [0], slow_in_python()), Request("quick", [0], DIGITS)
        for request in (slow, quick):
            manager.grammar_init(request)
        cancelled, *waiters = [asyncio.create_task(manager.ready(slow)) for _ in range(50)]
        assert await manager.ready(quick) is Status.READY
        cancelled.cancel()
        await asyncio.wait([cancelled])
        assert manager.wait(slow, timeout=0) is Status.COMPILING
        manager.release(slow)
        assert set(await asyncio.gather(*waiters)) == {Status.FAILED}

    with StructuredOutputManager(gpt2) as manager:
        asyncio.run(main(manager))


def test_last_only_costs_one_row(gpt2, backend):
    with StructuredOutputManager(gpt2, backend=backend) as manager:
        request, draft = start(manager, PERSON), gpt2.encode('{"name": "Ada", "age')
        last = manager.masks([request], {"r": draft}, last_only=True)
        assert (manager.stats().engine_rows, last.rows["r"]) == (1, range(1))
        assert np.array_equal(last.bitmask, rows(manager, request, draft)[-1:])


def test_errors_have_kinds(auto, gpt2):
    refused, invalid = start(auto, DIGITS), start(auto, UNIQUE)
    feed(auto, refused, "x")
    feed(auto, invalid, [*gpt2.encode("[1,1]"), EOS])
    failed = {
        "refused": refused,
        "invalid_output": invalid,
        "constraint": start(auto, Constraint(regex="(")),
        "limit": start(auto, Constraint(regex="a{200000}")),
    }
    for kind, request in failed.items():
        assert request.error.kind == pickle.loads(pickle.dumps(request.error)).kind == kind


WRONG_CALLS = [
    lambda manager, request: manager.masks({"r": request}),
    lambda manager, request: manager.masks(["r"]),
    lambda manager, request: manager.masks(request),
    lambda manager, request: manager.start_masks([request], [[1]]),
    lambda manager, request: manager.start_masks([request], {"r": 1}),
    lambda manager, request: manager.masks([request], {"r": DraftTree([1], [-1])}, last_only=True),
    lambda manager, request: manager.rollback(request, 1),
    lambda manager, request: manager.rollback(request, -1),
    lambda manager, request: manager.rollback(request, 0.0),
    lambda manager, request: manager.wait(request, "1"),
    lambda manager, request: manager.advance("r"),
    lambda manager, request: manager.grammar_init(None),
    lambda manager, request: request.append_output_token_ids([1.0]),
    lambda manager, request: Request("r", [0], reasoner_kwargs=5),
    lambda manager, request: StructuredOutputManager(manager.tokenizer, limits=vars(Limits())),
]


@pytest.mark.parametrize("call", WRONG_CALLS)
def test_a_wrong_call_says_so_and_changes_nothing(auto, call):
    request = start(auto, DIGITS)
    with pytest.raises(StructuredOutputError) as caught:
        call(auto, request)
    assert caught.value.kind == "call"
    assert feed(auto, request, "12")


@pytest.mark.parametrize("method", ["grammar_init", "status", "wait", "advance", "finish", "release", "text"])
def test_a_request_of_another_manager_is_refused(managers, method):
    request = start(managers["guidance"], DIGITS)
    with pytest.raises(StructuredOutputError, match="another manager"):
        getattr(managers["auto"], method)(request)
    with pytest.raises(StructuredOutputError, match="another manager"):
        managers["auto"].masks([request])


def test_arrays_of_stop_tokens_and_no_draft_work(auto):
    request = start(auto, DIGITS, stop_token_ids=np.array([0, 13]))
    feed(auto, request, "12")
    assert {0, 13} <= allowed(auto, request)
    assert auto.start_masks([request], {"r": None}).result().rows == {"r": range(1)}


@pytest.mark.parametrize("constraint", [None, Constraint(regex=".*")])
def test_text_holds_back_half_a_character(auto, constraint):
    request, texts = start(auto, constraint), []
    for token in auto.tokenizer.encode("a🦊語"):
        feed(auto, request, [token])
        texts.append(auto.text(request).answer)
    assert set(texts) == {"a", "a🦊", "a🦊語"}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs os.fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_used_manager_says_so_after_os_fork(auto):
    request = start(auto, DIGITS)
    if (child := os.fork()) == 0:
        try:
            auto.masks([request])
        except StructuredOutputError as error:
            os._exit(0 if "os.fork" in str(error) else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert feed(auto, request, "12")
