import os
import subprocess
import sys
from importlib.metadata import entry_points

import pytest

pytest.importorskip("vllm")

import vllm
from vllm.ray.ray_env import get_env_vars_to_copy
from vllm.v1.core.sched.scheduler import Scheduler
from vllm.v1.engine import core
from vllm.v1.structured_output import StructuredOutputManager as StockManager

from structured_output import StructuredOutputError
from structured_output.integrations.vllm import VllmStructuredOutputManager
from tests.harness import ROOT


@pytest.fixture
def register():
    return entry_points(group="vllm.general_plugins")["structured_output"].load()


@pytest.mark.parametrize("value", [None, "", "0"])
def test_installed_but_off_it_changes_nothing(register, monkeypatch, value):
    monkeypatch.delenv("STRUCTURED_OUTPUT_VLLM", raising=False)
    if value is not None:
        monkeypatch.setenv("STRUCTURED_OUTPUT_VLLM", value)
    register()
    assert core.StructuredOutputManager is StockManager
    assert not hasattr(vllm.SamplingParams._validate_structured_outputs, "__wrapped__")


def test_it_can_be_registered_twice(plugin, register):
    update = Scheduler.update_from_output
    register()
    assert core.StructuredOutputManager is VllmStructuredOutputManager
    assert Scheduler.update_from_output is update


def test_ray_is_told_to_copy_the_switch(plugin):
    vllm.envs.disable_envs_cache()
    assert {"STRUCTURED_OUTPUT_VLLM", "MINE"} <= get_env_vars_to_copy()


def test_a_misspelt_switch_is_refused(register, monkeypatch):
    monkeypatch.setenv("STRUCTURED_OUTPUT_VLLM", "on please")
    with pytest.raises(StructuredOutputError, match="must be 1 or 0"):
        register()


def test_a_vllm_without_the_seam_is_refused_untouched(register, monkeypatch):
    monkeypatch.setenv("STRUCTURED_OUTPUT_VLLM", "1")
    monkeypatch.delattr(vllm.SamplingParams, "_validate_structured_outputs")
    with pytest.raises(StructuredOutputError, match=r"supports vLLM 0\.34 to 0\.36"):
        register()
    assert core.StructuredOutputManager is StockManager


def test_the_example_with_the_engine_in_its_own_process():
    worker = "tests.integrations.vllm.executors.TransformersExecutor"
    done = subprocess.run(
        [
            sys.executable,
            "examples/vllm_plugin.py",
            "--distributed-executor-backend",
            worker,
            "--block-size",
            "16",
        ],
        cwd=ROOT,
        env=os.environ | {"VLLM_ENABLE_V1_MULTIPROCESSING": "1", "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    assert "served by structured-output" in done.stdout
    assert "France is Paris (stop)" in done.stdout
    assert "ended in 1945 (stop)" in done.stdout
    assert '"blue" (stop)' in done.stdout
