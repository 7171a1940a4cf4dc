import pytest

from structured_output import StructuredOutputManager
from tests.constraints.tools.samples import with_marks


@pytest.fixture(scope="package")
def marked(gpt2):
    """On gpt2 with every family's marks as special tokens."""
    with StructuredOutputManager(with_marks(gpt2), synchronous=True) as manager:
        yield manager
