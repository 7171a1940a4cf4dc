"""What the writers of a tool's arguments share: members and items, and strings as raw text."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from math import inf
from typing import NamedTuple

from structured_output.constraints.schema.cases import (
    Array,
    Case,
    Constant,
    Number,
    Object,
    OtherKeys,
    Slot,
    String,
)
from structured_output.constraints.schema.document import FALSE, Node, shorten
from structured_output.constraints.schema.objects import Marks, member_options, names_of
from structured_output.constraints.schema.other_keys import is_closed, key_classes
from structured_output.constraints.schema.strings import value_term
from structured_output.constraints.schema.style import Style
from structured_output.constraints.schema.writer import Writer
from structured_output.constraints.tags.free_text import free_of
from structured_output.constraints.tags.given_text import GivenText
from structured_output.constraints.tags.markup import UNICODE_BLANKS
from structured_output.errors import StructuredOutputError, UnsupportedError
from structured_output.language.members import Symbols
from structured_output.language.rules import Loop, Rule, Symbol, settle
from structured_output.language.search import is_empty
from structured_output.language.terms import (
    ANY_CHAR,
    ANYTHING,
    BLANK,
    NOTHING,
    Term,
    alt,
    both,
    literal,
    one_of,
    seq,
)
from structured_output.limits import Limits

_SPACE = one_of(UNICODE_BLANKS)
_SPACE_AT_EDGE = alt([seq(_SPACE, ANYTHING), seq(ANYTHING, _SPACE)])


class Arguments(NamedTuple):
    """A tool's arguments: `body`, and then `space`."""

    body: Rule
    space: Term
    opener: Term | None
    """What may start one more argument. None if the terms of the body are not distinct."""

    def ending_in(self, end: Term) -> Rule:
        """The space is joined to `end`, so that a lexer can tell it from the space before an argument."""
        last = seq(self.space, end)
        is_distinct = self.opener is not None and _are_distinct(self.opener, last)
        rule = Rule([(self.body,) if last is BLANK else (self.body, last)], has_distinct_terms=is_distinct)
        rule.shortest = self.body.shortest + last.shortest
        return rule


@lru_cache(maxsize=64)
def _are_distinct(opener: Term, last: Term) -> bool:
    """Whether they share no text, and no text of either is the start of a longer one."""
    either = alt([opener, last])
    return is_empty(alt([both([opener, last]), both([either, seq(either, ANY_CHAR, ANYTHING)])]))


class ArgumentWriter(Writer):
    """A subclass spells members and items. `Writer` is there for the values that stay JSON."""

    allows_none = True
    """Whether `None` may stand for null, in a style that has that spelling."""
    separator: Term
    after_members: Symbols = ()
    """What follows the last member of an object that has any."""
    repeats_keys = False
    """Whether a member ends with its key. Rules can only hold it to that for a key that they know."""
    given_text: GivenText | None = None
    """For a schema with one string, which has these rules."""
    left_out: list[str] | None = None
    """If this is a list, it gets the pointers of optional keys that cannot be written. If not, they raise."""

    def __init__(
        self,
        root: Node,
        style: Style,
        limits: Limits,
        banned: Term,
    ) -> None:
        """No string or key may hold a text in `banned`."""
        super().__init__(FALSE, style, limits)
        self.schema = root
        self.banned = seq(ANYTHING, banned, ANYTHING)
        self._unwritten: deque[tuple[Rule, Object | Array, int]] = deque()
        self._level = 0
        if not self.can_match(both([ANYTHING], self.banned)):
            raise UnsupportedError(f"there are too many excludes beside {shorten(root.pointer)}")

    def arguments(self) -> Arguments:
        raise NotImplementedError

    @property
    def keys(self) -> Term:
        """Those that the object being written can have, because a parser reads them back."""
        raise NotImplementedError

    @property
    def is_outermost(self) -> bool:
        return self._level == 1

    def member(self, key: Term, slot: Slot) -> Symbol:
        raise NotImplementedError

    def item(self, slot: Slot) -> Symbol:
        raise NotImplementedError

    def array(self, case: Array) -> Rule:
        return self.items(case, [BLANK])

    def objects(self) -> list[Object]:
        return [case for case in self.cases((self.schema,)) if isinstance(case, Object)]

    def bare_scalars(self, cases: list[Case], spellings: Mapping[str, str]) -> Term:
        """The numbers and constants of `cases`, outside JSON. A constant may have a second spelling."""
        scalars = [self.scalar(case) for case in cases if isinstance(case, Constant | Number)]
        spellings = {text: same for text, same in spellings.items() if self.allows_none or text != "None"}
        others = [literal(text) for text, meaning in spellings.items() if literal(meaning) in scalars]
        return alt([*scalars, *others])

    def members(self, case: Object | Array) -> Rule:
        """What stands between a container's brackets. It is filled in later, which allows recursion."""
        rule = self.rule([])
        self._unwritten.append((rule, case, self._level + 1))
        return rule

    def finish(self, body: Rule) -> Rule:
        while self._unwritten:
            rule, case, self._level = self._unwritten.popleft()
            self.limits.check("max_depth", self._level, "the depth of the schema through its references")
            self.relax(case.loose)
            rule.options = self._members(case) if isinstance(case, Object) else [(self.array(case),)]
        self.write()
        settle(body)
        if body.shortest == inf:
            raise why_unsatisfiable(self.schema, self)
        return body

    def raw_string(self, case: String, frame: Callable[[String], Term] = value_term) -> Term:
        """The texts of `case`, with as few of its limits relaxed as the bounds need."""
        loose = case.loose
        while not self.can_match(term := frame(avoiding(case, self.banned))):
            if case.low or case.high < inf:
                loose += case.lengths
                case = case._replace(low=0, high=inf)
            elif case.shapes:
                _, pointer = case.shapes[-1]
                loose += (pointer,)
                case = case._replace(shapes=case.shapes[:-1])
            else:
                break
        if is_empty(term):
            return NOTHING
        self.relax(loose)
        return term

    def symbol(self, cases: list[Case]) -> Term | Rule:
        """A parser looks for the closer first, so it must not occur inside JSON either."""
        return super().symbol([self.without_banned(case) for case in cases])

    def _members(self, case: Object) -> list[Symbols]:
        named: dict[str, Symbols] = {}
        for name in names_of(case, self):
            slot = case.slot(name)
            if FALSE in slot:
                continue
            if self.keys.matches(name) and not self.banned.matches(name):
                named[name] = (self.member(literal(name), slot),)
                continue
            self._leave_out(
                _pointer_of(slot, self.schema), f"the key {shorten(name)!r}", name in case.required
            )
        others = self._other_members(case)
        unnamed = (self.rule([(other,) for other in others]),) if others else None
        return member_options(case, named, unnamed, Marks(self.separator, self.after_members, ()), self)

    def _other_members(self, case: Object) -> list[Symbol]:
        """A member for each class of unnamed keys."""
        if is_closed(case, self):
            return []
        if self.repeats_keys and self.left_out is None:  # A tag's output cannot always be checked.
            for keys in case.others:
                if keys.patterns or keys.unmatched:
                    self._leave_out(keys.pointer, "a key that the schema does not name", False)
            return []
        named = map(literal, (*case.properties, *case.required))
        unnamed = both([self.keys], alt([*named, self.banned, _SPACE_AT_EDGE]))  # Parsers strip a key.
        classes = key_classes(case, self)
        found: list[tuple[Term, Slot]] = [(both([unnamed, term]), slot) for term, slot in classes or ()]
        if classes is None or not all(self.can_match(key) for key, _ in found):
            self.relax((*(keys.pointer for keys in case.others), *case.name_pointers))
            found = [(unnamed, ())]
        found = [(key, slot) for key, slot in found if not is_empty(key)]
        if self.repeats_keys and found:
            self.relax(tuple(keys.pointer for keys in case.others) or (self.schema.pointer,))
        return [self.member(key, slot) for key, slot in found]

    def _leave_out(self, pointer: str, what: str, is_required: bool) -> None:
        if is_required or self.left_out is None:
            raise StructuredOutputError(
                f"unsupported schema at {shorten(pointer)}: this style cannot write {what}"
            )
        self.left_out.append(pointer)

    def items(self, case: Array, ends: Sequence[Term]) -> Rule:
        """`ends[n]` follows n items, and the last of them any more.

        `uniqueItems` and `contains` are left to the final check.
        """
        if case.high > 1:
            self.relax(case.unique)
        self.relax(tuple(wanted.pointer for wanted in case.contains))
        lead = () if self.separator is BLANK else (self.separator,)
        last = len(ends) - 1
        fixed = int(min(max(len(case.prefix), last, 1), case.high))
        rest = self.rule([(ends[min(fixed, last)],)])
        if case.high > fixed:
            more = self.rule([(*lead, self.item(case.rest))])
            rest.options = [(Loop(more, max(case.low - fixed, 0), case.high - fixed), ends[last])]
        for index in reversed(range(fixed)):
            item = (*(lead if index else ()), self.item(case.item(index)), rest)
            rest = self.rule([item] if index < case.low else [item, (ends[min(index, last)],)])
        return rest

    def without_banned(self, case: Case) -> Case:
        if isinstance(case, Object):
            names = free_of(self.banned, is_limited=case.names is not ANYTHING)
            return case._replace(names=both([case.names, names]))
        return avoiding(case, self.banned) if isinstance(case, String) else case


def why_unsatisfiable(schema: Node, writer: Writer) -> StructuredOutputError:
    as_json = Writer(schema, writer.style, writer.limits)
    settle(root := as_json.write())
    if root.shortest == inf:
        return as_json.unsatisfiable()
    return StructuredOutputError(
        f"unsatisfiable schema: no object in this style fits at {shorten(schema.pointer)}"
    )


def with_named_keys_only(case: Object) -> Object:
    """`case` without the keys on which its schema is silent, if it names any."""
    if any(keys.is_stated for keys in case.others) or not (case.has_list or case.others):
        return case
    named = {name: case.slot(name) for name in (*case.properties, *case.required)}
    others = case.others or (OtherKeys((), (), ""),)
    return case._replace(properties=named, others=tuple(keys._replace(unmatched=(FALSE,)) for keys in others))


def avoiding(case: String, texts: Term) -> String:
    """`case` less `texts`. An intersection slows the masks, so none is added without need."""
    if case.among is not None:
        return case._replace(among=tuple(value for value in case.among if not texts.matches(value)))
    if any(is_empty(both([shape, texts])) for shape, _ in case.shapes):
        return case
    rest = free_of(texts, is_limited=bool(case.shapes or case.low or case.high < inf))
    return case._replace(shapes=((rest, ""), *case.shapes))  # First, so that it is the last to be relaxed.


def _pointer_of(slot: Slot, schema: Node) -> str:
    return next((node.pointer for node in slot if isinstance(node, Node)), schema.pointer)
