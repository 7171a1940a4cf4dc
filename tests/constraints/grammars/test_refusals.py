"""A grammar that cannot be held exactly is refused at once, with its cause."""

import pytest

from structured_output import Constraint, Limits, StructuredOutputError
from structured_output.constraints.grammars.read_grammar import grammar_root
from structured_output.testing import lint
from tests.harness import start

WRAPPERS = '\nu{x}: x "b"\nv{x}: "c" x'


@pytest.mark.parametrize(
    ("grammar", "cause"),
    [
        ('start: text x\ntext[stop="END"]: /.*/\nx: "END" | "!"', "use suffix="),
        ("start: A\n%import secrets.A", "%import reads only"),
        ("start: A\n%import .common.A", "%import reads only"),
        ("start: A\n%declare A", "%declare"),
        ('start: A\nA: "a" A', "holds itself"),
        ('start: "a"\nstart: "b"', "defined twice"),
        ('start: /a$/ "b"', "^, $ and look-arounds see the whole output"),
        ('start: /a(?=b)/ "c"', "no text fits it"),
        (r'start: "ab" /(?<=ab\b)-/', "a look-behind that also looks ahead, in /(?<=ab"),
        ("start: /[ab]+/ /(?<=a.{9})c/", "so many or such long look-behinds"),
        (r"start: /(a+)\1\b/", "a back-reference to a group that has many values"),
        ("start: A\nA: /(a|b)/ /(c|d)\\1/", "refer to a group by name"),
        (r"start: /(\ba ){99999}/", "too many ways in which"),
        ('start: "a" | b\nb: "b" b' + "\n%override start: b", "the rule 'b' can never end"),
        ('start: a\na: "a"{2} b\nb: "b" b', "the rule 'b' can never end"),
    ],
)
def test_a_refusal_names_its_cause(auto, grammar, cause):
    assert cause in str(start(auto, Constraint(grammar=grammar)).error)


@pytest.mark.parametrize(
    "templates",
    [
        "t{x}: x | t{u{x}}",
        "t{x}: x | t{u{x}} | t{v{x}} | t{u{v{x}}}",
        "t{x}: x | s{u{x}}\ns{y}: t{y}",
        "t{x}: s{x, u}\ns{y, f}: y | t{f{y}}",
        "t{x}: s{x, x}\ns{y, z}: y | s{z, u{y}}",
    ],
)
def test_an_endless_template_is_found_within_a_few_rules(templates):
    with pytest.raises(StructuredOutputError, match="applied to its own result without end"):
        grammar_root('start: t{"a"}\n' + templates + WRAPPERS, Limits(max_rules=200))


def test_a_template_may_call_itself_and_be_nested():
    grammar = 'start: t{t{t{t{t{"a"}}}}}\nt{x}: u{x} | x t{x}' + WRAPPERS
    assert grammar_root(grammar, Limits()).shortest == 6


@pytest.mark.parametrize("dialect", ["", "%llguidance {}\n"])
@pytest.mark.parametrize("brackets", [["(", ")"], ["[", "]"], ["u{", "}"], ["([u{", "}])"]], ids="".join)
def test_every_bracket_counts_as_nesting(auto, dialect, brackets):
    opening, closing = brackets
    constraint = Constraint(grammar=f'{dialect}start: {opening * 101}"a"{closing * 101}{WRAPPERS}')
    assert "max_nesting" in str(start(auto, constraint).error)
    assert "max_nesting" in lint(constraint)[-1]


def test_a_bracket_in_a_literal_or_a_comment_is_not_nesting():
    assert grammar_root('start: "([{" /[(][(]\\(\\[/ // (((', Limits(max_nesting=1))
