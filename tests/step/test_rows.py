"""Every row equals a fresh matcher's, whatever was drafted, shared or evicted before."""

import json
import random
from itertools import product

import jsonschema
import pytest

from structured_output import Constraint, DraftTree, Status, StructuredOutputError, StructuredOutputManager
from structured_output.testing import random_token
from tests.harness import EOS, PERSON, feed, fresh_row, rows, start
from tests.random_schemas import realistic_schema

TOOL = {"triggers": ["<f"], "structures": [{"begin": "<f=a>", "schema": PERSON, "end": "</f>"}]}
OTHERS = [
    Constraint(regex=r"[a-z]{1,80}(, \d+)*\.?"),
    Constraint(choice=["yes", "yesterday", "no way", "été"]),
    Constraint(grammar='root ::= "(" root* ")" | [0-9]'),
    Constraint(grammar='root ::= root "+" item | item\nitem ::= [a-c]'),
    Constraint(grammar='start: WORD ("," WORD)*\nWORD: /[a-z]+/'),
    Constraint(structural_tag=TOOL),
    Constraint(json={"type": "array", "items": {"type": "string", "maxLength": 90}}),
]


def random_draft(manager, request, rng):
    """Mostly valid tokens, then anything."""
    twin, draft = manager.fork(request, "twin"), []
    for _ in range(rng.randrange(5)):
        is_valid = rng.random() < 0.8 and manager.status(twin) is Status.READY
        draft.append(
            random_token(manager, twin, rng) if is_valid else rng.choice([-1, EOS, 1, 13, 90, 60000])
        )
        feed(manager, twin, draft[-1:])
    return draft


def run_batch(manager, guide, constraints, rng, steps):
    """`guide` draws the tokens, so that drawing them teaches `manager` nothing."""
    pairs = [(start(manager, each, f"r{i}"), start(guide, each)) for i, each in enumerate(constraints)]
    for _ in range(steps):
        drafts = {request.request_id: random_draft(guide, twin, rng) for request, twin in pairs}
        early = {r.request_id: manager.validate_tokens(r, drafts[r.request_id]) for r, _ in pairs[::2]}
        masks = manager.masks([request for request, _ in pairs], drafts)
        assert not masks.failed
        for request, twin in pairs:
            name, path = request.request_id, request.output_token_ids
            draft, valid = drafts[name], 0
            for at, row in enumerate(masks.bitmask[masks.rows[name]]):
                expected = fresh_row(request, path + draft[:valid])
                assert (row == expected).all(), (request.constraint.source, path, draft, at)
                token = draft[at] if at < len(draft) else -1
                valid += valid == at and 0 <= token <= EOS and bool(expected[token >> 5] >> (token & 31) & 1)
            assert early.get(name, draft[:valid]) == manager.validate_tokens(request, draft) == draft[:valid]
            sampled = draft[: rng.randint(0, valid)]
            feed(guide, twin, sampled)
            sampled.append(random_token(guide, twin, rng))
            assert feed(guide, twin, sampled[-1:])
            assert feed(manager, request, sampled)
    return [request for request, _ in pairs]


@pytest.mark.parametrize("shared_mask_bytes", [256 << 20, 500_000, 0])
def test_rows_equal_a_fresh_matchers(gpt2, auto, shared_mask_bytes):
    rng = random.Random(shared_mask_bytes)
    schemas = [realistic_schema(rng) for _ in range(8)]
    with StructuredOutputManager(gpt2, shared_mask_bytes=shared_mask_bytes) as manager:
        requests = run_batch(manager, auto, schemas * 3, rng, steps=14)
        run_batch(manager, auto, OTHERS * 2, rng, steps=6)
        assert manager.stats().shared_mask_bytes <= shared_mask_bytes
        finished = [request for request in requests if manager.status(request) is Status.FINISHED]
        assert finished
        for request in finished:
            jsonschema.validate(
                json.loads(manager.text(request).answer), json.loads(request.constraint.source)
            )


def test_each_tree_row_equals_the_row_of_its_path(manager):
    rng = random.Random(1)
    for constraint in [PERSON, *OTHERS[:5]] * 2:
        request = start(manager, constraint)
        paths = [()]
        for _ in range(6):
            draft = random_draft(manager, request, rng)
            paths += [path for size in range(len(draft) + 1) if (path := tuple(draft[:size])) not in paths]
        tree = DraftTree([path[-1] for path in paths[1:]], [paths.index(path[:-1]) - 1 for path in paths[1:]])
        for row, path in zip(rows(manager, request, tree), paths, strict=True):
            assert (row == rows(manager, request, list(path))[-1]).all()
        valid = [
            i for i, path in enumerate(paths[1:]) if manager.validate_tokens(request, path) == list(path)
        ]
        assert manager.validate_tree(request, tree) == valid
        assert (rows(manager, request, tree.keep(valid))[1:] == rows(manager, request, tree)[1:][valid]).all()


@pytest.mark.parametrize(
    ("tokens", "parents"), [([1], []), ([1], [0]), ([1, 2], [1, -1]), ([1], [-2]), (["a"], [-1])]
)
def test_a_malformed_tree_is_refused(tokens, parents):
    with pytest.raises(StructuredOutputError, match="DraftTree"):
        DraftTree(tokens, parents)


def test_a_later_request_finds_every_row_known(gpt2):
    with StructuredOutputManager(gpt2) as manager:
        asked = []
        for name in ("Solo", "Ada", "Grace Brewster Hopper"):
            request = start(manager, PERSON)
            for token in gpt2.encode(f'{{"name": "{name}", "age": 36}}'):
                rows(manager, request)
                feed(manager, request, [token])
            asked.append(manager.stats().engine_rows)
        assert 0 < asked[0] == asked[1] == asked[2]


@pytest.mark.parametrize(
    "grammar",
    [
        '%llguidance {}\nstart: "{\\"answer\\": " /[0-9]+/ "}"',
        'start: text "!"\ntext[max_tokens=2]: /[a-z ]+/',
        'start: text "!"\ntext[stop="."]: /[a-z .]+/',
        'start: "x" %json {"type": "array", "items": {"type": "integer"}}',
    ],
)
def test_lark_options_survive_rejected_drafts(auto, grammar):
    run_batch(auto, auto, [Constraint(grammar=grammar)] * 3, random.Random(0), steps=6)


@pytest.mark.engines
@pytest.mark.parametrize(("how", "at_once"), [("draft", False), ("rollback", True), ("fork", False)])
def test_no_mask_survives_a_path_that_was_left(gpt2, how, at_once):
    """Many of these paths reach the same key, under which llguidance keeps its last mask."""
    begun = gpt2.encode('{"a":')
    pieces = [gpt2.encode(text)[0] for text in ('["', '{"', '"', "a", "1", ",", "[")]
    with StructuredOutputManager(gpt2, backend="guidance") as manager:
        oracle = start(manager, {"type": "object"})
        paths = [[*path] for size in (1, 2) for path in product(pieces, repeat=size)]
        paths = [path for path in paths if manager.validate_tokens(oracle, begun + path) == begun + path]
        for left, taken in product(paths, repeat=2):
            request = start(manager, {"type": "object"})
            feed(manager, request, begun)
            if how == "rollback":
                assert request.structured_output_request.grammar.accept_tokens("r", left)
                rows(manager, request)
                request.structured_output_request.grammar.rollback(len(left))
            else:
                rows(manager, request, left)
            request = manager.fork(request, "twin") if how == "fork" else request
            for step in [taken] if at_once else [[token] for token in taken]:
                feed(manager, request, step)
                manager.validate_tokens(request, pieces[:1])  # Moves the matcher, and computes no mask.
            assert (rows(manager, request)[0] == fresh_row(oracle, begun + taken)).all(), (left, taken)
