"""An engine that breaks or stalls in mid-output fails one request, and the others' rows stay right."""

import time

import llguidance
import numpy as np
import pytest

from structured_output import Constraint, Limits, StructuredOutputManager
from structured_output.backends.guidance import backend as guidance
from structured_output.backends.interface import EngineError
from tests.harness import EOS, accepts, feed, fresh_row, ids_in, start, state_of

pytestmark = pytest.mark.engines

SCHEMA = {"anyOf": [{"type": "integer"}, {"const": "z" * 30}]}
QUOTE, ONE, Z = 1, 16, 89
MASK_SECONDS = 0.1


@pytest.fixture(scope="module", params=["guidance", "xgrammar"])
def own(gpt2, request):
    with StructuredOutputManager(
        gpt2, backend=request.param, limits=Limits(mask_seconds=MASK_SECONDS)
    ) as built:
        yield built


@pytest.fixture
def batch(own):
    """A victim inside the string, and its siblings."""
    requests = [start(own, SCHEMA, str(i)) for i in range(5)] + [start(own, SCHEMA | {"default": 1}, "apart")]
    victim = requests.pop(2)
    assert feed(own, victim, [QUOTE])
    return victim, requests


def sabotage(monkeypatch, request, fault):
    """Calls `fault` whenever the engine is asked for a mask inside the string."""
    parser_class = type(state_of(request).program.compiled.grammar.parser(isolated=False))
    mask = parser_class.mask

    def faulty(parser):
        if parser.allows(Z):
            fault()
        return mask(parser)

    monkeypatch.setattr(parser_class, "mask", faulty)


def step(manager, victim, siblings, drafts):
    """Checks and advances the siblings; gives the victim's rows."""
    proposed = {sibling.request_id: [ONE] * drafts for sibling in siblings} | {
        victim.request_id: [Z] * drafts
    }
    masks = manager.masks([*siblings[:2], victim, *siblings[2:]], proposed)
    assert masks.failed == [victim.request_id] * (victim.error is not None)
    for sibling in siblings:
        expected = [fresh_row(sibling, sibling.output_token_ids + [ONE] * i) for i in range(drafts + 1)]
        assert np.array_equal(masks.bitmask[masks.rows[sibling.request_id]], expected)
        assert feed(manager, sibling, [ONE])
    return masks.bitmask[masks.rows[victim.request_id]]


@pytest.mark.parametrize("drafts", [0, 2])
def test_a_lasting_error_fails_its_request_alone(own, batch, drafts, monkeypatch):
    def fault():
        raise EngineError("out of fuel")

    victim, siblings = batch
    sabotage(monkeypatch, victim, fault)
    for _ in range(2):
        assert [ids_in(row) for row in step(own, victim, siblings, drafts)] == [{EOS}] * (drafts + 1)
    assert "out of fuel" in str(victim.error)
    assert not feed(own, victim, [EOS])


@pytest.mark.parametrize("drafts", [0, 2])
def test_a_passing_error_fails_nobody(own, batch, drafts, monkeypatch):
    errors = [EngineError("out of fuel")]

    def fault():
        if errors:
            raise errors.pop()

    victim, siblings = batch
    sabotage(monkeypatch, victim, fault)
    got = step(own, victim, siblings, drafts)
    assert not errors
    assert np.array_equal(got, [fresh_row(victim, [QUOTE] + [Z] * i) for i in range(drafts + 1)])


def test_masks_that_keep_being_slow_fail_their_request_alone(own, batch, monkeypatch):
    def fault():
        end = time.thread_time() + MASK_SECONDS * 1.1
        while time.thread_time() < end:
            pass

    victim, siblings = batch
    sabotage(monkeypatch, victim, fault)
    for _ in range(3):
        assert victim.error is None
        step(own, victim, siblings, 0)
        feed(own, victim, [Z])
    assert "mask_seconds=0.1" in str(victim.error)


@pytest.mark.parametrize("victim_first", [True, False])
def test_a_real_lexer_limit_spares_those_that_share_the_lexer(gpt2, monkeypatch, victim_first):
    monkeypatch.setattr(
        guidance, "_LIMITS", llguidance.LLParserLimits(max_lexer_states=400, verbose_errors=False)
    )
    schema = {"anyOf": [{"type": "integer"}, {"type": "string", "pattern": "^[z]{2000}$"}]}
    with StructuredOutputManager(gpt2, backend="guidance") as built:
        requests = [start(built, schema, str(i)) for i in range(4)]
        victim = requests.pop(0 if victim_first else 2)
        feed(built, victim, [QUOTE])
        for _ in range(20):
            feed(built, victim, [Z] * 30)
            masks = built.masks([victim, *requests])
            for sibling in requests:
                row = ids_in(masks.bitmask[masks.rows[sibling.request_id][0]])
                assert ONE in row and Z not in row
                assert feed(built, sibling, [ONE])
        assert "llguidance failed" in str(victim.error)
        assert "zzz" not in str(victim.error)
        assert feed(built, start(built, schema), [ONE, EOS])


@pytest.mark.parametrize("method", ["__init__", "is_reasoning_end", "is_reasoning_end_streaming"])
def test_a_reasoner_that_raises_fails_its_request_alone(gpt2, method):
    class Reasoner:
        def __init__(self, tokenizer, breaks=None):
            self.breaks = breaks
            self.answer("__init__")

        def answer(self, name):
            if name == self.breaks:
                raise KeyError(name)
            return self.breaks is None

        def is_reasoning_end(self, input_ids):
            return self.answer("is_reasoning_end")

        def is_reasoning_end_streaming(self, input_ids, delta_ids):
            return self.answer("is_reasoning_end_streaming")

    with StructuredOutputManager(gpt2, reasoner_cls=Reasoner) as built:
        siblings = [start(built, SCHEMA, str(i)) for i in range(3)]
        victim = start(built, SCHEMA, "victim", reasoner_kwargs={"breaks": method})
        assert [ids_in(row) for row in step(built, victim, siblings, 1)] == [{EOS}] * 2
        assert "KeyError" in str(victim.error)


@pytest.mark.parametrize(("pattern", "end"), [(r"(\w{1,20} ?){1,20}", ""), (r"([a-z]+ ?)*\.", ".")])
def test_auto_gets_through_a_text_that_a_repeat_matches_in_many_ways(auto, pattern, end):
    """Such repeats stall xgrammar."""
    text = "abcdefghij" * 12
    assert accepts(auto, Constraint(regex=pattern), text + end)
    assert not accepts(auto, Constraint(regex=pattern), text + "  " + end)
