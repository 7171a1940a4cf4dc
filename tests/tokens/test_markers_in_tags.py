"""The markers that frame a call: a regex may spell one as a special token, and JSON may exclude one."""

import json

import pytest
from xgrammar import Grammar
from xgrammar.testing import _is_grammar_accept_string as xgrammar_accepts

from structured_output import Constraint, Status, StructuredOutputManager
from tests.harness import accepts, allowed, feed, start

VALUE = {"type": "json_schema", "json_schema": {"type": ["object", "string"]}, "excludes": ["</call>"]}
TAG = {"type": "structural_tag", "format": {"type": "tag", "begin": "", "content": VALUE, "end": "</call>"}}


@pytest.mark.parametrize(
    "value", ["a", "</call", "a</call>", {"k": ["</cal>", 1]}, {"k": [{"j": "</call>b"}]}, {"</call>": 1}]
)
def test_excludes_on_json_mean_what_they_do_to_xgrammar(manager, value):
    text = json.dumps(value) + "</call>"
    expected = xgrammar_accepts(Grammar.from_structural_tag(TAG), text)
    assert expected == (text.count("</call>") == 1)
    assert accepts(manager, Constraint(structural_tag=TAG), text) == expected


@pytest.mark.engines
def test_a_regex_format_may_spell_a_special_token(smollm, backend):
    [im_start], [repo_name] = smollm.encode("<|im_start|>"), smollm.encode("<repo_name>")
    tag = {"format": {"type": "regex", "pattern": r"(?:<\|im_start\|>|<)[a-z_>]+"}}
    with StructuredOutputManager(smollm, backend=backend) as manager:
        request = start(manager, Constraint(structural_tag=tag))
        assert allowed(manager, request) & {im_start, repo_name} == {im_start}
        assert feed(manager, request, "<|im_start|>tool<|im_end|>")
        assert manager.status(request) is Status.FINISHED


def test_a_token_format_names_a_token_by_its_text_as_in_xgrammar(auto, gpt2):
    tag = {"type": "structural_tag", "format": {"type": "token", "token": " the"}}
    assert allowed(auto, start(auto, Constraint(structural_tag=tag))) == set(gpt2.encode(" the"))
