"""Hotel bookings for the extraction benchmark, with the facts that each states. They are model-labelled.

They were written after the rules for notes, as a check on those.
"""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel


class Booking(BaseModel):
    guest: str
    hotel: str
    nights: int
    price: int
    room: int | None = None
    breakfast: str | None = None


FACTS = ("guest", "hotel", "nights", "room", "price", "breakfast")
BOOKINGS: list[tuple[str, tuple[Any, ...]]] = [
    (
        "Nora Quinn stays 3 nights at the Belvedere, in room 214, for a price of 420. "
        "Breakfast: continental.",
        ("Nora Quinn", "Belvedere", 3, 214, 420, "continental"),
    ),
    (
        "Room 18 of the Ritz is booked for Idris Kaya. The price is 950 for 2 nights, with vegan breakfast.",
        ("Idris Kaya", "Ritz", 2, 18, 950, "vegan"),
    ),
    (
        "Lena Fischer has booked 7 nights at the Alpenrose. She pays 770.",
        ("Lena Fischer", "Alpenrose", 7, None, 770, None),
    ),
    (
        "For 135, Marco Ruiz gets 1 night in room 402 at the Miramar.",
        ("Marco Ruiz", "Miramar", 1, 402, 135, None),
    ),
    (
        "Guest: Amara Obi. Hotel: Savoy. 4 nights, buffet breakfast, price 1280.",
        ("Amara Obi", "Savoy", 4, None, 1280, "buffet"),
    ),
    (
        "The Astoria confirms room 77 for Piet Jansen: 5 nights, English breakfast, 600 in all.",
        ("Piet Jansen", "Astoria", 5, 77, 600, "English"),
    ),
    (
        "Hana Sato wants 6 nights at the Okura with Japanese breakfast. "
        "Her room is 905 and the price is 1500.",
        ("Hana Sato", "Okura", 6, 905, 1500, "Japanese"),
    ),
    (
        "2 nights at the Majestic cost Felix Braun 310. He has room 12.",
        ("Felix Braun", "Majestic", 2, 12, 310, None),
    ),
    (
        "Price 880, room 330, 8 nights. "
        "The guest is Zoe Clark, the hotel is the Regent, and breakfast is light.",
        ("Zoe Clark", "Regent", 8, 330, 880, "light"),
    ),
    (
        "Rafael Lima checks in at the Copacabana for 10 nights, at a price of 2100.",
        ("Rafael Lima", "Copacabana", 10, None, 2100, None),
    ),
    (
        "With kosher breakfast, Dana Levi pays 540 for 3 nights in room 61 of the Carlton.",
        ("Dana Levi", "Carlton", 3, 61, 540, "kosher"),
    ),
    (
        "Ivan Petrov, room 508, Metropol, 9 nights. The price of 1170 includes a cooked breakfast.",
        ("Ivan Petrov", "Metropol", 9, 508, 1170, "cooked"),
    ),
]
