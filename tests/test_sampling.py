import math
import pickle
import random
from itertools import accumulate

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.profiler import profile

from structured_output import StructuredOutputError
from structured_output.sampling import SamplingMasks, TopLogprobs, keep_top, sampling_masks, top_logprobs

rngs = st.integers(0, 2**32).map(random.Random)
dtypes = st.sampled_from([torch.float32, torch.float16, torch.bfloat16])
CALLS = [
    lambda logits: keep_top(logits, top_k=50),
    lambda logits: keep_top(logits, top_k=4000, top_p=0.9),
    lambda logits: keep_top(logits, top_p=0.9),
    sampling_masks,
    lambda logits: top_logprobs(logits, [0] * len(logits), 5),
]


def tied_logits(rng, height, width, dtype):
    """Few different values, so that ties are common. Every row has a finite one."""
    rows = [[rng.choice([-math.inf, -3, -1, 0, 0.5, 2]) for _ in range(width)] for _ in range(height)]
    for row in rows:
        row[rng.randrange(width)] = 1
    return torch.tensor(rows, dtype=dtype).reshape(height, width)


def finite_ids(row):
    return [token for token, value in enumerate(row) if math.isfinite(value)]


def naive_keep_top(row, top_k, top_p):
    ranked_in = {value for value in set(row) if not top_k or sum(other > value for other in row) < top_k}
    left = [value for value in row if value in ranked_in]
    total = sum(map(math.exp, left))
    kept = {value for value in ranked_in if sum(math.exp(v) for v in left if v > value) / total < top_p}
    return [value if value in kept else -math.inf for value in row]


class AsIfOnADevice(torch.Tensor):
    is_cpu = False


def unreadable(values):
    return torch.tensor(values).as_subclass(AsIfOnADevice)


@given(rngs, dtypes, st.sampled_from([list, torch.tensor, unreadable]))
def test_keep_top_matches_the_reference(rng, dtype, container):
    logits = tied_logits(rng, 4, 12, dtype)
    top_k = rng.choices([0, 1, 2, 5, 12, 99], k=4)
    top_p = rng.choices(rng.choice([[1e-9, 0.31, 0.77, 0.97, 1.0], [1.0]]), k=4)
    expected = [naive_keep_top(*row) for row in zip(logits.tolist(), top_k, top_p, strict=True)]
    keep_top(logits, container(top_k), rng.choice([container, list])(top_p))
    assert logits.tolist() == expected


@pytest.mark.parametrize(
    ("limits", "kept"),
    [
        ({}, [0, 1, 2, 3]),
        ({"top_k": 2}, [0, 1, 2]),
        ({"top_p": 0.6}, [0, 1, 2]),
        ({"top_k": 9}, [0, 1, 2, 3]),
    ],
)
def test_keep_top_keeps_ties_and_tokens_whose_probability_rounds_to_zero(limits, kept):
    logits = torch.tensor([[0.5, 0, 0, -500, -math.inf]])
    keep_top(logits, **limits)
    assert finite_ids(logits[0]) == kept


@given(rngs, dtypes)
@settings(max_examples=25)
def test_rows_taken_a_few_at_a_time_give_the_same_results(rng, dtype):
    # Hundreds of tokens tie with the kth, and all of them count towards the top p.
    logits = tied_logits(rng, 5, 300, dtype)
    logits[:, :3] += 4
    logits = rng.choice([logits, logits.T.contiguous().T])
    top_k, top_p = rng.choices([0, 2, 4, 70], k=5), rng.choices([0.13, 0.31, 0.77, 1.0], k=5)
    expected = [naive_keep_top(*row) for row in zip(logits.tolist(), top_k, top_p, strict=True)]
    at_once = top_logprobs(logits, [3] * 5, 4).to_nested_list()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("structured_output.sampling.rows._LEAST_CPU_BYTES", rng.choice([0, 12_000, 50_000]))
        assert top_logprobs(logits, [3] * 5, 4).to_nested_list() == at_once
        assert [position.rank for position in at_once] == [1 + (row > row[3]).sum() for row in logits]
        keep_top(logits, top_k, top_p)
        assert logits.tolist() == expected
        assert sampling_masks(logits).to_nested_list() == [finite_ids(row) for row in expected]


def test_a_top_k_does_not_sort_the_vocabulary(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "sort", None)
    logits = torch.arange(300.0).repeat(3, 1)
    keep_top(logits, [2, 0, 5], [1.0, 1.0, 0.5])
    assert logits.isfinite().sum(dim=1).tolist() == [2, 300, 1]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("call", CALLS)
def test_the_extra_memory_is_less_than_the_logits(call, dtype):
    logits = torch.randn(64, 8200, generator=torch.Generator().manual_seed(0)).to(dtype)
    with profile(profile_memory=True) as profiler:
        call(logits)
    changes = [event for event in profiler.profiler.kineto_results.events() if event.name() == "[memory]"]
    changes.sort(key=lambda event: event.start_ns())
    assert 0 < max(accumulate(event.nbytes() for event in changes)) < logits.nbytes


@pytest.mark.parametrize("vocab_size", [9, 64, 1001])
def test_sampling_masks_are_exact_around_the_compact_width(vocab_size):
    rng = random.Random(0)
    sets = [sorted(rng.sample(range(vocab_size), size)) for size in (0, 1, 7, 8, 9, vocab_size)]
    logits = torch.full((len(sets), vocab_size), -math.inf)
    logits[0, :2] = torch.tensor([math.nan, math.inf])
    for row, tokens in zip(logits, sets, strict=True):
        row[tokens] = 1.0
    for compact_width in (0, 8, 5000):
        assert sampling_masks(logits, compact_width=compact_width).to_nested_list() == sets
    assert sampling_masks(logits.T.contiguous().T).to_nested_list() == sets


def random_sub_batch(rng, dtype):
    sizes = [rng.randint(0, 3) for _ in range(rng.randint(0, 4))]
    boundaries = [0, *accumulate(sizes)]
    num_sampled = [rng.randint(0, size) for size in sizes]
    rows = [range(first, first + count) for first, count in zip(boundaries, num_sampled, strict=False)]
    container = rng.choice([list, lambda values: torch.tensor(values, dtype=torch.int32)])
    return tied_logits(rng, boundaries[-1], 11, dtype), rows, container(boundaries), container(num_sampled)


def check_by_request(record, expected):
    flat = [position for request in expected for position in request]
    assert len(record) == len(expected)
    assert record.cpu().to_nested_list() == pickle.loads(pickle.dumps(record)).to_nested_list() == flat
    assert [request.to_nested_list() for request in record] == expected
    assert [request.to_nested_list() for request in record[1:]] == expected[1:]


@given(rngs, dtypes)
def test_sampling_masks_concatenate_and_slice_by_request(rng, dtype):
    parts, expected = [], []
    for _ in range(3):
        logits, rows, boundaries, num_sampled = random_sub_batch(rng, dtype)
        parts.append(sampling_masks(logits, boundaries, num_sampled, compact_width=9))
        expected += [[finite_ids(logits[row]) for row in request] for request in rows]
    check_by_request(SamplingMasks.concat(parts), expected)


@given(rngs, dtypes)
def test_top_logprobs_match_the_reference_and_slice_by_request(rng, dtype):
    parts, values, tokens, sizes = [], [], [], []
    count = rng.choice([0, 3, 50])
    for _ in range(3):
        logits, rows, boundaries, num_sampled = random_sub_batch(rng, dtype)
        sampled = [-1] * len(logits)
        for row in (row for request in rows for row in request):
            sampled[row] = rng.choice(finite_ids(logits[row]))
            values.append(logits[row].tolist())
            tokens.append(sampled[row])
        sizes += map(len, rows)
        parts.append(top_logprobs(logits, sampled, count, boundaries, num_sampled))
    record = TopLogprobs.concat(parts)
    positions = record.to_nested_list()

    for position, row, token in zip(positions, values, tokens, strict=True):
        logprobs = [value - math.log(sum(map(math.exp, row))) for value in row]
        best = sorted(filter(math.isfinite, logprobs), reverse=True)[:count]
        assert position[:3] == (
            token,
            pytest.approx(logprobs[token], abs=1e-5),
            1 + sum(v > row[token] for v in row),
        )
        assert list(position.top.values()) == pytest.approx(best, abs=1e-5)
        assert [logprobs[other] for other in position.top] == pytest.approx(best, abs=1e-5)
    check_by_request(
        record, [positions[end - n : end] for n, end in zip(sizes, accumulate(sizes), strict=True)]
    )


def test_a_record_outlives_the_buffers_it_was_made_from():
    logits, sampled, boundaries = torch.tensor([[0, -math.inf]]), torch.tensor([0]), torch.tensor([0, 1])
    masks, logprobs = sampling_masks(logits, boundaries), top_logprobs(logits, sampled, 2, boundaries)
    for buffer in (logits, sampled, boundaries):
        buffer.fill_(1)
    assert masks.to_nested_list() == [[0]]
    assert logprobs.to_nested_list() == [(0, 0.0, 1, {0: 0.0})]


def test_nothing_is_read_back_from_the_device():
    # A meta tensor has no values, so anything that would wait for the device raises.
    logits = torch.empty(5, 100, device="meta")
    per_row, num_sampled = (
        torch.empty(5, dtype=torch.long, device="meta"),
        torch.empty(2, dtype=torch.long, device="meta"),
    )
    for top_k in (per_row, [0, 3, 5, 0, 1]):
        for top_p in (per_row.float(), 0.9, 1.0):
            keep_top(logits, top_k, top_p)
    masks = sampling_masks(logits, [0, 2, 5], num_sampled)
    logprobs = top_logprobs(logits, per_row, 3, [0, 2, 5], num_sampled)
    assert len(SamplingMasks.concat([masks, masks])) == len(TopLogprobs.concat([logprobs, logprobs])) == 4


LOGITS = torch.zeros(3, 5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: keep_top(LOGITS, top_k=-1), "top_k"),
        (lambda: keep_top(LOGITS, top_k=[1, 2]), "top_k"),
        (lambda: keep_top(LOGITS, top_k=0.5), "top_k"),
        (lambda: keep_top(LOGITS, top_p=0), "top_p"),
        (lambda: keep_top(LOGITS, top_p=math.nan), "top_p"),
        (lambda: sampling_masks(LOGITS[0]), "shaped"),
        (lambda: sampling_masks(LOGITS.numpy()), "torch tensor"),
        (lambda: sampling_masks(LOGITS, compact_width=-1), "compact_width"),
        (lambda: sampling_masks(LOGITS, [0, 4]), "at most 3"),
        (lambda: sampling_masks(LOGITS, [0, 2, 1]), "must rise"),
        (lambda: sampling_masks(LOGITS, [0.0, 1.5]), "integers"),
        (lambda: sampling_masks(LOGITS, [0, 1, 3], [2, 1]), "1 rows cannot sample 2"),
        (lambda: sampling_masks(LOGITS, [0, 3], [1, 1]), "need 3 boundaries"),
        (lambda: top_logprobs(LOGITS, [0, 0], 1), "2 sampled tokens"),
        (lambda: top_logprobs(LOGITS, [0, 0, 0], -1), "count"),
        (lambda: top_logprobs(LOGITS, [0, 5, 0], 1).to_nested_list(), "token 5 is outside"),
        (lambda: SamplingMasks.concat([]), "one or more"),
        (lambda: SamplingMasks.concat([sampling_masks(LOGITS, compact_width=n) for n in (1, 2)]), "width"),
    ],
)
def test_wrong_calls_are_named(call, message):
    with pytest.raises(StructuredOutputError, match=message):
        call()
