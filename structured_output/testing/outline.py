"""A constraint as rules that no engine has reshaped, with what their author calls them."""

from __future__ import annotations

from dataclasses import dataclass, field

from structured_output.compiling.read_constraint import Spec, read_constraint
from structured_output.constraint import Constraint, style_of
from structured_output.constraints.grammars.gbnf import GbnfReader
from structured_output.constraints.grammars.gbnf_pieces import is_gbnf
from structured_output.constraints.grammars.lark_definitions import NotPlainError
from structured_output.constraints.grammars.plain_lark import read_lark
from structured_output.constraints.json_text import parse_json
from structured_output.constraints.schema.document import Node
from structured_output.constraints.schema.schema_reader import SchemaReader
from structured_output.constraints.schema.style import Style
from structured_output.constraints.tags.read_tag import read_tag
from structured_output.language.rules import Rule, settle
from structured_output.language.sources import Rules
from structured_output.limits import Limits
from structured_output.tokens.lexicon import Lexicon
from structured_output.tokens.vocabulary import ModelVocabulary

LIMITS = Limits()


@dataclass
class Outline:
    root: Rule
    names: dict[Rule, str] = field(default_factory=dict)
    """The start rule comes first, and each rule before those that it uses."""
    values: dict[Rule, tuple[Node, Style]] = field(default_factory=dict)
    """The rules in a structural tag that stand for one JSON value."""
    is_lark: bool = False


def outline_of(constraint: Constraint, vocabulary: ModelVocabulary) -> Outline | None:
    """None for a constraint that only an engine can read, or that speaks of tokens."""
    if constraint.kind == "grammar" and is_gbnf(constraint.source):
        reader = GbnfReader(constraint.source, LIMITS)
        if reader.has_tokens:
            return None
        rules = reader.named_rules()
        settle(rules["root"])
        return Outline(rules["root"], names={rule: name for name, rule in rules.items()})
    if constraint.kind == "grammar":
        try:
            return Outline(*read_lark(constraint.source, LIMITS), is_lark=True)
        except NotPlainError:
            return None
    if constraint.kind == "structural_tag":
        schemas = _NotingReader(style_of(constraint))
        tag = parse_json(constraint.source, "structural tag", LIMITS)
        source = read_tag(tag, schemas, Lexicon.of(vocabulary)).source
        return Outline(source.root, values=schemas.values) if isinstance(source, Rules) else None
    source = read_constraint(Spec.of(constraint), Lexicon.of(vocabulary), LIMITS).source
    return Outline(source.root) if isinstance(source, Rules) else None


class _NotingReader(SchemaReader):
    def __init__(self, style: Style) -> None:
        super().__init__(style, LIMITS, strict=False)
        self.values: dict[Rule, tuple[Node, Style]] = {}

    def json_value(self, schema: Node, style: Style) -> Rule:
        # A rule of its own, since the value's rule may also stand for a value inside it.
        rule = Rule([(super().json_value(schema, style),)])
        self.values[rule] = schema, style
        return rule
