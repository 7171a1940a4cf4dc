"""The nine rules, on both backends."""

import numpy as np
import pytest

from structured_output import Constraint, Request, Status, StructuredOutputError, StructuredOutputManager
from tests.harness import EOS, PERSON, allowed, feed, fresh_row, ids_in, rows, start

MARKER = 198
BAD = 15496  # "Hello"
TEXT = '{"name": "Al", "age": 30}'


class MarkerReasoner:
    def __init__(self, tokenizer=None):
        self.longest_delta = 0

    def is_reasoning_end(self, input_ids):
        return MARKER in input_ids

    def is_reasoning_end_streaming(self, input_ids, delta_ids):
        assert list(input_ids[-len(delta_ids) :]) == list(delta_ids)
        self.longest_delta = max(self.longest_delta, len(delta_ids))
        return MARKER in delta_ids


@pytest.fixture
def tokens(gpt2):
    return gpt2.encode(TEXT)


@pytest.fixture
def person(manager):
    return start(manager, PERSON)


@pytest.fixture
def thinker(person):
    person.structured_output_request.reasoner = MarkerReasoner()
    return person


def assert_rows(actual, request, paths):
    assert len(actual) == len(paths)
    for row, path in zip(actual, paths, strict=True):
        assert (row == (-1 if path is None else fresh_row(request, path))).all(), path


@pytest.mark.parametrize("cut", [0, 1, 4, 9, 12])
def test_a_bit_is_set_exactly_when_the_token_validates(manager, person, tokens, cut):
    feed(manager, person, tokens[:cut])
    # A new manager has no row yet, so it validates by another route.
    with StructuredOutputManager(manager.tokenizer, backend=person.backend) as other:
        twin = start(other, PERSON)
        feed(other, twin, tokens[:cut])
        valid = {token for token in range(-1, 50300) if other.validate_tokens(twin, [token])}
    assert valid == allowed(manager, person)


def test_rows_follow_the_order_of_requests_and_free_ones_have_none(manager, person, tokens):
    free, digits = start(manager, None, "free"), start(manager, Constraint(regex="[0-9]+"), "digits")
    masks = manager.masks([digits, free, person], {"r": tokens[:2], "free": [5, 6]})
    assert masks.rows == {"digits": range(1), "r": range(1, 4)}
    assert masks.bitmask.dtype == np.int32
    assert_rows(masks.bitmask[:1], digits, [[]])
    assert_rows(masks.bitmask[1:], person, [[], tokens[:1], tokens[:2]])
    assert manager.masks([free]).bitmask.shape == (0, 1571)


@pytest.mark.parametrize("bad", [-1, -7, BAD, 50257, 50272, 2**32 + 1, 2**70])
def test_the_walk_stops_at_a_bad_draft_and_the_bonus_row_stays_constrained(manager, person, tokens, bad):
    draft = [tokens[0], bad, tokens[1]]
    assert manager.validate_tokens(person, draft) == tokens[:1]
    for scheduled in (draft, [tokens[0], -1, -1]):
        assert_rows(rows(manager, person, scheduled), person, [[], *[tokens[:1]] * 3])
    assert manager.status(person) is Status.READY


def test_a_stop_token_in_mid_window_terminates_nothing(manager, person, tokens):
    feed(manager, person, tokens[:-1])
    draft = [tokens[-1], EOS, BAD, EOS]
    assert manager.validate_tokens(person, draft) == draft[:2]
    assert_rows(rows(manager, person, draft), person, [tokens[:-1], tokens, *[[EOS]] * 3])
    assert manager.status(person) is Status.READY
    assert EOS not in allowed(manager, person)


def test_tokens_after_the_stop_token_are_ignored(manager, person, tokens):
    assert feed(manager, person, [*tokens, EOS, BAD])
    assert feed(manager, person, [BAD])
    assert manager.status(person) is Status.FINISHED
    assert allowed(manager, person) == {EOS}
    assert manager.text(person).answer == TEXT


@pytest.mark.engines
@pytest.mark.parametrize("pattern", ["[0-9]+", "12"])
def test_rolling_back_a_stop_token_removes_only_that(manager, gpt2, pattern):
    request = start(manager, Constraint(regex=pattern))
    grammar, digits = request.structured_output_request.grammar, gpt2.encode("1") + gpt2.encode("2")
    assert grammar.accept_tokens("r", [*digits, EOS, BAD])
    assert grammar.is_terminated()
    for kept in (2, 1, 0):
        grammar.rollback(1)
        assert not grammar.is_terminated()
        assert_rows(rows(manager, request), request, [digits[:kept]])
    with pytest.raises(StructuredOutputError, match="roll back"):
        grammar.rollback(1)


@pytest.mark.engines
def test_accept_tokens_is_all_or_nothing(manager, person, tokens):
    grammar = person.structured_output_request.grammar
    assert not grammar.accept_tokens("r", [*tokens[:2], BAD])
    assert not grammar.accept_tokens("r", [EOS])
    assert grammar.validate_tokens([*tokens[:2], BAD]) == tokens[:2]
    assert grammar.accept_tokens("r", tokens[:2])
    assert_rows(rows(manager, person), person, [tokens[:2]])


def test_identical_calls_agree_and_never_overwrite(manager, person, tokens):
    arguments = {
        "requests": {"r": person},
        "structured_output_request_ids": ["r"],
        "scheduled_spec_decode_tokens": {"r": tokens[:3]},
    }
    first = manager.grammar_bitmask(**arguments)
    kept = first.copy()
    second = manager.grammar_bitmask(**arguments)
    assert (second == kept).all()
    second[:] = 0
    feed(manager, person, tokens[:5])
    rows(manager, person, tokens[5:8])
    assert (first == kept).all()
    assert manager.grammar_bitmask({}, [], {}) is None


@pytest.mark.engines
@pytest.mark.parametrize("shared_mask_bytes", [0, 1 << 20])
def test_no_mask_is_stale_after_a_rejected_draft(gpt2, backend, shared_mask_bytes):
    with StructuredOutputManager(gpt2, backend=backend, shared_mask_bytes=shared_mask_bytes) as manager:
        request = start(manager, Constraint(json_object=True))
        feed(manager, request, '{"a":')
        rows(manager, request)
        rows(manager, request, gpt2.encode('["'))
        feed(manager, request, '{"')
        assert_rows(rows(manager, request), request, [request.output_token_ids])


@pytest.mark.parametrize("is_valid", [True, False])
def test_rows_after_a_drafted_marker_are_constrained(manager, thinker, tokens, is_valid):
    draft = [BAD, MARKER, tokens[0] if is_valid else BAD]
    assert_rows(rows(manager, thinker, draft), thinker, [None, None, [], tokens[: int(is_valid)]])
    assert manager.validate_tokens(thinker, draft) == draft[: 2 + is_valid]
    state = thinker.structured_output_request
    assert (state.reasoning_ended, state.reasoning_end_token_index) == (None, None)


def test_padding_while_reasoning_leaves_the_rows_unconstrained(manager, thinker):
    assert_rows(rows(manager, thinker, [BAD, -1, MARKER]), thinker, [None] * 4)


@pytest.mark.engines
@pytest.mark.parametrize("after", [0, 2])
def test_the_boundary_is_recorded_and_trimmed(manager, thinker, tokens, after):
    state = thinker.structured_output_request
    thinker.append_output_token_ids([BAD, BAD])
    assert not manager.should_advance(thinker)
    assert manager.trim_reasoning_for_advance(thinker, [BAD, BAD]) == [BAD, BAD]
    step = [BAD, MARKER, *tokens[:after]]
    thinker.append_output_token_ids(step)
    assert manager.should_advance(thinker)
    assert (state.reasoning_ended, state.reasoning_end_token_index) == (True, 5)
    assert manager.trim_reasoning_for_advance(thinker, step) == tokens[:after]
    assert state.grammar.accept_tokens("r", tokens[:after])
    assert_rows(rows(manager, thinker), thinker, [tokens[:after]])
    thinker.append_output_token_ids(tokens[after])
    assert manager.trim_reasoning_for_advance(thinker, [tokens[after]]) == [tokens[after]]
    assert state.reasoner.longest_delta == 1


def test_reasoning_attributes_are_read_at_call_time(gpt2, backend):
    with StructuredOutputManager(gpt2, backend=backend) as manager:
        request, answered = start(manager, PERSON), start(manager, PERSON, prompt=[MARKER])
        constrained = allowed(manager, request)
        manager.reasoner_cls = MarkerReasoner
        assert (rows(manager, request) == -1).all()
        assert allowed(manager, answered) == constrained
        request.structured_output_request.reasoning_ended = True
        assert allowed(manager, request) == constrained
        assert not manager.should_advance(start(manager, None))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: Constraint(regex="a", choice=["a"]), "regex and choice"),
        (lambda _: Constraint(), "exactly one"),
        (lambda _: Constraint(choice="ab"), "list of strings"),
        (lambda _: Constraint(json={"const": object()}), "JSON"),
        (lambda _: Constraint(json_object=True, max_digits=0), "max_digits"),
        (lambda _: Request("r", [], {"type": "object"}), "Constraint"),
        (lambda _: Request("r", [], allowed_token_ids=[]), "empty"),
        (lambda _: Request("r", [], allowed_token_ids=[-1]), "-1"),
        (lambda _: Request("r", [], finish_within_budget=True), "max_tokens"),
        (lambda manager: start(manager, allowed_token_ids=[50257]), "50257"),
        (lambda manager: start(manager, stop_token_ids=[60000]), "60000"),
        (lambda manager: manager.masks([Request("r", [], Constraint(regex="a"))]), "grammar_init"),
        (lambda manager: manager.masks([start(manager, PERSON), start(manager, PERSON)]), "two requests"),
        (lambda manager: manager.grammar_bitmask({}, ["r"], {}), "not in requests"),
        (lambda manager: StructuredOutputManager(manager.tokenizer, backend="outlines"), "unknown backend"),
    ],
)
def test_a_wrong_call_raises(auto, call, message):
    with pytest.raises(StructuredOutputError, match=message):
        call(auto)


@pytest.mark.engines
def test_each_kind_of_failure_stays_in_its_request(manager, person, gpt2):
    broken = start(manager, Constraint(regex="(a"), "broken")
    refused, early = start(manager, PERSON, "refused"), start(manager, PERSON, "early")
    cornered = start(manager, PERSON, "cornered", allowed_token_ids=[BAD])
    assert not feed(manager, refused, [BAD])
    assert not feed(manager, early, [EOS])
    failures = {
        broken: "missing )",
        refused: f"token {BAD}",
        early: "complete",
        cornered: "allowed_token_ids",
    }
    masks = manager.masks([broken, refused, person, early, cornered], {"cornered": [BAD], "broken": [1, 2]})
    assert masks.failed == ["broken", "refused", "early", "cornered"]
    assert_rows(masks.bitmask[masks.rows["r"]], person, [[]])
    for request, cause in failures.items():
        assert all(ids_in(masks.bitmask[row]) == {EOS} for row in masks.rows[request.request_id])
        assert cause in str(request.error)
        assert not feed(manager, request, [EOS])
        assert manager.status(request) is Status.FAILED


def test_auto_mixes_backends_in_one_batch(auto):
    dialect = Constraint(grammar='start: "a"{2,3}')
    token_format = Constraint(structural_tag={"format": {"type": "token", "token": 5}})
    requests = [start(auto, each, repr(each)) for each in (PERSON, dialect, token_format)]
    assert [request.backend for request in requests] == ["native", "guidance", "xgrammar"]
    for row, request in zip(auto.masks(requests).bitmask, requests, strict=True):
        assert (row == fresh_row(request, [])).all()


@pytest.mark.parametrize(
    "constraint",
    [
        Constraint(grammar='start: "a"{2,3}'),
        Constraint(structural_tag={"format": {"type": "token", "token": 5}}),
    ],
)
def test_the_named_core_refuses_what_only_an_engine_reads(gpt2, constraint):
    with StructuredOutputManager(gpt2, backend="native") as native:
        assert start(native, PERSON).backend == "native"
        assert 'use backend="auto"' in str(start(native, constraint).error)


def test_masks_can_be_built_in_the_background(manager, person, tokens):
    drafts = {"r": tokens[:3]}
    future = manager.start_masks([person], drafts)
    drafts["r"].clear()
    assert (future.result().bitmask == rows(manager, person, tokens[:3])).all()
