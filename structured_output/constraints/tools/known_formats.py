"""The formats of tool calls. `reasoners/families.py` says which model family writes which."""

from __future__ import annotations

from dataclasses import replace

from structured_output.constraints.tags.markup import PythonDialect
from structured_output.constraints.tools.call_format import CallFormat, Head
from structured_output.constraints.tools.marks import joined


def _head(template: str) -> tuple[Head]:
    before, after = template.split("{name}", 1)
    return (Head((before,), (after,)),)


_PLAIN_NAME_CHAR = "[A-Za-z0-9_.-]"
_THINK = ("<think>", "</think>")
_TOOL_CALL = ("<tool_call>", "</tool_call>")

_HERMES = CallFormat(
    heads=_head('<tool_call>\n{"name": "{name}", "arguments": '),
    call_end="}\n</tool_call>",
    not_in_text=(*_TOOL_CALL, *_THINK),
    not_in_arguments=_TOOL_CALL,
    not_in_names="<",
    quotes_names=True,
)

_PARAMETER_END = "<{blank}/{blank}parameter{blank}>"
_QWEN_XML = CallFormat(
    style="qwen_xml",
    heads=_head("<tool_call>\n<function={name}>\n"),
    call_end="</function>\n</tool_call>",
    not_in_text=(*_TOOL_CALL, "<function=", *_THINK),
    not_in_arguments=(_PARAMETER_END, "<{blank}parameter{blank}=", "<function=", "</function>"),
    not_in_names="<>",
)

_DEEPSEEK_JSON = CallFormat(
    section_start=("<｜tool▁calls▁begin｜>",),
    heads=_head("<｜tool▁call▁begin｜>{name}<｜tool▁sep｜>"),
    call_end="<｜tool▁call▁end｜>",
    separator=("",),
    section_end=("<｜tool▁calls▁end｜>",),
    not_in_text=("<｜tool▁", *_THINK),
    not_in_arguments=("<｜tool▁",),
    not_in_names="<",
    takes_arguments_as_text=True,
)


def _dsml(style: str, section: str, invoke: str) -> CallFormat:
    return CallFormat(
        style=style,
        section_start=(f"<｜DSML｜{section}>\n",),
        heads=_head(f'<｜DSML｜{invoke} name="{{name}}">\n'),
        call_end=f"</｜DSML｜{invoke}>",
        separator=("\n",),
        section_end=(f"\n</｜DSML｜{section}>",),
        not_in_text=("｜DSML｜", *_THINK),
        not_in_arguments=("｜DSML｜",),
    )


_LLAMA_MARKS = ("<|python_tag|>", "<|eom_id|>")
_LLAMA_NAME = '"name":{space}"'
_LLAMA_ARGUMENTS = joined(('{any}"parameters"', '{any}"arguments"'), ("{blank}:",))
# With no mark, a call is an object at the start of the reply.
_LLAMA_CALL_SIGNS = (
    # A server looks for a name and arguments, in either order and however their keys are escaped.
    *joined(('{any}"name"{blank}:',), _LLAMA_ARGUMENTS),
    *joined(_LLAMA_ARGUMENTS, ('{any}"name"{blank}:',)),
    "{any}\\u006",
    "{any}\\u007",
    # Once it has named a listed tool, it must go on as a call.
    *joined(
        ("", '{blank}"type"{blank}:{blank}"function"{blank},'), ('{blank}"name"{blank}:{blank}"{name}"',)
    ),
)
_LLAMA = CallFormat(
    heads=(
        Head(
            before=joined(("{", "{{gap}", '{{gap}"type":{space}"function",{gap}'), (_LLAMA_NAME,)),
            after=joined(('",{space}', '",{gap}'), ('"parameters":{space}',)),
        ),
    ),
    call_end="}",
    separator=(";{space}", ";{gap}"),
    not_in_text=(*_LLAMA_MARKS, *_THINK),
    not_at_start=joined(("{blank}{",), _LLAMA_CALL_SIGNS),
    not_in_arguments=_LLAMA_MARKS,
    not_in_names="<",
    quotes_names=True,
    before_calls=("<|python_tag|>",),
    without_text=("", "<|python_tag|>"),
    has_text_after_calls=False,
    reply_end=joined(("", "\n"), ("", "<|eom_id|>")),
)

_CONTENT_TYPES = ("", " json", " code", "{space}<|constrain|>json")
_MESSAGE = joined(_CONTENT_TYPES, ("<|message|>",))
_CHANNELS = ("<|channel|>commentary", "<|channel|>analysis")
_NEXT_MESSAGE = "<|end|><|start|>assistant"
_HARMONY_MARKS = tuple(
    f"<|{name}|>" for name in ("start", "end", "channel", "constrain", "message", "call", "return")
)
_HARMONY = CallFormat(
    heads=(Head(joined(_CHANNELS, (" to=",)), _MESSAGE), Head((" to=",), joined(_CHANNELS, _MESSAGE))),
    separator=("<|call|><|start|>assistant",),
    not_in_text=_HARMONY_MARKS,
    not_at_start=(" to=",),
    not_in_arguments=_HARMONY_MARKS,
    not_in_names="< ",
    # A reasoner takes the header for the end of the reasoning, so the answer may come without it.
    text_start=("", *joined(("<|channel|>final",), _MESSAGE), "<|channel|>commentary<|message|>"),
    text_end=("", "<|end|>", "<|return|>"),
    before_calls=(_NEXT_MESSAGE,),
    without_text=("", _NEXT_MESSAGE),
    has_text_after_calls=False,
    reply_end=("", "<|call|>"),
)

_INKLING_NEXT = "<|end_message|><|message_model|>"
_INKLING_INVOKE = "<|content_invoke_tool_json|>"
_INKLING_NAME = _INKLING_INVOKE + '{"name":{space}"'
_INKLING_ARGS = '",{space}"args":{space}'
_INKLING_MARKS = ("<|content_", "<|message_", "<|end_message|>")
_INKLING_ENDS = joined(("", "<|end_message|>"), ("", "<|content_model_end_sampling|>"))
_INKLING = CallFormat(
    heads=(
        Head(("",), (_INKLING_NAME + "{name}" + _INKLING_ARGS,)),
        Head((_INKLING_NAME,), (_INKLING_ARGS,)),
    ),
    call_end="}",
    separator=(_INKLING_NEXT,),
    not_in_text=_INKLING_MARKS,
    not_in_arguments=_INKLING_MARKS,
    name_char=_PLAIN_NAME_CHAR,
    # After reasoning, the reply begins with the mark that starts its message.
    text_start=joined(("", "<|message_model|>"), ("", "<|content_text|>")),
    text_end=_INKLING_ENDS,
    before_calls=(_INKLING_NEXT,),
    without_text=(
        "",
        "<|message_model|>",
        *joined(("", "<|message_model|>"), ("<|content_text|>" + _INKLING_NEXT,)),
    ),
    has_text_after_calls=False,
    reply_end=_INKLING_ENDS,
)

_MUSE_NEXT = "<|eom|><|start|>assistant"
_MUSE_MARKS = ("<|start|>", "<|message|>", "<|eom|>", "<|eot|>", "<atem:", "</atem:")
_MUSE = CallFormat(
    style="muse_xml",
    heads=_head(' to={name}<|message|><atem:function_calls>\n<atem:invoke name="{name}">\n'),
    call_end="</atem:invoke>\n</atem:function_calls>",
    separator=(_MUSE_NEXT,),
    not_in_text=_MUSE_MARKS,
    not_at_start=(" to=",),
    not_in_arguments=_MUSE_MARKS,
    name_char=_PLAIN_NAME_CHAR,
    reserved_names=("self", "user", "commentary", "developer"),
    text_start=("", " to=user<|message|>", " to=commentary<|message|>"),
    text_end=("", "<|eot|>"),
    before_calls=(_MUSE_NEXT,),
    without_text=("", _MUSE_NEXT),
    has_text_after_calls=False,
    reply_end=("", "<|eom|>", "<|eot|>"),
)

_LFM_MARKS = ("<|tool_call_start|>", "<|tool_call_end|>")
_LFM = CallFormat(
    style="python",
    python=PythonDialect(is_lenient=True),
    section_start=("<|tool_call_start|>[", "<|tool_call_start|>[{gap}"),
    heads=_head("{name}("),
    call_end=")",
    separator=(",{space}", ",{gap}"),
    section_end=joined(("", "{gap}", ",{gap}"), ("]<|tool_call_end|>",)),
    not_in_text=(*_LFM_MARKS, *_THINK),
    not_in_arguments=_LFM_MARKS,
    name_char=r"[\p{XID_Continue}.-]",
    has_one_section=True,
)
_OLMO_MARKS = ("<function_calls>", "</function_calls>")
_LLAMA_4_MARKS = ("<|python_start|>", "<|python_end|>")

_K3_MARKS = ("<|open|>", "<|close|>", "<|sep|>")
_K3_RESPONSE_END = "<|close|>response<|sep|>"
_K3_MESSAGE_END = "<|close|>message<|sep|>"
_M3 = "]<]minimax[>["
_COHERE_STARTS = ("<|START_TEXT|>", "<|START_RESPONSE|>")
_COHERE_ENDS = ("<|END_TEXT|>", "<|END_RESPONSE|>")
_COHERE_MARKS = ("<cofl:", "</cofl:", "<|START_", "<|END_")
_GEMMA_MARKS = ("<|tool_call>", "<tool_call|>", "<|tool_response>", "<|channel>", "<channel|>")
_GLM_MARKS = (*_TOOL_CALL, "<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>")
_SEED_MARKS = ("<seed:tool_call>", "</seed:tool_call>")

CALL_FORMATS = {
    "cohere": CallFormat(
        style="cohere_xml",
        section_start=("<cofl:tool_calls>",),
        heads=_head('<cofl:tool_call id="{number}" name="{name}">'),
        call_end="</cofl:tool_call>",
        separator=("",),
        section_end=("</cofl:tool_calls>",),
        not_in_text=_COHERE_MARKS,
        not_in_arguments=_COHERE_MARKS,
        text_start=("", *_COHERE_STARTS),
        text_end=("", *_COHERE_ENDS),
        before_calls=("", *_COHERE_ENDS),
    ),
    "cohere_command3": CallFormat(
        section_start=("<|START_ACTION|>[\n    ", "<|START_ACTION|>[\n\n    ", "<|START_ACTION|>["),
        heads=_head('{"tool_call_id": "{number}", "tool_name": "{name}", "parameters": '),
        call_end="}",
        separator=(",\n    ", ",\n\n    ", ",{space}"),
        section_end=("\n]<|END_ACTION|>", "\n\n]<|END_ACTION|>", "]<|END_ACTION|>"),
        not_in_text=_COHERE_MARKS,
        not_in_arguments=_COHERE_MARKS,
        not_in_names="<",
        quotes_names=True,
        text_start=("", *_COHERE_STARTS),
        text_end=("", *_COHERE_ENDS),
        before_calls=("", *_COHERE_ENDS),
        has_text_after_calls=False,
    ),
    "deepseek_r1": replace(
        _DEEPSEEK_JSON,
        heads=_head("<｜tool▁call▁begin｜>function<｜tool▁sep｜>{name}\n```json\n"),
        call_end="\n```<｜tool▁call▁end｜>",
        separator=("\n",),
    ),
    "deepseek_v3_1": _DEEPSEEK_JSON,
    "deepseek_v3_2": _dsml("deepseek_xml", "function_calls", "invoke"),
    "deepseek_v4": _dsml("deepseek_xml", "tool_calls", "invoke"),
    "deepseek_v4_1": _dsml("deepseek_v4_1_xml", " calls", " invoke"),
    "exaone": replace(
        _HERMES, heads=_head('<tool_call>{"name": "{name}", "arguments": '), call_end="}</tool_call>"
    ),
    "gemma_4": CallFormat(
        style="gemma",
        heads=_head("<|tool_call>call:{name}"),
        call_end="<tool_call|>",
        not_in_text=(*_GEMMA_MARKS, '<|"|>'),
        not_in_arguments=_GEMMA_MARKS,
        not_in_names="<{(",
        reply_end=("", "<|tool_response>"),
    ),
    "glm_4_7": CallFormat(
        style="glm_xml",
        heads=_head("<tool_call>{name}"),
        call_end="</tool_call>",
        not_in_text=(*_GLM_MARKS, *_THINK),
        not_in_arguments=_TOOL_CALL,
        not_in_names="< ",
    ),
    "harmony": _HARMONY,
    "inkling": _INKLING,
    "kimi": CallFormat(
        section_start=("<|tool_calls_section_begin|>",),
        heads=_head("<|tool_call_begin|>functions.{name}:{number}<|tool_call_argument_begin|>"),
        call_end="<|tool_call_end|>",
        separator=("",),
        section_end=("<|tool_calls_section_end|>",),
        not_in_text=("<|tool_call", *_THINK),
        not_in_arguments=("<|tool_call",),
        not_in_names="<:",
        call_id="functions.{name}:{number}",
    ),
    "kimi_k3": CallFormat(
        style="kimi_k3_xml",
        section_start=("<|open|>tools<|sep|>",),
        heads=_head('<|open|>call tool="{name}" index="{number}"<|sep|>'),
        call_end="<|close|>call<|sep|>",
        separator=("",),
        section_end=("<|close|>tools<|sep|>",),
        not_in_text=_K3_MARKS,
        not_in_arguments=_K3_MARKS,
        not_in_names='<"&',
        text_end=(_K3_RESPONSE_END + _K3_MESSAGE_END,),
        before_calls=(_K3_RESPONSE_END,),
        without_text=(_K3_RESPONSE_END,),
        has_text_after_calls=False,
        reply_end=(_K3_MESSAGE_END,),
    ),
    "lfm2": _LFM,
    "llama": _LLAMA,
    "llama4_pythonic": replace(
        _LFM,
        python=PythonDialect(),
        section_start=("[", "<|python_start|>["),
        section_end=joined(("]", "{gap}]"), ("", "<|python_end|>")),
        not_in_text=(*_LLAMA_4_MARKS, *_THINK),
        not_at_start=("{blank}[{word}()", "{blank}[{word}({word}=", "{blank}[{name}("),
        not_in_arguments=_LLAMA_4_MARKS,
        before_calls=(),
        without_text=("",),
        has_text_after_calls=False,
        reply_end=("",),
    ),
    "mimo": replace(
        _QWEN_XML,
        style="mimo_xml",
        heads=_head("<tool_call><function={name}>"),
        call_end="</function></tool_call>",
    ),
    "minimax": CallFormat(
        style="minimax_xml",
        section_start=("<minimax:tool_call>\n",),
        heads=_head('<invoke name="{name}">\n'),
        call_end="</invoke>",
        separator=("\n",),
        section_end=("\n</minimax:tool_call>",),
        not_in_text=("<minimax:tool_call>", "</minimax:tool_call>", "<invoke name=", *_THINK),
        not_in_arguments=(_PARAMETER_END, "<{blank}parameter{blank}name{blank}=", "</invoke>"),
        without_text=("", "\n", "\n\n", "\n\n\n"),
    ),
    "minimax_m3": CallFormat(
        style="minimax_m3_xml",
        section_start=(_M3 + "<tool_call>\n",),
        heads=_head(_M3 + '<invoke name="{name}">'),
        call_end=_M3 + "</invoke>",
        separator=("\n",),
        section_end=(f"\n{_M3}</tool_call>",),
        not_in_text=(_M3, "<mm:think>", "</mm:think>"),
        not_in_arguments=(_M3,),
    ),
    "mistral": CallFormat(
        heads=(Head(("[TOOL_CALLS]",), ("[ARGS]", "[CALL_ID]{id}[ARGS]")),),
        separator=("",),
        not_in_text=("[TOOL_CALLS]", "[ARGS]", "[THINK]", "[/THINK]"),
        not_in_arguments=("[TOOL_CALLS]", "[ARGS]"),
        not_in_names="[{",
        call_id="{id}",
        has_text_after_calls=False,
        reply_end=("",),
    ),
    "muse": _MUSE,
    "olmo3": replace(
        _LFM,
        python=PythonDialect(has_newlines=False),
        section_start=("<function_calls>",),
        separator=("\n",),
        section_end=("</function_calls>",),
        not_in_text=(*_OLMO_MARKS, *_THINK),
        not_in_arguments=(*_OLMO_MARKS, "\x85", "\u2028", "\u2029"),  # Its parser splits lines at those too.
    ),
    "qwen_3": _HERMES,
    "qwen_3_5": _QWEN_XML,
    "qwen_3_coder": _QWEN_XML,
    "seed_oss": replace(
        _QWEN_XML,
        heads=_head("<seed:tool_call>\n<function={name}>\n"),
        call_end="</function>\n</seed:tool_call>",
        not_in_text=(*_SEED_MARKS, "<function=", "<seed:think>", "</seed:think>"),
    ),
}
