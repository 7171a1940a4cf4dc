"""What a model is told about the answer that is wanted."""

from __future__ import annotations

import datetime
from typing import Literal

import pydantic
import pytest

from structured_output import Constraint
from structured_output.decoding.question import Question


class Part(pydantic.BaseModel):
    size: Literal["S", "M"]
    parts: list[Part]


class Order(pydantic.BaseModel):
    buyer: str = pydantic.Field(description="The surname.")
    due: datetime.date | None
    count: int = pydantic.Field(alias="how many")
    part: Part


def shown(tokenizer, prompt, output, **options):
    return tokenizer.decode(Question(output, options).tokens(tokenizer, prompt))


@pytest.mark.parametrize(
    ("output", "form"),
    [
        (
            Order,
            'keys buyer (The surname), due (YYYY-MM-DD), "how many" (a whole number), '
            'part (with size ("S" or "M"), parts (a list, each item an object)). Use null for',
        ),
        (list[Part], "a list of objects with size"),
        ({"allOf": [{"properties": {"a": {}}}, {"required": ["b"]}]}, "keys a, b. Leave out"),
        (Constraint(json={"items": {"type": "number"}}), "JSON with a list, each item a number."),
        (bool, "Possible answers: yes, no."),
        (Constraint(choice=["Paris, Texas", "Rome"]), '"Paris, Texas", "Rome"'),
    ],
    ids=lambda value: str(value)[:30],
)
def test_the_model_is_told_the_form_unless_that_is_switched_off(smollm, output, form):
    assert form in shown(smollm, "Go.", output)
    assert shown(smollm, "Go.", output, describe=False) == shown(smollm, "Go.", None)
    assert shown(smollm, "Go.", output, raw=True) == "Go."


def test_a_model_with_no_chat_template_gets_the_prompt_alone(gpt2):
    assert shown(gpt2, "Go.", Order) == "Go."


def test_the_form_follows_a_system_message_and_the_callers_list_is_left_alone(smollm):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Go."}]
    assert "Be brief.\n\nPossible answers" in shown(smollm, messages, bool)
    assert messages[0]["content"] == "Be brief."


@pytest.mark.parametrize("otherwise", ["", "{{ raise_exception('no system role') }}"])
def test_where_a_template_has_no_system_role_the_form_opens_the_last_turn(smollm, monkeypatch, otherwise):
    turn = "{% if m.role != 'system' %}[{{ m.content }}]{% else %}" + otherwise + "{% endif %}"
    monkeypatch.setattr(smollm, "chat_template", "{% for m in messages %}" + turn + "{% endfor %}")
    messages = [{"role": role, "content": "Hi"} for role in ("user", "assistant", "user")]
    assert shown(smollm, messages, bool) == "[Hi][Hi][Possible answers: yes, no.\n\nHi]"


def test_a_large_schema_is_told_briefly(smollm):
    levels = {
        f"d{depth}": {"properties": {f"key{n}": {"$ref": f"#/$defs/d{depth + 1}"} for n in range(30)}}
        for depth in range(20)
    }
    text = shown(smollm, "Go.", {"$ref": "#/$defs/d0", "$defs": levels | {"d20": {}}})
    assert "key29" in text and len(text) < 3200
    many = Constraint(choice=[f"part {number}" for number in range(1000)])
    assert shown(smollm, "Go.", many) == shown(smollm, "Go.", None)
