"""A left-padded batch through transformers' `generate`, with a constraint for each prompt."""

from transformers import AutoModelForCausalLM, AutoTokenizer

from structured_output import Constraint, StructuredOutputManager
from structured_output.integrations.transformers import StructuredOutputLogitsProcessor

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PERSON = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "age": {"type": "integer"}},
    "required": ["name", "age"],
    "additionalProperties": False,
}
JOBS = {
    "Give the name and age as JSON: Ada Lovelace is 36.": Constraint(json=PERSON),
    "Which city is the capital of France?": Constraint(choice=["Rome", "Paris", "Madrid"]),
    "Tell me a long story.": None,
}

tokenizer = AutoTokenizer.from_pretrained(MODEL, padding_side="left")
model = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
chats = [[{"role": "user", "content": message}] for message in JOBS]
inputs = tokenizer.apply_chat_template(chats, add_generation_prompt=True, padding=True, return_tensors="pt")

with StructuredOutputManager(tokenizer, model.config.get_text_config().vocab_size) as manager:
    processor = StructuredOutputLogitsProcessor(manager, list(JOBS.values()))
    sequences = model.generate(**inputs, logits_processor=[processor], max_new_tokens=32)
    for result in processor.results(sequences):
        print(f"{'cut short' if result.cut_short else 'complete'}: {result.text!r}")
