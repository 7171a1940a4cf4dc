"""Finishing within a budget, and forced tokens."""

import json
import random
import re

import jsonschema
import pytest

import reasoners
from structured_output import Constraint, Status, StructuredOutputManager
from structured_output.testing import random_token
from tests.harness import EOS, PERSON, allowed, feed, ids_in, rows, start
from tests.random_schemas import realistic_schema


def budgeted(manager, constraint, max_tokens, **options):
    return start(manager, constraint, max_tokens=max_tokens, finish_within_budget=True, **options)


def babble(manager, request, rng):
    """A model that stops only when it must."""
    while manager.status(request) is Status.READY:
        feed(manager, request, [rng.choice(sorted(allowed(manager, request) - {EOS}) or [EOS])])
    assert manager.status(request) is Status.FINISHED, (request.error, request.constraint.source)
    assert len(request.output_token_ids) <= request.max_tokens
    return manager.text(request).answer


def test_json_ends_validly_within_the_budget(manager):
    rng = random.Random(0)
    for schema in [PERSON, *(realistic_schema(rng) for _ in range(12))]:
        request = budgeted(manager, schema, rng.randint(36, 44))
        jsonschema.validate(json.loads(babble(manager, request, rng)), schema)


def closed_object(names):
    properties = {name: {"type": "string"} for name in names}
    return {"type": "object", "properties": properties, "required": names, "additionalProperties": False}


def babble_in_tight_budgets(manager, schema, rng):
    constraint = Constraint(json=schema, key_order=rng.choice(["required", "any"]))
    least = next(n for n in range(1, 99) if manager.status(budgeted(manager, constraint, n)) is Status.READY)
    for spare in (0, 1, 3):
        request = budgeted(manager, constraint, least + spare)
        jsonschema.validate(json.loads(babble(manager, request, rng)), schema)


def test_objects_that_begin_alike_keep_their_ending(auto):
    """Their stacks merge, and the one with fewer characters may take more tokens."""
    rng, words = random.Random(0), ["qty", "sku", "description", "information", "xq", "government"]
    endings = [[["qty", "sku"], ["description"]]] * 2
    endings += [[rng.sample(words, rng.randint(1, 3)) for _ in range(3)] for _ in range(6)]
    for lasts in endings:
        schema = {"anyOf": [closed_object(["note", "id", *last]) for last in lasts]}
        babble_in_tight_budgets(auto, schema, rng)


def test_every_walk_finishes_in_the_tightest_budgets(auto):
    rng = random.Random(1)
    for _ in range(10):
        babble_in_tight_budgets(auto, {"anyOf": [realistic_schema(rng), realistic_schema(rng)]}, rng)


@pytest.mark.engines
def test_a_regex_and_a_tag_end_within_the_budget(manager):
    rng, pattern = random.Random(0), "[a-z ]+@(é|example)[.]org"
    request = budgeted(manager, Constraint(regex=pattern), 12)
    assert re.fullmatch(pattern, babble(manager, request, rng))
    assert request.steered
    tag = {"triggers": ["<f"], "structures": [{"begin": "<f>", "schema": PERSON, "end": "</f>"}]}
    request = budgeted(manager, Constraint(structural_tag=tag), 25)
    feed(manager, request, "Well <f>")
    jsonschema.validate(json.loads(babble(manager, request, rng)[8:].partition("</f>")[0]), PERSON)


def test_a_distant_budget_changes_nothing(manager, gpt2):
    plain, request = start(manager, PERSON), budgeted(manager, PERSON, 40)
    for token in [*gpt2.encode('{"name": "Al", "age": 3}'), EOS]:
        assert allowed(manager, request) == allowed(manager, plain)
        feed(manager, plain, [token])
        feed(manager, request, [token])
    assert manager.status(request) is Status.FINISHED
    assert not request.steered


def test_steered_draft_rows_equal_those_of_single_steps(manager):
    rng, request = random.Random(2), budgeted(manager, PERSON, 14)
    twin, expected = manager.fork(request, "twin"), []
    while manager.status(twin) is Status.READY:
        expected.append(allowed(manager, twin))
        feed(manager, twin, [random_token(manager, twin, rng)])
    draft = twin.output_token_ids
    assert [ids_in(row) for row in rows(manager, request, draft[:-1])] == expected
    assert manager.validate_tokens(request, draft) == draft
    for cut, row in enumerate(expected):
        assert (len(manager.validate_tokens(request, [*draft[:cut], 220])) > cut) == (220 in row)
    assert not request.steered


@pytest.mark.engines
@pytest.mark.parametrize(
    ("constraint", "text"),
    [
        (Constraint(regex="[a-z]+"), "word"),
        (Constraint(regex="[a-z]{10}"), "government"),
        (Constraint(choice=["N/A", "positive"]), "positive"),
        (Constraint(json={"enum": ["N/A", "positive"]}), '"positive"'),
        (Constraint(json={"type": "string", "maxLength": 20}), '"two words"'),
    ],
)
def test_an_output_that_just_fits_is_allowed(manager, gpt2, constraint, text):
    tokens = [*gpt2.encode(text), EOS]
    assert manager.validate_tokens(budgeted(manager, constraint, len(tokens)), tokens) == tokens


@pytest.mark.parametrize(
    "constraint",
    [
        Constraint(regex=r"[a-z ]+|[A-Z][a-z]+ lives at [0-9]+ Main Street, in the state of Illinois\."),
        Constraint(json={"type": "string", "anyOf": [{"pattern": "^[a-z ]*$"}, {"format": "uuid"}]}),
        Constraint(choice=["はい", "いいえ、違います", "ひ"]),
    ],
)
def test_no_allowed_token_leads_past_the_budget(auto, constraint):
    rng = random.Random(0)
    for _ in range(15):
        babble(auto, budgeted(auto, constraint, rng.randint(4, 9)), rng)


@pytest.mark.parametrize(
    ("constraint", "text"),
    [
        (Constraint(json={"enum": ["a", "b" + " z" * 200]}), '"b'),
        (Constraint(json={"items": {"type": "array", "minItems": 150}}), "[["),
        (Constraint(json={"items": {"$ref": "#"}}), "[" * 190),
    ],
)
def test_a_budget_that_looks_far_still_bans_a_long_way(auto, gpt2, constraint, text):
    tokens = gpt2.encode(text)
    assert auto.validate_tokens(start(auto, constraint), tokens) == tokens
    assert auto.validate_tokens(budgeted(auto, constraint, 120), tokens) != tokens


@pytest.mark.parametrize("levels", [1, 2, 4, 8, 16])
def test_tokens_that_open_many_levels_leave_room_to_close_them(auto, gpt2, levels):
    (opener,) = gpt2.encode("-" * levels)
    request = budgeted(auto, Constraint(grammar='root ::= "-" root "q" | "x"'), 400)
    while auto.status(request) is Status.READY:
        tokens = auto.validate_tokens(request, [opener]) or [max(allowed(auto, request))]
        feed(auto, request, tokens)
    assert auto.status(request) is Status.FINISHED


@pytest.mark.parametrize(
    "grammar",
    ['root ::= root "+" n | n\nn ::= [0-9]+', 'root ::= root root | "(" root ")" | one\none ::= root | "x"'],
)
def test_left_recursive_and_ambiguous_grammars_end_within_the_budget(auto, grammar):
    constraint, rng = Constraint(grammar=grammar), random.Random(0)
    for _ in range(5):
        text = babble(auto, budgeted(auto, constraint, 12), rng)
        assert constraint.parse(text) == text


def test_a_budget_does_not_force_the_shorter_answer(auto, gpt2):
    request = budgeted(auto, Constraint(regex="The answer is (no|absolutely certainly yes)"), 18)
    assert gpt2.decode(auto.forced_tokens(request)) == "The answer is"


def test_a_budget_that_nothing_fits_fails_at_once(manager):
    request = budgeted(manager, PERSON, 3)
    assert manager.status(request) is Status.FAILED
    assert "max_tokens" in str(request.error)


def test_output_that_ignores_the_masks_is_never_a_success(manager, gpt2):
    request = budgeted(manager, Constraint(regex="[a ]+"), 3)
    assert not feed(manager, request, [*gpt2.encode("a a a"), EOS])
    assert "max_tokens" in str(request.error)


def test_thinking_ends_in_time_for_an_answer(gpt2):
    with StructuredOutputManager(gpt2, reasoner_cls=reasoners.markers()) as manager:
        request = budgeted(manager, PERSON, 40, prompt=gpt2.encode("<think>"))
        while (rows(manager, request) == -1).all():
            feed(manager, request, " hmm"[:2])
        jsonschema.validate(json.loads(babble(manager, request, random.Random(0))), PERSON)
        assert request.steered
        assert manager.text(request).reasoning


@pytest.mark.engines
@pytest.mark.parametrize(
    ("constraint", "written", "forced"),
    [
        (Constraint(json=PERSON, max_whitespace=0), "", ['{"', "name"]),
        (Constraint(json=PERSON, max_whitespace=0), '{"name":"Al","', ["age"]),
        (Constraint(json=PERSON), "", []),
        (Constraint(json=PERSON), '{"name": "A', []),
        (Constraint(choice=["the order", "the orders"]), "", ["the"]),
        (Constraint(regex="All done"), "", ["All", " done"]),
        (Constraint(regex="All done"), "All done", []),
    ],
)
def test_forced_tokens_are_split_as_the_tokenizer_would(manager, gpt2, constraint, written, forced):
    request = start(manager, constraint)
    feed(manager, request, written)
    before = allowed(manager, request)
    tokens = manager.forced_tokens(request)
    assert [gpt2.decode([token]) for token in tokens] == forced
    assert allowed(manager, request) == before
    assert feed(manager, request, tokens)


def test_nothing_is_forced_while_reasoning(gpt2):
    with StructuredOutputManager(gpt2, reasoner_cls=reasoners.markers()) as manager:
        thinking = start(manager, Constraint(regex="All done"), prompt=gpt2.encode("<think>"))
        assert manager.forced_tokens(thinking) == []


@pytest.mark.parametrize(("count", "is_enforced"), [(3, True), (8, False)])
def test_patterns_that_are_too_costly_within_a_length_are_checked_at_the_end(auto, gpt2, count, is_enforced):
    words = ["alpha", "beta", "gamma", "delta", "omega", "sigma", "kappa", "theta"][:count]
    schema = {"type": "string", "maxLength": 60, "allOf": [{"pattern": word} for word in words]}
    valid, invalid = start(auto, schema), start(auto, schema)
    assert feed(auto, valid, [*gpt2.encode(json.dumps(" ".join(words))), EOS])
    assert auto.status(valid) is Status.FINISHED
    lacking = gpt2.encode(json.dumps(" ".join(words[:-1])))
    assert (auto.validate_tokens(invalid, lacking) != lacking) == is_enforced
    assert not feed(auto, invalid, [*lacking, EOS])
