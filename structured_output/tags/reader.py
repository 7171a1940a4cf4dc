"""Reads a structural tag into rules."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from math import inf
from typing import Any, NoReturn

from structured_output.errors import StructuredOutputError
from structured_output.language.gbnf import read_gbnf
from structured_output.language.lark_limits import check_lark
from structured_output.language.patterns import read_regex
from structured_output.language.rules import Loop, Rule, Symbol, choice, loop, sequence
from structured_output.language.terms import ANY_CHAR, ANYTHING, Term, alt, both, literal, repeat, seq
from structured_output.limits import Limits
from structured_output.pacing import checkpoint
from structured_output.schema.document import shorten
from structured_output.schema.native import check_inline_schemas, check_xml_schema
from structured_output.vocabulary import Vocabulary

Format = dict[str, Any]
SchemaReader = Callable[[Any, str, int | None], Symbol]
"""Takes a schema, its pointer and its own whitespace cap."""

_LOOPS: dict[str, tuple[int, float]] = {"optional": (0, 1), "star": (0, inf), "plus": (1, inf)}
_REQUIRED = object()


class TagReader:
    """Formats that rules cannot express set `is_native`: then xgrammar must read the tag itself.

    It does so with the `parts` replaced by our rules, and `symbol` is only an outline of the text.
    """

    def __init__(self, tag: Any, read_schema: SchemaReader, vocabulary: Vocabulary, limits: Limits) -> None:
        self._read_schema, self._vocabulary, self._limits = read_schema, vocabulary, limits
        self.is_native = False
        self.parts: list[tuple[Format, Symbol]] = []
        self.literals: list[str] = []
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
            tags.append((begin, sequence([self._read_schema(schema, f"{at}/schema", None), literal(end)])))
        return _in_free_text(_by_trigger(self._texts(tag, "", "triggers"), tags, ""), (), once=False)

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
                self.is_native |= kind != "any_text" or node.get("max_tokens") is not None
                most = _field(node, at, "max_chars", int, default=inf)
                self._limits.check(
                    "max_repeat", 0 if most == inf else most, f"the count at {shorten(at)}/max_chars"
                )
                return both([repeat(ANY_CHAR, 0, most)], _containing(self._excluded(node, at, ends)))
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
            symbol = read_regex(_field(node, at, "pattern", str), self._limits)
        elif node["type"] == "grammar":
            source = self._text(_field(node, at, "grammar", str), at)
            if node.get("syntax") == "lark":
                check_lark(source, self._limits)
                check_inline_schemas(source, self._limits, for_xgrammar=True)
                self.is_native = True
                return ANYTHING
            symbol = read_gbnf(source, self._limits)
        else:
            schema, pointer = _field(node, at, "json_schema", dict, bool), f"{at}/json_schema"
            if node["type"] != "json_schema" or node.get("style", "json") != "json":
                check_xml_schema(schema, pointer, self._limits)
                self.is_native = True
                return ANYTHING
            if node.get("excludes") or node.get("any_order"):
                _fail(at, "excludes and any_order are not supported on a JSON schema")
            cap = _field(node, at, "max_whitespace_cnt", int, default=None)
            symbol = self._read_schema(schema, pointer, cap if cap is None or cap >= 0 else None)
        self.parts.append((node, symbol))
        return symbol

    def _tag(self, node: Any, at: str) -> tuple[str, Symbol]:
        """A tag's opening text, and all that follows it."""
        begin = self._text(_field(node, at, "begin", str, dict), at)
        end = _field(node, at, "end", str, dict, list)
        ends = tuple(self._text(text, at) for text in (end if isinstance(end, list) else [end]))
        content = self._format(node.get("content"), f"{at}/content", ends)
        return begin, sequence([content, alt(map(literal, ends))])

    def _tags(self, node: Format, at: str) -> list[tuple[str, Symbol]]:
        return [self._tag(tag, f"{at}/tags/{i}") for i, tag in enumerate(_field(node, at, "tags", list))]

    def _triggered(self, node: Format, at: str, ends: tuple[str, ...]) -> Symbol:
        if node["type"] == "triggered_tags":
            triggers = self._texts(node, at, "triggers")
        else:
            triggers = [self._token(token, at) for token in _field(node, at, "trigger_tokens", list)]
        tags, once = self._tags(node, at), bool(node.get("stop_after_first"))
        text = _in_free_text(_by_trigger(triggers, tags, at), self._excluded(node, at, ends), once=once)
        if not node.get("at_least_one"):
            return text
        return _whole(tags) if once else sequence([_whole(tags), text])

    def _dispatch(self, node: Format, at: str, ends: tuple[str, ...]) -> Symbol:
        rests = {}
        for index, rule in enumerate(_field(node, at, "rules", list)):
            if not isinstance(rule, list) or len(rule) != 2:
                _fail(f"{at}/rules/{index}", "must be a trigger and a format")
            trigger = (self._text if node["type"] == "dispatch" else self._token)(rule[0], at)
            rests[trigger] = self._format(rule[1], f"{at}/rules/{index}/1", ())
        return _in_free_text(rests, self._excluded(node, at, ends), once=not node.get("loop", True))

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
        found = self._vocabulary.spellings.entries.get(token) if isinstance(token, str) else token
        if type(found) is not int or not 0 <= found < self._vocabulary.size:
            _fail(at, f"{shorten(repr(token))} is not a token of this vocabulary")
        return self._text(self._vocabulary.tokens[found].decode(errors="replace"), at)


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
        checkpoint()
        if sum(map(begin.startswith, set(triggers))) != 1:
            _fail(at, f"exactly one trigger must start {shorten(begin)!r}")
    return {
        trigger: _whole((begin[len(trigger) :], rest) for begin, rest in tags if begin.startswith(trigger))
        for trigger in triggers
    }


def _containing(texts: Iterable[str]) -> Term:
    return seq(ANYTHING, alt(map(literal, texts)), ANYTHING)


def _in_free_text(rests: dict[str, Symbol], excluded: tuple[str, ...], *, once: bool) -> Symbol:
    """Free text in which each trigger must be followed by its rest."""
    if "" in rests:
        _fail("", "a trigger cannot be empty")
    stops = _containing([*rests, *excluded])
    # An excluded text that is part of a trigger must not rule the trigger out.
    outside = [text for text in excluded if not any(text in trigger for trigger in rests)]
    too_late = alt([seq(_containing(rests), ANY_CHAR), _containing(outside)])
    call = Rule((both([seq(ANYTHING, literal(trigger))], too_late), rest) for trigger, rest in rests.items())
    text = both([ANYTHING], stops)
    return Rule([(call,), (text,)] if once else [(Loop(call), text)])
