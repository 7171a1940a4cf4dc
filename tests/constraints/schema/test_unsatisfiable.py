import pytest

from tests.harness import PERSON, start

OBJECT = {"type": "object"}


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        (
            {**PERSON, "required": ["nmae"]},
            'the key "nmae" is required, but it is not declared, and /additionalProperties allows no other '
            'key; did you mean "name"?',
        ),
        ({"allOf": [PERSON, {"properties": {"a": {}}, "required": ["a"]}]}, "declared outside the subschema"),
        ({**OBJECT, "required": ["ab"], "propertyNames": {"maxLength": 1}}, "/propertyNames does not allow"),
        ({**OBJECT, "required": ["a"], "properties": {"a": False}}, "its schema is false"),
        ({**OBJECT, "required": ["a"], "properties": {"a": {"$ref": "#"}}}, "another of itself"),
        (
            {"type": "array", "minItems": 1, "items": {"type": "integer", "minimum": 3, "maximum": 2}},
            'at /items: type "integer", minimum 3 and maximum 2 cannot hold together',
        ),
        (
            {"type": "string", "maxLength": 9, "enum": [1]},
            ': type "string" and enum [1] cannot hold together',
        ),
        ({"enum": []}, "enum [] allows nothing"),
    ],
)
def test_the_error_names_the_cause(auto, schema, cause):
    error = start(auto, schema).error
    assert cause in str(error)
