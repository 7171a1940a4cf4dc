"""Seeded schemas and values over a small universe, so that values often sit on a schema's edges."""

KEYS = ["a", "b", "ab"]
STRINGS = ["", "a", "b", "ab", "ba", "abc", "a\n", "é", '"', "12"]
NUMBERS = [-11, -2, -1, 0, 1, 2, 3, 4, 6, 10, 12, 21, -0.5, 0.25, 1.5, 2.75]
PATTERNS = ["^a", "b$", "^[ab]+$", "a|c", r"\d", "^.$", "^(?!ab)", "^$"]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]


def random_value(rng, depth=2):
    kind = rng.randrange(7 if depth else 4)
    if kind < 4:
        return rng.choice([[None, True, False], STRINGS, NUMBERS, NUMBERS][kind])
    if kind == 4:
        return [random_value(rng, depth - 1) for _ in range(rng.randrange(4))]
    return {key: random_value(rng, depth - 1) for key in [*KEYS, "z"] if rng.random() < 0.4}


def random_schema(rng, depth=2):
    if rng.random() < 0.08:
        return rng.random() < 0.7

    def child():
        return random_schema(rng, depth - 1)

    def children():
        return [child() for _ in range(rng.randint(1, 3))]

    def keys():
        return rng.sample(KEYS, rng.randint(1, 2))

    makers = {
        "type": lambda: rng.sample(TYPES, rng.randint(1, 3)),
        "enum": lambda: [random_value(rng, 1) for _ in range(rng.randint(1, 5))],
        "const": lambda: random_value(rng, 1),
        "pattern": lambda: rng.choice(PATTERNS),
        "multipleOf": lambda: rng.choice([2, 3, 0.5, 0.25, 10, 11]),
        "uniqueItems": lambda: True,
        "required": keys,
        "dependentRequired": lambda: {rng.choice(KEYS): keys()},
    }
    for name in ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"):
        makers[name] = lambda: rng.choice(NUMBERS)
    for name in ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"):
        makers[name] = lambda: rng.randrange(4)
    names = rng.sample(list(makers), rng.randint(0 if depth else 1, 2))
    if depth:
        nested = {
            **dict.fromkeys(
                ["not", "items", "contains", "additionalProperties", "propertyNames", "if"], child
            ),
            **dict.fromkeys(["unevaluatedProperties", "unevaluatedItems"], child),
            **dict.fromkeys(["allOf", "anyOf", "oneOf", "prefixItems"], children),
            "properties": lambda: {key: child() for key in keys()},
            "patternProperties": lambda: {rng.choice(PATTERNS): child()},
            "dependentSchemas": lambda: {rng.choice(KEYS): child()},
        }
        names += rng.sample([*nested, "properties", "oneOf", "not"], rng.randint(1, 3))
        names += ["then", "else"] * ("if" in names) + ["maxContains"] * (
            "contains" in names and rng.random() < 0.3
        )
        makers |= nested | {"then": child, "else": child, "maxContains": makers["maxItems"]}
    return {name: makers[name]() for name in names}


def realistic_schema(rng, depth=2):
    """The kind that people write: typed, and satisfiable."""
    leaves = [
        {"type": "string"},
        {"type": ["string", "null"], "maxLength": rng.choice([3, 12])},
        {"type": "string", "pattern": "^[a-f]{2,5}-\\d+$"},
        {"type": "string", "format": "date"},
        {"type": "integer"},
        {"type": "number", "minimum": -5, "exclusiveMaximum": 70.5},
        {"type": "boolean"},
        {"enum": ["red", "rose", "é", 7, None]},
    ]
    kind = rng.randrange(5) if depth else 0
    if kind == 0:
        return rng.choice(leaves)
    parts = [realistic_schema(rng, depth - 1) for _ in range(rng.randint(1, 4))]
    if kind == 1:
        return {
            "type": "array",
            "items": parts[0],
            "minItems": rng.randrange(2),
            "maxItems": rng.choice([2, 9]),
        }
    if kind == 2:
        return {"anyOf": parts}
    properties = dict(zip(["id", "idea", "name", "tags"], parts, strict=False))
    required = [name for name in properties if rng.random() < 0.5]
    return {
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": kind == 3,
    }
