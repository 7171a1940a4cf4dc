import gc
import importlib.util
import os
from importlib.resources import files

import pytest
import torch
from hypothesis import HealthCheck, settings
from transformers import AutoTokenizer, LlamaTokenizer

from structured_output import StructuredOutputManager

BACKENDS = ("auto", "guidance", "xgrammar")

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# vLLM reads these when any test first imports it.
if importlib.util.find_spec("vllm"):
    os.environ.update(
        VLLM_TARGET_DEVICE="cpu",
        CUDA_VISIBLE_DEVICES="",
        VLLM_ENABLE_V1_MULTIPROCESSING="0",
        VLLM_NO_USAGE_STATS="1",
        DO_NOT_TRACK="1",
        VLLM_HOST_IP="127.0.0.1",
        VLLM_LOOPBACK_IP="127.0.0.1",
    )

# The tests run in as many processes as there are cores.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("engines") and "backend" in metafunc.fixturenames:
        metafunc.parametrize("backend", BACKENDS, indirect=True)


def pytest_collection_finish():
    gc.freeze()  # Or each full collection would walk all of torch and transformers.


def pytest_sessionfinish():
    gc.unfreeze()


@pytest.fixture(scope="session")
def gpt2():
    return AutoTokenizer.from_pretrained("openai-community/gpt2")


@pytest.fixture(scope="session")
def smollm():
    return AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")


@pytest.fixture(scope="session")
def sentencepiece(tmp_path_factory):
    """Mistral 7B's byte-fallback tokenizer."""
    folder = tmp_path_factory.mktemp("sentencepiece")
    source = files(pytest.importorskip("mistral_common")) / "data" / "tokenizer.model.v1"
    (folder / "tokenizer.model").write_bytes(source.read_bytes())
    return LlamaTokenizer.from_pretrained(folder)


@pytest.fixture(scope="session")
def managers(gpt2):
    """One manager for each backend, on gpt2. Tests must not change them."""
    built = {name: StructuredOutputManager(gpt2, backend=name) for name in BACKENDS}
    yield built | {"native": built["auto"]}
    for each in built.values():
        each.close()


@pytest.fixture(scope="module")
def backend(request):
    """The core. In a test that is marked `engines`, each engine in turn too."""
    return getattr(request, "param", "auto")


@pytest.fixture(scope="module")
def manager(managers, backend):
    return managers[backend]


@pytest.fixture(scope="session")
def auto(managers):
    return managers["auto"]
