"""The host's side of the CUDA path, without a GPU. `test_on_a_gpu.py` has the rest."""

import pickle
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest
import torch
from triton.backends.compiler import GPUTarget
from triton.runtime import build, driver

from structured_output import StructuredOutputError
from structured_output.kernels import dispatch, triton_kernel
from structured_output.kernels.cuda import CudaKernel
from structured_output.kernels.gpu import Gpu
from tests.kernels.apply_cases import assert_same, make_masks, random_case
from tests.kernels.simulated_gpu import SimulatedGpu, masking_on

ROW_BYTES = 128  # For 1,024 tokens.


def step_of(*tokens):
    """One request with a row for each token, which allows only that token. None allows all."""
    return make_masks({"a": [None if token is None else {token} for token in tokens]}, 1024)


def apply_and_check(gpu, *tokens):
    logits = torch.ones(len(tokens), 1024)
    step_of(*tokens).apply(logits, {"a": 0})
    gpu.synchronize()
    assert logits.isfinite().nonzero()[:, 1].tolist() == list(tokens)


@pytest.mark.parametrize("again", [lambda masks: masks, lambda masks: pickle.loads(pickle.dumps(masks))])
def test_a_step_of_known_rows_uploads_only_its_index_and_launches_once(again):
    logits, masks = torch.ones(5, 1024), step_of(1, 2, 1, None)
    with masking_on(SimulatedGpu(), 1 << 16) as gpu:
        masks.prepare({"a": 0}, like=logits)
        assert gpu.uploads == [2 * ROW_BYTES, 5 * 8]
        gpu.uploads.clear()
        prepared = again(masks).prepare({"a": 1}, like=logits)
        assert (gpu.uploads, gpu.launches) == ([5 * 8], 0)
        allocated = len(gpu.allocated)
        prepared.apply(logits)
        assert (gpu.uploads, gpu.launches, len(gpu.allocated)) == ([5 * 8], 1, allocated)
    gpu.synchronize()
    assert logits.isfinite().sum(dim=1).tolist() == [1024, 1, 1, 1, 1024]


def test_a_step_with_nothing_to_mask_queues_nothing():
    with masking_on(SimulatedGpu(), 1 << 16) as gpu:
        step_of(None, None).apply(torch.ones(3, 1024), {"a": 0})
        step_of(1).apply(torch.ones(3, 1024), {})
    assert (gpu.uploads, gpu.launches, gpu.allocated) == ([], 0, [])


def test_the_table_stays_within_its_size_and_recovers_from_a_larger_step():
    with masking_on(SimulatedGpu(), 4 * ROW_BYTES) as gpu:
        apply_and_check(gpu, *range(9))
        for token in range(10, 40):
            apply_and_check(gpu, token, 0, token + 100)
            assert sum(tensor().nbytes for tensor in gpu.allocated if tensor() is not None) == 4 * ROW_BYTES


@pytest.mark.parametrize("failing", ["allocate", "upload"])
def test_running_out_of_memory_leaves_no_false_row_in_the_table(failing):
    with masking_on(SimulatedGpu(), 3 * ROW_BYTES) as gpu:
        apply_and_check(gpu, 1, 2)
        with pytest.MonkeyPatch.context() as patch, pytest.raises(torch.OutOfMemoryError):
            patch.setattr(gpu, failing, Mock(side_effect=torch.OutOfMemoryError))
            apply_and_check(gpu, 3, 4)
        apply_and_check(gpu, 3, 1)
        apply_and_check(gpu, 4, 2)


def test_a_table_made_in_inference_mode_serves_steps_outside_it():
    with masking_on(SimulatedGpu(), 1 << 16) as gpu:
        with torch.inference_mode():
            step_of(None, 1).prepare({"a": 0}, like=torch.ones(2, 1024))
            gpu.synchronize()
        apply_and_check(gpu, 2, 1)


@pytest.fixture(scope="module")
def batches():
    return [random_case(seed, torch.float32, (40, 100)[seed % 2]) for seed in range(8)]


def queue_steps(gpu, batches, rng):
    """Prepares and applies in any order, on any streams, and never waits."""
    prepared, results = [], []
    for case in rng.choices(batches, k=12):
        gpu.switch_to(rng.choice(gpu.streams))
        step = case.masks.prepare(case.first_rows, like=case.logits, vocab_start=case.vocab_start)
        prepared.append((step, case))
        gpu.switch_to(rng.choice(gpu.streams))
        step, case = rng.choice(prepared)
        step.apply(logits := case.logits.clone())
        results.append((logits, case.expected))
    return results


@pytest.mark.parametrize("table_bytes", [16, 200, 1 << 16])
def test_steps_in_flight_on_several_streams_get_their_own_rows(batches, table_bytes):
    for seed in range(10):
        with masking_on(SimulatedGpu(seed=seed), table_bytes) as gpu:
            results = queue_steps(gpu, batches, random.Random(seed))
        gpu.synchronize()
        for logits, expected in results:
            assert_same(logits, expected)


def test_a_stream_waits_for_rows_that_another_is_still_uploading():
    for seed in range(10):
        with masking_on(SimulatedGpu(seed=seed), 1 << 16) as gpu:
            step_of(1, 2).prepare({"a": 0}, like=torch.ones(2, 1024))
            gpu.switch_to(gpu.streams[1])
            apply_and_check(gpu, 2, 1)


class SlowToUpload(SimulatedGpu):
    def upload(self, parts, target):
        time.sleep(0.0002)  # Lets the other threads in, as a call to CUDA would.
        super().upload(parts, target)


@pytest.mark.parametrize("table_bytes", [200, 1 << 16])
def test_threads_share_a_table(batches, table_bytes):
    with masking_on(SlowToUpload(), table_bytes) as gpu, ThreadPoolExecutor(4) as pool:
        queued = list(pool.map(lambda seed: queue_steps(gpu, batches, random.Random(seed)), range(8)))
    gpu.synchronize()
    for results in queued:
        for logits, expected in results:
            assert_same(logits, expected)


def test_graph_capture_is_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
    with pytest.raises(StructuredOutputError, match="CUDA graph"):
        Gpu(torch.device("cuda", 0)).stream()


@pytest.fixture
def launcher(monkeypatch, tmp_path):
    """Triton compiles for compute capability 9.0 as usual, and this takes the place of its launch."""
    stub = Mock()
    stub.get_current_target.return_value = GPUTarget("cuda", 90, 32)
    stub.get_current_device.return_value = "simulated"
    stub.utils.get_device_properties.return_value = {"max_shared_mem": 48 << 10}
    stub.utils.load_binary.side_effect = lambda name, binary, *_: (None, binary, 32, 0, 1024)
    monkeypatch.setattr(driver, "_active", stub)
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    yield stub.launcher_cls.return_value
    triton_kernel.mask_rows.device_caches.pop("simulated", None)


def test_triton_compiles_for_a_gpu_and_a_repeated_launch_is_the_one_triton_would_make(launcher):
    variants = {
        "aligned": torch.ones(2, 1024, dtype=torch.bfloat16),
        "unaligned": torch.ones(2049, dtype=torch.bfloat16)[1:].view(2, 1024),
        "float32": torch.ones(2, 1024),
        "one column": torch.ones(2, 3, dtype=torch.float64)[:, ::3],  # Triton makes a constant of a 1.
    }
    gpu = SimulatedGpu()
    gpu.launch = Gpu(torch.device("cuda", 0)).launch
    with masking_on(gpu, 1 << 16):
        for logits in [*variants.values()] * 2:
            step_of(1, 2).apply(logits, {"a": 0}, vocab_start=0)

    def described(call):
        return [getattr(each, "shape", each) for each in call.args if type(each).__name__ != "LazyDict"]

    launches = [described(call) for call in launcher.call_args_list]
    assert len(launches) == 8
    assert launches[:4] == launches[4:]
    compiled = triton_kernel.mask_rows.device_caches["simulated"][0].values()
    assert ["st.global.v4" in kernel.asm["ptx"] for kernel in compiled] == [True, False, True, False]


CARD = torch.device("cuda", 0)


@pytest.fixture
def card(launcher, monkeypatch):
    """All logits count as being on a card, where Triton's own code compiles. Gives the simulated device."""
    gpu, plain_kernel = SimulatedGpu(), dispatch.plain_kernel
    gpu.launch = Gpu(CARD).launch
    monkeypatch.setattr("structured_output.kernels.gpu.Gpu", lambda device: gpu)
    monkeypatch.setattr(dispatch, "plain_kernel", lambda device: plain_kernel(torch.device("cpu")))
    monkeypatch.setattr("structured_output.masks.kernel_for", lambda device: dispatch.kernel_for(CARD))
    dispatch.kernel_for.cache_clear()
    yield gpu
    dispatch.kernel_for.cache_clear()


def an_old_card(monkeypatch):
    driver.active.get_current_target.return_value = GPUTarget("cuda", 35, 32)


def no_c_compiler(monkeypatch):
    """Triton builds its driver's module from C before the first launch."""
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CC", raising=False)
    driver.active.get_current_device.side_effect = lambda: build.compile_module_from_src("", "cuda_utils")


def a_broken_install(monkeypatch):
    monkeypatch.delattr("structured_output.kernels.cuda")
    monkeypatch.setitem(sys.modules, "structured_output.kernels.cuda", None)


@pytest.mark.parametrize("fault", [an_old_card, no_c_compiler, a_broken_install])
def test_where_triton_cannot_run_torch_masks_with_one_warning(card, monkeypatch, fault):
    fault(monkeypatch)
    with pytest.warns(RuntimeWarning, match="Triton cannot run on cuda:0") as warned:
        apply_and_check(card, 1, 2)
        apply_and_check(card, 3)
    assert [each.category for each in warned].count(RuntimeWarning) == 1


@pytest.mark.parametrize("error", [torch.OutOfMemoryError, StructuredOutputError])
def test_a_passing_fault_does_not_rule_triton_out(card, error):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(error):
        patch.setattr(card, "allocate", Mock(side_effect=error))
        dispatch.kernel_for(CARD)
    assert isinstance(dispatch.kernel_for(CARD), CudaKernel)
