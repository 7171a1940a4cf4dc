"""Hands settled rules to the core. It reads each symbol by its `kind`, in native/python/freezing.cpp."""

from __future__ import annotations

from structured_output._core import freeze

__all__ = ["MAX_NEEDS", "as_bytes", "freeze"]

MAX_NEEDS = 32
"""The most bits in a layout's `needs`."""


def as_bytes(text: str) -> bytes:
    """Text as frozen rules hold it. No real text has a lone surrogate, so one may serve as a placeholder."""
    return text.encode(errors="surrogatepass")
