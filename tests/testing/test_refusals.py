import pytest

from structured_output import Constraint
from structured_output.testing import assert_accepts, assert_rejects


def test_assertions_fail_with_the_place(auto):
    with pytest.raises(AssertionError, match="column 3: the text ends too early"):
        assert_accepts(auto, Constraint(regex="abc"), "ab")
    with pytest.raises(AssertionError, match="accepts"):
        assert_rejects(auto, Constraint(regex="abc"), "abc")


def test_a_lone_surrogate_is_refused(auto):
    refusal = assert_rejects(auto, Constraint(regex=".*"), "a\ud800")
    assert refusal.offset == 1
    assert b"surrogate" in str(refusal).encode()
