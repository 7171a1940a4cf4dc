"""Each family's markers and chat template, written out apart from the library's table."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Family:
    name: str
    start: str = "<think>"
    end: str = "</think>"
    user: str = "<|im_start|>user\n{}<|im_end|>\n"
    assistant: str = "<|im_start|>assistant\n"
    end_of_turn: str = "<|im_end|>\n"
    off: str = "<think>\n\n</think>\n\n"
    """What follows the assistant's header when thinking is off."""
    implicit_end: str = ""
    switch: str = ""
    as_text: bool = False

    def prompt(self, question: str = "Is it so?") -> str:
        return self.user.format(question) + self.assistant

    def second_turn(self) -> str:
        return f"{self.prompt()}{self.start}Hmm.{self.end}Yes.{self.end_of_turn}{self.prompt('And now?')}"

    def control_tokens(self) -> list[str]:
        markers = "" if self.as_text else self.start + self.end + self.implicit_end
        return re.findall(r"<[^<>]+>|\[/?[A-Z_]+\]", self.second_turn() * (not self.as_text) + markers)


_DEEPSEEK = {"user": "<｜User｜>{}", "assistant": "<｜Assistant｜>", "end_of_turn": "<｜end▁of▁sentence｜>"}
_TOOL = {"implicit_end": "<tool_call>"}
_FINAL = "<|channel|>final<|message|>"

FAMILIES = [
    Family("deepseek_r1", **_DEEPSEEK),
    Family("deepseek_v3", off="</think>", switch="thinking", **_DEEPSEEK),
    Family(
        "deepseek_v4", off="</think>", implicit_end="<｜DSML｜tool_calls>", switch="thinking", **_DEEPSEEK
    ),
    Family("qwen3", switch="enable_thinking", **_TOOL),
    Family(
        "glm45",
        user="<|user|>\n{}",
        assistant="<|assistant|>",
        end_of_turn="",
        off="\n<think></think>",
        switch="enable_thinking",
        **_TOOL,
    ),
    Family(
        "kimi_k2",
        user="<|im_user|>user<|im_middle|>{}<|im_end|>",
        assistant="<|im_assistant|>assistant<|im_middle|>",
        off="<think></think>",
        implicit_end="<|tool_calls_section_begin|>",
        switch="thinking",
    ),
    Family(
        "mistral",
        "[THINK]",
        "[/THINK]",
        user="[INST]{}",
        assistant="[/INST]",
        end_of_turn="</s>",
        off="[THINK][/THINK]",
        implicit_end="[TOOL_CALLS]",
    ),
    Family(
        "gpt_oss",
        "<|channel|>analysis<|message|>",
        f"<|end|><|start|>assistant{_FINAL}",
        user="<|start|>user<|message|>{}<|end|>",
        assistant="<|start|>assistant",
        end_of_turn="<|end|>",
        off=_FINAL,
    ),
    Family(
        "inkling",
        "<|content_thinking|>",
        "<|end_message|><|message_model|><|content_text|>",
        user="<|message_user|><|content_text|>{}<|end_message|>",
        assistant="<|message_model|>",
        end_of_turn="<|end_message|><|content_model_end_sampling|>",
        off="<|content_text|>",
    ),
    Family(
        "muse",
        " to=self<|message|>",
        "<|eom|><|start|>assistant to=user<|message|>",
        user="<|start|>user<|message|>{}<|eot|>",
        assistant="<|start|>assistant",
        end_of_turn="<|eot|>",
        off=" to=user<|message|>",
    ),
    Family(
        "granite",
        "Here is my thought process:",
        "Here is my response:",
        off="Here is my response:",
        switch="thinking",
        as_text=True,
    ),
    Family(
        "hunyuan_a13b",
        "<think>\n",
        "</think>\n<answer>\n",
        off="<think>\n\n</think>\n",
        switch="enable_thinking",
        as_text=True,
    ),
    Family(
        "seed_oss",
        "<seed:think>",
        "</seed:think>",
        user="<seed:bos>user\n{}<seed:eos>",
        assistant="<seed:bos>assistant\n",
        end_of_turn="<seed:eos>",
        off="<seed:think>The budget is 0.\n</seed:think>",
        implicit_end="<seed:tool_call>",
        switch="thinking_budget",
    ),
    Family("olmo3", as_text=True),
    Family("minimax_m2", implicit_end="<minimax:tool_call>"),
    Family("minimax_m3", "<mm:think>", "</mm:think>", off="</mm:think>"),
    Family(
        "kimi_k3",
        "<|open|>think<|sep|>",
        "<|close|>think<|sep|><|open|>response<|sep|>",
        user='<|open|>message role="user"<|sep|>{}<|close|>message<|sep|><|end_of_msg|>',
        assistant='<|open|>message role="assistant"<|sep|>',
        end_of_turn="<|close|>response<|sep|><|close|>message<|sep|><|end_of_msg|>",
        off="<|open|>response<|sep|>",
        switch="thinking",
    ),
    Family(
        "gemma4",
        "<|channel>thought\n",
        "<channel|>",
        user="<|turn>user\n{}<turn|>\n",
        assistant="<|turn>model\n",
        end_of_turn="<turn|>\n",
        off="<|channel>thought\n<channel|>",
        implicit_end="<|tool_call>",
        switch="enable_thinking",
    ),
    Family("step3p5", **_TOOL),
    Family("ernie45", off="<think>\n</think>\n<response>\n"),
    Family(
        "cohere",
        "<|START_THINKING|>",
        "<|END_THINKING|>",
        user="<|START_OF_TURN_TOKEN|><|USER_TOKEN|>{}<|END_OF_TURN_TOKEN|>",
        assistant="<|START_OF_TURN_TOKEN|><|CHATBOT_TOKEN|>",
        end_of_turn="<|END_OF_TURN_TOKEN|>",
        off="<|START_THINKING|><|END_THINKING|>",
        switch="reasoning",
    ),
]
BY_NAME = {family.name: family for family in FAMILIES}
ADDED_TOKENS = sorted(
    {token for family in FAMILIES for token in family.control_tokens()}
    | {"<response>", "<|START_TEXT|>", "<|START_RESPONSE|>", "<|constrain|>", "<code>"}
)
