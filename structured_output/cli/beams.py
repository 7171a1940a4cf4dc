"""`generate --beams`: a beam search in place of the decode loop."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

from structured_output.beam import BeamOptions, TransformersEngine, beam_search_sync
from structured_output.cli.console import say, show_progress
from structured_output.errors import StructuredOutputError

if TYPE_CHECKING:
    from structured_output.decoding import Answer, Model
    from structured_output.decoding.question import Question


def beam_options(args: argparse.Namespace) -> BeamOptions | None:
    if args.beams is None:
        if args.length_penalty is not None:
            raise StructuredOutputError("--length-penalty needs --beams")
        return None
    if args.reply_tokens or args.score_choices:
        raise StructuredOutputError("--beams searches under masks, with no --reply-tokens or --score-choices")
    if args.top_k or args.top_p != 1 or args.seed is not None:
        raise StructuredOutputError("--beams does not sample, so it takes no --top-k, --top-p or --seed")
    return BeamOptions(
        width=args.beams, temperature=args.temperature, length_penalty=args.length_penalty or 0
    )


def best_beam(model: Model, prompt: str, question: Question, options: BeamOptions) -> Answer[Any]:
    """Also lists every result on stderr."""
    from structured_output.asking.answer import answer_of
    from structured_output.asking.starting import check_start
    from structured_output.decoding.runner import context_length

    manager, context = model.manager, context_length(model.model)
    request = question.request("generate", question.tokens(model.tokenizer, prompt), context)
    check_start(manager, request)
    prompt_length = len(request.prompt_token_ids)
    if not 0 < prompt_length < context:
        raise StructuredOutputError(f"the prompt has {prompt_length} tokens, which the model cannot take")
    request.max_tokens = question.max_tokens(context - prompt_length)
    show_progress(f"searching with {options.width} beams")
    results = beam_search_sync(TransformersEngine(model.model), manager, request, options)
    for rank, result in enumerate(results, 1):
        say(f"beam {rank} ({result.finish_reason}, score {result.score:.2f}): {result.text!r}")
    best = results[0]
    if best.error is not None and best.request.error is None:
        raise StructuredOutputError(f"the search failed: {best.error}") from best.error
    best.request.max_tokens = question.options.get("max_tokens")  # So that an error names the real limit.
    return answer_of(manager, best.request, "length" if best.finish_reason == "length" else "stop", [])
