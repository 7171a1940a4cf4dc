"""Programs that start workers in the ways that users do. It has no main guard, on purpose.

Each prints the status of one request. `killed` then waits, with two slow calls under way.
"""

import multiprocessing
import os
import signal
import socket
import sys
from unittest.mock import Mock

import psutil

from structured_output import Constraint, Limits, Request, StructuredOutputManager, Vocabulary
from structured_output.compiling.workers import call_in_worker
from tests.compiling import in_a_worker

BYTES = Vocabulary([bytes([byte]) for byte in range(256)] + [b"<end>"], eos_token_ids=[256])


def report(manager):
    request = Request("r", [0], Constraint(json={"type": "integer"}))
    manager.grammar_init(request)
    print(manager.wait(request).name, flush=True)


def script():
    report(StructuredOutputManager(BYTES))


def children():
    script()
    print(*(child.pid for child in psutil.Process().children(recursive=True)))


def odd_settings():
    os.chdir("/")
    socket.setdefaulttimeout(0.001)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    script()


def daemon():
    child = multiprocessing.get_context("fork").Process(target=script, daemon=True)
    child.start()
    child.join()


def forked():
    """The child uses a manager from before the fork. Its exit must leave the parent's workers alone."""
    manager = StructuredOutputManager(BYTES)
    if os.fork() == 0:
        report(manager)
        sys.exit()
    os.wait()
    report(manager)


def killed():
    manager = StructuredOutputManager(BYTES)
    report(manager)
    if os.fork() == 0:  # This one lives on, and must not keep the workers alive.
        sys.stdin.read()
        os._exit(0)
    names = {f"key {i}": {} for i in range(1900)}
    schema = {"properties": names, "patternProperties": {f"x{i}": {} for i in range(2000)}}
    request = Request("slow", [0], Constraint(json=schema))
    manager.grammar_init(request)
    call_in_worker(Mock(), Limits(), in_a_worker.spin, None)  # Only a signal ends this one.


globals()[sys.argv[1]]()
