"""The same requests through SGLang's default backend and through ours."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

from structured_output import DraftTree
from tests.integrations.byte_tokenizer import byte_tokenizer
from tests.integrations.ergo_model import write_ergo_model
from tests.integrations.sglang.scheduler import OURS, Scheduler, needs_sglang, verify_tree
from tests.integrations.stock import cases
from tests.integrations.stock.cases import NUMBER, Case, obj

pytestmark = needs_sglang

PARAMETERS = {"json": "json_schema", "regex": "regex", "grammar": "ebnf", "structural_tag": "structural_tag"}


def both(**server_args):
    return [Scheduler(byte_tokenizer(), backend, **server_args) for backend in (OURS, "xgrammar")]


@pytest.fixture(scope="module")
def sides():
    return both()


def admit(scheduler, case):
    return scheduler.admit(**{PARAMETERS[case.kind]: case.source})


def verdicts(scheduler, case):
    """Whether each text can be written to its end. None if the request is refused."""
    if admit(scheduler, case).to_finish is not None:
        return None
    return [scheduler.accept(admit(scheduler, case), f"{text}<|eos|>") for text in case.texts]


def is_ours(request):
    return type(request.grammar).__module__.startswith("structured_output.")


@pytest.mark.parametrize(
    "case", [*cases.READ_AS_XGRAMMAR_DOES, Case("json", "$$ANY$$", ["[1]", '{"a": 1}', '"a"'])], ids=repr
)
def test_this_library_reads_a_request_as_the_default_backend_does(sides, case):
    ours, stock = sides
    assert is_ours(admit(ours, case)) and verdicts(ours, case) == verdicts(stock, case)


@pytest.mark.parametrize("case", cases.LEFT_TO_XGRAMMAR, ids=repr)
def test_what_only_the_default_backend_serves_is_left_to_it(sides, case):
    ours, stock = sides
    assert not is_ours(admit(ours, case)) and verdicts(ours, case) == verdicts(stock, case) is not None


@pytest.mark.parametrize("case", cases.REFUSED, ids=repr)
def test_what_is_malformed_is_refused_by_both(sides, case):
    assert [verdicts(side, case) for side in sides] == [None, None]


def test_a_batch_in_which_both_backends_serve(sides):
    masks = []
    for side in sides:
        requests = [side.admit(regex=pattern) for pattern in ("a$b+", "ab+", "x$y+", "xy+")]
        assert side.accept(requests[0], "a") and side.accept(requests[3], "x")
        trees = [DraftTree(side.tokenizer.encode(text), [-1, 0]) for text in ("bb", "ab", "xy", "yy")]
        step, tree = side.step_mask(requests), side.tree_mask(requests, verify_tree(trees))
        words = np.concatenate([step.vocab_mask.numpy(), tree.vocab_mask.numpy()])
        masks.append(np.unpackbits(words.view(np.uint8), axis=1, bitorder="little")[:, : side.vocab_size])
    assert np.array_equal(*masks)


@pytest.mark.parametrize(
    "option",
    [
        {"constrained_json_disable_any_whitespace": True},
        {"constrained_json_max_whitespace_cnt": 2},
        {"constrained_json_whitespace_pattern": ""},
    ],
    ids=str,
)
def test_the_options_for_whitespace(option):
    ours, stock = both(**option)
    value = {"a": 1, "b": [1, {"c": []}]}
    layouts = [(",", ":"), (", ", ": "), (",", ": "), (",  ", ": "), (",   ", ": "), (",\n", ": ")]
    texts = [json.dumps(value, separators=separators) for separators in layouts]
    for case in *cases.in_every_place(obj(a=NUMBER, b={}), *texts), Case("json", "$$ANY$$", texts):
        assert verdicts(ours, case) == verdicts(stock, case), case


def test_an_answer_is_framed_as_on_the_default_backend():
    tokenizer = byte_tokenizer()
    mark = tokenizer.convert_tokens_to_ids("<|close|>")

    def frame(content):
        elements = [content, {"type": "token", "token": mark}]
        return {"type": "structural_tag", "format": {"type": "sequence", "elements": elements}}

    for side in both():
        backend = side.grammar_manager.grammar_backend
        backend.reserve_framing_tokens([mark])
        framed = backend.compile_framed_grammar(backend.dispatch_json('{"type": "string"}'), frame)
        for text, fits in ('"a"<|close|>', True), ('"a"', False), ('"<|close|>"<|close|>', False):
            assert framed.copy().try_accept_tokens(tokenizer.encode(f"{text}<|eos|>")) == fits


@pytest.mark.parametrize(("backend", "is_strict"), [("xgrammar", True), (OURS, True), ("llguidance", None)])
def test_a_model_gets_the_defaults_that_it_has_on_the_default_backend(
    tmp_path, monkeypatch, backend, is_strict
):
    from sglang.srt.arg_groups.model_overrides import ergo
    from sglang.srt.arg_groups.overrides import declare_resolution, resolving_view
    from sglang.srt.arg_groups.resolution_hooks import run_hook
    from sglang.srt.server_args import ServerArgs
    from sglang.srt.tokenizer.ergo_tokenizer import ErgoTokenizer

    monkeypatch.setattr(ergo, "get_tokenizer", lambda *_, **__: ErgoTokenizer(write_ergo_model(tmp_path)))

    def handle_model_specific_adjustments(server_args):
        """SGLang's own step would load the model's config, and then do this."""
        declare_resolution(server_args, "test", **ergo._ergo_overrides(server_args, SimpleNamespace()))

    server_args = ServerArgs(model_path="dummy", grammar_backend=backend)
    run_hook(handle_model_specific_adjustments, server_args)
    resolved = resolving_view(server_args)
    assert (resolved.grammar_backend, resolved.enable_strict_thinking) == (backend, is_strict)
