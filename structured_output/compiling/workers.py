"""Calls a function in a worker process, so that it takes no time from this interpreter and can be killed.

All managers in a process share the workers, and one nursery that forks them: see `nursery.py`.

`multiprocessing`, and the pools that are built on it, will not do. They import the user's main module again,
or else fork the server, and a daemon process may not use them.
"""

from __future__ import annotations

import atexit
import logging
import os
import signal
import socket
import struct
import subprocess
import sys
import time
import warnings
from array import array
from collections.abc import Callable
from contextlib import ExitStack, suppress
from multiprocessing.spawn import get_executable
from threading import RLock
from typing import Any, TypeVar

import psutil

from structured_output.compiling.channel import Call, Channel, Outcome, WorkerQuestion
from structured_output.compiling.threads import Run
from structured_output.limits import Limits

T = TypeVar("T")

logger = logging.getLogger(__name__)

_WATCH_SECONDS = 0.04
_SLOW_SECONDS = 0.03
"""In CPU time, so that a quick job on a busy machine is not taken for a slow one."""
_LOWEST_PRIORITY = 19
_MAX_KEPT_BYTES = 256 << 20
_EXIT_SECONDS = 1.0

# The working directory may change before the nursery starts.
_IMPORT_PATH = [os.path.abspath(entry) for entry in sys.path]
_NURSERY = """# structured-output's compile workers
import sys
sys.path[:] = sys.argv[1:]
from structured_output.compiling import nursery, translation
translation.warm_up()
nursery.main()
"""
# numpy would start a thread for each core, and a process with threads cannot fork safely.
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


class NoWorkerError(Exception):
    """Its message is for the user. Unlike a refusal, it says nothing lasting about the constraint."""


def start_workers() -> None:
    """Starts the nursery in the background, unless it runs. If it cannot start, each compile says so."""
    with suppress(OSError):
        _nursery.start()


def call_in_worker(run: Run, limits: Limits, function: Callable[..., T], argument: Any, *lent: Any) -> T:
    """`function(argument, *lent)`. The function, the argument and the result must pickle.

    The lent objects stay here, and the function may call their methods. A worker that dies is replaced once.
    """
    for is_retry in (False, True):
        try:
            worker = _nursery.worker(must_be_new=is_retry)
            outcome = _outcome_from(worker, run, limits, Call(function, argument, len(lent)), lent)
            break
        except (OSError, psutil.NoSuchProcess) as error:
            logger.warning("a compile worker has died or could not start: %s", error)
    else:
        raise NoWorkerError(
            "the process that compiles has died twice, or could not start; "
            "a manager with synchronous=True needs no such process"
        )
    for message, category, filename, line in outcome.warnings:
        warnings.warn_explicit(message, category, filename, line, registry=_warned)
    if outcome.error is not None:
        raise outcome.error
    value: T = outcome.value
    return value


def _outcome_from(worker: _Worker, run: Run, limits: Limits, call: Call, lent: tuple[Any, ...]) -> Outcome:
    try:
        outcome = worker.perform(call, lent, run, limits)
    except BaseException:
        worker.kill()
        raise
    if worker.is_spent:
        worker.kill()
    else:
        _nursery.idle.append(worker)
    return outcome


class _Worker:
    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self._process: psutil.Process | None = None
        """None until the worker has said its pid."""
        self._cpu_before = 0.0
        self._is_large = False
        self._is_nice = False

    @property
    def is_spent(self) -> bool:
        """A process neither gives its memory back nor gets its priority back."""
        return self._is_large or self._is_nice

    def perform(self, call: Call, lent: tuple[Any, ...], run: Run, limits: Limits) -> Outcome:
        if self._process is None:
            self._process = psutil.Process(self.channel.receive(run.check))
        process = self._process
        watched = time.monotonic()

        def watch() -> None:
            nonlocal watched
            watched = time.monotonic()
            self._watch(process, run, limits)

        self.channel.send(call)
        while isinstance(message := self.channel.receive(watch), WorkerQuestion):
            self.channel.send(getattr(lent[message.lent_index], message.method)(*message.arguments))
            if time.monotonic() > watched + _WATCH_SECONDS:  # A worker with many questions is never silent.
                watch()
        outcome: Outcome = message
        self._cpu_before = outcome.cpu_seconds
        return outcome

    def _watch(self, process: psutil.Process, run: Run, limits: Limits) -> None:
        """Raises if the job must stop."""
        run.check()
        resident = process.memory_info().rss
        limits.check("compile_bytes", resident, "the memory that compiling takes")
        self._is_large |= resident > _MAX_KEPT_BYTES
        if not run.is_aside:
            used = process.cpu_times()
            if used.user + used.system > self._cpu_before + _SLOW_SECONDS:
                run.step_aside(can_restart=True)
        elif not self._is_nice and run.is_overtaken:
            self._is_nice = True
            process.nice(_LOWEST_PRIORITY)

    def kill(self) -> None:
        self.channel.close()  # That ends a worker which has yet to start.
        if self._process is not None:
            with suppress(psutil.NoSuchProcess):
                self._process.kill()


class _Nursery:
    """This process's end of the nursery, and the workers that have nothing to do."""

    def __init__(self) -> None:
        self.lock = RLock()
        self.idle: list[_Worker] = []
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def start(self) -> socket.socket:
        with self.lock:
            if self._running is not None and self._running[0].poll() is not None:
                self.forget()
            if self._running is None:
                self._running = _spawn()
            return self._running[1]

    def worker(self, *, must_be_new: bool) -> _Worker:
        if not must_be_new:
            with suppress(IndexError):
                return self.idle.pop()  # The one that worked last has the warmest caches.
        with self.lock:
            control = self.start()
            ours, theirs = _socket_pair()
            worker = _Worker(Channel(ours))
            # `settimeout` would cost a system call for each message.
            timeout = struct.pack("ll", 0, int(_WATCH_SECONDS * 1e6))
            ours.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, timeout)
            with theirs, suppress(ConnectionError):  # The worker's first message then fails.
                descriptor = (socket.SOL_SOCKET, socket.SCM_RIGHTS, array("i", [theirs.fileno()]))
                control.sendmsg([b"w"], [descriptor], socket.MSG_NOSIGNAL)
        return worker

    def forget(self) -> None:
        """Lets go of a nursery that has died, or that belongs to the process which this one is a fork of."""
        if self._running is not None:
            process, control = self._running
            self._running = None
            control.close()
            process.poll()  # In a fork, this notes that the process is no child of ours.
        with suppress(IndexError):
            while True:
                self.idle.pop().channel.close()

    def stop(self) -> None:
        with self.lock:
            if self._running is not None and (process := self._running[0]).poll() is None:
                # Workers go first, or they would stay as zombies in a container whose init reaps nothing.
                workers = psutil.Process(process.pid).children()
                for worker in workers:
                    with suppress(psutil.NoSuchProcess):
                        worker.kill()
                psutil.wait_procs(workers, _EXIT_SECONDS)
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            self.forget()

    def after_fork_in_child(self) -> None:
        self.lock = RLock()
        self.forget()


def _spawn() -> tuple[subprocess.Popen[bytes], socket.socket]:
    ours, theirs = _socket_pair()
    with theirs, ExitStack() as on_failure:
        on_failure.enter_context(ours)
        process = subprocess.Popen(
            [get_executable() or "", "-c", _NURSERY, *_IMPORT_PATH],
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            env=os.environ | _ONE_THREAD,
            process_group=0,  # Ctrl-C does not reach it, and one signal ends it with all its workers.
        )
        on_failure.pop_all()
    return process, ours


def _socket_pair() -> tuple[socket.socket, socket.socket]:
    pair = socket.socketpair()
    for end in pair:
        end.setblocking(True)  # Whatever `socket.setdefaulttimeout` says.
    return pair


_warned: dict[Any, Any] = {}
_nursery = _Nursery()
atexit.register(_nursery.stop)
# A fork that kept the nursery's socket open would keep the nursery alive.
os.register_at_fork(
    before=lambda: _nursery.lock.acquire(),
    after_in_parent=lambda: _nursery.lock.release(),
    after_in_child=_nursery.after_fork_in_child,
)
