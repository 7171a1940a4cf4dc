import os
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
import torch
from hypothesis import given, settings

from benchmarks import kernels as benchmark
from structured_output import StructuredOutputError, kernels, masks
from structured_output.kernels import masked_logits
from structured_output.kernels.dispatch import plain_kernel
from tests.harness import ROOT
from tests.kernels.apply_cases import (
    DTYPES,
    assert_same,
    cases,
    check_in_place,
    layouts,
    make_masks,
    random_case,
)


def as_numpy(tensor):
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.int16).numpy().view(ml_dtypes.bfloat16)
    return tensor.numpy()


def run_python(*arguments, cwd=ROOT, **environment):
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@given(cases(), layouts)
def test_torch_on_the_cpu_matches_the_reference(case, layout):
    check_in_place(case, layout)


@given(cases(), layouts)
def test_numpy_matches_the_reference(case, layout):
    check_in_place(case, layout, as_numpy)


@given(cases(), layouts)
def test_plain_torch_matches_the_reference(case, layout):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(masks, "kernel_for", plain_kernel)
        check_in_place(case, layout)


@given(cases([torch.float32]))
@settings(max_examples=20)
def test_numpy_with_negative_strides(case):
    for flip in (np.flipud, np.fliplr):
        logits = flip(flip(case.logits.numpy()).copy())
        case.masks.apply(logits, case.first_rows, vocab_start=case.vocab_start)
        np.testing.assert_array_equal(logits, case.expected.numpy())


def test_triton_in_the_interpreter_matches_the_reference_under_constant_eviction():
    launches, tables = map(int, run_python("-m", "tests.kernels.apply_cases", TRITON_INTERPRET="1").split())
    assert launches > 60
    assert tables > 12


def test_plain_torch_reads_nothing_back_from_the_device():
    # A meta tensor has no values, so anything that would wait for the device raises.
    logits = torch.empty(3, 40, device="meta")
    make_masks({"a": [{1}, {2}]}, 40).apply(logits, {"a": 1})
    assert logits._version == 1


def test_banned_logits_get_no_gradient():
    weights = torch.ones(2, 4, requires_grad=True)
    logits = weights * 2
    make_masks({"a": [{1, 3}]}, 4).apply(logits, {"a": 1})
    logits.backward(torch.ones(2, 4))
    assert weights.grad.tolist() == [[2, 2, 2, 2], [0, 2, 0, 2]]


def test_logits_may_need_a_gradient_where_their_example_did_not():
    prepared = make_masks({"a": [{1, 3}]}, 4).prepare({"a": 0}, like=torch.empty(1, 4))
    weights = torch.ones(1, 4, requires_grad=True)
    logits = weights * 2
    prepared.apply(logits)
    logits.backward(torch.ones(1, 4))
    assert weights.grad.tolist() == [[0, 2, 0, 2]]


def padded(case, size):
    extra = torch.ones(size - len(case.logits), case.logits.shape[1], dtype=case.logits.dtype)
    aligned = case.masks.aligned(case.first_rows, size)
    return torch.cat([case.logits, extra]), aligned, torch.cat([case.expected, extra])


@given(cases())
def test_the_pure_function_matches_the_reference_in_numpy(case):
    logits, aligned, expected = padded(case, 24)
    before = logits.clone()
    result = masked_logits(as_numpy(logits), *aligned, vocab_start=case.vocab_start)
    assert result.dtype == as_numpy(logits).dtype
    np.testing.assert_array_equal(result.astype(float), expected.double().numpy())
    assert_same(logits, before)


@pytest.mark.slow
@given(cases(DTYPES[:3]))
@settings(max_examples=25)
def test_the_pure_function_matches_the_reference_under_jax_jit(case):
    logits, aligned, expected = padded(case, 24)
    jitted = pytest.importorskip("jax").jit(masked_logits, static_argnames="vocab_start")
    result = np.asarray(jitted(as_numpy(logits), *aligned, vocab_start=case.vocab_start))
    assert result.dtype == as_numpy(logits).dtype
    np.testing.assert_array_equal(result.astype(float), expected.double().numpy())


def test_one_torch_graph_serves_every_batch_of_a_shape():
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    compiled = torch.compile(masked_logits, backend=backend, fullgraph=True, dynamic=False)
    candidates = [random_case(seed, torch.float32, 100) for seed in range(60)]
    same_shape = [case for case in candidates if case.vocab_start is None and case.logits.shape[1] == 140]
    for case in same_shape:
        logits, aligned, expected = padded(case, 24)
        assert_same(compiled(logits, *map(torch.from_numpy, aligned)), expected)
    assert len(same_shape) > 3
    assert len(graphs) == 1


@pytest.mark.parametrize(
    ("shape", "vocab_start", "message"),
    [((3, 70), None, "must be shaped"), ((2, 40), None, "vocab_start"), ((2, 40), -1, "negative")],
)
def test_the_pure_function_refuses_what_does_not_fit(shape, vocab_start, message):
    aligned = make_masks({"a": [{1}]}, 70).aligned({"a": 0}, 2)
    with pytest.raises(StructuredOutputError, match=message):
        masked_logits(np.zeros(shape), *aligned, vocab_start=vocab_start)


def test_warm_up_leaves_the_example_unchanged():
    like = torch.ones(2, 50, dtype=torch.bfloat16)
    kernels.warm_up(like)
    assert (like == 1).all()


FIRST_STEP = """
import sys
import numpy as np
from structured_output import Masks, kernels
kernels.warm_up()
for dtype in (np.float16, np.float32, np.float64):
    logits = np.ones((1, 3), dtype)
    Masks([bytes([2, 0, 0, 0])], {"a": range(1)}, [], 3).apply(logits, {"a": 0})
heavy = {"torch", "numba", "jax", "triton", "xgrammar", "llguidance"}
print(logits.tolist(), sorted(heavy & set(sys.modules)))
"""


def test_masking_a_numpy_array_imports_nothing_heavy():
    assert run_python("-c", FIRST_STEP).strip() == "[[-inf, 1.0, -inf]] []"


def test_real_masks_give_the_same_logits_as_xgrammar(gpt2):
    import xgrammar

    rows = benchmark.real_rows(gpt2, 16)
    step = masks.Masks(rows, {"a": range(16)}, [], len(gpt2))
    ours = torch.randn(16, len(gpt2), generator=torch.Generator().manual_seed(0))
    theirs = ours.clone()
    step.apply(ours, {"a": 0})
    xgrammar.apply_token_bitmask_inplace(theirs, torch.from_numpy(step.bitmask), backend="cpu")
    assert_same(ours, theirs)
