"""Python's callables as tools: what the model may set, what it is shown, and `call.run()`."""

from __future__ import annotations

import asyncio
import copy
import dataclasses
import functools
import inspect
import json
import logging
import math
import pickle
import threading
from collections.abc import Callable
from datetime import date
from decimal import Decimal
from enum import Enum
from functools import partial, update_wrapper, wraps
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple, NotRequired, TypedDict, Unpack

import pydantic
import pytest
import typing_extensions

from structured_output import Constraint, StructuredOutputError
from structured_output.asking.prompts import tools_of
from structured_output.testing import assert_accepts, assert_rejects
from tests.constraints.tools.spelling import spelled

if TYPE_CHECKING:
    from sqlite3 import Cursor


def tool(target, **options):
    return Constraint.from_tools([target], **{"model_family": "qwen_3", **options})


def shown(target):
    return tools_of(tool(target))[0]["function"]


def text_of(constraint, arguments):
    return spelled("qwen_3", "", [(tools_of(constraint)[0]["function"]["name"], arguments)])


@pytest.fixture
def call(auto):
    """The call with these arguments, which the masks must allow."""

    def call(target, **arguments):
        constraint = tool(target)
        assert_accepts(auto, constraint, text_of(constraint, arguments))
        return constraint.parse(text_of(constraint, arguments)).calls[0]

    return call


def find(db: str, query: str, limit: int = 3) -> Cursor:
    """Finds rows."""
    return db, query, limit


def find_with_options(db: str, query: str, limit: int = 3, **options: str):
    """Finds rows."""
    return db, query, limit


def passing_on(function):
    @wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def with_signature(function):
    function = passing_on(function)
    function.__signature__ = inspect.signature(function)
    return function


@wraps(find)
def supplying(query, limit=3):
    return find("main", query, limit)


class Finder:
    """Finds rows."""

    def __call__(self, query: str, limit: int = 3):
        return "main", query, limit

    @passing_on
    def search(self, db: str, query: str, limit: int = 3):
        """Finds rows."""
        return db, query, limit

    @classmethod
    def shared(cls, query: str, limit: int = 3, **options: str):
        """Finds rows."""
        return "main", query, limit

    in_main = functools.partialmethod(search, "main")


BOUND = [
    (partial(find, db="main"), "find"),
    (partial(find, "main"), "find"),
    (update_wrapper(partial(find, db="main"), find), "find"),
    (update_wrapper(partial(find, "main"), find), "find"),
    (passing_on(update_wrapper(partial(find, db="main"), find)), "find"),
    (passing_on(update_wrapper(partial(with_signature(find), db="main"), with_signature(find))), "find"),
    (partial(passing_on(find), db="main"), "find"),
    (partial(functools.cache(find), db="main"), "find"),
    (partial(find_with_options, db="main"), "find_with_options"),
    (partial(find_with_options, "main"), "find_with_options"),
    (supplying, "find"),
    (Finder(), "Finder"),
    (partial(Finder()), "Finder"),
    (partial(Finder().search, db="main"), "search"),
    (Finder().in_main, "search"),
]


@pytest.mark.parametrize(("target", "name"), BOUND, ids=range(len(BOUND)))
def test_what_is_bound_is_never_the_models(auto, call, target, name):
    function = shown(target)
    assert (function["name"], function["description"]) == (name, "Finds rows.")
    assert list(function["parameters"]["properties"]) == ["query", "limit"]
    assert call(target, query="a").run() == ("main", "a", 3)
    for constraint in (tool(target), tool(target, closed_objects=False)):
        for arguments in [{"query": "a", "db": "other"}, {"query": 1}]:
            assert_rejects(auto, constraint, text_of(constraint, arguments))
            with pytest.raises(StructuredOutputError):
                constraint.parse(text_of(constraint, arguments))
    edited = call(target, query="a")
    edited.arguments["db"] = "other"
    with pytest.raises(StructuredOutputError, match="db"):
        edited.run()


def test_kwargs_cannot_name_the_class_of_a_method(auto, call):
    assert call(Finder.shared, query="a", other="b").run() == ("main", "a", 3)
    constraint = tool(Finder.shared)
    assert_rejects(auto, constraint, text_of(constraint, {"query": "a", "cls": "b"}))


class Options(TypedDict):
    day: date
    db: str
    note: NotRequired[str]


def test_variadic_parameters_are_arguments_too(auto, call):
    def spread(first: int, /, second: int = 2, *more: date, **prices: Decimal):
        return first, second, more, prices

    def unpacking(**options: Unpack[Options]):
        return options

    day = date(2025, 3, 4)
    assert call(spread, first=1, tea=1.5).run() == (1, 2, (), {"tea": Decimal("1.5")})
    assert call(spread, more=[str(day)], first=1).run() == (1, 2, (day,), {})
    bound = partial(unpacking, db="main")
    assert call(bound, day=str(day)).run() == {"db": "main", "day": day}
    assert call(bound, day=str(day), note="a").run()["note"] == "a"
    assert call(math.isqrt, n=17).run() == 4
    for target, arguments in [
        (spread, {"first": 1, "tea": "dear"}),
        (bound, {}),
        (bound, {"day": str(day), "db": "other"}),
        (bound, {"day": str(day), "other": 1}),
    ]:
        assert_rejects(auto, tool(target), text_of(tool(target), arguments))


LOG = logging.getLogger()


def with_logger(a: int, extra: logging.Logger | None = None): ...
def with_callback(a: int, extra: Callable[[int], int] = abs): ...
def with_class(a: int, extra: type[Exception] = ValueError): ...
def with_unresolved(a: int, extra: Cursor | None = None): ...
def with_object(a: int, extra=LOG): ...
def with_others(a: int, **extra: logging.Logger): ...


@dataclasses.dataclass
class WithLogger:
    a: int
    extra: logging.Logger = LOG


@pytest.mark.parametrize(
    "target", [with_logger, with_callback, with_class, with_unresolved, with_object, with_others, WithLogger]
)
def test_an_optional_parameter_that_json_cannot_carry_is_left_out(call, target):
    with pytest.warns(UserWarning, match="'extra' is left out"):
        assert list(shown(target)["parameters"]["properties"]) == ["a"]
        assert call(target, a=1).run() == target(a=1)


def test_a_union_keeps_what_json_can_carry(call):
    def write(to: str | logging.Logger):
        return to

    assert call(write, to="a").run() == "a"


def test_a_callable_that_cannot_be_a_tool_says_why():
    def unknown(a: Cursor): ...
    def needy(log: logging.Logger): ...

    for listed, message in [
        ([unknown], "'unknown'.*'a'.*Cursor"),
        ([needy], "'log'.*partial"),
        ([max], "signature"),
        ([lambda a: a], "__name__"),
        ([partial(find, "main"), partial(find, "other")], "two different tools are called 'find'"),
    ]:
        with pytest.raises(StructuredOutputError, match=message) as caught:
            Constraint.from_tools(listed, model_family="qwen_3")
        assert caught.value.kind == "constraint"


class Unit(Enum):
    C = "celsius"


DOCSTRINGS = [
    "The weather.\n\nArgs:\n    db: Secret.\n    city: Its name.\n    days (int): How many.\n\n"
    "Returns:\n    Degrees.",
    "The weather.\n\n:param db: Secret.\n:param city: Its name.\n:param days: How many.\n:returns: Degrees.",
    "The weather.\n\nParameters\n----------\ndb : str\n    Secret.\ncity : str\n    Its name.\ndays : int\n"
    "    How many.\n\nReturns\n-------\nfloat\n    Degrees.",
]


@pytest.mark.parametrize("docstring", DOCSTRINGS, ids=["google", "sphinx", "numpy"])
def test_the_model_is_shown_descriptions_and_defaults(docstring):
    def forecast(
        db,
        city: str,
        days: Annotated[int, pydantic.Field(le=7, description="Up to a week.")] = 1,
        unit: Annotated[Unit, "The scale."] = Unit.C,
        hour: Annotated[int, typing_extensions.Doc("From 0.")] = None,  # noqa: RUF013
        since: date = pydantic.Field(date(2025, 3, 4), description="The first day."),  # noqa: B008
        most: float = math.inf,
    ): ...

    forecast.__doc__ = docstring
    function = shown(partial(forecast, None))
    properties = function["parameters"]["properties"].items()
    assert {key: (each.get("description"), each.get("default", ...)) for key, each in properties} == {
        "city": ("Its name.", ...),
        "days": ("Up to a week.", 1),
        "unit": ("The scale.", "celsius"),
        "hour": ("From 0.", None),
        "since": ("The first day.", "2025-03-04"),
        "most": (None, ...),
    }
    assert function["parameters"]["required"] == ["city"]
    assert function["description"].startswith("The weather.")
    assert "Degrees." in function["description"]
    assert "Secret" not in json.dumps(function)


def test_no_word_of_a_docstring_is_lost():
    def wipe(path: str):
        """Deletes a file.

        Args:
            path: Its path.

        Ask the user first.
        """

    assert "Ask the user first." in shown(wipe)["description"]
    assert shown(wipe)["parameters"]["properties"]["path"]["description"] == "Its path."


class Address(pydantic.BaseModel):
    """A place.

    Attributes:
        city: Its name.
    """

    city: str
    near: Annotated[Address | None, "A landmark."] = None

    @pydantic.field_validator("city")
    @classmethod
    def capitalised(cls, city):
        if not city:
            raise ValueError("a city needs a name")
        return city.title()


@dataclasses.dataclass
class Parcel:
    to: Address
    tags: list[str] = dataclasses.field(default_factory=list)


class Point(NamedTuple):
    x: int
    on: date | None = None


class Plain:
    def __init__(self, to: Address):
        """Args:
        to: Where.
        """
        self.to = to

    def __eq__(self, other):
        return vars(self) == vars(other)


class Keys(typing_extensions.TypedDict):
    to: Address


def test_a_class_is_built_with_its_validators(call):
    oslo, to = Address(city="Oslo"), {"city": "oslo"}
    assert call(Address, city="oslo").run() == oslo
    assert call(Parcel, to=to).run() == Parcel(oslo)
    assert call(partial(Parcel, tags=["a"]), to=to).run() == Parcel(oslo, ["a"])
    assert call(partial(Address, near=oslo), city="rome").run() == Address(city="Rome", near=oslo)
    assert call(Point, x=1, on="2025-03-04").run() == Point(1, date(2025, 3, 4))
    assert call(Plain, to=to).run() == Plain(oslo)
    assert call(Keys, to=to).run() == {"to": oslo}
    with pytest.raises(StructuredOutputError, match="a city needs a name") as caught:
        call(Address, city="").run()
    assert caught.value.kind == "invalid_output"


def test_a_class_describes_its_fields():
    function = shown(Address)
    assert function["description"] == "A place."
    properties = function["parameters"]["properties"]
    assert [each["description"] for each in properties.values()] == ["Its name.", "A landmark."]
    assert shown(Parcel)["description"] == ""


PRICE = "12345678901234567.89"


def ship(to: Address, price: Decimal, size: tuple[int, int], how: Literal["air", "sea"] = "sea"):
    return to, price, size, how


@pytest.mark.parametrize(
    "family", ["qwen_3", "qwen_3_coder", "deepseek_v4", "cohere", "minimax_m3", "gemma_4", "lfm2"]
)
def test_a_function_gets_its_own_types_with_every_digit(marked, family):
    constraint = tool(ship, model_family=family)
    arguments = {"to": {"city": "oslo"}, "price": 0.5, "size": [1, 2]}
    text = spelled(family, "", [("ship", arguments)]).replace("0.5", PRICE)
    assert_accepts(marked, constraint, text)
    assert constraint.parse(text).calls[0].run() == (Address(city="Oslo"), Decimal(PRICE), (1, 2), "sea")


def test_an_edited_call_runs_as_edited():
    constraint = tool(ship)
    text = text_of(constraint, {"to": {"city": 'a "b": {'}, "price": 0.5, "size": [1, 2]})
    [call] = constraint.parse(text.replace("0.5", PRICE)).calls
    by_air = dataclasses.replace(call, arguments=call.arguments | {"how": "air"})
    assert by_air.run()[1:] == (Decimal(PRICE), (1, 2), "air")
    call.arguments["to"]["city"] = "rome"
    assert call.run()[:2] == (Address(city="Rome"), Decimal(PRICE))
    del call.arguments["size"]
    with pytest.raises(StructuredOutputError, match="size"):
        call.run()


def test_a_function_keeps_its_defaults_its_errors_and_its_coroutine(call):
    seen = []

    def remember(a: int, into: list[int] = seen, by: int = pydantic.Field(2, alias="times")):
        into.append(6 // a * by)

    async def later(a: int):
        return a

    call(remember, a=1).run()
    call(remember, a=1, times=3).run()
    assert seen == [12, 18]
    with pytest.raises(ZeroDivisionError):
        call(remember, a=0).run()
    assert asyncio.run(call(later, a=1).run()) == 1


def test_equal_constraints_each_run_their_own_callable():
    first, second = (tool(partial(find, db)) for db in "ab")
    assert first == second
    assert [each.parse(text_of(each, {"query": ""})).calls[0].run()[0] for each in (first, second)] == [
        "a",
        "b",
    ]


def test_a_copy_shares_its_callable_and_a_pickle_leaves_it_behind():
    lock = threading.Lock()
    constraint = tool(partial(find, lock))
    text = text_of(constraint, {"query": "a"})
    [call] = copy.deepcopy(constraint).parse(text).calls
    assert call.run()[0] is lock
    assert dataclasses.asdict(call) == {"name": "find", "arguments": {"query": "a"}, "id": call.id}
    for other in (pickle.loads(pickle.dumps(constraint)), tool(shown(partial(find, lock)))):
        with pytest.raises(StructuredOutputError, match="no function or class behind the tool 'find'"):
            other.parse(text).calls[0].run()


def test_tool_choice_may_be_a_callable(auto):
    finder = Finder()
    constraint = Constraint.from_tools([finder, Address], finder, model_family="qwen_3")
    assert_accepts(auto, constraint, spelled("qwen_3", "", [("Finder", {"query": ""})]))
    assert_rejects(auto, constraint, spelled("qwen_3", "", [("Address", {"city": ""})]))
