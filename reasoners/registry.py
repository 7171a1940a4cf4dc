"""Reasoners by name, and the choice of one for a tokenizer."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from reasoners.families import family_named, plain
from reasoners.formats import FORMATS, Format
from reasoners.matcher import MarkerReasoner
from reasoners.spellings import Spellings
from reasoners.tokenizers import spellings_of, view_of

ReasonerFactory = Callable[..., MarkerReasoner]

logger = logging.getLogger(__name__)
_formats = {format.name: format for format in FORMATS}

# The first row wins whose entries are all in the vocabulary and whose words are all in the chat template.
_EVIDENCE = [
    ("gpt_oss", "<|channel|> <|message|>", ""),
    ("inkling", "<|content_thinking|>", ""),
    ("muse", "<|eom|> <|message|>", ""),
    ("gemma4", "<|channel> <channel|>", ""),
    ("cohere", "<|START_THINKING|> <|END_THINKING|>", ""),
    ("seed_oss", "<seed:think> </seed:think>", ""),
    ("mistral", "[THINK] [/THINK]", ""),
    ("kimi_k3", "<|open|> <|close|> <|sep|>", ""),
    ("minimax_m3", "</mm:think>", ""),
    ("minimax_m2", "</think> <minimax:tool_call>", ""),
    ("kimi_k2", "</think> <|tool_calls_section_begin|>", ""),
    ("glm45", "</think> [gMASK]", ""),
    ("granite", "", "<think></think> <response></response>"),
    ("ernie45", "</think> <response>", ""),
    ("hunyuan_a13b", "", "<think> <answer>"),
    ("granite", "", "thought process: response:"),
    ("deepseek_v4", "</think> ｜DSML｜", ""),
    ("deepseek_v4", "</think>", "｜DSML｜"),
    ("deepseek_v3", "</think> <｜Assistant｜>", "thinking"),
    ("deepseek_r1", "</think> <｜Assistant｜>", ""),
    ("qwen3", "</think> <tool_call>", ""),
    ("deepseek_r1", "</think>", ""),
    ("olmo3", "", "<think>"),
]


def names() -> list[str]:
    """What `get` accepts."""
    return ["auto", *sorted(_formats)]


def get(name: str) -> ReasonerFactory:
    """The reasoner for a model family, to pass as `reasoner_cls`. "auto" picks it from the tokenizer."""
    if name == "auto":
        return _automatic
    format = _find(name) if isinstance(name, str) else None
    if format is None:
        raise ValueError(f"unknown reasoner {name!r}; the known ones are {', '.join(names())}")
    return partial(_reasoner, format)


def detect(tokenizer: Any) -> str:
    """The name of the family that "auto" picks for `tokenizer`."""
    return _detect(spellings_of(tokenizer), _template(tokenizer))


def markers(
    start: str | Sequence[str] = "<think>", end: str | Sequence[str] = "</think>", **fields: Any
) -> ReasonerFactory:
    """A reasoner for your own markers, to pass as `reasoner_cls`. It takes any field of `Format`."""
    return partial(MarkerReasoner, Format(start=start, end=end, **fields))


def register(format: Format) -> None:
    """Makes `format` known to `get` by its name."""
    if format.name == "auto" or _find(format.name) not in (None, format):
        raise ValueError(f"another reasoner is already called {format.name!r}")
    _formats[format.name] = format


def _find(name: str) -> Format | None:
    if (family := family_named(name)) is not None:
        return _formats[family.reasoner]
    return next((format for known, format in _formats.items() if plain(known) == plain(name)), None)


def _template(tokenizer: Any) -> str:
    return view_of(tokenizer).chat_template()


def _reasoner(format: Format, /, tokenizer: Any, *args: Any, **switches: Any) -> MarkerReasoner:
    if format.name == "granite" and "<response>" in _template(tokenizer):
        format = replace(format, closing="</think><response>")  # A budget must force what 3.3 knows.
    return MarkerReasoner(format, tokenizer, *args, **switches)


def _automatic(tokenizer: Any, **switches: Any) -> MarkerReasoner:
    return _reasoner(_formats[detect(tokenizer)], tokenizer, **switches)


@lru_cache(maxsize=8)
def _detect(spellings: Spellings, template: str) -> str:
    for name, entries, words in _EVIDENCE:
        if all(spellings.id_of(entry) is not None for entry in entries.split()) and all(
            word in template for word in words.split()
        ):
            logger.info("picked the reasoner %s", name)
            return name
    raise ValueError(f"the tokenizer shows no known reasoning markers; name one of {', '.join(names()[1:])}")
