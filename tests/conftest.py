import pytest
from hypothesis import HealthCheck, settings
from transformers import AutoTokenizer

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def gpt2():
    return AutoTokenizer.from_pretrained("openai-community/gpt2")


@pytest.fixture(scope="session")
def smollm():
    return AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
