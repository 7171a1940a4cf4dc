"""Reasoners by name, and the choice of one for a tokenizer."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

from reasoners.formats import FORMATS, Format
from reasoners.matcher import MarkerReasoner
from reasoners.spellings import Spellings, spellings_of

ReasonerFactory = Callable[..., MarkerReasoner]

logger = logging.getLogger(__name__)
_formats = {format.name: format for format in FORMATS}
_ALIASES = {
    "openaigptoss": "gpt_oss",
    "deepseekv31": "deepseek_v3",
    "glm46": "glm45",
    "glm47": "glm45",
    "step35": "step3p5",
}

# The first row wins whose entries are all in the vocabulary and whose words are all in the chat template.
_EVIDENCE = [
    ("gpt_oss", "<|channel|> <|message|>", ""),
    ("gemma4", "<|channel> <channel|>", ""),
    ("cohere", "<|START_THINKING|> <|END_THINKING|>", ""),
    ("seed_oss", "<seed:think> </seed:think>", ""),
    ("mistral", "[THINK] [/THINK]", ""),
    ("minimax_m2", "</think> <minimax:tool_call>", ""),
    ("kimi_k2", "</think> <|tool_calls_section_begin|>", ""),
    ("glm45", "</think> [gMASK]", ""),
    ("ernie45", "</think> <response>", ""),
    ("hunyuan_a13b", "", "<think> <answer>"),
    ("granite", "", "thought process: response:"),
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
    return partial(MarkerReasoner, format)


def detect(tokenizer: Any) -> str:
    """The name of the family that "auto" picks for `tokenizer`."""
    return _detect(spellings_of(tokenizer), str(getattr(tokenizer, "chat_template", None) or ""))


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
    """Case and punctuation do not matter."""
    known = {_plain(known): known for known in _formats} | _ALIASES
    return _formats.get(known.get(_plain(name), ""))


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _automatic(tokenizer: Any, **switches: Any) -> MarkerReasoner:
    return MarkerReasoner(_formats[detect(tokenizer)], tokenizer, **switches)


@lru_cache(maxsize=8)
def _detect(spellings: Spellings, template: str) -> str:
    for name, entries, words in _EVIDENCE:
        if all(entry in spellings.entries for entry in entries.split()) and all(
            word in template for word in words.split()
        ):
            logger.info("picked the reasoner %s", name)
            return name
    raise ValueError(f"the tokenizer shows no known reasoning markers; name one of {', '.join(names()[1:])}")
