"""Step masks and tree masks from SGLang's own builders, beside the manager's rows and SGLang's xgrammar."""

import json
import random

import numpy as np
import pytest
import torch

from structured_output import Constraint, DraftTree
from tests.harness import PERSON, feed, ids_in, rows, start
from tests.integrations.sglang.conftest import SECOND_EOS
from tests.integrations.sglang.scheduler import needs_sglang, verify_tree

pytestmark = needs_sglang

GBNF = 'root ::= item\nitem ::= "(" item* ")" | [a-c]+'
LARK = 'start: "go " NUMBER ("," NUMBER)*\nNUMBER: /[0-9]+/'
TAG = {"triggers": ["<f="], "structures": [{"begin": "<f=a>", "schema": PERSON, "end": "</f>"}]}
ADA = '{"name": "Ada Lovelace", "age": 36}'
UNIQUE = json.dumps({"type": "array", "items": {"type": "string"}, "uniqueItems": True})
CASES = [
    ({"json_schema": json.dumps(PERSON)}, Constraint(json=PERSON), ADA),
    ({"json_schema": "$$ANY$$"}, Constraint(json={"type": ["object", "array"]}), '[1, {"any": null}]'),
    ({"regex": r"\d{4}-\d\d"}, Constraint(regex=r"\d{4}-\d\d"), "1969-07"),
    ({"ebnf": GBNF}, Constraint(grammar=GBNF), "((abc)(b))"),
    ({"ebnf": LARK}, Constraint(grammar=LARK), "go 1,22,333"),
    ({"structural_tag": json.dumps(TAG)}, Constraint(structural_tag=TAG), f"Well <f=a>{ADA}</f> done"),
]


def row_of(scheduler, request):
    return scheduler.step_mask([request]).vocab_mask.numpy()[0]


def random_tree(rng, output, size):
    """Mostly what comes next in `output`; else another of its tokens, or no token at all."""
    tokens, parents, depths = [], [], {-1: 0}
    branching = rng.choice([0, 0.4, 0.4])
    for node in range(size):
        parent = rng.randrange(-1, node) if rng.random() < branching else node - 1
        is_right = depths[parent] < len(output) and rng.random() < 0.8
        tokens.append(output[depths[parent]] if is_right else rng.choice([*output, 10**6, -1]))
        parents.append(parent)
        depths[node] = depths[parent] + 1
    return DraftTree(tokens, parents)


def walked_by_sglang(scheduler, requests, tree):
    from sglang.srt.sampling.grammar_mask import _generate_token_bitmask

    grammars = [request.grammar for request in requests]
    return _generate_token_bitmask(grammars, *tree.resolve(), scheduler.vocab_size)[0]


def test_a_mixed_batch_has_the_managers_rows_until_each_request_ends(scheduler, reference, tokenizer):
    # Twice: first from a compile, and then from SGLang's cache.
    cases = CASES * 2
    requests = [scheduler.admit(**params) for params, _, _ in cases]
    twins = [start(reference, constraint) for _, constraint, _ in cases]
    stops = [tokenizer.eos_token_id] * len(CASES) + [SECOND_EOS] * len(CASES)
    outputs = [[*tokenizer.encode(text), stop] for (_, _, text), stop in zip(cases, stops, strict=True)]
    free = scheduler.admit()
    for step in range(max(map(len, outputs))):
        free_row, *got = scheduler.step_mask([free, *requests]).vocab_mask.numpy()
        assert (free_row == -1).all()
        for request, twin, output, row in zip(requests, twins, outputs, got, strict=True):
            assert request.grammar.is_terminated() == (step >= len(output))
            if step >= len(output):
                assert (row == -1).all()
                continue
            assert np.array_equal(row, rows(reference, twin)[0])
            assert scheduler.accept(request, [output[step]]) and feed(reference, twin, [output[step]])
            assert request.grammar.current_token == output[step]


def test_a_step_asks_the_manager_once(serve):
    scheduler = serve(reasoning_parser="qwen3")
    requests = [scheduler.admit(regex="[a-z]+", reasoning=at == 0) for at in range(8)]
    assert scheduler.accept(requests[0], "hm</think>")
    scheduler.step_mask(requests)
    scheduler.tree_mask(requests, verify_tree([DraftTree([81, 82, 83], [-1, -1, 0])] * 8))
    assert requests[0].grammar.grammar.manager.stats().steps == 2


def test_tree_masks_have_the_managers_rows_and_equal_sglangs_own_walk(scheduler, reference, tokenizer):
    rng, size = random.Random(0), 7
    requests = [scheduler.admit(**params) for params, _, _ in CASES]
    twins = [start(reference, constraint) for _, constraint, _ in CASES]
    outputs = [[*tokenizer.encode(text), tokenizer.eos_token_id] for _, _, text in CASES]
    batch = [*requests, scheduler.admit()]
    for step in range(max(map(len, outputs))):
        trees = [random_tree(rng, output[step:] or output, size) for output in [*outputs, outputs[0]]]
        got = scheduler.tree_mask(batch, verify_tree(trees)).vocab_mask
        assert torch.equal(got, walked_by_sglang(scheduler, batch, verify_tree(trees)))
        blocks = got.numpy().reshape(len(batch), size + 1, -1)
        for request, twin, output, tree, block in zip(requests, twins, outputs, trees, blocks, strict=False):
            if step < len(output):
                is_open = (block == -1).all(axis=1)
                assert not is_open[0]
                assert np.array_equal(block[~is_open], rows(reference, twin, tree)[~is_open])
                assert scheduler.accept(request, [output[step]]) and feed(reference, twin, [output[step]])


@pytest.mark.parametrize(
    ("params", "text"), [({"regex": r"[a-z]+-[0-9]{2}"}, "moon-69"), ({"ebnf": GBNF}, "(a(b))")]
)
def test_masks_equal_those_of_sglangs_xgrammar_backend(scheduler, stock, tokenizer, params, text):
    rng, output = random.Random(1), [*tokenizer.encode(text), tokenizer.eos_token_id]
    ours, theirs = scheduler.admit(**params), stock.admit(**params)
    for step, token in enumerate(output):
        assert np.array_equal(row_of(scheduler, ours), row_of(stock, theirs))
        tree = verify_tree([random_tree(rng, output[step:], 6)])
        assert torch.equal(
            scheduler.tree_mask([ours], tree).vocab_mask, stock.tree_mask([theirs], tree).vocab_mask
        )
        assert scheduler.accept(ours, [token]) and stock.accept(theirs, [token])


@pytest.mark.parametrize(("params", "_", "text"), CASES)
def test_rollback_returns_to_each_earlier_row(scheduler, tokenizer, params, _, text):
    request, output = scheduler.admit(**params), [*tokenizer.encode(text), tokenizer.eos_token_id]
    seen = []
    for token in output:
        seen.append(row_of(scheduler, request))
        assert scheduler.accept(request, [token])
    assert np.array_equal(row_of(scheduler, scheduler.admit(**params)), seen[0])
    for count in (1, 2, len(output)):
        request.grammar.rollback(count)
        assert not request.grammar.is_terminated()
        assert np.array_equal(row_of(scheduler, request), seen[-count])
        assert scheduler.accept(request, output[-count:]) and request.grammar.is_terminated()


def test_a_refused_token_changes_nothing(scheduler, tokenizer):
    request = scheduler.admit(json_schema=json.dumps(PERSON))
    assert scheduler.accept(request, '{"name":')
    before, last = row_of(scheduler, request), request.grammar.current_token
    for token in (*tokenizer.encode("7"), tokenizer.eos_token_id, scheduler.vocab_size - 1, 10**7, -1):
        with pytest.raises(ValueError, match=f"token {token}"):
            request.grammar.accept_token(token)
        assert not request.grammar.try_accept_tokens([*tokenizer.encode(" "), token])
        assert np.array_equal(row_of(scheduler, request), before) and request.grammar.current_token == last


@pytest.mark.parametrize("reasoning", [False, True])
def test_a_drafted_stop_that_would_fail_the_final_check_leaves_a_token_to_sample(serve, tokenizer, reasoning):
    scheduler = serve(reasoning_parser="qwen3")
    request = scheduler.admit(json_schema=UNIQUE, reasoning=reasoning)
    text = tokenizer.encode(("</think>" if reasoning else "") + '["a", "a"]')
    tree = DraftTree([*text, tokenizer.eos_token_id, SECOND_EOS], [*range(-1, len(text)), len(text) - 1])
    mask = scheduler.tree_mask([request], verify_tree([tree])).vocab_mask.numpy()
    assert ids_in(mask[len(text)]) == {tokenizer.eos_token_id, SECOND_EOS}
    assert scheduler.accept(request, ("</think>" if reasoning else "") + '["a", "b"]<|im_end|>')


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_logits_are_masked_as_sglangs_kernel_masks_them(scheduler, stock, dtype):
    mask = scheduler.step_mask(
        [scheduler.admit(regex="[a-z]+"), scheduler.admit(), scheduler.admit(ebnf=GBNF)]
    )
    logits = torch.randn(3, scheduler.vocab_size, generator=torch.Generator().manual_seed(0)).to(dtype)
    expected = logits.clone()
    stock.grammar_manager.grammar_backend.apply_vocab_mask(expected, mask.vocab_mask)
    mask.apply(logits)
    assert torch.equal(logits, expected) and logits.isinf().any(dim=1).tolist() == [True, False, True]


@pytest.mark.parametrize("strict", [False, True])
def test_reasoning_gives_the_masks_of_sglangs_xgrammar_backend(serve, tokenizer, monkeypatch, strict):
    monkeypatch.setenv("SGLANG_MAX_THINK_TOKENS", "20")
    options = {"reasoning_parser": "qwen3", "enable_strict_thinking": strict}
    sides = [serve(**options), serve(backend="xgrammar", **options)]
    word, call = {"regex": "[a-z]{6}"}, {"ebnf": 'root ::= "<tool_call>" [0-9]{3}'}
    cases = [
        ({"reasoning": True}, "No grammar here.</think>Free"),
        ({**word, "reasoning": True}, "Let me see: 1, 2.</think>planet"),
        ({**word, "reasoning": True, "custom_params": {"thinking_budget": 2}}, "One two</think>planet"),
        ({**word, "reasoning": False}, "planet"),
        ({**call, "reasoning": True}, "A call.</think><tool_call>123" if strict else "A call.<tool_call>123"),
        ({**word, "regex": None, "ebnf": GBNF, "ebnf_full_assistant": True, "reasoning": True}, "(a)"),
    ]
    batches = [[side.admit(**params) for params, _ in cases] for side in sides]
    outputs = [[*tokenizer.encode(text), tokenizer.eos_token_id] for _, text in cases]
    rng = random.Random(2)
    for step in range(max(map(len, outputs))):
        tree = verify_tree([random_tree(rng, output[step:] or output, 5) for output in outputs])
        masks = []
        for side, batch in zip(sides, batches, strict=True):
            masks.append(
                torch.cat([side.step_mask(batch).vocab_mask, side.tree_mask(batch, tree).vocab_mask])
            )
            for request, output in zip(batch, outputs, strict=True):
                assert request.grammar is None or side.accept(request, output[step : step + 1])
        assert torch.equal(*masks)
    assert all(request.grammar.is_terminated() for request in batches[0][1:])
