"""A typed answer, a note on one that the masks changed, a stream, a number and a choice."""

from pydantic import BaseModel

from structured_output.decoding import Model


class Person(BaseModel):
    name: str
    age: int


class Item(BaseModel):
    price: int


with Model("HuggingFaceTB/SmolLM2-135M-Instruct") as model:
    person = model.ask("Grace is 45 years old.", Person).value
    print(person.name, person.age)

    answer = model.ask('Repeat this JSON: {"price": 19.99}', Item)
    print(answer.value, *answer.overruled)

    for so_far in model.stream("Alan is 41 years old.", Person):
        print(so_far)

    print(model.ask("How many legs has a spider?", int).value)
    print(model.choose("What is the capital of France?", ["Rome", "Paris", "The Valley"]))
