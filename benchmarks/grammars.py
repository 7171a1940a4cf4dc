"""The cost of masks on recursive grammars, in GBNF and in Lark: what `auto`'s choice of backend rests on."""

from __future__ import annotations

import statistics
import time
from importlib.resources import files
from typing import Any

from benchmarks.common import gpt2, parser, print_table, started
from structured_output import Constraint, StructuredOutputManager

S_EXPRESSIONS = r"""
root   ::= item
item   ::= symbol | string | "'" item | "(" ws (item ws)* ")"
symbol ::= [a-zA-Z0-9+*/<>=?-]+
string ::= "\"" [^"]* "\""
ws     ::= [ \n]*
"""
ARITHMETIC = r"""
root    ::= sum
sum     ::= product (ws [+-] ws product)*
product ::= power ((ws [*/] ws | gap "mod" gap) power)*
power   ::= "-"? atom (ws "**" ws power)?
atom    ::= number | name | name "(" ws sum ("," ws sum)* ws ")" | "(" ws sum ws ")"
number  ::= [0-9]+ ("." [0-9]+)?
name    ::= [a-z_] [a-z0-9_]*
ws      ::= " "*
"""
SQL = r"""
root    ::= select ws ";"
select  ::= "SELECT" gap ("DISTINCT" gap)? column (ws "," ws column)* gap "FROM" gap source clauses
clauses ::= join* where? group? order?
column  ::= "*" | expr (gap "AS" gap name)?
source  ::= (name | "(" ws select ws ")") (gap name)?
join    ::= (gap ("LEFT" | "INNER"))? gap "JOIN" gap source gap "ON" gap expr
where   ::= gap "WHERE" gap expr
group   ::= gap "GROUP BY" gap expr (ws "," ws expr)*
order   ::= gap "ORDER BY" gap expr (gap ("ASC" | "DESC"))? (gap "LIMIT" gap [0-9]+)?
expr    ::= test (gap ("AND" | "OR") gap test)*
test    ::= ("NOT" gap)? sum ((ws ("=" | "<" | ">" | "<=" | ">=" | "<>") ws | gap ("LIKE" | "IN") gap) sum)?
sum     ::= value (ws [-+*/] ws value)*
value   ::= [0-9]+ | string | name ("." name)? | name "(" ws (expr | "*") ws ")"
          | "(" ws (expr | select) ws ")"
string  ::= "'" ([^'] | "''")* "'"
name    ::= [a-zA-Z_] [a-zA-Z0-9_]*
ws      ::= [ \n]*
"""
C_SUBSET = r"""
root      ::= (ws function)+ ws
function  ::= type ws name ws "(" ws (type ws name (ws "," ws type ws name)*)? ws ")" ws block
type      ::= ("int" | "float" | "char" | "void") (ws "*")*
block     ::= "{" (ws statement)* ws "}"
statement ::= block | comment | (type ws name (ws "=" ws expr)? | "return" ws expr | expr) ws ";"
            | "if" ws "(" ws expr ws ")" ws statement (ws "else" ws statement)?
            | "while" ws "(" ws expr ws ")" ws statement
comment   ::= "//" [^\n]* "\n" | "/*" ([^*] | "*"+ [^*/])* "*"+ "/"
expr      ::= unary (ws ([-+*/%<>=] | [<>=!+-] "=" | "&&" | "||") ws unary)*
unary     ::= [-!*&]* atom ("[" ws expr ws "]" | "(" ws (expr (ws "," ws expr)*)? ws ")" | "++")*
atom      ::= name | [0-9]+ ("." [0-9]+)? | "\"" ([^"\\\n] | "\\" .)* "\"" | "(" ws expr ws ")"
name      ::= [a-zA-Z_] [a-zA-Z0-9_]*
ws        ::= [ \t\n]*
"""
LARK_SQL = r"""
start: select ";"
select: "SELECT"i "DISTINCT"i? column ("," column)* "FROM"i source join* ["WHERE"i expr] [group] [order]
column: "*" | expr ["AS"i NAME]
source: (NAME | "(" select ")") NAME?
join: ["LEFT"i | "INNER"i] "JOIN"i source "ON"i expr
group: "GROUP"i "BY"i expr ("," expr)*
order: "ORDER"i "BY"i expr ["ASC"i | "DESC"i] ["LIMIT"i INT]
?expr: test | expr ("AND"i | "OR"i) test
?test: "NOT"i? sum [("=" | "<" | ">" | "<=" | ">=" | "<>" | "LIKE"i | "IN"i) sum]
?sum: value | sum ("+" | "-" | "*" | "/") value
?value: INT | /'.*?'/ | NAME ["." NAME] | NAME "(" (expr | "*") ")" | "(" (expr | select) ")"
%import common (INT, WS, SQL_COMMENT)
%import common.CNAME -> NAME
%ignore WS
%ignore SQL_COMMENT
"""
LARK_JSON = r"""
?start: value
?value: object | array | ESCAPED_STRING | SIGNED_NUMBER | "true" | "false" | "null"
array: "[" [value ("," value)*] "]"
object: "{" [pair ("," pair)*] "}"
pair: ESCAPED_STRING ":" value
%import common (ESCAPED_STRING, SIGNED_NUMBER, WS)
%ignore WS
"""
LARK_THOUGHT = r"""
start: "<think>" /(.|\n)+/ "</think>" sum
sum: atom (("+" | "-" | "*") atom)*
atom: /\d+/ | /\w+/ | "(" sum ")"
%ignore " "
"""

SPACED, UNSPACED = "gap ::= [ \\n]+", "gap ::= ws"
"""What stands beside a keyword. With no space needed, one may begin inside any name."""

FORMULA = "(price * (1 + tax_rate) - discount(total, 0.15)) ** -2 / (model mod 12 + sqrt(x1))"
QUERY = """SELECT c.name, COUNT(*) AS orders, SUM(o.total * 2) AS spent
FROM customers c LEFT JOIN (SELECT * FROM orders WHERE status <> 'on hold, ask the owner') o
ON o.customer = c.id
WHERE c.city LIKE 'San %' AND NOT (c.age < 18 OR c.id IN (SELECT id FROM banned))
GROUP BY c.name ORDER BY spent DESC LIMIT 10;"""
PROGRAM = r"""int count_words(char *text, int length) {
    // A word ends at the first space after it.
    int words = 0;
    while (length > 0 && text[length - 1] != 0) {
        /* Each space * ends one word. */
        if (is_space(text[length])) words += 1; else { interval = (length + 2) * 3.5; }
        length = length - 1;
    }
    printf("found %d words in the \"text\"\n", words);
    return words;
}
"""
CASES = {
    "S-expressions": (
        S_EXPRESSIONS,
        '(define (rectangle-area width height)\n  (if (< width 0) (error "the width is below zero" \'width)\n'
        "    (multiply width (max height (minimum-height)))))",
    ),
    "arithmetic": (ARITHMETIC + SPACED, FORMULA),
    "arithmetic, no space needed": (ARITHMETIC + UNSPACED, FORMULA),
    "SQL": (SQL + SPACED, QUERY),
    "SQL, no space needed": (SQL + UNSPACED, QUERY),
    "C subset": (C_SUBSET, PROGRAM),
    "SQL, Lark": (LARK_SQL, f"-- Who spends the most?\n{QUERY}"),
    "JSON, Lark": (
        LARK_JSON,
        '{"name": "Ada \\"the first\\" Lovelace", "born": 1815, "notes": [[true, -2.5e3], {}]}',
    ),
    "free text, then arithmetic, Lark": (
        LARK_THOUGHT,
        "<think>Is a < b here?\nThe total is the price times the count.</think>(price * count) + 12",
    ),
}


def mask_times(manager: StructuredOutputManager, grammar: str, text: str) -> tuple[str, float, list[float]]:
    """The backend, and the milliseconds of CPU for the compile and for each mask of `text`."""
    began = time.process_time()
    request = started(manager, Constraint(grammar=grammar))
    compile_time, times = time.process_time() - began, []
    for token in manager.tokenizer.encode(text, add_special_tokens=False):
        began = time.process_time()
        manager.masks([request])
        times.append(1000 * (time.process_time() - began))
        request.append_output_token_ids(token)
        if not manager.advance(request):
            raise RuntimeError(f"{request.error}, after {len(times)} masks")
    return str(request.backend), 1000 * compile_time, times


def report(title: str, tokenizer: Any, backend: str, **options: Any) -> None:
    rows = []
    with StructuredOutputManager(tokenizer, backend=backend, **options) as manager:
        mask_times(manager, "start: /\\w/", "a")  # Loads the engine.
        for name, (grammar, text) in CASES.items():
            try:
                chosen, compile_time, first = mask_times(manager, grammar, text)
                _, _, second = mask_times(manager, grammar, text)
            except RuntimeError as error:
                rows.append([name, backend, "", "", str(error), ""])
                continue
            figures = compile_time, statistics.median(first), max(first), max(second)
            rows.append([name, chosen, *(f"{figure:.1f}" for figure in figures)])
    header = ["Grammar", "Backend", "Compile", "Median mask", "Dearest mask", "Dearest in a second request"]
    print_table(f"{title}, backend={backend} (ms of CPU)", header, rows)


def tekken() -> Any:
    from transformers import MistralCommonBackend

    return MistralCommonBackend(str(files("mistral_common") / "data" / "tekken_240911.json"))


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--backend", default="auto", choices=["auto", "guidance", "xgrammar"])
    backend = arguments.parse_args().backend
    report("gpt2", gpt2(), backend)
    report("Tekken, 131k tokens", tekken(), backend)


if __name__ == "__main__":
    main()
