"""The same requests through vLLM as it comes and through the plugin, from the front end to the masks."""

import json
import random
import re
from inspect import unwrap

import jsonschema
import pytest

pytest.importorskip("vllm")

from vllm.exceptions import VLLMValidationError
from vllm.sampling_params import SamplingParams, StructuredOutputsParams
from vllm.tokenizers import cached_tokenizer_from_config
from vllm.v1.structured_output import StructuredOutputManager as StockManager

from tests.harness import ROOT
from tests.integrations.stock import cases
from tests.integrations.stock.cases import CODE, EVEN, NUMBER, TEXT, Case, draft, grammar, obj, regex, schema
from tests.integrations.vllm.driving import admitted, writes
from tests.random_schemas import random_schema, random_value, realistic_schema

pytestmark = pytest.mark.usefixtures("plugin")

OTHER_KINDS = [
    Case("json_object", True, ['{"z":[1]}', "[1]"]),
    Case("choice", ["a.b", "", 'q"\n\\', "é"], ["a.b", "axb", "", 'q"\n\\', "é"]),
]
READ_AS_GUIDANCE_DOES = [
    schema(obj(a=EVEN), '{"a":2,"z":2}', '{"a":3}'),
    schema({"properties": {"a": EVEN}}, '"Hamlet"'),
    schema(CODE | {"maxLength": 20}, '"in the UK"', '"in the uk"'),
    schema(obj(a=obj() | {"minProperties": 1}), '{"a":{"z":1}}', '{"a":{}}'),
    schema(obj(a=NUMBER | {"maximum": 1e30}), '{"a":1,"z":1}'),
    schema(obj(a={"type": "array", "prefixItems": [TEXT], "minItems": 2}), '{"a":["",1],"z":1}'),
    schema(TEXT | {"pattern": "(?i)uk"}, '"in the UK"'),
    schema(draft(7) | {"$ref": "#/$defs/a", "$defs": {"a": NUMBER}} | EVEN, "1", "2"),
    regex(r"(?i)\w\d\s", "a1 ", "é٣\u3000", "-1 "),
    regex(r"(?i)[\W\d][^\S\n]\D", "- a", "é a", "٣\x85a", "- ٣"),
    regex("(?i)a.[.]", "a\n.", "a\r.", "axx"),
    regex("(?is)a.b", "a\nb"),
]
LEFT_TO_GUIDANCE = [
    regex("(?i)[a-z&&[^b]]", "a", "b", "a]"),
    regex("(?i)[a[bc]]", "b", "a]"),
    regex("(?i)a{ 1, 2 }", "aa", "aaa"),
    regex("(?U)a+", "aa", ""),
]

REFUSES = None
# A row of the docs' table, and requests with one text. Stock vLLM takes that text or not, or it REFUSES.
DIFFERENCES = {
    "A constraint that vLLM refuses": [
        (schema({"type": "array", "uniqueItems": True}, "[1,2]"), REFUSES),
        (regex(r"(?:(?!end).)*\b", "a\nb"), REFUSES),
    ],
    "A keyword that vLLM's backend ignores": [
        (schema({"enum": ["a", "b"], "not": {"const": "a"}}, '"a"'), True),
        (schema(obj(["a", "b"], a=NUMBER), '{"a":1}'), True),
        (schema({"minimum": 3}, "1"), True),
        (schema(obj(a=NUMBER) | {"anyOf": [{"required": ["a"]}]}, '{"a":1,"z":1}'), True),
        (schema(TEXT | {"format": "date"}, '"2025-02-30"'), True),
        (schema({"oneOf": [NUMBER | {"maximum": 5}, NUMBER | {"minimum": 3}]}, "4"), True),
        (schema({"name": "count", "schema": NUMBER}, '"many"'), True),
    ],
    "Valid JSON that vLLM's backend bans": [
        (schema(obj(a=NUMBER, b=NUMBER), '{"b":1,"a":2}'), False),
        (schema(TEXT | {"maxLength": 5}, r'"a\nb"'), False),
        (schema(TEXT | {"nullable": True}, "null"), False),
    ],
    "A `pattern` with one anchor": [(schema(TEXT | {"pattern": "^SKU-"}, '"SKU-12"'), False)],
    "Whitespace and digits": [
        (schema({"type": "array"}, f"[{' ' * 65}1]"), True),
        (schema(NUMBER, "1" * 201), True),
        (schema({"type": "number"}, "1e400"), True),
    ],
    "A leap second, the year 0, a lone surrogate": [
        (schema(TEXT | {"format": "time"}, '"23:59:60Z"'), True),
        (schema(TEXT | {"format": "date"}, '"0000-01-01"'), True),
        (schema(TEXT, r'"\ud800"'), True),
    ],
    "`x-guidance`": [
        (schema(obj(a=EVEN) | {"x-guidance": {"whitespace_flexible": False}}, '{"a": 2}'), False),
    ],
    "Regex syntax that xgrammar misreads": [
        (regex("[[:alpha:]]", "a"), False),
        (regex(r"\Aa\z", "a"), False),
    ],
    "Plain Lark": [
        (grammar('start: W W\nW: /[a-z]+/\n%ignore " "', "ab"), True),
        (grammar(r"start: /\w/", "é"), False),
        (grammar("start: /a.*?b/", "abb"), True),
    ],
}


class Side:
    def __init__(self, manager, config, validate):
        self.manager, self._config, self._validate = manager, config, validate
        self._tokenizer = cached_tokenizer_from_config(config.model_config)

    def verdicts(self, case):
        """Whether each text can be written to its end. None if the request is refused."""
        tokenizer, config = self._tokenizer, self._config
        params = SamplingParams(structured_outputs=StructuredOutputsParams(**{case.kind: case.source}))
        try:
            self._validate(params, config.model_config, config.structured_outputs_config, tokenizer)
        except VLLMValidationError:
            return REFUSES
        verdicts = []
        for text in case.texts or [""]:
            request = admitted(self.manager, tokenizer, [1], params.structured_outputs)
            if isinstance(request.structured_output_request.grammar, Exception):
                return REFUSES
            verdicts.append(writes(self.manager, request, [*tokenizer.encode(text), tokenizer.eos_token_id]))
        return verdicts


class StockManagers:
    """Gives a request the manager of its backend. One of vLLM 0.34 keeps to the first that it meets."""

    def __init__(self, build):
        self._build, self._managers = build, {}

    def grammar_init(self, request):
        backend = request.sampling_params.structured_outputs._backend
        self._latest = self._managers[backend] = self._managers.get(backend) or self._build()
        self._latest.grammar_init(request)

    def __getattr__(self, name):
        return getattr(self._latest, name)


@pytest.fixture
def sides(build, bytewise):
    def sides(**options):
        config = build(StockManager, model=bytewise, **options).vllm_config
        stock = StockManagers(lambda: build(StockManager, model=bytewise, **options))
        validate = SamplingParams._validate_structured_outputs
        return Side(build(model=bytewise, **options), config, validate), Side(stock, config, unwrap(validate))

    return sides


def differing(ours, stock, requests):
    pairs = {repr(case): (ours.verdicts(case), stock.verdicts(case)) for case in requests}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1] or pair[1] is REFUSES}


@pytest.mark.parametrize(
    ("backend", "requests"),
    [
        ("auto", [*cases.READ_AS_XGRAMMAR_DOES, *READ_AS_GUIDANCE_DOES, *OTHER_KINDS]),
        ("xgrammar", [*cases.READ_AS_XGRAMMAR_DOES, *OTHER_KINDS]),
        (
            "guidance",
            [
                *READ_AS_GUIDANCE_DOES,
                *OTHER_KINDS,
                schema(CODE, '"in the UK"'),
                cases.short_tag(obj(a=CODE), 'f({"a":"the UK","z":1})'),
                regex(r"\w.", "é\r", "a\n"),
            ],
        ),
        (
            "outlines",
            [schema(obj(a=CODE), '{"a":"UK"}', '{"a":"the UK"}', '{"z":1}'), regex(r"\w.", "é.", "a\n")],
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_this_library_reads_a_request_as_vllms_backend_does(sides, backend, requests):
    ours, stock = sides(backend=backend)
    assert differing(ours, stock, requests) == {}
    assert ours.manager.fallback.served == 0


def test_what_only_vllms_backends_serve_is_left_to_them(sides):
    ours, stock = sides()
    requests = [*cases.LEFT_TO_XGRAMMAR, *LEFT_TO_GUIDANCE]
    assert differing(ours, stock, requests) == {}
    assert ours.manager.fallback.served == sum(len(case.texts) for case in requests)


def test_what_is_malformed_is_refused_by_both(sides):
    ours, stock = sides()
    assert {side.verdicts(case) for side in (ours, stock) for case in cases.REFUSED} == {REFUSES}


def test_the_flag_for_no_whitespace_leaves_xgrammars_tags_alone(sides):
    ours, stock = sides(backend="xgrammar", disable_any_whitespace=True)
    assert differing(ours, stock, cases.in_every_place(obj(a=NUMBER), '{"a":1}', '{"a": 1}')) == {}


def test_each_difference_is_real_and_is_in_the_docs(sides):
    ours, stock = sides()
    table = (ROOT / "docs/vllm.md").read_text().split("## Differences from vLLM")[1].split("\n## ")[0]
    assert DIFFERENCES.keys() <= set(re.findall(r"^\| (.*?) \|", table, re.MULTILINE))
    for examples in DIFFERENCES.values():
        for case, verdict in examples:
            assert stock.verdicts(case) == (REFUSES if verdict is REFUSES else [verdict]), case
            assert ours.verdicts(case) == [not verdict], case


def test_every_random_schema_that_vllm_serves_is_served(sides):
    ours, stock = sides()
    dice = random.Random(0)
    requests = [schema(value) for _ in range(100) if isinstance(value := random_schema(dice), dict)]
    served = [case for case in requests if stock.verdicts(case) is not REFUSES]
    assert [case for case in served if ours.verdicts(case) is REFUSES] == []
    assert len(served) > 50 and ours.manager.fallback.served > 0


def test_a_valid_value_that_vllm_can_write_can_be_written(sides):
    ours, stock = sides()
    dice, written = random.Random(0), 0
    for _ in range(150):
        value = realistic_schema(dice)
        fits = jsonschema.Draft202012Validator(value).is_valid
        valid = list(filter(fits, (random_value(dice) for _ in range(30))))
        case = schema(value, *(json.dumps(each, ensure_ascii=False) for each in valid[:4]))
        for text, theirs, mine in zip(case.texts, stock.verdicts(case), ours.verdicts(case), strict=False):
            assert mine or not theirs, (case.source, text)
            written += theirs
    assert written > 100
