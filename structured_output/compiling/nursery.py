"""The process that forks the workers, and what a worker does. None of this runs in the user's process.

The nursery imports the readers once. A worker is then a fork of it, which takes milliseconds and shares
its memory. Its standard input is a socket, over which the parent sends one more socket for each new worker.
"""

from __future__ import annotations

import gc
import os
import signal
import socket
import time
import traceback
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from structured_output.compiling.channel import Call, Channel, Outcome, WorkerError, WorkerQuestion
from structured_output.errors import StructuredOutputError, UnsupportedError

_NICENESS = 5
"""On a core that it shares with the step, a worker gives way, and still gets a quarter of the time."""
_OBJECTS_BETWEEN_COLLECTIONS = 20_000
"""Python's 700 would have a compile walk its own rules many times."""


def main() -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # So that a dead worker leaves no zombie.
    os.nice(_NICENESS)
    gc.freeze()  # A collection would write to every page that the workers share.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    parent = socket.socket(fileno=0)
    try:
        while descriptors := socket.recv_fds(parent, 1, 1)[1]:
            # If there can be no fork now, the parent finds this socket closed, and other workers go on.
            with socket.socket(fileno=descriptors[0]) as end, suppress(OSError):
                if os.fork() == 0:
                    parent.close()
                    _work(Channel(end))
    except Exception:
        traceback.print_exc()
    # The socket closes however the parent ends. This group is the nursery and its workers.
    os.killpg(os.getpid(), signal.SIGKILL)


def _work(channel: Channel) -> NoReturn:
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        with suppress(OSError):  # If Linux runs out of memory, it should kill this and not the server.
            Path("/proc/self/oom_score_adj").write_text("1000")
        channel.send(os.getpid())
        while True:
            channel.send(_outcome(channel.receive(), channel))
    except ConnectionError:
        pass
    except BaseException:
        traceback.print_exc()
    os._exit(0)


def _outcome(call: Call, channel: Channel) -> Outcome:
    lent = [_StandIn(channel, index) for index in range(call.lent_count)]
    value = None
    error: Exception | None = None
    # The parent's filters decide which warnings are shown.
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            value = call.function(call.argument, *lent)
        except StructuredOutputError as refusal:
            # Only these two are sure to be rebuilt from a message.
            plain = UnsupportedError if isinstance(refusal, UnsupportedError) else StructuredOutputError
            error = plain(str(refusal), kind=refusal.kind)
        except BaseException as fault:  # A panic in Rust is not an Exception.
            error = WorkerError(type(fault).__name__, traceback.format_exc())
    given = [(str(each.message), each.category, each.filename, each.lineno) for each in caught]
    return Outcome(value, error, list(dict.fromkeys(given)), time.process_time())


class _StandIn:
    """For an object that stays in the parent. Its methods are called there."""

    def __init__(self, channel: Channel, index: int) -> None:
        self._channel = channel
        self._index = index

    def __getattr__(self, method: str) -> Any:
        return partial(self._ask, method)

    def _ask(self, method: str, *arguments: Any) -> Any:
        self._channel.send(WorkerQuestion(self._index, method, arguments))
        return self._channel.receive()
