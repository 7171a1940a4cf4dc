"""Serving loads none of the four heavy packages. Without them, a feature that needs one says which."""

import re
import subprocess
import sys
import tomllib
from importlib import import_module
from importlib.util import find_spec

import pytest

from structured_output import Constraint, Status, StructuredOutputError, StructuredOutputManager, Vocabulary
from structured_output.cli import main
from tests.harness import ROOT, start

HEAVY = {"torch", "transformers", "xgrammar", "llguidance"}
BYTES = Vocabulary([*(bytes([byte]) for byte in range(256)), b"<end>"], eos_token_ids=[256])
only_light = pytest.mark.skipif(any(map(find_spec, HEAVY)), reason="make test-light runs this")

SERVING = '''
import sys
import numpy as np
from pydantic import BaseModel
import reasoners
assert "structured_output" not in sys.modules
from structured_output import Constraint, Request, Status, StructuredOutputManager, Vocabulary
from structured_output.testing import lint
import structured_output.beam, structured_output.files, structured_output.integrations.llama_cpp

class Tags(BaseModel):
    tags: set[str]

def ship(count: int):
    """Ships some."""

template = """{% for m in messages %}{% for c in m.tool_calls or [] %}<tool_call>
{"name": "{{ c.function.name }}", "arguments": {{ c.function.arguments | tojson }}}
</tool_call>{% endfor %}{% endfor %}"""
texts = [*(bytes([byte]) for byte in range(256)), b"<end>", b"</think>", b"<tool_call>"]
vocabulary = Vocabulary(texts, eos_token_ids=[256], chat_template=template)
tag = {"format": {"type": "tag", "begin": "<a>", "content": {"type": "any_text"}, "end": "</a>"}}
cases = [
    (Constraint(json=Tags), b'{"tags": ["a", "b"]}'),
    (Constraint(regex="a+"), b"aa"),
    (Constraint(choice=["a", "b"]), b"b"),
    (Constraint(grammar='root ::= "a" root?'), b"aa"),
    (Constraint(grammar='start: "a" start?'), b"aa"),
    (Constraint(structural_tag=tag), b"<a>x</a>"),
    (
        Constraint.from_tools([ship], "required", model_family=vocabulary),
        b'<tool_call>\\n{"name": "ship", "arguments": {"count": 1}}\\n</tool_call>',
    ),
]
with StructuredOutputManager(vocabulary, synchronous=SYNCHRONOUS) as manager:
    manager.reasoner_cls = reasoners.get("auto")
    for constraint, text in cases:
        request = Request("r", b"Hi", constraint, max_tokens=200, finish_within_budget=True)
        manager.grammar_init(request)
        manager.wait(request)
        for token in [*b"<think>Hm", 257, *text, 256]:
            logits = np.zeros((1, len(texts)), dtype=np.float32)
            manager.masks([request]).apply(logits, {"r": 0})
            manager.forced_tokens(request)
            assert logits[0, token] == 0, (text, request.error)
            request.append_output_token_ids(token)
            manager.advance(request)
        assert manager.status(request) is Status.FINISHED
        constraint.parse(manager.text(request).answer)
        lint(constraint)
print(*sys.modules)
'''


@pytest.mark.parametrize("synchronous", [False, True])
def test_serving_loads_no_heavy_package(synchronous):
    code = SERVING.replace("SYNCHRONOUS", str(synchronous))
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "structured_output._core" in loaded and not HEAVY.intersection(loaded)


def test_the_documented_install_has_every_other_dependency():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    needed = [line for line in listed if re.match(r"[\w.-]+", line)[0] not in HEAVY]
    command = re.search(r"pip install ('cachetools(?:.*\\\n)*.*)", (ROOT / "docs" / "install.md").read_text())
    assert re.findall("'(.*?)'", command[1]) == needed


@only_light
@pytest.mark.parametrize("backend, package", [("guidance", "llguidance"), ("xgrammar", "xgrammar")])
def test_a_backend_names_its_package(backend, package):
    with pytest.raises(StructuredOutputError, match=f"pip install {package}"):
        StructuredOutputManager(BYTES, backend=backend)


ONLY_LLGUIDANCE = "start: WORD\nWORD: /[a-z]+/ & ~/ab/"


@only_light
@pytest.mark.parametrize(
    "constraint, package",
    [
        (lambda: Constraint(grammar=ONLY_LLGUIDANCE), "llguidance"),
        (lambda: Constraint(structural_tag={"format": {"type": "token", "token": 5}}), "xgrammar"),
        (
            lambda: Constraint.from_tools(
                [
                    {
                        "type": "custom",
                        "name": "f",
                        "format": {"type": "grammar", "syntax": "lark", "definition": ONLY_LLGUIDANCE},
                    }
                ],
                model_family="qwen_3",
            ),
            "llguidance",
        ),
    ],
)
def test_a_constraint_that_only_an_engine_reads_names_it_and_fails_alone(constraint, package):
    with StructuredOutputManager(BYTES) as manager:
        request = start(manager, constraint())
        assert f"pip install {package}" in str(request.error)
        assert manager.status(start(manager, Constraint(regex="a"))) is Status.READY


@only_light
@pytest.mark.parametrize("module", ["decoding", "sampling", "integrations.transformers"])
def test_a_module_names_its_packages(module):
    with pytest.raises(ImportError, match=f"{module} needs torch.*: pip install torch"):
        import_module(f"structured_output.{module}")


@only_light
@pytest.mark.parametrize(
    "arguments, status, said",
    [
        (["generate", "--regex", "a", "Hi"], 2, "pip install torch transformers"),
        (["check", "--regex", "a", "--text", "a"], 2, "pip install transformers"),
        (["lint", "--regex", "a"], 0, ""),
    ],
)
def test_the_command_names_its_packages(capsys, arguments, status, said):
    assert main(arguments) == status
    assert said in capsys.readouterr().err
