"""Makes the calls that vLLM's scheduler makes, on the plugin's manager or on vLLM's own."""

from vllm.sampling_params import SamplingParams
from vllm.v1.request import Request, RequestStatus

from tests.integrations.vllm.executors import flags


def admitted(manager, tokenizer, prompt, structured, sampling=None, name="r", **request_options):
    structured._backend = structured._backend or "xgrammar"
    params = SamplingParams(structured_outputs=structured, **{"max_tokens": 500, **(sampling or {})})
    params.update_from_generation_config({}, tokenizer.eos_token_id)
    request = Request(name, list(prompt), params, None, **request_options)
    manager.grammar_init(request)
    _ = request.structured_output_request.is_grammar_ready  # The scheduler asks before the first step.
    return request


def accept(manager, request, tokens):
    request.append_output_token_ids(tokens)
    if tokens[-1:] == [request.sampling_params.eos_token_id] and not request.is_finished():
        request.status = RequestStatus.FINISHED_STOPPED
    return manager.accept_tokens(request, tokens)


def rows(manager, request, drafts=()):
    return manager.grammar_bitmask({"r": request}, ["r"], {"r": list(drafts)}).copy()


def is_free(row):
    return flags(row).mean() > 0.99


def writes(manager, request, tokens):
    """Whether each token is in its mask, and is then accepted."""
    return all(
        flags(rows(manager, request)[0])[token] and accept(manager, request, [token]) for token in tokens
    )
