"""Messages between a compile thread and its worker. They take turns, so only one is ever under way."""

from __future__ import annotations

import pickle
import socket
from collections.abc import Callable
from typing import Any, NamedTuple

_HEADER_BYTES = 8
_PIECE_BYTES = 1 << 16


class Call(NamedTuple):
    """To the worker: call `function` with `argument`, and with a stand-in for each lent object."""

    function: Callable[..., Any]
    argument: Any
    lent_count: int


class WorkerQuestion(NamedTuple):
    """From the worker: call a method of a lent object, and send what it returns."""

    lent_index: int
    method: str
    arguments: tuple[Any, ...]


class Outcome(NamedTuple):
    """From the worker: the call has ended."""

    value: Any
    error: Exception | None
    warnings: list[tuple[str, type[Warning], str, int]]
    """Each has its message, category, file and line."""
    cpu_seconds: float
    """All that the worker has used since it started."""


class WorkerError(Exception):
    """An exception in the worker that is no refusal. Its arguments are its type's name and its traceback."""

    def __str__(self) -> str:
        return str(self.args[1])


class Channel:
    """`multiprocessing.connection` would do, with two more system calls for each message.

    Each of those gives up the interpreter, and a busy scheduler may keep it for 5 ms.
    """

    def __init__(self, end: socket.socket) -> None:
        self._end = end

    def send(self, message: Any) -> None:
        data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        self._end.sendall(len(data).to_bytes(_HEADER_BYTES) + data, socket.MSG_NOSIGNAL)

    def receive(self, on_silence: Callable[[], None] = lambda: None) -> Any:
        """Raises ConnectionError if the other side is gone. Calls `on_silence` when the socket times out."""
        data = bytearray()
        while (lacking := _HEADER_BYTES + int.from_bytes(data[:_HEADER_BYTES]) - len(data)) > 0:
            try:
                # Most messages come whole in the first piece, and any other in two.
                has_header = len(data) >= _HEADER_BYTES
                piece = (
                    self._end.recv(lacking, socket.MSG_WAITALL)
                    if has_header
                    else self._end.recv(_PIECE_BYTES)
                )
            except BlockingIOError:
                on_silence()
                continue
            if not piece:
                raise ConnectionError("the other process has ended")
            data += piece
        return pickle.loads(memoryview(data)[_HEADER_BYTES:])

    def close(self) -> None:
        self._end.close()
