"""The CUDA path on a real device. Skipped where there is none."""

import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import torch
from hypothesis import given, settings

from structured_output import StructuredOutputError, kernels
from structured_output.kernels.gpu import Gpu
from structured_output.sampling import keep_top, sampling_masks, top_logprobs
from tests.kernels.apply_cases import assert_same, cases, check_in_place, layouts, make_masks, random_case
from tests.kernels.simulated_gpu import masking_on
from tests.test_sampling import CALLS

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

WIDE = 20_000  # Three programs a row.


def with_table(size):
    return masking_on(Gpu(torch.device("cuda", torch.cuda.current_device())), size)


@contextmanager
def never_waiting():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


@given(cases(vocab_sizes=(WIDE, 33, 64)), layouts)
@settings(max_examples=60)
def test_cuda_matches_the_reference(case, layout):
    check_in_place(case, layout, device="cuda")


def test_cuda_matches_the_reference_under_constant_eviction():
    @given(cases(vocab_sizes=(WIDE, 33, 64)), layouts)
    @settings(max_examples=60)
    def check(case, layout):
        check_in_place(case, layout, device="cuda")

    with with_table(40):
        check()


@pytest.mark.parametrize("table_bytes", [40, 20_000, 1 << 20])
def test_steps_in_flight_on_several_threads_and_streams_get_their_own_rows(table_bytes):
    batches = [random_case(seed, torch.float32, WIDE) for seed in range(8)]
    streams = [torch.cuda.Stream() for _ in range(3)]
    work = [[(case, case.logits.cuda()) for case in batches * 4] for _ in range(4)]
    for case in batches:  # Compiling would give the device time to catch up.
        case.masks.apply(case.logits.cuda(), case.first_rows, vocab_start=case.vocab_start)
    torch.cuda.synchronize()

    def queue(seed):
        rng = random.Random(seed)
        for case, logits in rng.sample(work[seed], len(work[seed])):
            masks = pickle.loads(pickle.dumps(case.masks))
            with torch.cuda.stream(rng.choice(streams)):
                torch.cuda._sleep(rng.randrange(5_000_000))
                prepared = masks.prepare(case.first_rows, like=logits, vocab_start=case.vocab_start)
            with torch.cuda.stream(rng.choice(streams)):
                torch.cuda._sleep(rng.randrange(5_000_000))
                prepared.apply(logits)

    with with_table(table_bytes), ThreadPoolExecutor(4) as pool:
        list(pool.map(queue, range(4)))
    torch.cuda.synchronize()
    for steps in work:
        for case, logits in steps:
            assert_same(logits.cpu(), case.expected)


def test_dead_rows_of_a_large_batch_are_restored_whole():
    """A restore races with the other programs of its row only when many run at once."""
    masks = make_masks({"a": [set(range(0, 131_072, 997))] * 512}, 131_072)
    logits = torch.empty(512, 131_072, dtype=torch.bfloat16, device="cuda")
    expected = torch.full_like(logits, -torch.inf)
    expected[:, ::997] = 0
    prepared = masks.prepare({"a": 0}, like=logits)
    for _ in range(50):
        prepared.apply(logits.fill_(-torch.inf))
        assert torch.equal(logits, expected)


def test_the_host_never_waits():
    logits = torch.randn(2, WIDE, device="cuda")
    kernels.warm_up(logits)
    with never_waiting():
        make_masks({"a": [{1, 2, 3}, {4, 5}]}, WIDE).apply(logits, {"a": 0})
        keep_top(logits, top_k=2, top_p=1.0)
        record = sampling_masks(logits).cpu()
    assert [len(tokens) for tokens in record.to_nested_list()] == [2, 2]


def test_graph_capture_is_refused_and_leaves_the_table_true():
    masks, logits = make_masks({"a": [{7}], "b": [{8}]}, 4321), torch.ones(1, 4321, device="cuda")
    prepared = masks.prepare({"a": 0}, like=logits)
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        logits += 1
        with pytest.raises(StructuredOutputError, match="CUDA graph"):
            prepared.apply(logits)
        with pytest.raises(StructuredOutputError, match="CUDA graph"):
            masks.prepare({"b": 0}, like=logits)
    masks.apply(logits, {"b": 0})
    assert logits.isfinite().nonzero().tolist() == [[0, 8]]


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA devices")
def test_logits_on_a_device_that_is_not_the_current_one():
    for device in ("cuda:0", "cuda:1"):
        check_in_place(random_case(0, torch.float32, WIDE), "whole rows", device=device)


@pytest.mark.parametrize("limits_on", ["cpu", "cuda"])
def test_sampling_gives_what_it_gives_on_the_cpu(limits_on):
    on_cpu = torch.randn(6, WIDE, generator=torch.Generator().manual_seed(0)).mul(2).round()
    on_gpu = on_cpu.cuda()
    top_k, top_p = torch.tensor([0, 0, 1, 50, 50, 5000]), torch.tensor([1, 0.7, 1, 1, 0.7, 0.7])
    ranks = [[at.rank for at in top_logprobs(each, [0] * 6, 1).to_nested_list()] for each in (on_cpu, on_gpu)]
    assert ranks[0] == ranks[1]
    keep_top(on_cpu, top_k, top_p)
    keep_top(on_gpu, top_k.to(limits_on), top_p.to(limits_on))
    assert_same(on_gpu.cpu(), on_cpu)
    assert sampling_masks(on_gpu).to_nested_list() == sampling_masks(on_cpu).to_nested_list()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("call", CALLS)
def test_sampling_takes_less_memory_than_the_logits(call, dtype):
    logits = torch.randn(256, 131_072, dtype=dtype, device="cuda")
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    call(logits)
    assert torch.cuda.max_memory_allocated() - before < logits.nbytes
