"""Where the GGUF files are. `make test-light` makes them and sets the variable."""

import os
from importlib.util import find_spec
from pathlib import Path

import pytest

FOLDER = Path(os.environ.get("GGUF_FOLDER", "build/gguf"))
SMOLLM = FOLDER / "smollm.gguf"
needs_llama_cpp = pytest.mark.skipif(find_spec("llama_cpp") is None, reason="make test-light runs this")


def load(path=SMOLLM, **options):
    from llama_cpp import Llama

    return Llama(
        str(path), **{"n_ctx": 512, "n_threads": 1, "n_threads_batch": 1, "verbose": False} | options
    )
