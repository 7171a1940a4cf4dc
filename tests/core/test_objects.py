"""Objects, against their plain definition and not against language/members.py."""

from itertools import product
from math import inf
from random import Random

from structured_output.language.freezing import freeze
from structured_output.language.members import Key, Layout, Members
from structured_output.language.terms import literal
from tests.core.properties import walk
from tests.core.random_rules import settled
from tests.core.seeds import for_seeds
from tests.core.vocabularies import BYTES, ids_in


def object_of(keys, *counts, is_ordered=False):
    close = (literal("}"),)
    return settled(Members(Layout(keys, is_ordered, literal(","), close, close, *counts)))


def test_counts_needs_and_order():
    def check(rng):
        names, is_ordered = ["a", "ab", "abc", "b"], rng.random() < 0.3
        required = [name for name in names if rng.random() < 0.3]
        least = rng.randrange(3)
        most = least + rng.choice([1, 2, inf])
        needed = [name for name in names if name not in required and rng.random() < 0.3]

        def is_valid(written):
            extras = [name for name in written if name not in required]
            is_in_order = all(
                before in written[:at]
                for at, name in enumerate(written)
                for before in required
                if before < name
            )
            return (
                len(set(written)) == len(written)
                and set(required) <= set(written)
                and least <= len(extras) <= most
                and (not needed or set(needed) & set(written))
                and (is_in_order or not is_ordered)
            )

        orders = (each for size in range(5) for each in product(names, repeat=size))
        texts = [",".join(written).encode() + b"}" for written in orders if is_valid(written)]
        keys = [Key((literal(name),), name in required, meets=int(name in needed)) for name in names]
        root = object_of(keys, least, most, int(bool(needed)), is_ordered=is_ordered)
        assert bool(texts) == (root.shortest < inf)
        for _ in range(5 if texts else 0):
            matcher = BYTES.matcher(freeze(root))
            for allowed in walk(rng, BYTES, matcher, 20):
                data = bytes(matcher.tokens(0))
                rests = [text.removeprefix(data) for text in texts if text.startswith(data)]
                assert set(allowed) == {rest[0] if rest else BYTES.stop for rest in rests}

    for_seeds(60, check)


def test_each_of_many_keys_comes_once_in_any_order():
    names = [f"k{index}:" for index in range(200)]
    matcher = BYTES.matcher(freeze(object_of([Key((literal(name),), True) for name in names])))
    Random(0).shuffle(names)
    for at, name in enumerate(names):
        takes = [each for each in names if matcher.count_allowed(list(each.encode())) == len(each)]
        assert takes == names[at:]
        matcher.accept(list(name.encode()))
        mark = ord("}" if name == names[-1] else ",")
        assert ids_in(matcher.row()) == [mark]
        matcher.accept([mark])
    assert matcher.is_complete()
