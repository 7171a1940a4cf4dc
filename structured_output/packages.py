"""A light install has no torch, transformers, xgrammar or llguidance. What needs one says so here."""

from __future__ import annotations

from importlib.util import find_spec

from structured_output.errors import StructuredOutputError

_INSTALLED_AS = {"llama_cpp": "llama-cpp-python"}


class MissingPackageError(StructuredOutputError, ImportError):
    """It is an ImportError too, since importing one of our modules may raise it."""


def require(feature: str, *modules: str) -> None:
    missing = [_INSTALLED_AS.get(module, module) for module in modules if find_spec(module) is None]
    if missing:
        raise MissingPackageError(f"{feature} needs {' and '.join(missing)}: pip install {' '.join(missing)}")
