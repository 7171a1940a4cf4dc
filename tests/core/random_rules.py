"""Random rules: recursive on either side, ambiguous and empty, with loops, objects and frozen parts."""

from math import inf

from structured_output.language import terms
from structured_output.language.freezing import freeze
from structured_output.language.members import Key, Layout, Members
from structured_output.language.rules import Frozen, Loop, Mark, Rule, Tokens, reachable, settle
from tests.core.random_terms import random_term, random_word
from tests.core.vocabularies import WIDE_LETTERS


def settled(*symbols):
    root = Rule([symbols])
    settle(root)
    return root


def random_root(rng):
    """Settled rules that have a text."""
    make = rng.choice([_terms_in_a_row, _terms_in_a_row, _recursive, _recursive, _object])
    while (root := settled(make(rng))).shortest == inf:
        pass
    return root


def random_root_with_tokens(rng, count):
    """Whole tokens, with ids below `count`, stand here and there in recursive rules."""
    while (root := settled(_recursive(rng, may_nest=False))).shortest == inf:
        pass
    for rule in reachable(root):
        for index, option in enumerate(rule.options):
            if rng.random() < 0.4:
                at = rng.randint(0, len(option))
                tokens = Tokens(rng.sample(range(count), rng.randint(1, 3)), is_negated=rng.random() < 0.4)
                rule.options[index] = (*option[:at], rng.choice([tokens, Loop(tokens, 0, 2)]), *option[at:])
    settle(root)
    return root


def random_mirror(rng):
    """As in a palindrome, what a token has read stays on the stack. Anything may stand in and around it."""
    mirror = Rule([(rng.choice([terms.BLANK, random_term(rng, 1), random_word(rng, 1)]),)])
    for letter in rng.sample(sorted(set(WIDE_LETTERS)), rng.choice([4, 12, 30])):
        opening, closing = (
            terms.literal(letter),
            rng.choice([terms.literal(letter)] * 5 + [random_word(rng, 2)]),
        )
        inner = rng.choice([mirror] * 8 + [Loop(mirror, 0, 1), Rule([(random_word(rng, 1), mirror)])])
        mirror.options.append((opening, inner, closing))
    after = rng.choice([terms.BLANK, random_term(rng, 1), random_word(rng, 3), _object(rng), _recursive(rng)])
    root = settled(rng.choice([terms.BLANK, random_word(rng, 1)]), mirror, after)
    return root if root.shortest < inf else random_mirror(rng)


def random_long_intersection(rng):
    """One way leads into an intersection whose texts are far longer than those of its parts."""
    letter = terms.literal(rng.choice("a日"))
    multiples = [terms.repeat(terms.repeat(letter, size, size), 1) for size in rng.sample([7, 11, 13], 2)]
    ways = [terms.literal("b"), terms.seq(terms.literal("c"), rng.choice(multiples))]
    long = rng.choice(
        [
            terms.both(multiples),
            terms.both([terms.repeat(letter)], terms.repeat(letter, 0, 200)),
            terms.both(
                [terms.alt([*ways, multiples[0]])],
                terms.seq(terms.literal("c"), terms.repeat(letter, 0, 200)),
            ),
        ]
    )
    way_in = rng.choice([long, Rule([(long,)]), Loop(long, 2, 3)])
    return settled(Rule([(terms.literal(","),), (random_word(rng, 1), way_in)]), random_word(rng, 1))


def _terms_in_a_row(rng):
    return Rule([tuple(random_term(rng) for _ in range(rng.randint(1, 3)))])


def _object(rng):
    return random_object(rng, lambda: random_term(rng, 1))


def _recursive(rng, may_nest=True):
    rules = [Rule() for _ in range(rng.randint(1, 5))]

    def symbol(depth=2):
        roll = rng.random()
        if roll < 0.4:
            return rng.choice(rules)
        if roll < 0.7 or not depth:
            return random_word(rng, 2)
        if roll < 0.82:
            return random_term(rng, 1)
        if roll < 0.92:
            low = rng.randrange(3)
            return Loop(symbol(depth - 1), low, low + rng.choice([inf, inf, 0, 1, 3]))
        if roll < 0.95:
            return random_object(rng, lambda: symbol(depth - 1))
        return _frozen(rng) if may_nest and roll < 0.98 else Mark(rng.randrange(3))

    for rule in rules:
        lengths = rng.choices([0, 1, 1, 2, 2, 3], k=rng.randint(1, 4))
        rule.options = [tuple(symbol() for _ in range(length)) for length in lengths]
    return rules[0]


def _frozen(rng):
    while (root := settled(_recursive(rng, may_nest=False))).shortest == inf:
        pass
    part = Frozen(freeze(root), root.shortest)
    part.options = [(root,)]  # Only the reference reads these.
    return part


def random_distinct_object(rng):
    """As in JSON, no text can be read in two ways."""
    space, close = terms.repeat(terms.literal(" "), 0, 3), (terms.literal("}"),)
    names = dict.fromkeys(random_word(rng, 5) for _ in range(rng.choice([4, 70])))
    values = [terms.seq(terms.repeat(terms.one_of("aé"), low), terms.literal(";")) for low in (0, 1, 5)]
    keys = [
        Key((terms.seq(space, terms.literal("'"), name, terms.literal(":")), rng.choice(values)), is_required)
        for name in names
        for is_required in [rng.random() < 2 / len(names)]
    ]
    return Members(Layout(keys, rng.random() < 0.3, terms.literal(","), close, close))


def random_object(rng, value):
    space = rng.choice([terms.BLANK, terms.optional(terms.literal(" "))])
    count = rng.choice([0, 1, 2, 3, 3, 5, 5, 8, 8, 70])
    most = rng.choice([inf, inf, inf, 0, 1, 2, 4])
    least = min(most, rng.choice([0, 0, 0, 1, 2]))
    needs = rng.choice([0, 0, 1, 3] if most == inf else [0, 0, 1]) if most else 0

    def name():
        spellings = [terms.seq(space, random_word(rng, 4)) for _ in range(rng.choice([1, 1, 1, 2]))]
        return spellings[0] if len(spellings) == 1 else Rule((each,) for each in spellings)

    values = [value() for _ in range(3)]
    keys = [
        Key((name(), rng.choice(values)), True)
        if rng.random() < min(0.3, 3 / count)
        else Key((name(), rng.choice(values)), meets=rng.randint(0, needs))
        for _ in range(count)
    ]
    if rng.random() < 0.4:
        unnamed = terms.seq(space, random_term(rng, 1), terms.literal("c"))
        keys.append(Key((unnamed, values[0]), repeats=True, meets=needs))
    separator = rng.choice([terms.literal(","), terms.literal(","), terms.BLANK])
    close, close_empty = (
        rng.choice([(), (random_word(rng, 1),), (space, random_word(rng, 2))]) for _ in "12"
    )
    layout = Layout(keys, rng.random() < 0.3, separator, close, close_empty, least, most, needs)
    return Rule([(Members(layout),)])
