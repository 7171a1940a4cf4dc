"""Streams a reply as the chunks of OpenAI's Chat Completions. A fixed reply stands in for the model."""

import json

from transformers import AutoTokenizer

from structured_output import Constraint, Request, StructuredOutputManager


def write_file(path: str, text: str, overwrite: bool = False):
    """Writes a text file."""


TOOLS = [write_file]
REPLY = """I will write both.

<tool_call>
<function=write_file>
<parameter=path>
hello.py
</parameter>
<parameter=text>
print("Hello")
</parameter>
</function>
</tool_call>
<tool_call>
<function=write_file>
<parameter=path>
VERSION
</parameter>
<parameter=text>
1.10
</parameter>
<parameter=overwrite>
True
</parameter>
</function>
</tool_call>"""


def chunk(request, delta, finish_reason=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    fields = {"id": request.request_id, "object": "chat.completion.chunk", "created": 0, "model": "example"}
    return fields | {"choices": [choice]}


def tool_call(piece):
    entry = {"index": piece.index, "function": {"arguments": piece.arguments}}
    if piece.id is not None:
        entry |= {"id": piece.id, "type": "function"}
        entry["function"]["name"] = piece.name
    return entry


def chunks(manager, request, sampled):
    manager.grammar_init(request)
    manager.wait(request)
    stream = manager.stream(request)
    yield chunk(request, {"role": "assistant"})
    for token in [*sampled, manager.tokenizer.eos_token_id]:
        request.append_output_token_ids(token)
        if not manager.advance(request):
            raise request.error
        if new := stream.read():
            calls = [tool_call(piece) for piece in new.calls]
            delta = {"reasoning": new.reasoning, "content": new.content, "tool_calls": calls}
            yield chunk(request, {name: value for name, value in delta.items() if value})
    reply = stream.parse()  # The whole reply, with the ids that were sent.
    yield chunk(request, {}, "tool_calls" if reply.calls else "stop")


if __name__ == "__main__":
    tokenizer = AutoTokenizer.from_pretrained("openai-community/gpt2")
    constraint = Constraint.from_tools(TOOLS, model_family="qwen_3_coder")
    with StructuredOutputManager(tokenizer) as manager:
        request = Request("files", tokenizer.encode("Start a project."), constraint)
        for each in chunks(manager, request, tokenizer.encode(REPLY)):
            print("data:", json.dumps(each))
    print("data: [DONE]")
