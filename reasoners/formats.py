"""How each model family marks its reasoning."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

NOTE = "{note}"
"""In an end marker: up to 64 characters of anything."""
ANSWER = "{answer}"
"""In an implicit end: where the answer begins, if not at the marker's start."""


@dataclass(frozen=True, kw_only=True)
class Format:
    """Each marker field takes one spelling or several."""

    name: str = "custom"
    start: str | Sequence[str]
    end: str | Sequence[str]
    implicit_end: str | Sequence[str] = ()
    """Starts the answer without an end marker, and is part of it."""
    after_end: str | Sequence[str] = ()
    """A single token that may stand between the end marker and the answer."""
    closing: str | None = None
    """What a thinking budget forces, if that is more than the first end marker."""
    as_text: bool = False
    """Match by bytes even if a marker is one vocabulary entry."""
    switches: str | Sequence[str] = ("enable_thinking", "thinking")
    """Chat-template arguments that turn thinking off when false."""

    def __post_init__(self) -> None:
        for field in ("start", "end", "implicit_end", "after_end", "switches"):
            value = getattr(self, field)
            spellings = (value,) if isinstance(value, str) else tuple(value or ())
            needed = field in ("start", "end")
            if (needed and not spellings) or not all(text and isinstance(text, str) for text in spellings):
                raise ValueError(f"a reasoning format's {field} must be one or more non-empty strings")
            object.__setattr__(self, field, spellings)
        if set(self.start) <= set(self.end):
            raise ValueError("a reasoning format's start and end must differ, or a prompt cannot be read")
        if not all(end.count(NOTE) <= 1 and all(end.split(NOTE)) for end in self.end):
            raise ValueError(f"an end marker may hold {NOTE} once, with text on both sides")
        if any(marker.count(ANSWER) > 1 or marker.endswith(ANSWER) for marker in self.implicit_end):
            raise ValueError(f"an implicit end marker may hold {ANSWER} once, with text after it")
        if self.closing is not None and not (
            isinstance(self.closing, str)
            and self.closing.endswith(tuple(end.replace(NOTE, "") for end in self.end))
        ):
            raise ValueError("a reasoning format's closing must finish with one of its end markers")


_THINK = Format(start="<think>", end="</think>")

FORMATS = [
    replace(_THINK, name="deepseek_r1", switches=()),
    replace(_THINK, name="deepseek_v3"),
    replace(
        _THINK,
        name="deepseek_v4",
        implicit_end=("<｜DSML｜function_calls>", "<｜DSML｜tool_calls>", "<｜DSML｜ calls>"),
    ),
    replace(_THINK, name="qwen3", implicit_end="<tool_call>"),
    replace(_THINK, name="glm45", start=("<think>", "\n<think>"), implicit_end="<tool_call>"),
    replace(_THINK, name="kimi_k2", implicit_end="<|tool_calls_section_begin|>"),
    replace(_THINK, name="olmo3", as_text=True),
    replace(_THINK, name="minimax_m2", implicit_end="<minimax:tool_call>", switches=()),
    Format(name="minimax_m3", start="<mm:think>", end="</mm:think>", implicit_end="]<]minimax[>[<tool_call>"),
    Format(
        name="kimi_k3",
        start="<|open|>think<|sep|>",
        end="<|open|>response<|sep|>",
        closing="<|close|>think<|sep|><|open|>response<|sep|>",
    ),
    replace(_THINK, name="step3p5", implicit_end="<tool_call>", switches=()),
    replace(_THINK, name="ernie45", after_end="<response>"),
    Format(name="mistral", start="[THINK]", end="[/THINK]", implicit_end="[TOOL_CALLS]"),
    Format(
        name="gpt_oss",
        # A message on any channel keeps the gate shut until its header ends.
        start=("<|channel|>analysis<|message|>", "<|channel|>final", "<|channel|>commentary"),
        end=f"<|channel|>final{NOTE}<|message|>",
        # A server takes a message with a recipient for a call, whatever its channel.
        implicit_end=(
            *(f"<|channel|>{channel} to=" for channel in ("commentary", "analysis", "final")),
            f"<|start|>assistant{ANSWER} to=",
        ),
        closing="<|end|><|start|>assistant<|channel|>final<|message|>",
        switches=(),
    ),
    Format(
        name="inkling",
        # A reply with no reasoning has the header of a text too, and that opens the gate at once.
        start=("<|content_thinking|>", "<|content_text|>"),
        end="<|content_text|>",
        implicit_end=f"<|end_message|>{ANSWER}<|message_model|>",
        closing="<|end_message|><|message_model|><|content_text|>",
        switches=(),
    ),
    Format(
        name="muse",
        start=(" to=self<|message|>", " to=user<|message|>"),
        end=" to=user<|message|>",
        implicit_end=f"<|eom|><|start|>assistant{ANSWER} to=",
        closing="<|eom|><|start|>assistant to=user<|message|>",
        switches=(),
    ),
    Format(
        name="granite",
        # The sentences are those of Granite 3.2, and the tags those of 3.3.
        start=("Here is my thought process:", "Here's my thought process:", "<think>"),
        end=("Here is my response:", "Here's my response:", f"</think>{NOTE}<response>"),
        as_text=True,
    ),
    Format(name="hunyuan_a13b", start="<think>\n", end="</think>\n<answer>\n", as_text=True),
    Format(
        name="seed_oss",
        start="<seed:think>",
        end="</seed:think>",
        implicit_end="<seed:tool_call>",
        switches="thinking_budget",
    ),
    Format(name="gemma4", start="<|channel>thought\n", end="<channel|>", implicit_end="<|tool_call>"),
    Format(
        name="cohere",
        start="<|START_THINKING|>",
        end="<|END_THINKING|>",
        after_end=("<|START_TEXT|>", "<|START_RESPONSE|>"),
        switches="reasoning",
    ),
]
