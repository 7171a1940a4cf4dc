"""From an MCP server's list of tools to parsed calls. A fixed reply stands in for the model."""

from transformers import AutoTokenizer

from structured_output import Constraint, Request, StructuredOutputManager

LISTED = {
    "tools": [
        {
            "name": "pods_log",
            "description": "Get the logs of a pod",
            "inputSchema": {
                "type": "object",
                "properties": {"name": {"type": "string"}, "tail": {"type": "integer", "minimum": 1}},
                "required": ["name"],
            },
        },
        {"name": "namespaces_list", "inputSchema": {"type": "object", "properties": {}}},
    ]
}
REPLY = """I will read its log.

<tool_call>
<function=pods_log>
<parameter=name>
42
</parameter>
<parameter=tail>
42
</parameter>
</function>
</tool_call>"""

tokenizer = AutoTokenizer.from_pretrained("openai-community/gpt2")
# With a model's own tokenizer, `model_family=tokenizer` finds the family.
constraint = Constraint.from_tools(LISTED, "auto", model_family="qwen_3_coder")

with StructuredOutputManager(tokenizer) as manager:
    request = Request("logs", tokenizer.encode("Why did pod 42 crash?"), constraint)
    manager.grammar_init(request)
    manager.wait(request)
    for token in [*tokenizer.encode(REPLY), tokenizer.eos_token_id]:
        request.append_output_token_ids(token)
        if not manager.advance(request):
            raise SystemExit(request.error)
    reply = constraint.parse(manager.text(request).answer)

print(reply.content)
for call in reply.calls:
    print(call.name, call.arguments)  # Only the schema tells the name "42" from the number 42.
