"""Texts for the extraction benchmark that no default was tuned on. They are model-labelled.

Their prompts name no key. One form is a Python type, and the other a plain schema as people write them.
"""

from __future__ import annotations

from typing import Any, Literal

from pydantic import BaseModel


class Owner(BaseModel):
    surname: str
    phone: str | None = None


class Visit(BaseModel):
    pet: str
    species: Literal["cat", "dog", "horse", "rabbit"]
    kilograms: float
    owner: Owner
    vaccinated: bool | None = None


VISIT_PROMPT = "Make a record of this visit to the vet.\n\n{}"
VISIT_FACTS = ("pet", "species", "kilograms", "surname", "phone", "vaccinated")
VISITS: list[tuple[str, tuple[Any, ...]]] = [
    (
        "Mrs Adler (555-0141) brought in her dog Bruno. He weighs 31.5 kg and is vaccinated.",
        ("Bruno", "dog", 31.5, "Adler", "555-0141", True),
    ),
    (
        "Misty, a cat of 4.2 kg, has not been vaccinated. She belongs to Mr Okafor.",
        ("Misty", "cat", 4.2, "Okafor", None, False),
    ),
    (
        "We weighed the rabbit Clover at 1.8 kg. Call Ms Tanaka on 555-0177 with the results.",
        ("Clover", "rabbit", 1.8, "Tanaka", "555-0177", None),
    ),
    (
        "Dr Moreau's horse Comet is fully vaccinated, and came to 480.5 kg on the scales.",
        ("Comet", "horse", 480.5, "Moreau", None, True),
    ),
    (
        "555-0102 is the number of Mr Haddad, whose puppy Ziggy (6.4 kg) is still unvaccinated.",
        ("Ziggy", "dog", 6.4, "Haddad", "555-0102", False),
    ),
    (
        "A kitten called Pepper, 0.9 kg, came with Miss Lindqvist.",
        ("Pepper", "cat", 0.9, "Lindqvist", None, None),
    ),
    (
        "Vaccinated: yes. Weight: 2.3 kg. Thumper is the rabbit of the Kowalski family, tel. 555-0163.",
        ("Thumper", "rabbit", 2.3, "Kowalski", "555-0163", True),
    ),
    (
        "Mr Silva says that Luna, his 22.7 kg dog, is limping. He can be reached at 555-0119.",
        ("Luna", "dog", 22.7, "Silva", "555-0119", None),
    ),
    (
        "The mare Duchess weighs 512.5 kg. Her owner, Mrs Byrne, has never had her vaccinated.",
        ("Duchess", "horse", 512.5, "Byrne", None, False),
    ),
    (
        "At 7.1 kg, Oscar is too heavy for a cat. He is vaccinated. Owner: Ms Novak, 555-0188.",
        ("Oscar", "cat", 7.1, "Novak", "555-0188", True),
    ),
]

FLIGHT = {
    "properties": {
        "carrier": {"type": "string"},
        "origin": {"type": "string"},
        "destination": {"type": "string"},
        "gate": {"type": "string"},
        "delay": {"type": "integer", "description": "In minutes"},
    }
}
FLIGHT_PROMPT = "{}\n\nWhat does this announcement say?"
FLIGHT_FACTS = ("carrier", "origin", "destination", "gate", "delay")
FLIGHTS: list[tuple[str, tuple[Any, ...]]] = [
    (
        "The Lufthansa flight from Munich to Oslo leaves from gate B12, 25 minutes late.",
        ("Lufthansa", "Munich", "Oslo", "B12", 25),
    ),
    (
        "Passengers for Lima: your Iberia flight out of Madrid is now boarding at gate C4.",
        ("Iberia", "Madrid", "Lima", "C4", None),
    ),
    (
        "Qantas regrets a delay of 90 minutes to its service from Perth to Auckland.",
        ("Qantas", "Perth", "Auckland", None, 90),
    ),
    (
        "Gate A7 is open for Finnair, Helsinki to Tokyo. We are 10 minutes behind time.",
        ("Finnair", "Helsinki", "Tokyo", "A7", 10),
    ),
    (
        "Because of fog, Ryanair will leave Dublin for Malaga 45 minutes later than planned.",
        ("Ryanair", "Dublin", "Malaga", None, 45),
    ),
    (
        "This is the last call for Nairobi. Emirates is waiting at gate D21 here in Dubai.",
        ("Emirates", "Dubai", "Nairobi", "D21", None),
    ),
    (
        "Expect to wait 15 more minutes at gate E3 for the Delta flight to Denver from Atlanta.",
        ("Delta", "Atlanta", "Denver", "E3", 15),
    ),
    (
        "KLM welcomes you on board for the trip from Amsterdam to Accra.",
        ("KLM", "Amsterdam", "Accra", None, None),
    ),
    (
        "Bogota to Miami with Avianca has moved to gate F9, and is delayed by 70 minutes.",
        ("Avianca", "Bogota", "Miami", "F9", 70),
    ),
    (
        "After a delay of 35 minutes, Swiss is ready to take you to Boston. Goodbye from Zurich.",
        ("Swiss", "Zurich", "Boston", None, 35),
    ),
]
