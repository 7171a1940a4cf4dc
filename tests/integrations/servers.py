"""Runs a real server on 127.0.0.1 for the length of a test module."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import httpx
import openai

from tests.harness import ROOT

PATIENCE_SECONDS = 900


class Server(NamedTuple):
    client: openai.OpenAI
    http: httpx.Client
    log: Path


def listens(port):
    """A server may say that it runs before it does."""
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def serving(arguments, environment, log, ready, count=1):
    """Runs Python with `arguments`. The server is up once it has printed `ready` `count` times."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, *arguments, "--host", "127.0.0.1", "--port", str(port)]
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": "1"} | environment
    with log.open("w") as out:
        process = subprocess.Popen(
            command, cwd=ROOT, env=environment, stdout=out, stderr=out, start_new_session=True
        )
    try:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while (printed := log.read_text(errors="replace")).count(ready) < count or not listens(port):
            assert process.poll() is None and time.monotonic() < deadline, printed[-5000:]
            time.sleep(0.5)
        url = f"http://127.0.0.1:{port}"
        # With no connection kept, requests spread over a server's processes and never meet a closing one.
        options = {"trust_env": False, "headers": {"Connection": "close"}, "timeout": PATIENCE_SECONDS}
        local = openai.DefaultHttpxClient(**options)
        with (
            openai.OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0, http_client=local) as client,
            httpx.Client(base_url=url, **options) as http,
        ):
            yield Server(client, http, log)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # The engine is a child of the server.
        process.wait()
