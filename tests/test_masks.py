import pickle

import numpy as np
import pytest
import torch

from structured_output import Masks, StructuredOutputError
from tests.kernels.apply_cases import make_masks

A, B, FREE = [2, 1], [-(2**31), 0], [-1, -1]


@pytest.fixture
def masks():
    return make_masks({"a": [{1, 32}, {31}], "b": [None, {31}, {1, 32}]}, 40)


def test_the_dense_and_the_compact_form_hold_the_same_rows(masks):
    assert masks.bitmask.tolist() == [A, B, FREE, B, A]
    assert masks.distinct.tolist() == [A, B, FREE]
    assert masks.index.tolist() == [0, 1, 2, 1, 0]
    assert masks.bitmask.dtype == masks.distinct.dtype == masks.index.dtype == np.int32


def test_a_step_without_rows():
    masks = Masks([], {}, [], 40)
    logits = np.ones((2, 40))
    masks.apply(logits, {"free": 0})
    assert (logits == 1).all()
    assert masks.bitmask.shape == masks.distinct.shape == masks.distinct[masks.index].shape == (0, 2)
    assert masks.aligned({}, 1).bitmask.tolist() == [FREE]


def test_fill_writes_only_the_top_of_the_buffer(masks):
    buffer = np.full((6, 3), 9, dtype=np.int32)
    filled = masks.fill(buffer[:, :2])
    assert filled.tolist() == [A, B, FREE, B, A]
    assert buffer.tolist() == [[*row, 9] for row in (A, B, FREE, B, A, [9, 9])]
    assert np.shares_memory(filled, buffer)


@pytest.mark.parametrize(
    "buffer",
    [np.zeros(shape, np.int32) for shape in [(4, 2), (5, 3), (10,), ()]]
    + [np.zeros((5, 2), np.int64), torch.zeros(5, 2, dtype=torch.int32)],
)
def test_fill_refuses_a_buffer_that_does_not_fit(masks, buffer):
    with pytest.raises(StructuredOutputError, match="the buffer"):
        masks.fill(buffer)
    assert not buffer.any()


def test_a_pickle_holds_each_distinct_row_once():
    masks = make_masks({f"r{i}": [{i % 2}] * 4 for i in range(32)}, 50_000)
    masks.failed.append("r3")
    dense = masks.bitmask
    pickled = pickle.dumps(masks)
    copy = pickle.loads(pickled)
    assert len(pickled) < 3 * dense[0].nbytes
    assert np.array_equal(copy.bitmask, dense)
    assert (copy.rows, copy.failed, copy.vocab_size) == (masks.rows, ["r3"], 50_000)


def test_aligned_flags_only_the_rows_that_constrain(masks):
    bitmask, constrained = masks.aligned({"b": 1, "free": 0}, 5)
    assert bitmask.tolist() == [FREE, FREE, B, A, FREE]
    assert constrained.tolist() == [False, False, True, True, False]


def test_tokens_are_restored_once_the_slices_are_gathered(masks):
    logits = torch.ones(2, 40)
    logits[0, [1, 32]] = -torch.inf
    for start in (0, 20):
        masks.apply(logits[:, start : start + 20], {"a": 0}, vocab_start=start)
    assert logits.isfinite().nonzero().tolist() == [[1, 31]]
    masks.apply(logits, {"a": 0})
    assert logits.isfinite().nonzero().tolist() == [[0, 1], [0, 32], [1, 31]]


@pytest.mark.parametrize(
    ("first_rows", "message"),
    [
        ({"a": 0, "b": 3}, "'b' needs rows 3 to 5, but the batch has 5"),
        ({"a": 0, "b": 1}, "'a' and 'b' overlap at row 1"),
        ({"b": 0, "a": 0}, "overlap at row 0"),
        ({"a": 0, "b": -3}, "0 or more, not -3"),
        ({"a": 0, "b": 2.0}, "whole number"),
        (["a", "b"], "must map"),
    ],
)
def test_a_mapping_that_does_not_fit_writes_nothing(masks, first_rows, message):
    logits = torch.ones(5, 40)
    with pytest.raises(StructuredOutputError, match=message):
        masks.apply(logits, first_rows)
    with pytest.raises(StructuredOutputError, match=message):
        masks.aligned(first_rows, 5)
    with pytest.raises(StructuredOutputError, match=message):
        masks.prepare(first_rows, like=logits)
    assert (logits == 1).all()


@pytest.mark.parametrize(
    ("logits", "message"),
    [
        (torch.ones(2, 39), "39 columns but the masks cover 40"),
        (torch.ones(1, 2, 40), "shaped"),
        (torch.ones(2, 40, dtype=torch.int32), "not int32"),
        (torch.ones(1, 40).expand(2, 40), "share memory"),
        (np.frombuffer(bytes(640)).reshape(2, 40), "read-only"),
        ([[0.0] * 40] * 2, "not list"),
    ],
)
def test_logits_that_cannot_be_masked_are_refused(masks, logits, message):
    with pytest.raises(StructuredOutputError, match=message):
        masks.apply(logits, {"a": 0})


def test_an_example_gives_only_its_shape_dtype_and_device(masks):
    examples = [torch.empty(()).expand(2, 40), np.broadcast_to(np.float32(0), (2, 40))]
    for like, logits in zip(examples, [torch.ones(2, 40), np.ones((2, 40), np.float32)], strict=True):
        first_rows = {"a": np.int64(0)}
        prepared = masks.prepare(first_rows, like=like)
        first_rows.clear()
        prepared.apply(logits)
        assert np.argwhere(np.asarray(logits) == 1).tolist() == [[0, 1], [0, 32], [1, 31]]


@pytest.mark.parametrize(
    ("logits", "described"),
    [
        (torch.ones(3, 40), r"\(3, 40\) float32 on cpu"),
        (torch.ones(2, 41), r"\(2, 41\) float32 on cpu"),
        (torch.ones(2, 40, dtype=torch.float16), r"\(2, 40\) float16 on cpu"),
        (torch.ones(2, 40, device="meta"), r"\(2, 40\) float32 on meta"),
        (np.ones((2, 40), np.float32), r"\(2, 40\) float32 in numpy"),
    ],
)
def test_prepared_masks_refuse_logits_unlike_their_example(masks, logits, described):
    prepared = masks.prepare({"a": 0}, like=torch.empty(2, 40))
    with pytest.raises(StructuredOutputError, match=rf"\(2, 40\) float32 on cpu, but these are {described}"):
        prepared.apply(logits)


@pytest.mark.parametrize("shape", [(0, 40), (2, 0)])
def test_logits_without_entries_are_accepted(masks, shape):
    first_rows = {"a": 0} if shape[0] else {}
    for logits in (np.ones(shape), torch.ones(shape), torch.ones(shape, requires_grad=True) * 2):
        masks.apply(logits, first_rows, vocab_start=0)
        assert logits.shape == shape
