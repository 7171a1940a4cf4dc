"""Random terms, with the shapes that the core treats specially."""

from math import inf

from structured_output.language import terms
from structured_output.language.search import TooLargeError, shortest_text
from tests.core.vocabularies import LETTERS

CLASSES = [
    terms.one_of("ab"),
    terms.one_of("abc ,"),
    terms.one_of("aé日😀"),
    terms.chars([(ord("a"), ord("z"))]),
    terms.chars([(ord("a"), ord("z")), (0xE9, 0x65E5)]),
    terms.chars([(0x7F, 0x80), (0x7FF, 0x800), (0x65E5, 0x1F600)]),
    terms.chars(terms.complement([(ord(" "), ord(" "))])),
    terms.chars(terms.complement([(ord(","), ord(",")), (0xE9, 0xE9)])),
    terms.chars(terms.complement([(0, 0x1F), (ord('"'), ord('"'))])),
    terms.chars(terms.complement([(ord("<"), ord("<")), (0x2028, 0x2029)])),
    terms.ANY_CHAR,
]


def random_word(rng, longest=3):
    return terms.literal("".join(rng.choices(LETTERS, k=rng.randint(1, longest))))


def random_counts(rng):
    """Tokens have 2 to 9 bytes, so these fall short of the longest, near it and far past it."""
    low = rng.choice([0, 0, 0, 1, 1, 2, rng.randint(0, 14)])
    return low, low + rng.choice([inf, inf, 0, 1, 2, rng.randint(0, 14), rng.randint(35, 60)])


def random_term(rng, depth=3):
    """It has a text, as every term in settled rules does."""
    while True:
        term = _any_term(rng, depth)
        try:
            if term.shortest < 200 and shortest_text(term) is not None:
                return term
        except TooLargeError:
            continue


def _any_term(rng, depth):
    def some(least, most):
        return [_any_term(rng, depth - 1) for _ in range(rng.randint(least, most))]

    def run():
        return terms.repeat(rng.choice(CLASSES), *random_counts(rng))

    def holding():
        return terms.seq(terms.ANYTHING, random_word(rng), rng.choice([terms.ANYTHING, terms.BLANK]))

    def words():
        return terms.alt(random_word(rng) for _ in range(rng.randint(1, 5)))

    def unnamed_key():
        close = rng.choice([terms.literal(","), terms.BLANK])
        return terms.both([terms.seq(run(), close)], terms.seq(words(), close))

    leaves = [lambda: random_word(rng), lambda: random_word(rng), lambda: rng.choice(CLASSES), run]
    others = [
        lambda: terms.seq(*some(2, 3)),
        lambda: terms.seq(*some(2, 3)),
        lambda: terms.alt(some(2, 3)),
        lambda: terms.optional(*some(1, 1)),
        lambda: terms.repeat(*some(1, 1), *random_counts(rng)),
        lambda: terms.both(some(1, 2), terms.alt(some(0, 1))),
        lambda: terms.both([run(), rng.choice([holding(), *some(1, 1)])]),
        lambda: terms.both([run()], terms.alt(rng.sample([holding(), words()], rng.randint(1, 2)))),
        lambda: random_word(rng, 50),
        unnamed_key,
    ]
    return rng.choice(leaves + others if depth else leaves)()
