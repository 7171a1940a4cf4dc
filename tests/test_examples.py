"""The examples that need no model."""

import runpy

import pytest

from tests.harness import ROOT


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("scheduler_step", "weather FINISHED"),
        ("async_overlap", "phones FINISHED"),
        ("draft_acceptance", "kept 3 of 5"),
        ("offline_grammar_test", "at most 5 (/properties/stars/maximum), not 11"),
        ("reasoning_boundary", "answer"),
        ("tool_calls", "pods_log {'name': '42', 'tail': 42}"),
    ],
)
def test_example(name, printed, capsys):
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert printed in capsys.readouterr().out
