"""The `sglang.srt.plugins` entry point. SGLang calls it in each of its processes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

NAME = "structured-output"
DRAFTS = "STRUCTURED_OUTPUT_DRAFTS"


def register() -> None:
    """Offers `--grammar-backend structured-output`. With another backend, nothing changes."""
    from sglang.srt.arg_groups.choices import add_grammar_backend_choices
    from sglang.srt.arg_groups.resolution_hooks import register_resolution_hook
    from sglang.srt.constrained.base_grammar_backend import register_grammar_backend
    from sglang.srt.plugins.hook_registry import HookRegistry, HookType

    add_grammar_backend_choices([NAME])
    register_grammar_backend(NAME, _create_backend)
    register_resolution_hook("handle_model_specific_adjustments")(_adjust_as_for_xgrammar)
    HookRegistry.register(
        "sglang.srt.runtime_context.RuntimeContext.config_leaf", _pass_for_xgrammar, HookType.AFTER
    )


def _create_backend(
    server_args: Any, tokenizer: Any, vocab_size: int, eos_token_ids: Iterable[int] | None
) -> Any:
    from sglang.srt.plugins.hook_registry import HookRegistry, HookType

    from structured_output.integrations.sglang.backend import create_backend, is_switched_on
    from structured_output.integrations.sglang.failures import blame_the_request, check_stopped_output
    from structured_output.integrations.sglang.masks import build_step_mask, build_tree_mask
    from structured_output.integrations.sglang.ngram_trees import with_our_drafts

    backend = create_backend(tokenizer, vocab_size, eos_token_ids or ())
    builders = "sglang.srt.sampling.grammar_mask"
    HookRegistry.register(f"{builders}.build_grammar_mask", build_step_mask, HookType.AROUND)
    HookRegistry.register(f"{builders}.build_verify_grammar_mask", build_tree_mask, HookType.AROUND)
    requests = "sglang.srt.managers"
    HookRegistry.register(f"{requests}.req_types.FINISH_ABORT.__init__", blame_the_request, HookType.AFTER)
    HookRegistry.register(
        f"{requests}.req.Req._cap_finished_len_at_max_new_tokens", check_stopped_output, HookType.AFTER
    )
    if is_switched_on(DRAFTS, default=False):
        trees = "sglang.srt.speculative.ngram_worker.NGRAMWorker._prepare_draft_tokens"
        HookRegistry.register(trees, with_our_drafts, HookType.AFTER)
    HookRegistry.apply_hooks()
    return backend


def _adjust_as_for_xgrammar(server_args: Any, adjust: Callable[[Any], None]) -> None:
    """A model may get a default only under a backend of that name, as Ergo gets strict thinking."""
    from sglang.srt.arg_groups.overrides import declare_resolution, resolving_view

    if resolving_view(server_args).grammar_backend != NAME:
        adjust(server_args)
        return
    declare_resolution(server_args, NAME, grammar_backend="xgrammar")
    adjust(server_args)
    declare_resolution(server_args, NAME, grammar_backend=NAME)


def _pass_for_xgrammar(value: Any, context: Any, name: str) -> Any:
    """The chat server writes automatic tool-call tags and turn grammars only for a backend of that name.

    Nothing else reads the backend's name through `config_leaf`.
    """
    return "xgrammar" if name == "grammar_backend" and value == NAME else value
