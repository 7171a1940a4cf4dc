import pytest
import torch

from structured_output.decoding import load_model


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(scope="session")
def real():
    return load_model("HuggingFaceTB/SmolLM2-135M-Instruct")
