"""SGLang's real grammar code on a CPU, called as its scheduler calls it. The benchmark uses this too."""

from array import array
from importlib.util import find_spec
from itertools import count
from types import SimpleNamespace

import pytest
import torch

OURS = "structured-output"

needs_sglang = pytest.mark.skipif(find_spec("sglang") is None, reason="SGLang is not installed")


class Scheduler:
    def __init__(self, tokenizer, backend=OURS, vocab_size=None, eos_token_ids=None, **server_args):
        from sglang.srt.constrained.grammar_manager import GrammarManager
        from sglang.srt.runtime_context import get_context, get_parallel

        self.tokenizer, self.vocab_size = tokenizer, vocab_size or len(tokenizer)
        self._ids = map(str, count())
        with (
            get_context().override_server_args(grammar_backend=backend, **server_args) as self.server_args,
            get_parallel().override(pp_rank=0),
        ):
            self.model_config = SimpleNamespace(
                vocab_size=self.vocab_size,
                hf_eos_token_id=eos_token_ids or {tokenizer.eos_token_id},
                think_end_ids=tokenizer.encode("</think>") if "reasoning_parser" in server_args else None,
            )
            self.dp_tp_group = SimpleNamespace(world_size=1, first_rank=0, is_first_rank=True)
            self.dp_tp_cpu_group = self.pp_group = None
            self.grammar_manager = GrammarManager(self)

    def admit(self, *, reasoning=False, **sampling_params):
        """A request whose grammar is ready, or that SGLang has aborted."""
        from sglang.srt.managers.req import Req
        from sglang.srt.managers.scheduler_components.request_list import IndexedReqList, ListKind, move
        from sglang.srt.runtime_context import get_parallel
        from sglang.srt.sampling.sampling_params import SamplingParams

        params = SamplingParams(**sampling_params)
        request = Req(next(self._ids), "", array("q", [1]), params, require_reasoning=reasoning)
        with get_parallel().override(tp_rank=0):
            self.grammar_manager.process_req_with_grammar(request)
            while self.grammar_manager.has_waiting_grammars():
                move(self.grammar_manager.get_ready_grammar_requests(), IndexedReqList(ListKind.WAITING))
        return request

    def step_mask(self, requests):
        from sglang.srt.sampling.grammar_mask import build_grammar_mask

        grammars = [request.grammar for request in requests]
        return build_grammar_mask(grammars, vocab_size=self.vocab_size, device="cpu")

    def tree_mask(self, requests, tree):
        from sglang.srt.sampling.grammar_mask import build_verify_grammar_mask

        grammars = [request.grammar for request in requests]
        return build_verify_grammar_mask(
            grammars=grammars, tree=tree, vocab_size=self.vocab_size, device="cpu"
        )

    def accept(self, request, tokens):
        """False if SGLang aborts the request."""
        from sglang.srt.managers.scheduler_components import batch_result_processor

        tokens = self.tokenizer.encode(tokens) if isinstance(tokens, str) else tokens
        processor = batch_result_processor.SchedulerBatchResultProcessor
        _, refused = processor._accept_grammar_tokens(None, request, tokens)
        return not refused


def verify_tree(trees):
    """`DraftTree`s of one size in SGLang's form, where node 0 is the token that was sampled last."""
    from sglang.srt.sampling.host_verify_tree import HostVerifyTree

    children = [[-1] * (len(tree) + 1) for tree in trees]
    siblings = [[-1] * (len(tree) + 1) for tree in trees]
    for tree, child, sibling in zip(trees, children, siblings, strict=True):
        for node, parent in enumerate(tree.parents, 1):
            sibling[node], child[parent + 1] = child[parent + 1], node
    tokens = [[0, *tree.tokens] for tree in trees]
    return HostVerifyTree.from_host(*map(torch.tensor, (children, siblings, tokens)))
