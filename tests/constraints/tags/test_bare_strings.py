"""In `qwen_xml`, a schema that allows only strings stands for raw text, as in a tag for Kimi K3."""

import pytest

from structured_output import Constraint
from tests.harness import accepts

UNIQUE = {"type": "array", "uniqueItems": True}


def tagged(schema, style):
    content = {"type": "json_schema", "json_schema": schema, "style": style}
    return {"type": "tag", "begin": "<a>", "content": content, "end": "</a>"}


@pytest.mark.parametrize("has_final_check", [False, True])
@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "string"}, 'a "raw"\ntext', "a</parameter>"),
        ({"enum": ["red", "blue"]}, "blue", '"blue"'),
        ({"type": "string", "pattern": "^[a-z]+$", "maxLength": 3}, "abc", "abcd"),
    ],
)
def test_a_string_is_written_with_no_element_and_no_quotes(auto, schema, good, bad, has_final_check):
    elements = [tagged(schema, "qwen_xml"), tagged(UNIQUE if has_final_check else {}, "json")]
    tag = {"type": "structural_tag", "format": {"type": "sequence", "elements": elements}}
    constraint = Constraint(structural_tag=tag)
    assert accepts(auto, constraint, f"<a>{good}</a><a>[1, 2]</a>")
    assert not accepts(auto, constraint, f"<a>{bad}</a><a>[1, 2]</a>")
    assert accepts(auto, constraint, f"<a>{good}</a><a>[1, 1]</a>") != has_final_check
