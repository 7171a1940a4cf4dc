"""The ways in which models write a call in Python, each with the families whose parser reads it."""

from structured_output.constraints.tools.known_formats import CALL_FORMATS

ALL = ("lfm2", "llama4_pythonic", "olmo3")
WITH_NEWLINES = ("lfm2", "llama4_pythonic")
LENIENT = ("lfm2",)

TEXT = {"type": "string"}
STRINGS = [
    (r"'\x1b[0m \x7F'", "\x1b[0m \x7f", ALL),
    ("'a\tb'", "a\tb", ALL),
    (r'''"it\'s \"so\"\n"''', 'it\'s "so"\n', ALL),
    ('"""say "hi" and ""bye"" now"""', 'say "hi" and ""bye"" now', ALL),
    ("'''it's'''", "it's", ALL),
    (r'"""a\""""', 'a"', ALL),
    ("''''''", "", ALL),
    ("''", "", ALL),
    ("'''cd src\n\tmake'''", "cd src\n\tmake", WITH_NEWLINES),
    ("'cd src\n\tmake'", "cd src\n\tmake", LENIENT),
    ("'it's'", "it's", LENIENT),
    ("'sed -n '1,9p' a.py'", "sed -n '1,9p' a.py", LENIENT),
    ("'echo 'hi''", "echo 'hi'", LENIENT),
]
NUMBERS = {"type": "array", "items": {"type": "integer"}}
VALUES = [
    *((TEXT, *each) for each in STRINGS),
    (TEXT, r"'\U0001F600 \u00e9 \xe9'", "😀 é é", ALL),
    (NUMBERS, "(640, 480)", [640, 480], ALL),
    (NUMBERS, "(1,)", [1], ALL),
    (NUMBERS, "()", [], ALL),
    (NUMBERS, "(1, 2, 3,)", [1, 2, 3], ALL),
    (NUMBERS, "[1, 2, ]", [1, 2], ALL),
    (NUMBERS, "[\n\t1,\n\t2,\n]", [1, 2], WITH_NEWLINES),
    ({"type": "object"}, "{'a': ((1, 'b'), [None]), 'c': {},}", {"a": [[1, "b"], [None]], "c": {}}, ALL),
    ({"type": "object"}, '{\n  "a": true\n}', {"a": True}, WITH_NEWLINES),
]
# The schema of each argument, the call, its arguments, and the families.
FORMS = [
    *(
        ({"v": schema}, f"f(v={written})", {"v": value}, families)
        for schema, written, value, families in VALUES
    ),
    ({"v": {}}, "f(v=1,)", {"v": 1}, ALL),
    ({"v": {}, "w": {}}, "f(v='a',\n  w=2,\n)", {"v": "a", "w": 2}, WITH_NEWLINES),
    ({"v": {}}, "f(\n  v=1\n)", {"v": 1}, LENIENT),
    ({"größe": {}, "名前": {}, "_x": {}}, "f(größe=3, 名前=4, _x=5)", {"größe": 3, "名前": 4, "_x": 5}, ALL),
    ({}, "größe()", {}, ALL),
]


def tools_for(properties, call):
    return [
        {
            "type": "function",
            "function": {"name": call.partition("(")[0], "parameters": {"properties": properties}},
        }
    ]


def reply_with(family, call):
    return CALL_FORMATS[family].section_start[0] + call + CALL_FORMATS[family].section_end[0]
