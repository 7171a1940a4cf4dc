"""A request from `grammar_init` to `release`, and a manager to `close`, with real compiles."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from structured_output import (
    Constraint,
    Limits,
    Request,
    Status,
    StructuredOutputError,
    StructuredOutputManager,
)
from structured_output.compiling.program import Builder
from tests.children import run_module
from tests.compiling.slow_grammars import is_running, slow_in_python, until
from tests.harness import EOS, PERSON, accepts, allowed, feed, fresh_row, rows, start


@pytest.fixture
def own(gpt2, capfd):
    """A manager of the test's own, which must leave no thread behind and print nothing."""
    before = set(threading.enumerate())
    with StructuredOutputManager(gpt2) as built:
        yield built
    until(lambda: set(threading.enumerate()) <= before)
    assert capfd.readouterr() == ("", "")


def compiling(manager):
    request = Request("slow", [0], slow_in_python())
    manager.grammar_init(request)
    until(lambda: is_running(Builder.build))
    return request


def test_equal_constraints_share_one_compile(own):
    requests = [Request(str(i), [0], Constraint(json=PERSON)) for i in range(20)]
    for request in requests:
        own.grammar_init(request)
    assert set(map(own.wait, requests)) == {Status.READY}
    stats = own.stats()
    assert (stats.compiles, stats.cache_misses, stats.cache_hits) == (1, 1, 19)


def test_a_compiling_request_has_no_grammar_and_holds_up_no_other(own):
    request = compiling(own)
    assert accepts(own, PERSON, '{"name": "", "age": 1}')
    assert own.status(request) is Status.COMPILING
    assert request.structured_output_request.grammar is request.error is None
    for call in (
        lambda: own.masks([request]),
        lambda: own.advance(request),
        lambda: own.validate_tokens(request, [1]),
    ):
        with pytest.raises(StructuredOutputError, match="still compiling"):
            call()


def test_a_compile_goes_on_until_its_last_request_is_released(own):
    first, second = compiling(own), compiling(own)
    with ThreadPoolExecutor(1) as pool:
        waited = pool.submit(own.wait, first)
        own.release(first)
        assert waited.result() is Status.FAILED
    assert "released" in str(first.error)
    assert own.status(second) is Status.COMPILING
    own.release(second)
    until(lambda: not is_running(Builder.build))
    assert (own.stats().compiles, own.stats().requests_released) == (0, 2)


def test_dropping_a_request_cancels_its_compile(own):
    compiling(own)
    until(lambda: not is_running(Builder.build))
    assert own.stats().compiles == 0


def test_close_fails_what_is_compiling_and_refuses_more(own):
    request = compiling(own)
    own.close()
    assert own.status(request) is Status.FAILED
    assert "closed" in str(request.error)
    with pytest.raises(StructuredOutputError, match="closed"):
        start(own, PERSON)


@pytest.mark.parametrize("engine", ["guidance", pytest.param("xgrammar", marks=pytest.mark.slow)])
def test_close_and_exit_during_compiles(engine):
    assert run_module("tests.compiling.slow_grammars", engine) == "the manager was closed\n"


def test_a_request_fails_at_its_deadline(gpt2):
    with StructuredOutputManager(gpt2, limits=Limits(compile_seconds=0.05)) as built:
        request = start(built, slow_in_python())
        assert "compile_seconds=0.05" in str(request.error)
        assert built.masks([request]).failed == ["r"]
        assert allowed(built, request) == {EOS}
        until(lambda: not is_running(Builder.build))


def test_a_synchronous_manager_is_ready_at_once_and_ignores_clocks(gpt2):
    limits = Limits(compile_seconds=1e-9, mask_seconds=1e-9)
    with StructuredOutputManager(gpt2, synchronous=True, limits=limits) as built:
        request = Request("r", [0], Constraint(json=PERSON))
        built.grammar_init(request)
        assert built.status(request) is Status.READY
        assert accepts(built, PERSON, '{"name": "", "age": 1}')


@pytest.mark.engines
def test_another_thread_starts_and_releases_requests_while_steps_run(manager):
    requests = [start(manager, PERSON | {"title": f"thread {i % 2}"}, str(i)) for i in range(4)]
    tokens = manager.tokenizer.encode('{"name": "a name of some length, with several words", "age": 12}')
    expected = [fresh_row(requests[0], tokens[:i]) for i in range(len(tokens) + 1)]
    done = threading.Event()

    def churn():
        count = 0
        while not done.is_set() or count < 20:
            count += 1
            request = Request("other", [0], Constraint(json=PERSON | {"title": f"thread {count % 50}"}))
            manager.grammar_init(request)
            if count % 2:
                assert manager.wait(request) is Status.READY
                assert np.array_equal(rows(manager, request)[0], expected[0])
            manager.release(request)
            manager.release(requests[count % 2])  # An abort may come in the middle of a step.

    with ThreadPoolExecutor(1) as pool:
        churned = pool.submit(churn)
        try:
            for at, token in enumerate(tokens):
                masks = manager.masks(
                    requests, {request.request_id: tokens[at : at + 2] for request in requests}
                )
                for request in requests:
                    assert np.array_equal(
                        masks.bitmask[masks.rows[request.request_id]], expected[at : at + 3]
                    )
                    assert feed(manager, request, [token])
        finally:
            done.set()
        churned.result()
