"""Questions with a list of choices, for the extraction benchmark. They are model-labelled."""

from __future__ import annotations

from typing import NamedTuple


class Task(NamedTuple):
    prompt: str
    answers: dict[str, str]
    """The right choice for each thing that is put into the prompt."""
    other_choices: tuple[str, ...] = ()

    @property
    def choices(self) -> list[str]:
        return sorted({*self.answers.values(), *self.other_choices})


TASKS = {
    "Capitals": Task(
        "What is the capital of {}?",
        {
            "Portugal": "Lisbon",
            "Austria": "Vienna",
            "Argentina": "Buenos Aires",
            "Thailand": "Bangkok",
            "Poland": "Warsaw",
            "Canada": "Ottawa",
            "Greece": "Athens",
            "India": "New Delhi",
            "Ireland": "Dublin",
            "Cuba": "Havana",
            "Sweden": "Stockholm",
            "Ghana": "Accra",
        },
        ("The Hague", "Toronto", "Mumbai"),
    ),
    "Authors": Task(
        "Who wrote {}?",
        {
            "Hamlet": "William Shakespeare",
            "Pride and Prejudice": "Jane Austen",
            "Oliver Twist": "Charles Dickens",
            "War and Peace": "Leo Tolstoy",
            "Moby-Dick": "Herman Melville",
            "Frankenstein": "Mary Shelley",
            "Animal Farm": "George Orwell",
            "The Trial": "Franz Kafka",
            "Mrs Dalloway": "Virginia Woolf",
            "Tom Sawyer": "Mark Twain",
            "Dracula": "Bram Stoker",
            "Jane Eyre": "Charlotte Bront\u00eb",
        },
        ("The Brothers Grimm", "William Blake"),
    ),
    "Reviews": Task(
        'A customer wrote: "{}" Is this review positive or negative?',
        {
            "The kettle broke after two days.": "negative",
            "Best headphones I have ever owned.": "positive",
            "It arrived late and the box was empty.": "negative",
            "My children love it and use it daily.": "positive",
            "I want my money back.": "negative",
            "Sturdy, light and easy to clean.": "positive",
            "The soup was cold and the waiter was rude.": "negative",
            "We will certainly stay here again.": "positive",
            "Nothing like the picture.": "negative",
            "It does just what it promises.": "positive",
            "I could not get it to work at all.": "negative",
            "Not a single complaint after a year.": "positive",
        },
    ),
    "Animals": Task(
        "Is {} a mammal, a bird, a fish, a reptile or an insect?",
        {
            "a dolphin": "mammal",
            "a penguin": "bird",
            "a salmon": "fish",
            "a cobra": "reptile",
            "a beetle": "insect",
            "a bat": "mammal",
            "an ostrich": "bird",
            "a shark": "fish",
            "a tortoise": "reptile",
            "a wasp": "insect",
            "a camel": "mammal",
            "an owl": "bird",
        },
    ),
}
