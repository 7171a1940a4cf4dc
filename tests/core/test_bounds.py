"""Work, depth and memory are bounded, and a request that passes a bound fails alone."""

from random import Random
from string import ascii_lowercase

import pytest

from structured_output import _core
from structured_output.language.freezing import freeze
from structured_output.language.members import Key, Layout, Members
from structured_output.language.rules import Loop, Rule
from structured_output.language.terms import ANY_CHAR, ANYTHING, both, literal, one_of, repeat, seq
from structured_output.limits import Limits
from tests.core.properties import accepted, rows_along
from tests.core.random_rules import settled
from tests.core.vocabularies import BYTES, MAX_WORK, Vocabulary, ids_in, large_vocabulary

MEBIBYTE = 1 << 20
WORDS = freeze(settled(repeat(seq(repeat(one_of("ab"), 1), literal(" ")))))


def remembering(count):
    """It has a state for each run of `count` letters."""
    return seq(repeat(one_of("ab")), literal("a"), repeat(one_of("ab"), count, count))


def hard_to_search():
    """After an `x` it has no text, and only a search through millions of states shows that."""
    words = remembering(24)
    empty = both([seq(words, literal("c")), seq(ANYTHING, literal("d"))])
    return freeze(settled(Rule([(seq(literal("x"), empty),), (literal("y"),)])))


def deep_loops():
    words = [_core.Kind.TEXT, 1, 0, ord("a")]
    for entry in range(50_000):
        words += [_core.Kind.LOOP, 2, 1, 1, 2, entry]
    return _core.Grammar(b"".join(int(word).to_bytes(4, "little") for word in words), [])


@pytest.mark.parametrize(
    ("make", "message"), [(hard_to_search, "max_work=2000000"), (deep_loops, "too deep")]
)
def test_past_a_bound_only_that_request_fails(make, message):
    core = BYTES.core(max_work=2_000_000)
    failing, other = BYTES.matcher(make(), core), BYTES.matcher(WORDS, core)
    other.accept(list(b"ab a"))
    for call in (failing.row, lambda: failing.accept(list(b"xa"))):
        with pytest.raises(_core.LimitError, match=message) as raised:
            call()
        assert raised.value.kind == "limit"
        assert failing.depth == 0
        assert ids_in(other.row()) == accepted(BYTES, other) == list(b" ab")


def test_an_output_may_nest_far_deeper_than_the_core_recurses():
    nested = Rule()
    nested.options = [(), (literal("["), nested, literal("]"))]
    core = BYTES.core(max_bytes=0)
    matcher = BYTES.matcher(freeze(settled(nested)), core)
    assert matcher.accept(list(b"[" * 20_000)) == 20_000
    core.trim()
    assert matcher.tokens_to_end() == 20_001
    assert matcher.accept(list(b"]" * 20_001)) == 20_000
    assert matcher.is_complete()


def test_a_very_long_token_is_not_too_deep():
    vocabulary = Vocabulary([b"a", b"ab" * 512])
    for symbol in (repeat(one_of("ab")), Loop(Rule([(one_of("ab"),)]))):
        assert ids_in(vocabulary.matcher(freeze(settled(symbol))).row()) == [0, 1, vocabulary.stop]


def test_options_that_begin_alike_do_not_multiply():
    """As in an `anyOf` of arrays that differ only at their ends. There are 3 ** 60 ways to read the text."""
    value = Rule()
    value.options = [(literal("1"),), *((literal("["), Loop(value), literal(f"]{end}")) for end in "abc")]
    matcher = BYTES.matcher(freeze(settled(value)), BYTES.core(max_work=20_000))
    for byte in b"[1" * 60 + b"]a]b]c" * 20:
        assert byte in ids_in(matcher.row())
        matcher.accept([byte])
    assert ids_in(matcher.row()) == [BYTES.stop]


def test_the_most_ambiguous_rule_stays_polynomial():
    pair = Rule()
    pair.options = [(literal("a"),), (pair, pair)]
    matcher = BYTES.matcher(freeze(settled(pair)), BYTES.core(max_work=1_000_000))
    assert matcher.accept(list(b"a" * 100)) == 100
    assert ids_in(matcher.row()) == [ord("a"), BYTES.stop]


@pytest.mark.parametrize("max_bytes", [0, 5 * MEBIBYTE])
def test_one_long_request_stays_within_the_bound(max_bytes):
    rng, core = Random(0), BYTES.core(max_bytes)
    matcher = BYTES.matcher(freeze(settled(remembering(30))), core)
    text, sizes, evictions = [], [0], 0
    while evictions < 2 and len(text) < 100_000:
        text.append(rng.choice(b"ab"))
        assert matcher.accept(text[-1:]) == 1
        assert (BYTES.stop in ids_in(matcher.row())) == (text[-31:-30] == [ord("a")])
        sizes.append(core.cached_bytes)
        evictions += sizes[-1] < sizes[-2]
    assert evictions == 2
    assert max(sizes) < max(max_bytes, 4 * MEBIBYTE) + MEBIBYTE
    core.trim()
    assert core.cached_bytes <= max_bytes
    for depth in (len(text) - 1, len(text) - 100, len(text) // 2, 31):
        matcher.rollback(matcher.depth - depth)
        assert matcher.is_complete() == (text[depth - 31] == ord("a"))


def test_a_long_counted_string_builds_few_rows():
    vocabulary = large_vocabulary(Random(0))
    core, letter = vocabulary.core(), vocabulary.texts.index(b"a")
    matcher = vocabulary.matcher(freeze(settled(repeat(ANY_CHAR, 0, 500), literal(","))), core)
    for _ in range(500):
        assert letter in ids_in(matcher.row())
        matcher.accept([letter])
    assert {vocabulary.texts[token] for token in ids_in(matcher.row())} == {b","}
    assert core.rows_built < 3 * vocabulary.longest


def wide_object(count, *, is_required):
    """Its keys may come in any order. It comes with a vocabulary, and the tokens of one output."""
    rng = Random(0)
    names = list(dict.fromkeys("".join(rng.choices(ascii_lowercase, k=8)) for _ in range(count)))
    keys = [Key((literal(f"'{name}':"), literal("0")), is_required) for name in names]
    layout = Layout(keys, False, literal(","), (literal("}"),), (literal("}"),))
    starts = sorted({name[:size].encode() for name in names for size in (2, 3, 4)})
    text = ",".join(f"'{name}':0" for name in rng.sample(names, len(names)))
    return freeze(settled(Members(layout))), Vocabulary([*BYTES.texts, *starts]), list(text.encode())


def test_a_wide_object_adds_little_to_the_cache():
    grammar, vocabulary, tokens = wide_object(300, is_required=False)
    core = vocabulary.core()
    assert all(rows_along(vocabulary.matcher(grammar, core), tokens))
    assert core.cached_bytes < 3 * MEBIBYTE


def test_a_budget_on_the_widest_object_stays_within_the_work():
    grammar, vocabulary, tokens = wide_object(Limits().max_properties, is_required=True)
    matcher = vocabulary.matcher(grammar, vocabulary.core(max_work=Limits().max_work))
    for token in tokens[:3]:
        assert matcher.row_within(matcher.tokens_to_end()) != b""
        assert matcher.accept([token]) == 1


def test_the_work_for_a_budget_does_not_grow_with_a_least_length():
    vocabulary = large_vocabulary(Random(0))
    grammar = freeze(settled(seq(repeat(one_of("abc é"), 500_000), literal('"'))))
    matcher = vocabulary.matcher(grammar, vocabulary.core(max_work=300_000))
    for _ in range(5):
        row = matcher.row_within(matcher.tokens_to_end())
        assert matcher.accept(ids_in(matcher.row() if row is None else row)[:1]) == 1


def test_slow_masks_under_a_budget_fail_their_request():
    grammar, vocabulary, tokens = wide_object(300, is_required=True)
    core = _core.Core(vocabulary.tokens, vocabulary.words, 1 << 30, MAX_WORK, 1e-9)
    matcher = vocabulary.matcher(grammar, core)
    with pytest.raises(_core.LimitError, match="mask_seconds"):
        for token in tokens:
            matcher.row_within(matcher.tokens_to_end())
            matcher.accept([token])
