"""Runs each block of Python in the README and the manual, and follows each link between their pages.

Most blocks are fragments. `scene` gives them the names that a scheduler would have at hand, and
`for_PAGE` what only the blocks of that page need.
"""

import asyncio
import pickle
import re
from decimal import Decimal
from types import SimpleNamespace
from unittest.mock import Mock

import jax
import mlx.core
import mlx_lm
import numpy as np
import prometheus_client
import pydantic
import pytest
import torch
from sybil import Lexeme, Sybil
from sybil.parsers.markdown import PythonCodeBlockParser

import reasoners
import structured_output
from structured_output import Status, StructuredOutputManager, sampling
from tests.decoding.test_runner import GROUPED, tiny_model
from tests.harness import ROOT, feed, start

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCKS = [block for page in PAGES for block in Sybil([PythonCodeBlockParser()]).parse(page).examples()]
SCHEMA = {
    "type": "object",
    "properties": {"ok": {"type": "boolean"}},
    "required": ["ok"],
    "additionalProperties": False,
}
CALL = '{"name": "ship", "arguments": {"to": {"city": "Oslo"}, "price": "1.50"}}'

# A block that holds the text must leave its names so that the expression is true.
OUTCOMES = {
    'Grace is 45 years old.", Person).value': "person == Person(name='Grace', age=45)",
    "# Tuesday": "reply.calls[0].run() == 'Tuesday'",
    "model.choose(": "answer.value == Person(name='Grace', age=45)",
    "mlx_lm.generate(": "person.age == 45",
    "while manager.wait(": "'ok' in request.constraint.parse(manager.text(request).answer)",
    "loop.run()": "generation.finish_reason == 'stop' and manager.text(request).answer.isdigit()",
    "beam_search_sync(": "result.text[1:].isdigit()",
    "thinking_budget=512": "(reasoning, answer) == ('Yes.', output[-12:])",
    "torch.compile(": "np.array_equal(in_jax, in_torch) and in_torch[0].isinf().any()",
    "stream.parse()": "reply == {'ok': True}",
    "so_far =": "value == so_far == {'ok': True}",
    "call.run()": "results == [None] and messages[0]['tool_calls'][0]['function']['name'] == 'ship'",
    "pickle.loads(": "decode_manager.wait(request) is Status.READY",
    "manager.should_advance(": "accepted",
    "manager.fill(": "is_alive",
    "manager.propose(": "drafts['a'] and len(masks.rows['a']) == len(drafts['a']) + 1",
    "draft_logits, -np.inf": "draft and manager.validate_tokens(request, draft) == draft",
    "StatsCollector(": "any(metric.samples for metric in REGISTRY.collect())",
    "Vocabulary(": "manager.vocab_size == engine.token_count",
}


class Person(pydantic.BaseModel):
    name: str
    age: int


class Address(pydantic.BaseModel):
    city: str


@pytest.fixture(scope="module")
def weights(smollm):
    return tiny_model("llama", vocab_size=len(smollm), max_position_embeddings=256, **GROUPED)


@pytest.fixture(scope="module")
def manager(smollm):
    with StructuredOutputManager(smollm) as built:
        yield built


def decode(manager, request, output):
    manager.grammar_init(request)
    assert manager.wait(request) is Status.READY
    assert feed(manager, request, output)
    assert feed(manager, request, [min(manager.eos_token_ids)])


@pytest.fixture
def scene(manager, weights, smollm, monkeypatch):
    monkeypatch.setattr(prometheus_client, "REGISTRY", prometheus_client.CollectorRegistry())
    monkeypatch.setattr(reasoners.registry, "_formats", dict(reasoners.registry._formats))
    torch.manual_seed(0)
    prompt, width = [1, 2], manager.vocab_size
    request, other = (start(manager, SCHEMA, name) for name in "ab")
    feed(manager, request, "{")
    quote = smollm.encode('"')

    def forward(tokens):
        return torch.randn(1, width)

    def sample(logits):
        return int(logits.argmax())

    modules = {"asyncio": asyncio, "jax": jax, "np": np, "pickle": pickle, "torch": torch}
    public = {name: vars(structured_output)[name] for name in structured_output.__all__}
    return {
        **modules,
        **public,
        **{name: vars(sampling)[name] for name in sampling.__all__},
        "reasoners": reasoners,
        **{kind.__name__: kind for kind in (Address, Decimal, Person)},
        "tokenizer": smollm,
        "model": weights,
        "inputs": {"input_ids": torch.tensor([prompt, prompt])},
        "forward": forward,
        "draft_model": forward,
        "sample": sample,
        "schema": SCHEMA,
        "constraint": request.constraint,
        "prompt": prompt,
        "prompt_token_ids": prompt,
        "extra_eos_ids": [0],
        "manager": manager,
        "decode_manager": manager,
        "request": request,
        "payload": pickle.dumps(request),
        "requests": [request, other],
        "requests_by_id": {"a": request},
        "ids_in_row_order": ["a"],
        "drafts": {},
        "drafts_by_id": {},
        "draft": quote,
        "new": quote,
        "token": smollm.encode("{")[0],
        "k": 2,
        "slots": 2,
        "slot": 1,
        "masks": manager.masks([request, other]),
        "first_rows": {"a": 0, "b": 1},
        "logits": torch.randn(11, width),
        "temperature": 0.7,
        "messages": [],
        "send": print,
        "decode": decode,
    }


def for_masks(scene, monkeypatch):
    weights = scene["model"]
    scene["model"] = torch.no_grad()(lambda batch: weights(batch).logits[:, -1])
    scene["batch"] = scene["inputs"]["input_ids"]
    compile_with = torch.compile
    monkeypatch.setattr(torch, "compile", lambda function: compile_with(function, backend="eager"))


def for_replies(scene, monkeypatch):
    feed(scene["manager"], scene["request"], '"ok": true}')
    feed(scene["manager"], scene["request"], [min(scene["manager"].eos_token_ids)])


def for_tools(scene, monkeypatch):
    scene["tokenizer"] = "qwen_3"  # This tokenizer's template has no tools.
    scene["output"] = f"<tool_call>\n{CALL}\n</tool_call>"


def for_reasoning(scene, monkeypatch):
    scene["output"] = '<think>Yes.</think>{"ok": true}'


def for_mlx_lm(scene, monkeypatch):
    load = mlx_lm.load

    def in_full_precision(name):  # Half precision is slow on a CPU.
        model, tokenizer = load(name)
        model.set_dtype(mlx.core.float32)
        return model, tokenizer

    monkeypatch.setattr(mlx_lm, "load", in_full_precision)


def for_vllm(scene, monkeypatch):
    """tests/integrations/vllm/test_server.py sends such a request to a real server."""
    scene["client"] = Mock()


def for_llama_cpp(scene, monkeypatch):
    pytest.skip("tests/integrations/llama_cpp runs this page, where llama.cpp is installed")


def for_engines(scene, monkeypatch):
    scene["d2t"] = np.full(200, 17)  # It leaves out the special tokens.
    scene["draft_logits"] = np.zeros(200)
    scene["row"] = scene["masks"].bitmask[0]
    scene["draft"] = []


def for_vocabulary(scene, monkeypatch):
    scene["engine"] = SimpleNamespace(
        token_count=257,
        token_bytes=lambda token: bytes([token]) if token < 256 else b"<eos>",
        eos=256,
        control_tokens=[256],
        encode=lambda text: list(text.encode()),
    )


def name_of(block):
    return f"{block.path.rpartition('/')[2]}:{block.line}"


@pytest.mark.parametrize(
    "block",
    [pytest.param(block, marks=[pytest.mark.slow] if "mlx_lm" in block.parsed else []) for block in BLOCKS],
    ids=name_of,
)
def test_a_block_of_python_runs(block, scene, monkeypatch):
    page = name_of(block).partition(".")[0].replace("-", "_")
    if arrange := globals().get(f"for_{page}"):
        arrange(scene, monkeypatch)
    shared = scene["manager"]
    block.namespace = scene
    code = block.parsed.replace("...  # decode as usual", "decode(manager, request, output)")
    block.parsed = Lexeme(code, block.parsed.offset, block.parsed.line_offset)
    block.evaluate()
    for text, outcome in OUTCOMES.items():
        if text in block.parsed:
            assert eval(outcome, scene), outcome
    if scene["manager"] is not shared:
        scene["manager"].close()


def test_each_outcome_belongs_to_a_block():
    assert [text for text in OUTCOMES if not any(text in block.parsed for block in BLOCKS)] == []


def anchors_in(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_in(target), f"{path}#{anchor}"
