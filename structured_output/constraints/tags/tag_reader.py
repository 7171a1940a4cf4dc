"""Reads a structural tag into rules."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from math import inf
from typing import Any, NamedTuple, NoReturn

from structured_output.constraints.grammars.comments import without_comments
from structured_output.constraints.grammars.dispatch import containing, in_free_text
from structured_output.constraints.grammars.gbnf import read_gbnf
from structured_output.constraints.grammars.inline_schemas import inline_schemas
from structured_output.constraints.grammars.lark_limits import check_lark
from structured_output.constraints.json_text import parse_json
from structured_output.constraints.regex.patterns import read_regex
from structured_output.constraints.schema.document import Document, Node, shorten
from structured_output.constraints.schema.style import Style
from structured_output.constraints.tags.arguments import Arguments
from structured_output.constraints.tags.free_text import free_of
from structured_output.constraints.tags.markup import GEMMA, MARKUPS, spelled_out
from structured_output.constraints.wrappers import unwrapped
from structured_output.errors import StructuredOutputError
from structured_output.language.rules import Rule, Symbol, choice, loop, sequence
from structured_output.language.terms import ANY_CHAR, ANYTHING, BLANK, Term, alt, both, literal, repeat
from structured_output.limits import Limits
from structured_output.tokens.lexicon import Lexicon

Format = dict[str, Any]

_LOOPS: dict[str, tuple[int, float]] = {"optional": (0, 1), "star": (0, inf), "plus": (1, inf)}
_REQUIRED = object()


class SchemaPart(NamedTuple):
    schema: Any
    pointer: str
    max_whitespace: int | None = None
    style: str = "json"
    excludes: tuple[str, ...] = ()
    any_order: bool = False

    def root(self, limits: Limits) -> Node:
        raw = self.schema
        parsed = parse_json(raw, f"schema at {self.pointer}", limits) if isinstance(raw, str) else raw
        return Document(unwrapped(parsed), self.pointer).root

    def within(self, style: Style) -> Style:
        """The constraint's `style`, with this part's own options."""
        if self.max_whitespace is not None:
            style = style._replace(max_whitespace=min(style.max_whitespace, self.max_whitespace))
        return style._replace(key_order="any") if self.any_order else style


SchemaReader = Callable[[SchemaPart], Symbol | Arguments]


class TagReader:
    """Formats that rules cannot express set `is_native`: then xgrammar must read the tag itself.

    It does so with the `parts` replaced by our rules, and `symbol` is only an outline of the text.
    `is_loose` says that the outline holds texts which the tag does not.
    """

    def __init__(self, tag: Any, read_schema: SchemaReader, vocabulary: Lexicon, limits: Limits) -> None:
        self._read_schema = read_schema
        self._vocabulary = vocabulary
        self._limits = limits
        self.is_native = self.is_loose = False
        self.inline_schemas: list[Any] = []
        self.parts: list[tuple[Format, Symbol]] = []
        self.literals: list[str] = []
        self._arguments: dict[Symbol, Arguments] = {}
        self._calls: dict[tuple[str | Symbol, ...], Rule] = {}
        if isinstance(tag, dict) and "structures" in tag:
            self.symbol = self._legacy(tag)
        else:
            self.symbol = self._format(_field(tag, "", "format", dict), "/format", ())

    def _legacy(self, tag: Format) -> Symbol:
        tags = []
        for index, structure in enumerate(_field(tag, "", "structures", list)):
            at = f"/structures/{index}"
            schema = _field(structure, at, "schema", dict, bool, str)
            begin, end = (self._text(_field(structure, at, name, str), at) for name in ("begin", "end"))
            tags.append((begin, sequence([self._schema(SchemaPart(schema, f"{at}/schema")), literal(end)])))
        return in_free_text(_by_trigger(self._texts(tag, "", "triggers"), tags, ""), (), once=False)

    def _format(self, node: Any, at: str, ends: tuple[str, ...]) -> Symbol:
        """`ends` close the enclosing tag, so free text must not hold them."""
        match kind := _field(node, at, "type", str):
            case "const_string":
                return literal(self._text(_field(node, at, "value", str), at))
            case "token":
                return literal(self._token(node.get("token"), at))
            case "json_schema" | "qwen_xml_parameter" | "regex" | "grammar":
                return self._part(node, at)
            case "any_text" | "any_tokens" | "exclude_token":
                if kind != "any_text":
                    self.is_native = self.is_loose = True
                elif node.get("max_tokens") is not None:
                    # Where the count ends inside a character, xgrammar goes past it and prints a warning.
                    _fail(f"{at}/max_tokens", "cannot be enforced on any_text; use max_chars or any_tokens")
                most = _field(node, at, "max_chars", int, default=inf)
                self._limits.check(
                    "max_repeat", 0 if most == inf else most, f"the count at {shorten(at)}/max_chars"
                )
                text = free_of(containing(self._excluded(node, at, ends)), is_limited=most < inf)
                return both([repeat(ANY_CHAR, 0, most), text])
            case "sequence" | "or":
                elements = enumerate(_field(node, at, "elements", list))
                symbols = [self._format(element, f"{at}/elements/{i}", ends) for i, element in elements]
                return sequence(symbols) if kind == "sequence" else choice(symbols)
            case "optional" | "star" | "plus" | "repeat":
                body = self._format(node.get("content"), f"{at}/content", ends)
                return loop(body, *(_LOOPS.get(kind) or self._counts(node, at)))
            case "tag":
                return _whole([self._tag(node, at)])
            case "tags_with_separator":
                one = _whole(self._tags(node, at))
                more = sequence([literal(self._text(_field(node, at, "separator", str), at)), one])
                several = one if node.get("stop_after_first") else sequence([one, loop(more)])
                return several if node.get("at_least_one") else loop(several, 0, 1)
            case "triggered_tags" | "token_triggered_tags":
                return self._triggered(node, at, ends)
            case "dispatch" | "token_dispatch":
                return self._dispatch(node, at, ends)
        _fail(at, f"unknown format type {shorten(kind)!r}")

    def _part(self, node: Format, at: str) -> Symbol:
        symbol: Symbol
        if node["type"] == "regex":
            pattern = _field(node, at, "pattern", str)
            self.literals.append(re.sub(r"\\(\W)", r"\1", pattern))  # A special token's marks come escaped.
            symbol = read_regex(pattern, self._limits)
        elif node["type"] == "grammar":
            source = _field(node, at, "grammar", str)
            is_lark = node.get("syntax") == "lark"
            self.literals.append(without_comments(source, is_lark=is_lark))
            if is_lark:
                check_lark(source, self._limits)
                self.inline_schemas += inline_schemas(source, self._limits)
                self.is_native = self.is_loose = True
                return ANYTHING
            symbol = read_gbnf(source, self._limits)
        else:
            symbol = self._schema(self._schema_part(node, at))
        self.parts.append((node, symbol))
        return symbol

    def _schema_part(self, node: Format, at: str) -> SchemaPart:
        style = (
            _field(node, at, "style", str, default="json") if node["type"] == "json_schema" else "qwen_xml"
        )
        if style not in ("json", GEMMA, *MARKUPS):
            _fail(f"{at}/style", f"unknown style {shorten(style)!r}")
        excludes = self._excluded(node, at, ())
        self.literals += spelled_out(style)
        cap = _field(node, at, "max_whitespace_cnt", int, default=-1)
        schema = _field(node, at, "json_schema", dict, bool)
        any_order = _field(node, at, "any_order", bool, default=False)
        return SchemaPart(schema, f"{at}/json_schema", cap if cap >= 0 else None, style, excludes, any_order)

    def _schema(self, part: SchemaPart) -> Symbol:
        read = self._read_schema(part)
        if not isinstance(read, Arguments):
            return read
        symbol = Rule([(read.body, read.space)])
        self._arguments[symbol] = read
        return symbol

    def _tag(self, node: Any, at: str) -> tuple[str, Symbol]:
        """A tag's opening text, and all that follows it."""
        begin = self._text(_field(node, at, "begin", str, dict), at)
        end = _field(node, at, "end", str, dict, list)
        ends = tuple(self._text(text, at) for text in (end if isinstance(end, list) else [end]))
        content = self._format(node.get("content"), f"{at}/content", ends)
        return begin, self._closed(begin, content, alt(map(literal, ends)))

    def _closed(self, begin: str, content: Symbol, end: Term) -> Symbol:
        """`content` and then `end`, which becomes part of any arguments that come just before it."""
        symbols: tuple[Symbol, ...] = (content,)
        if isinstance(content, Rule) and len(content.options) == 1 and content not in self._arguments:
            symbols = content.options[0] or (BLANK,)
        *before, last = symbols
        if last not in self._arguments:
            return sequence([content, end])
        call = self._arguments[last].ending_in(end)
        if (twin := self._calls.setdefault((begin, *before), call)) is not call:
            # Two that start together may be read side by side, and then their terms compete.
            twin.has_distinct_terms = call.has_distinct_terms = False
        return sequence([*before, call])

    def _tags(self, node: Format, at: str) -> list[tuple[str, Symbol]]:
        return [self._tag(tag, f"{at}/tags/{i}") for i, tag in enumerate(_field(node, at, "tags", list))]

    def _triggered(self, node: Format, at: str, ends: tuple[str, ...]) -> Symbol:
        if node["type"] == "triggered_tags":
            triggers = self._texts(node, at, "triggers")
        else:
            self.is_loose = True
            triggers = [self._token(token, at) for token in _field(node, at, "trigger_tokens", list)]
        tags = self._tags(node, at)
        once = bool(node.get("stop_after_first"))
        text = in_free_text(_by_trigger(triggers, tags, at), self._excluded(node, at, ends), once=once)
        if not node.get("at_least_one"):
            return text
        return _whole(tags) if once else sequence([_whole(tags), text])

    def _dispatch(self, node: Format, at: str, ends: tuple[str, ...]) -> Symbol:
        self.is_loose |= node["type"] == "token_dispatch"
        rests = {}
        for index, rule in enumerate(_field(node, at, "rules", list)):
            if not isinstance(rule, list) or len(rule) != 2:
                _fail(f"{at}/rules/{index}", "must be a trigger and a format")
            trigger = (self._text if node["type"] == "dispatch" else self._token)(rule[0], at)
            rests[trigger] = self._format(rule[1], f"{at}/rules/{index}/1", ())
        return in_free_text(rests, self._excluded(node, at, ends), once=not node.get("loop", True))

    def _counts(self, node: Format, at: str) -> tuple[int, float]:
        low, high = _field(node, at, "min", int), _field(node, at, "max", int)
        if low < 0 or (high != -1 and high < low):
            _fail(at, "min must be from 0 to max")
        self._limits.check("max_repeat", max(low, high), f"the count at {shorten(at)}")
        return low, inf if high == -1 else high

    def _excluded(self, node: Format, at: str, ends: tuple[str, ...]) -> tuple[str, ...]:
        texts = _field(node, at, "excludes", list, default=[])
        if not all(isinstance(text, str) for text in texts):
            _fail(f"{at}/excludes", "must hold strings")
        return tuple(text for text in (*texts, *ends) if text)

    def _texts(self, node: Format, at: str, name: str) -> list[str]:
        return [self._text(text, f"{at}/{name}") for text in _field(node, at, name, list)]

    def _text(self, value: Any, at: str) -> str:
        if isinstance(value, dict):
            return self._token(value.get("token"), at)
        if not isinstance(value, str):
            _fail(at, "expected a string")
        self.literals.append(value)
        return value

    def _token(self, token: Any, at: str) -> str:
        self.is_native = True
        found = self._vocabulary.lookup.id_of(token) if isinstance(token, str) else token
        if type(found) is not int or not 0 <= found < self._vocabulary.size:
            _fail(at, f"{shorten(repr(token))} is not a token of this vocabulary")
        return self._text(self._vocabulary.lookup.bytes_of(found).decode(errors="replace"), at)


def _fail(at: str, problem: str) -> NoReturn:
    raise StructuredOutputError(f"invalid structural tag at {shorten(at) or 'the root'}: {problem}")


def _field(node: Any, at: str, name: str, *types: type, default: Any = _REQUIRED) -> Any:
    if not isinstance(node, dict):
        _fail(at, "expected an object")
    value = node.get(name)
    if value is None and default is not _REQUIRED:
        return default
    if type(value) not in types:
        _fail(f"{at}/{name}", "is missing" if value is None else f"cannot be a {type(value).__name__}")
    return value


def _whole(tags: Iterable[tuple[str, Symbol]]) -> Symbol:
    return choice(sequence([literal(begin), rest]) for begin, rest in tags)


def _by_trigger(triggers: list[str], tags: list[tuple[str, Symbol]], at: str) -> dict[str, Symbol]:
    """For each trigger, what may follow it."""
    if not triggers or not tags:
        _fail(at, "it needs at least one trigger and one tag")
    for begin, _ in tags:
        if sum(map(begin.startswith, set(triggers))) != 1:
            _fail(at, f"exactly one trigger must start {shorten(begin)!r}")
    return {
        trigger: _whole((begin[len(trigger) :], rest) for begin, rest in tags if begin.startswith(trigger))
        for trigger in triggers
    }
