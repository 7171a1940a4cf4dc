"""Runs a module in a process of its own, for tests in which a fault would end the process."""

import subprocess
import sys

from tests.harness import ROOT


def run_module(name, *arguments):
    """Its output. It must exit cleanly, with nothing on stderr."""
    command = [sys.executable, "-m", name, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, cwd=ROOT)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    return done.stdout
