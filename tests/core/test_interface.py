"""What the module does with wrong calls, with stop tokens, and beside its stub."""

import ast
import inspect
from array import array
from importlib.resources import files

import pytest

from structured_output import _core
from structured_output._core import ENDLESS, Kind
from structured_output.language.freezing import freeze
from structured_output.language.terms import literal, repeat
from tests.core.properties import rows_along
from tests.core.random_rules import settled
from tests.core.vocabularies import BYTES, MAX_WORK, Vocabulary, ids_in

LETTERS = freeze(settled(repeat(literal("a"), 1)))


def entry(kind, numbers=(), parts=()):
    return [kind, len(numbers), len(parts), *numbers, *parts]


def members(*openings, waits_for=ENDLESS, shortest=1):
    """An object with one key, after two entries. An opening is a key, a lead and a text."""
    numbers, parts = [0, ENDLESS, 0, 1, 1, 0, 0, waits_for, shortest], [0, 0, 0]
    for key, lead, text in openings:
        numbers += [key, len(text), *text]
        parts += [lead, 0]
    return A + A + entry(Kind.MEMBERS, numbers, parts)


A = entry(Kind.TEXT, b"a")
MALFORMED = {
    "no entries": [],
    "cut short": A[:-1],
    "a huge count": [Kind.TEXT, ENDLESS, ENDLESS],
    "an unknown kind": entry(len(Kind)),
    "a text of no bytes": entry(Kind.TEXT, [256]),
    "half a range": entry(Kind.CHARS, [1]),
    "a range backwards": entry(Kind.CHARS, [2, 1]),
    "a range past Unicode": entry(Kind.CHARS, [0, 0x110000]),
    "a part of itself": entry(Kind.SEQ, (), [0]),
    "a symbol in a term": entry(Kind.THEN) + entry(Kind.ALT, (), [0]),
    "counts backwards": A + entry(Kind.REPEAT, [2, 1], [0]),
    "a loop of nothing": entry(Kind.LOOP, [0, 1]),
    "an intersection of nothing": A + entry(Kind.BOTH, (), [0]),
    "no such body": entry(Kind.RULE, [1, 1]),
    "no such grammar": entry(Kind.PART, [0]),
    "tokens with no sign": entry(Kind.TOKENS),
    "tokens out of order": entry(Kind.TOKENS, [0, 2, 1]),
    "a mark with no label": entry(Kind.MARK),
    "an object with no counts": entry(Kind.MEMBERS),
    "a key that waits for itself": members(waits_for=0),
    "an empty member": members(shortest=0),
    "no such key": members((1, 0, b"a")),
    "texts out of order": members((0, 0, b"b"), (0, 0, b"a")),
    "leads out of order": members((0, 0, b"ab"), (0, 1, b"a"), (0, 0, b"a")),
}


@pytest.mark.parametrize("words", MALFORMED.values(), ids=MALFORMED)
def test_malformed_words_are_refused(words):
    with pytest.raises(ValueError, match="malformed frozen rules"):
        _core.Grammar(array("I", words).tobytes(), [])


def test_a_well_formed_object_is_read():
    grammar = _core.Grammar(array("I", members((0, 0, b"b"), (0, 1, b"c"))).tobytes(), [])
    assert BYTES.matcher(grammar).accept([*b"acaa", BYTES.stop]) == 5


@pytest.mark.parametrize("token", [-1, 258, 32 * BYTES.words, 2**32 + ord("a"), 2**70])
def test_an_id_of_no_token_is_refused(token):
    assert BYTES.matcher(LETTERS).accept([ord("a"), token, ord("a")]) == 1


def test_wrong_calls_raise():
    with pytest.raises(ValueError, match="more tokens than were accepted"):
        BYTES.matcher(LETTERS).rollback(1)
    with pytest.raises(ValueError, match="another vocabulary"):
        Vocabulary([b"a"]).matcher(LETTERS, BYTES.core())
    with pytest.raises(ValueError, match="no room"):
        _core.Core(BYTES.tokens, 1, 0, MAX_WORK, 1.0)
    with pytest.raises(IndexError):
        _core.Recogniser(LETTERS, MAX_WORK).after(99, b"a")


def test_after_a_stop_token_only_stop_tokens_come():
    matcher = BYTES.matcher(LETTERS)
    assert matcher.accept([BYTES.stop]) == 0
    assert matcher.accept([ord("a"), BYTES.stop, BYTES.stop, ord("a")]) == 3
    assert (matcher.has_ended, ids_in(matcher.row()), matcher.tokens(0)) == (True, [BYTES.stop], [ord("a")])
    matcher.rollback(2)
    assert (matcher.has_ended, ids_in(matcher.row())) == (False, [ord("a"), BYTES.stop])


def test_a_named_stop_token_may_spell_the_end():
    named = _core.TokenFilter(BYTES.row_of(range(256)), *[[BYTES.stop]] * 3)
    matcher = BYTES.core().matcher(freeze(settled(literal("a" + BYTES.tokens[BYTES.stop].decode()))), named)
    assert [ids_in(row) for row in rows_along(matcher, [ord("a")])] == [[ord("a")], [ord("b"), BYTES.stop]]


def test_the_start_is_one_position():
    assert _core.Recogniser(LETTERS, MAX_WORK).after(_core.START, b"") == _core.START


def declared(body):
    names = {getattr(node, "name", None): node for node in body}
    for node in body:
        if isinstance(node, ast.Assign | ast.AnnAssign):
            names[(node.targets[0] if isinstance(node, ast.Assign) else node.target).id] = node
    return {name: node for name, node in names.items() if name}


def public(names):
    return {name for name in names if not name.startswith("_")}


def shape(function):
    """How many arguments come only by position, and the names of the others."""
    by_position = [each.arg for each in function.args.posonlyargs if each.arg != "self"]
    return len(by_position), [each.arg for each in function.args.args if each.arg != "self"]


def test_the_stub_matches_the_module():
    """mypy's stubtest cannot read nanobind's signatures, and so would compare only the names."""
    stub = declared(ast.parse((files("structured_output") / "_core.pyi").read_text()).body)
    assert set(stub) == public(vars(_core))
    for enum in (Kind, _core.Outcome, _core.Event):
        members = declared(stub.pop(enum.__name__).body)
        assert {name: node.value.value for name, node in members.items()} == {
            member.name: member.value for member in enum
        }
    del stub["LimitError"]
    for name in (name for name, node in stub.items() if isinstance(node, ast.ClassDef)):
        methods, real = declared(stub[name].body), vars(getattr(_core, name))
        assert public(methods) == public(real), name
        for method, node in methods.items():
            is_attribute = isinstance(node, ast.AnnAssign) or bool(node.decorator_list)
            assert is_attribute == inspect.isdatadescriptor(real[method]), method
            if not is_attribute:
                signature = real[method].__doc__.split(" -> ")[0]
                assert shape(node) == shape(ast.parse(f"def {signature}: ...").body[0]), method
