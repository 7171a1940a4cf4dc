"""Calls in Python's syntax. test_vllm_parsers.py gives the same forms to vLLM."""

import ast
import json
import random
from types import SimpleNamespace

import pytest

from structured_output import Constraint
from structured_output.testing import assert_accepts, assert_rejects, random_outputs
from tests.constraints.tools.python_forms import ALL, FORMS, NUMBERS, STRINGS, TEXT, reply_with, tools_for
from tests.constraints.tools.samples import TOOLS, function, random_replies
from tests.constraints.tools.test_kinds_of_tools import custom
from tests.constraints.tools.test_replies import assert_invalid, calls_in
from tests.constraints.tools.test_streams import assert_stream_equals_parse
from tests.harness import EOS, accepts, start


def taking(schema, family):
    return Constraint.from_tools([function("f", v=schema)], "required", model_family=family)


@pytest.mark.parametrize("family", ALL)
@pytest.mark.parametrize(("properties", "call", "arguments", "families"), FORMS, ids=range(len(FORMS)))
def test_a_form_streams_as_it_parses_in_the_families_that_read_it(
    marked, family, properties, call, arguments, families
):
    constraint = Constraint.from_tools(tools_for(properties, call), "required", model_family=family)
    text = reply_with(family, call)
    if family not in families:
        assert_rejects(marked, constraint, text)
        return
    [parsed] = assert_stream_equals_parse(marked, constraint, text, random.Random(0)).calls
    assert json.dumps(parsed.arguments) == json.dumps(arguments)
    for end in range(len(text)):
        assert constraint.parse(text[:end], partial=True).calls in ([], [parsed])


@pytest.mark.parametrize(("written", "value", "families"), STRINGS, ids=range(len(STRINGS)))
def test_a_strings_limits_see_its_value_and_not_its_spelling(marked, written, value, families):
    text, length = reply_with("lfm2", f"f(v={written})"), len(value)
    for schema, fits in [
        ({"minLength": length, "maxLength": length}, True),
        ({"minLength": length + 1}, False),
        ({"enum": [value, "other"]}, True),
        ({"not": {"const": value}}, False),
        ({"pattern": f"^[^~]{{{length}}}$"}, True),
    ]:
        assert accepts(marked, taking(TEXT | schema, "lfm2"), text) == fits, schema
    anything = Constraint.from_tools([custom("lark", "start: /.+/s?")], model_family="lfm2")
    assert_accepts(marked, anything, text.replace("v=", "input="))
    assert calls_in(anything, text.replace("v=", "input=")) == [("f", {"input": value})]


@pytest.mark.parametrize(
    ("limits", "good", "bad"),
    [
        ({"minItems": 2}, "(1, 2)", "(1,)"),
        ({"minItems": 1}, "[1,]", "()"),
        ({"maxItems": 1}, "(1,)", "(1, 2)"),
        ({"maxItems": 0}, "()", "(1,)"),
        ({"prefixItems": [{}, TEXT, {}], "minItems": 3}, "(1, 'a', 2, 3,)", "(1, 'a',)"),
    ],
)
def test_a_tuple_obeys_the_limits_of_an_array(marked, limits, good, bad):
    constraint = taking(NUMBERS | limits, "olmo3")
    assert_accepts(marked, constraint, reply_with("olmo3", f"f(v={good})"))
    assert_rejects(marked, constraint, reply_with("olmo3", f"f(v={bad})"))


@pytest.mark.parametrize(
    "inside",
    [
        *(
            "v='a' w=1",
            "v=1 2",
            "'a'",
            "v='a']",
            "v=(1)",
            "v=(1]",
            "v=[,]",
            "v=[1,,]",
            "v={,}",
            ",",
            "v=1,,",
            "v=,",
        ),
        *(r"v='\q'", r"v='\x1'", r"v='\U00110000'", 'v="""a""""', 'v="""a""'),
    ],
)
def test_malformed_python_is_refused_by_masks_and_parse(marked, inside):
    constraint = Constraint.from_tools([function("f", v={}, w={})], model_family="llama4_pythonic")
    assert_rejects(marked, constraint, f"[f({inside})]")
    assert_invalid(constraint, f"[f({inside})]")


@pytest.mark.parametrize("written", ["'a' 'b'", "'a''b'", "'a' \"b\"", "'a'\n'b'"])
def test_two_strings_that_python_would_join_are_not_one_with_apostrophes(marked, written):
    assert_rejects(marked, taking(TEXT, "lfm2"), reply_with("lfm2", f"f(v={written})"))


@pytest.mark.engines
def test_every_backend_takes_the_forms(manager):
    schema = {"properties": {"a": TEXT | {"maxLength": 9}, "b": NUMBERS}, "additionalProperties": TEXT}
    constraint = Constraint.from_tools(
        [{"name": "f", "parameters": schema}], model_family="lfm2", max_whitespace=2
    )
    text = reply_with("lfm2", "f(a='''it's\n''', b=(1,), größe='it's \\x1b',),")
    assert_accepts(manager, constraint, text)
    assert_rejects(manager, constraint, text.replace("(1,)", "(1)"))


class AsPython(ast.NodeTransformer):
    def visit_Name(self, node):
        return ast.Constant(json.loads(node.id))

    def visit_Tuple(self, node):
        return ast.List([self.visit(item) for item in node.elts])


def test_python_reads_random_calls_as_we_do(marked):
    tools = [*TOOLS, function("any", "a", a={"type": "object"})]
    constraint = Constraint.from_tools(tools, "required", model_family="llama4_pythonic", max_whitespace=2)
    drawn = random_replies(marked, constraint, "llama4_pythonic", 12, length=30)
    for text in (*drawn, *random_outputs(marked, constraint, 12, max_tokens=80, readable=False)):
        source = text[text.index("[") : text.rindex("]") + 1]
        tree = ast.parse(source, mode="eval")
        keys = [[key.value for key in each.keys] for each in ast.walk(tree) if isinstance(each, ast.Dict)]
        if any(len(set(each)) < len(each) for each in keys):
            assert_invalid(constraint, text, "repeats the key")
            continue
        assert calls_in(constraint, text) == [
            (
                call.func.id,
                {each.arg: ast.literal_eval(AsPython().visit(each.value)) for each in call.keywords},
            )
            for call in tree.body.elts
        ]


@pytest.mark.parametrize("family", ALL)
def test_whatever_string_the_masks_allow_ends_where_the_reader_ends_it(marked, family):
    rng, constraint, allowed = random.Random(0), taking({"type": "array", "items": TEXT}, family), 0
    for _ in range(400):
        quote = rng.choice(["'", '"', "'''", '"""'])
        inside = "".join(rng.choices(["'", '"', " ", "\n", ",", "]", "a", "\\\\", "\\'"], k=rng.randrange(4)))
        text = reply_with(family, f"f(v=[{quote}{inside}{quote}, 'end'])")
        tokens = [*marked.tokenizer.encode(text), EOS]
        if marked.validate_tokens(start(marked, constraint), tokens) == tokens:
            assert calls_in(constraint, text)[0][1]["v"][-1].endswith("end"), text
            allowed += 1
    assert allowed > 100


@pytest.mark.parametrize("value", ["{{ value }}", '"{{ value }}"', "{{ value | tojson }}"])
def test_a_pythonic_template_is_recognised_however_it_prints_values(value):
    template = (
        "Respond as [func_name1(params)]. {% for message in messages %}{{ message.content }}"
        "{% for call in message.tool_calls or [] %}[{{ call.function.name }}("
        "{% for key, value in call.function.arguments.items() %}{{ key }}=VALUE, {% endfor %}"
        ")]{% endfor %}{% endfor %}"
    )
    tokenizer = SimpleNamespace(chat_template=template.replace("VALUE", value), get_vocab=dict)
    found, named = (Constraint.from_tools(TOOLS, model_family=each) for each in (tokenizer, "pythonic"))
    assert found == named
