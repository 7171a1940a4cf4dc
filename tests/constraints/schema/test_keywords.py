"""Single keywords and options, at their edges."""

import uuid

import pytest

from structured_output import Constraint, Limits
from structured_output.constraints.regex import backtracking
from structured_output.language import terms
from tests.harness import accepts, start


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"^((?!\s\s).)*$", "a\u00a0b", "a\u00a0\u00a0"),
        (r"^((?!--)[\p{L}-])+$", "é-", "é--"),
        (r"^(?<q>a|b)\k<q>$", "aa", "ab"),
        (r"^(\d|é)\1$", "11", "1é"),
        (r"\bb", "éb", "ab"),
        (r"(?<!\w)b$", "éb", "ab"),
    ],
)
def test_the_final_check_reads_a_pattern_as_the_masks_do(auto, pattern, good, bad):
    assert [backtracking.search(pattern, text, Limits()) for text in (good, bad)] == [True, False]
    # Masks cannot enforce a look-behind that also looks ahead.
    constraint = Constraint(json={"type": "string", "pattern": f"(?<!~(?=~)){pattern}"})
    assert start(auto, constraint).unenforced == ["/pattern"]
    assert accepts(auto, constraint, f'"{good}"')
    assert not accepts(auto, constraint, f'"{bad}"')


@pytest.mark.parametrize(
    ("schema", "is_open"),
    [
        ({"properties": {}}, False),
        ({"allOf": [{"properties": {"a": {}}}]}, False),
        ({}, True),
        ({"dependentRequired": {"a": ["b"]}}, True),
        ({"not": {"required": ["a"]}}, True),
        ({"properties": {"a": {}}, "additionalProperties": True}, True),
        ({"properties": {"a": {}}, "unevaluatedProperties": True}, True),
    ],
)
def test_closed_objects_closes_those_that_list_their_keys(auto, schema, is_open):
    constraint = Constraint(json={"type": "object", **schema}, closed_objects=True)
    assert accepts(auto, constraint, "{}")
    assert accepts(auto, constraint, '{"z":1}') == is_open


def test_a_multiple_may_end_in_zeros(manager):
    constraint = Constraint(json={"type": "number", "multipleOf": 0.05, "minimum": 0, "maximum": 5})
    for cents in range(0, 520, 7):
        assert accepts(manager, constraint, f"{cents / 100:.2f}") == (cents % 5 == 0 and cents <= 500)


def test_a_uuid_has_its_version(auto):
    for version in range(1, 6):
        text = f'"{uuid.UUID(int=3**80, version=version)}"'
        assert accepts(auto, Constraint(json={"format": "uuid4"}), text) == (version == 4)


def test_octal_escapes(auto):
    constraint = Constraint(regex=r"\012[\000-\037]\0")
    assert accepts(auto, constraint, "\n\x1f\0")
    assert not accepts(auto, constraint, "\n \0")


def test_a_cap_that_rules_out_every_number_is_named(auto):
    request = start(auto, Constraint(json={"type": "integer", "minimum": 100_000}, max_digits=3))
    assert "max_digits=3" in str(request.error)


def test_a_term_keeps_its_identity_when_the_tables_are_emptied():
    def built():
        return terms.seq(terms.literal("ab"), terms.repeat(terms.one_of("xy")))

    before = built()
    terms._forget()
    assert built() is before
