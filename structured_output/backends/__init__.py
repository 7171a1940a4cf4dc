"""The core and the two engines, each behind the interface in `interface.py`."""

from __future__ import annotations

from threading import Lock

from structured_output._core import Core
from structured_output.backends.engine import EngineBackend
from structured_output.backends.interface import Backend, Engine
from structured_output.backends.native import NativeBackend
from structured_output.packages import require
from structured_output.stats import Stats
from structured_output.tokens.vocabulary import ModelVocabulary

NAMES = ("native", "guidance", "xgrammar")


class Backends:
    """Loads each engine when it is first needed."""

    def __init__(self, vocabulary: ModelVocabulary, core: Core, mask_seconds: float, stats: Stats) -> None:
        self._vocabulary = vocabulary
        self._core = core
        self._mask_seconds = mask_seconds
        self._stats = stats
        self._loaded: dict[str, Backend] = {"native": NativeBackend(core)}
        self._lock = Lock()

    def get(self, name: str) -> Backend:
        if name not in self._loaded:
            with self._lock:
                if name not in self._loaded:
                    self._loaded[name] = EngineBackend(
                        self._load(name), self._core, self._mask_seconds, self._stats
                    )
        return self._loaded[name]

    def _load(self, name: str) -> Engine:
        if name == "guidance":
            require("the guidance backend", "llguidance")
            from structured_output.backends.guidance.backend import Guidance

            return Guidance(self._vocabulary)
        require("the xgrammar backend", "xgrammar")
        from structured_output.backends.xgrammar.backend import Xgrammar

        return Xgrammar(self._vocabulary)
