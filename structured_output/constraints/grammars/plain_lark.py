"""Gives plain Lark its one meaning, as rules.

A terminal may end wherever it matches, with two exceptions. Ignored text takes all that it can, as in `lark`.
And where spaces are ignored, a terminal does not end before a letter or digit with which it would still
match, since authors parse the output with a lexer that reads `aFROM` as one name.
"""

from __future__ import annotations

from structured_output.constraints.grammars.borders.splitting import split
from structured_output.constraints.grammars.borders.terminal import Regex, Terminal
from structured_output.constraints.grammars.endless import check_ends
from structured_output.constraints.grammars.lark_definitions import parse_lark
from structured_output.constraints.grammars.lark_regex import letters_and_digits
from structured_output.constraints.grammars.lark_rules import read_rules
from structured_output.constraints.grammars.lark_terminals import TerminalReader
from structured_output.constraints.regex.behind import Behind
from structured_output.constraints.regex.looks import reach_back
from structured_output.constraints.regex.patterns import TOO_MANY_KINDS
from structured_output.errors import StructuredOutputError
from structured_output.language.rules import Loop, Rule, Symbol, settle
from structured_output.language.search import TooLargeError
from structured_output.language.terms import ANY_CHAR, NOTHING
from structured_output.limits import Limits


def read_lark(source: str, limits: Limits) -> tuple[Rule, dict[Rule, str]]:
    """The settled root, and what the author calls its rules. Raises NotPlainError for other dialects."""
    grammar = parse_lark(source, limits)
    start, names, used = read_rules(grammar, limits)
    reader = TerminalReader(grammar.scope, limits)
    ignored = {Rule(): reader.read(tree) for tree in grammar.ignored}
    written = {Rule(): reader.read(tree) for tree in used}
    check_ends(start, names)
    for rule in names:
        _loop_left_recursion(rule)

    gap: tuple[Symbol, ...] = (Loop(Rule((piece,) for piece in ignored)),) if ignored else ()
    for place, terminal_rule in zip(used.values(), written, strict=True):
        place.options = [(*gap, terminal_rule)]
    root = Rule([(start, *gap)])
    terminals = _terminals(written, ignored)
    settle(root)

    root, origins = split(root, terminals, limits)
    if not root.options:
        raise StructuredOutputError(f"unsatisfiable grammar: no text fits it{_hint(terminals)}")
    settle(root)
    names |= {rule: regex.label for rule, regex in written.items() if regex.label.isidentifier()}
    return root, {rule: names[origin] for rule, origin in origins.items() if origin in names}


def _loop_left_recursion(rule: Rule) -> None:
    """`list: list "," item | item` becomes `item ("," item)*`, which may be regular."""
    laters = [option[1:] for option in rule.options if option[:1] == (rule,)]
    # As a loop, `e: e "+" e` would still be recursive, and a parser would have more ways to follow.
    if laters and not any(rule in later for later in laters):
        firsts = [option for option in rule.options if option[:1] != (rule,)]
        rule.options = [(Rule(firsts), Loop(Rule(laters)))]


def _terminals(written: dict[Rule, Regex], ignored: dict[Rule, Regex]) -> dict[Symbol, Terminal]:
    """Also gives each of the rules the texts that its terminal may have, so that they can be settled."""
    ignores_spaces = any(regex.alone and regex.alone.matches(" ") for regex in ignored.values())
    greed = letters_and_digits() if ignores_spaces else NOTHING
    regexes = written | ignored
    try:
        behind = Behind(each.syntax for each in regexes.values() if reach_back(each.syntax))
    except TooLargeError:
        raise StructuredOutputError(f"unsupported grammar: masks cannot enforce {TOO_MANY_KINDS}") from None
    terminals: dict[Symbol, Terminal] = {}
    for rule, regex in regexes.items():
        terminals[rule] = Terminal(regex, ANY_CHAR if rule in ignored else greed, behind)
        rule.options = [(terminals[rule].cover,)]
    return terminals


def _hint(terminals: dict[Symbol, Terminal]) -> str:
    if all(terminal.is_plain for terminal in terminals.values()):
        return ""
    return "; note that ^, $ and look-arounds see the whole output, not only their terminal"
