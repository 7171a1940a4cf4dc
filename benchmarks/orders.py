"""Orders for the extraction benchmark, with the facts that each states. They are model-labelled."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel


class Customer(BaseModel):
    name: str
    city: str | None = None
    email: str | None = None


class Order(BaseModel):
    customer: Customer
    product: str
    quantity: int
    color: str | None = None
    priority: str | None = None
    coupon: str | None = None


FACTS = ("name", "city", "email", "product", "quantity", "color", "priority", "coupon")
ORDERS: list[tuple[str, tuple[Any, ...]]] = [
    (
        "Mira Holt (mira@example.com) of Leeds wants 3 lamps in green. Priority is high. Coupon: SAVE10.",
        ("Mira Holt", "Leeds", "mira@example.com", "lamp", 3, "green", "high", "SAVE10"),
    ),
    (
        "Low priority: send 12 blue mugs to Omar Diallo in Lyon. "
        "He used coupon MUG5. Email: omar@example.org.",
        ("Omar Diallo", "Lyon", "omar@example.org", "mug", 12, "blue", "low", "MUG5"),
    ),
    (
        "With coupon FALL20, Yuki Mori ordered 2 black chairs to Osaka, at normal priority.",
        ("Yuki Mori", "Osaka", None, "chair", 2, "black", "normal", "FALL20"),
    ),
    (
        "Pavel Novak, pavel@example.net, needs 40 red pens in Brno. This has high priority.",
        ("Pavel Novak", "Brno", "pavel@example.net", "pen", 40, "red", "high", None),
    ),
    (
        "Order from Ines Prado in Porto (ines@example.com): 6 white towels, low priority, coupon SOFT15.",
        ("Ines Prado", "Porto", "ines@example.com", "towel", 6, "white", "low", "SOFT15"),
    ),
    (
        "Tom Reyes buys 5 yellow helmets with coupon RIDE7. Write to tom@example.org. High priority.",
        ("Tom Reyes", None, "tom@example.org", "helmet", 5, "yellow", "high", "RIDE7"),
    ),
    (
        "Please ship 8 notebooks to Asha Rao in Pune, normal priority. "
        "Coupon PAPER3, email asha@example.com.",
        ("Asha Rao", "Pune", "asha@example.com", "notebook", 8, None, "normal", "PAPER3"),
    ),
    (
        "4 orange tents go to Lars Berg in Bergen. His email is lars@example.net and his coupon is CAMP25.",
        ("Lars Berg", "Bergen", "lars@example.net", "tent", 4, "orange", None, "CAMP25"),
    ),
    (
        "High priority order for Chloe Martin, Nantes: 7 pink umbrellas. Coupon RAIN9. chloe@example.org",
        ("Chloe Martin", "Nantes", "chloe@example.org", "umbrella", 7, "pink", "high", "RAIN9"),
    ),
    (
        "Ben Okoye from Lagos asks for 15 grey blankets at low priority and gives the coupon WARM12.",
        ("Ben Okoye", "Lagos", None, "blanket", 15, "grey", "low", "WARM12"),
    ),
    (
        "Sara Lind (sara@example.com, Malmo) ordered 9 purple candles. The priority is normal.",
        ("Sara Lind", "Malmo", "sara@example.com", "candle", 9, "purple", "normal", None),
    ),
    (
        "Coupon DESK30 was used by Hugo Vega of Quito for 10 brown desks, high priority; hugo@example.net.",
        ("Hugo Vega", "Quito", "hugo@example.net", "desk", 10, "brown", "high", "DESK30"),
    ),
]
