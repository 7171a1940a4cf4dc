"""Finds a short output for a constraint by following the masks of vLLM's own manager."""

import json
import re
import string
from collections import Counter

import numpy as np
import torch

from tests.integrations.vllm.executors import flags

# Closing marks come first, so that the output ends, and whitespace last.
_PREFERRED = "}]<\"'" + "7" + string.ascii_letters + string.punctuation + string.digits + "\n "
# Of the styles of arguments, which a tag names and does not spell.
_CLOSERS = ["</parameter>", "</｜DSML｜parameter>", "</｜DSML｜ parameter>", "</arg_value>", "</cofl:value>"]
# In hy_v4's tag a value may hold its own closer, so the text stays free until the call is whole.
_CLOSERS.append("</arg_value><arg_key>days</arg_key><arg_value>7</arg_value></tool_call></tool_calls>")


def encoded(tokenizer, text):
    """Mistral's tokenizers never read a marker from text, so those are looked up."""
    tokens = []
    for piece in re.split(r"(\[/?[A-Z_]{4,}\])", text):
        if piece in tokenizer.all_special_tokens:
            tokens.append(tokenizer.convert_tokens_to_ids(piece))
        else:
            tokens += tokenizer.encode(piece, add_special_tokens=False)
    return tokens


def short_output(request, tokenizer, needed):
    """The first text that must end, or that holds `needed` and may. It uses up the admitted `request`."""
    structured = request.structured_output_request
    grammar, written, text = structured.grammar, [], ""
    ids = {char: tokenizer.encode(char, add_special_tokens=False)[0] for char in _PREFERRED}
    exits = ['"', *_texts(json.loads(structured.params.structural_tag or "{}")), *_CLOSERS]
    exits += tokenizer.all_special_tokens

    def row():
        mask = torch.zeros((1, -(-len(tokenizer) // 32)), dtype=torch.int32)
        grammar.fill_bitmask(mask, 0)
        return flags(mask.numpy()[0])

    def is_free():
        return row()[list(ids.values())].mean() > 0.8

    def leaves_free_text(tokens):
        if tokenizer.eos_token_id in tokens or grammar.validate_tokens(tokens) != tokens:
            return False
        grammar.accept_tokens("r", tokens)
        has_left = not is_free() or (
            needed in text + tokenizer.decode(tokens) and row()[tokenizer.eos_token_id]
        )
        grammar.rollback(len(tokens))
        return has_left

    visits = Counter()
    while not (row()[tokenizer.eos_token_id] and (needed in text or row().sum() == 1)):
        assert len(text) < 1000, text
        if is_free():
            ways = (encoded(tokenizer, f"Oslo{mark}") for mark in exits)
            tokens = next(filter(leaves_free_text, ways), None)
            assert tokens, text
        else:
            allowed = row()
            fresh = [token for char, token in ids.items() if allowed[token] and not text.endswith(char * 2)]
            # Failing those, a marker or else one byte of a longer character.
            choices = fresh or [int(np.flatnonzero(allowed)[-1])]
            # A fork that comes round again is left by another way, or calls would repeat for ever.
            fork = (text[-20:], *choices)
            tokens = [choices[visits[fork] % len(choices)]]
            visits[fork] += 1
        assert tokens != [tokenizer.eos_token_id] and grammar.accept_tokens("r", tokens), text
        written += tokens
        text = tokenizer.decode(written, skip_special_tokens=False)
    return text


def _texts(tag):
    """The texts that a structural tag spells."""
    if isinstance(tag, dict):
        tag = [value for key, value in tag.items() if key not in ("type", "json_schema", "excludes")]
    if isinstance(tag, list):
        return [text for item in tag for text in _texts(item)]
    return [tag] if isinstance(tag, str) else []
