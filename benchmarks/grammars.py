"""The cost of masks on recursive grammars, in GBNF and in Lark, with llguidance's beside that of `auto`."""

from __future__ import annotations

import re
import time
from statistics import mean
from string import ascii_lowercase
from typing import Any

from llguidance.gbnf_to_lark import gbnf_to_lark

from benchmarks.common import freeze_heap, parser, print_table, started
from benchmarks.vocabularies import tekken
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
# Rules cannot count spaces, so each of four levels of indentation has a terminal of its own.
LARK_PYTHON = r"""
start: (statement{NL0, block1} NL0)+
block1: (NL1 statement{NL1, block2})+
block2: (NL2 statement{NL2, block3})+
block3: (NL3 simple)+
statement{nl, block}: simple
    | "def" NAME "(" [NAME ["=" expr] ("," NAME ["=" expr])*] ")" ":" block
    | "if" expr ":" block (nl "elif" expr ":" block)* [nl "else" ":" block]
    | ("while" | "for" NAME ("," NAME)* "in") expr ":" block
simple: "return" [exprs] | "pass" | "break" | "import" NAME | exprs [("=" | "+=" | "-=") exprs]
exprs: expr ("," expr)*
?expr: either ["if" either "else" expr]
?either: test (("and" | "or") test)*
?test: "not" test | sum (("<" | ">" | "==" | "!=" | "<=" | ">=" | "not"? "in" | "is" "not"?) sum)*
?sum: product (("+" | "-") product)*
?product: "-"? value (("*" | "/" | "%") value)*
?value: NAME | NUMBER | STRING | "(" exprs ")" | "[" [exprs] "]" | "{" [expr ":" expr] "}"
    | value "." NAME | value "(" [exprs] ")" | value "[" expr "]"
NAME: /[^\W\d]\w*/
STRING: /"(\\.|[^"\\\n])*"/
NL0: /\n+(?! )/
NL1: /\n+ {4}(?! )/
NL2: /\n+ {8}(?! )/
NL3: /\n+ {12}(?! )/
%import common (NUMBER, SH_COMMENT)
%ignore " "
%ignore SH_COMMENT
"""
LARK_AMBIGUOUS = r"""
start: e
e: e ("+" | "-" | "*" | "/" | "**" | "mod") e | "-" e | "(" e ")" | NAME "(" e ("," e)* ")" | NAME | NUMBER
%import common.NUMBER
%import common.CNAME -> NAME
%ignore " "
"""
# Each letter goes on the stack, so no two tokens lead to the same state.
PALINDROME = "root ::= " + "".join(f'"{letter}" root "{letter}" | ' for letter in ascii_lowercase) + "[a-z]?"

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
SCRIPT = """def count_words(lines, least=2):
    counts = {}  # From each word to the number of its uses.
    for line in lines:
        if line and not line.startswith("# not a word"):
            counts[line.strip()] += len(line) * 1.5 if line in counts else least
        else:
            pass

    return [counts, sum(counts.values())]
print(count_words(open("notes.txt")))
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
    "palindrome": (PALINDROME, "amanaplanacanalpanama"),
    "SQL, Lark": (LARK_SQL, f"-- Who spends the most?\n{QUERY}"),
    "JSON, Lark": (
        LARK_JSON,
        '{"name": "Ada \\"the first\\" Lovelace", "born": 1815, "notes": [[true, -2.5e3], {}]}',
    ),
    "free text, then arithmetic, Lark": (
        LARK_THOUGHT,
        "<think>Is a < b here?\nThe total is the price times the count.</think>(price * count) + 12",
    ),
    "Python-like, indented, Lark": (LARK_PYTHON, SCRIPT),
    "ambiguous arithmetic, Lark": (LARK_AMBIGUOUS, f"{FORMULA} + a * b - c / d + 1 - 2 * rate + -x ** 3 - y"),
}


def mask_times(manager: StructuredOutputManager, grammar: str, text: str) -> tuple[float, list[float]]:
    """The milliseconds until the request is ready, and those of CPU for each mask of `text`."""
    began = time.perf_counter()
    request = started(manager, Constraint(grammar=grammar))
    compile_time, times = time.perf_counter() - began, []
    for token in manager.tokenizer.encode(text, add_special_tokens=False):
        began = time.process_time()
        manager.masks([request])
        times.append(1000 * (time.process_time() - began))
        request.append_output_token_ids(token)
        if not manager.advance(request):
            raise RuntimeError(f"{request.error}, after {len(times)} masks")
    return 1000 * compile_time, times


def figures(tokenizer: Any, backend: str, grammar: str, text: str) -> list[str]:
    """From a new manager, so that no earlier grammar has filled its caches."""
    with StructuredOutputManager(tokenizer, backend=backend) as manager:
        mask_times(manager, 'root ::= "a"', "a")  # Loads the engine and its table of tokens.
        freeze_heap()
        try:
            compile_time, first = mask_times(manager, grammar, text)
            _, second = mask_times(manager, grammar, text)
        except RuntimeError as error:
            return [str(error), "", "", ""]
    return [f"{compile_time:.0f}", f"{mean(first):.2f}", f"{max(first):.1f}", f"{mean(second):.3f}"]


def in_dialect(grammar: str) -> str:
    """A grammar that this library hands to llguidance unread, so that its greedy lexer decides."""
    if "::=" in grammar:
        return gbnf_to_lark(re.sub(r"\n +", " ", grammar))  # It wants each rule on one line.
    return "%llguidance {}\n" + grammar


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--only", default="", help="the grammars whose names hold this text")
    arguments, tokenizer = options.parse_args(), tekken()
    columns = "compile", "mean mask", "dearest mask", "mean in a second request"
    sides = "auto", "guidance", "llguidance's own reading"
    header = ["Grammar", *(f"{side}: {column}" for side in sides for column in columns)]
    rows = [
        [
            name,
            *figures(tokenizer, "auto", grammar, text),
            *figures(tokenizer, "guidance", grammar, text),
            *figures(tokenizer, "guidance", in_dialect(grammar), text),
        ]
        for name, (grammar, text) in CASES.items()
        if arguments.only in name
    ]
    print_table("Tekken, 131k tokens, from empty caches (ms of CPU)", header, rows)


if __name__ == "__main__":
    main()
