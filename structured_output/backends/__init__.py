"""The engines, each behind the interface in `interface.py`. Importing this loads none of them."""

from __future__ import annotations

from threading import Lock

from structured_output.backends.interface import Backend
from structured_output.tokens.vocabulary import Vocabulary

NAMES = ("guidance", "xgrammar")
"""In the order in which `auto` tries them."""


class Backends:
    """Loads each engine when it is first needed."""

    def __init__(self, vocabulary: Vocabulary, threads: int) -> None:
        self._vocabulary, self._threads = vocabulary, threads
        self._loaded: dict[str, Backend] = {}
        self._lock = Lock()

    def get(self, name: str) -> Backend:
        if name not in self._loaded:
            with self._lock:
                self._loaded[name] = self._loaded.get(name) or self._load(name)
        return self._loaded[name]

    def stop_threads(self) -> None:
        for backend in list(self._loaded.values()):
            backend.stop_threads()

    def _load(self, name: str) -> Backend:
        if name == "guidance":
            from structured_output.backends.guidance.backend import GuidanceBackend

            return GuidanceBackend(self._vocabulary, self._threads)
        from structured_output.backends.xgrammar.backend import XgrammarBackend

        return XgrammarBackend(self._vocabulary, self._threads)
