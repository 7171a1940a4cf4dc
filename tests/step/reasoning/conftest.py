from copy import deepcopy

import pytest

from tests.step.reasoning.bench import Bench
from tests.step.reasoning.families import ADDED_TOKENS


def _serve(tokenizer, **options):
    bench = Bench(tokenizer, **options)
    with bench.manager:
        yield bench


def _with_markers(tokenizer, special):
    tokenizer = deepcopy(tokenizer)
    tokenizer.add_tokens(ADDED_TOKENS, special_tokens=special)
    return tokenizer


@pytest.fixture(scope="package")
def plain(gpt2):
    """gpt2 as it is, so every marker is text."""
    yield from _serve(gpt2)


@pytest.fixture(scope="package")
def ordinary(gpt2):
    """gpt2 with every family's markers as ordinary tokens."""
    yield from _serve(_with_markers(gpt2, special=False))


@pytest.fixture(scope="package")
def special(gpt2):
    """gpt2 with every family's markers as special tokens, and logits wider than its vocabulary."""
    tokenizer = _with_markers(gpt2, special=True)
    yield from _serve(tokenizer, vocab_size=len(tokenizer) + 70)


@pytest.fixture(params=["ordinary", "special", "plain"])
def bench(request):
    return request.getfixturevalue(request.param)
