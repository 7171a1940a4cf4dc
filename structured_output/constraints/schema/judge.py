"""Says what a written text is under a schema. It writes the schema's rules only where it needs them."""

from __future__ import annotations

from threading import Lock
from typing import Any, NamedTuple, get_args

from structured_output._core import Grammar, Recogniser
from structured_output.constraints.json_answer import json_value
from structured_output.constraints.schema.cases import Case, Negated, Slot, String
from structured_output.constraints.schema.document import FALSE, Node
from structured_output.constraints.schema.style import Style
from structured_output.constraints.schema.validator import UncheckedError, Validator
from structured_output.constraints.schema.writer import Writer
from structured_output.errors import StructuredOutputError
from structured_output.language.freezing import freeze, is_text_of
from structured_output.language.rules import Rule, settle
from structured_output.limits import Limits, as_count

Kinds = tuple[type, ...]
"""Of cases."""

_ALL_KINDS: Kinds = get_args(Case)


class _Rules(NamedTuple):
    grammar: Grammar
    is_exact: bool
    """False if some keyword is left to the validator."""


class Judge:
    """Any thread may use it."""

    def __init__(self, root: Node, style: Style, limits: Limits) -> None:
        self.root, self._style, self._limits = root, style, limits
        self._validators = {root: Validator(root, limits)}
        self._solver = self._new_writer()
        self._rules: dict[tuple[Slot, Kinds], _Rules] = {}
        self._lock = Lock()

    def valid_value(self, text: str) -> Any:
        """The value of a whole JSON text. Raises unless it is valid."""
        value = json_value(text)
        try:
            problem = self._validators[self.root].verdict(value)
        except UncheckedError as unchecked:
            # The rules have no bound on depth or length.
            rules = self._rules_of((self.root,), _ALL_KINDS)
            problem = None if rules.is_exact and self._takes(rules, text) else str(unchecked)
        if problem is not None:
            raise StructuredOutputError(problem, kind="invalid_output")
        return value

    def problem(self, text: str) -> str | None:
        try:
            self.valid_value(text)
        except StructuredOutputError as error:
            return str(error)
        return None

    def cases(self, slot: Slot) -> list[Case]:
        with self._lock:
            return self._solver.cases(slot)

    def recogniser(self, slot: Slot, kinds: Kinds) -> Recogniser:
        """For the JSON texts that masks allow in `slot`, as values of `kinds`."""
        return Recogniser(self._rules_of(slot, kinds).grammar, as_count(self._limits.max_work))

    def fits_json(self, slot: Slot, kinds: Kinds, text: str) -> bool:
        rules = self._rules_of(slot, kinds)
        return self._takes(rules, text) and (
            rules.is_exact or self.fits_value(slot, json_value(text, numerals=True))
        )

    def fits_string(self, slot: Slot, value: str) -> bool:
        strings = [case for case in self.cases(slot) if isinstance(case, String)]
        return any(case.holds(value) and (case.among is None or value in case.among) for case in strings)

    def _takes(self, rules: _Rules, text: str) -> bool:
        return is_text_of(rules.grammar, text.strip(" \n\r\t"), self._limits)

    def fits_value(self, slot: Slot, value: Any) -> bool:
        for part in slot:
            if isinstance(part, Negated):
                if self.fits_value(part.slot, value):
                    return False
                continue
            if part not in self._validators:
                self._validators[part] = Validator(part, self._limits)
            if self._validators[part].problem(value) is not None:
                return False
        return True

    def _rules_of(self, slot: Slot, kinds: Kinds) -> _Rules:
        if (slot, kinds) not in self._rules:
            writer = self._new_writer()
            root = Rule([(writer.symbol([case for case in writer.cases(slot) if isinstance(case, kinds)]),)])
            writer.write()
            settle(root)
            self._rules[slot, kinds] = _Rules(freeze(root), not writer.unenforced)
        return self._rules[slot, kinds]

    def _new_writer(self) -> Writer:
        return Writer(FALSE, self._style, self._limits)
