"""An ending depends only on the state, and not on what the core was asked before."""

from structured_output.language.freezing import freeze
from structured_output.language.rules import Rule
from structured_output.language.terms import ANY_CHAR, ANYTHING, both, literal, repeat, seq
from tests.core.random_rules import settled
from tests.core.vocabularies import BYTES


def tokens_to_end(grammar, text, core=None):
    matcher = BYTES.matcher(grammar, core)
    assert matcher.accept(list(text.encode())) == len(text.encode())
    return matcher.tokens_to_end()


def test_a_search_does_not_stop_at_a_longer_ending_that_it_knows():
    grammar = freeze(settled(both([repeat(ANY_CHAR, 2, 11), seq(ANYTHING, literal("a😀b"))])))
    texts, core = ["", "b", "a", "ba", "bb", "bba", "a😀", "ba😀"], BYTES.core()
    for text in [*reversed(texts), *texts]:
        assert tokens_to_end(grammar, text, core) == tokens_to_end(grammar, text)


def test_an_ending_that_had_to_avoid_an_open_rule_is_not_kept():
    longer_than_it_seems = both([repeat(literal("a"))], repeat(literal("a"), 0, 9))
    outer, inner = Rule(), Rule()
    outer.options = [(longer_than_it_seems,), (literal("x"), inner)]
    inner.options = [(literal("y"), outer), (literal("z" * 20),)]
    grammar, core = freeze(settled(outer)), BYTES.core()
    assert tokens_to_end(grammar, "", core) == len("a" * 10) + 1
    assert tokens_to_end(grammar, "x", core) == len("y" + "a" * 10) + 1
