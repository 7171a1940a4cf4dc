"""What a request's output must obey."""

from __future__ import annotations

import json as jsonlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, get_args

from structured_output.constraints.json_text import TOO_DEEP
from structured_output.constraints.python_types import dumped, instance_of, is_type, schema_of
from structured_output.constraints.schema.style import Style
from structured_output.constraints.tools.choice import choice_beside, read_choice
from structured_output.constraints.tools.runners import Runners
from structured_output.constraints.tools.tool_list import ToolList
from structured_output.constraints.tools.tool_set import ToolSet
from structured_output.constraints.wrappers import unwrapped, unwrapped_text
from structured_output.errors import StructuredOutputError, whole_number
from structured_output.replies.call_ids import CallIds
from structured_output.replies.family_detection import family_name
from structured_output.replies.parsing import parser_for
from structured_output.replies.reply import ReplyParser
from structured_output.replies.reply_reader import ReplyReader

Kind = Literal["json", "regex", "choice", "grammar", "structural_tag", "tools"]
KeyOrder = Literal["required", "declared", "any"]

_MAX_DIGITS = 200
_MAX_WHITESPACE = 10_000


@dataclass(frozen=True, init=False, repr=False)
class Constraint:
    """One kind of constraint, with its options. An immutable value: equal ones share a compile.

    Only a wrong call raises here. A malformed schema or grammar fails its request when it is compiled.
    """

    kind: Kind
    source: str
    strict: bool
    closed_objects: bool | None
    key_order: KeyOrder
    require_all: bool
    infer_types: bool
    whole_patterns: bool
    max_whitespace: int
    separators: tuple[str, str] | None
    max_digits: int
    _type: Any = field(compare=False)
    """The Python type that `parse` builds, if any. Types with one schema share a compile."""
    _listing: str = field(default="[]", compare=False)
    """The tools with their descriptions, which `source` leaves out."""
    _runners: Runners | None = field(default=None, compare=False)
    """What the calls of a reply run."""

    def __init__(
        self,
        *,
        json: Any = None,
        json_object: bool = False,
        regex: str | None = None,
        choice: Sequence[str] | None = None,
        grammar: str | None = None,
        structural_tag: Any = None,
        strict: bool = False,
        closed_objects: bool | None = None,
        key_order: KeyOrder = "required",
        require_all: bool = False,
        infer_types: bool = False,
        whole_patterns: bool = False,
        max_whitespace: int = 64,
        separators: Sequence[str] | None = None,
        max_digits: int = 100,
    ) -> None:
        json = unwrapped_text(json) if isinstance(json, str) else unwrapped(json)
        kinds = {
            "json": json,
            "json_object": {"type": "object"} if json_object else None,
            "regex": regex,
            "choice": choice,
            "grammar": grammar,
            "structural_tag": structural_tag,
        }
        given = [name for name, value in kinds.items() if value is not None]
        if len(given) != 1:
            raise StructuredOutputError(
                f"a Constraint takes exactly one of {', '.join(kinds)}; got {' and '.join(given) or 'none'}"
            )
        kind = "json" if json_object else given[0]
        if key_order not in get_args(KeyOrder):
            raise StructuredOutputError(
                f'key_order must be "required", "declared" or "any", not {key_order!r}'
            )
        vars(self).update(
            kind=kind,
            source=_source(kind, kinds[given[0]], closes_types=closed_objects is None),
            strict=bool(strict),
            closed_objects=None if closed_objects is None else bool(closed_objects),
            key_order=key_order,
            require_all=bool(require_all),
            infer_types=bool(infer_types),
            whole_patterns=bool(whole_patterns),
            separators=_separators(separators),
            max_whitespace=whole_number("max_whitespace", max_whitespace, 0, _MAX_WHITESPACE),
            max_digits=whole_number("max_digits", max_digits, 1, _MAX_DIGITS),
            _type=json if is_type(json) else None,
        )

    def __repr__(self) -> str:
        return f"Constraint({self.kind}={self.source[:60]!r}{'...' * (len(self.source) > 60)})"

    @classmethod
    def from_response_format(cls, response_format: Any, **options: Any) -> Constraint | None:
        """The constraint for OpenAI's `response_format`, which may be a Pydantic model; None for plain text.

        Its `strict` flag asks for enforcement, which is always on; it does not set `strict` here.
        """
        if is_type(response_format):
            return cls(json=response_format, **options)
        match dumped(response_format):
            case None | {"type": "text"}:
                return None
            case {"type": "json_object"}:
                return cls(json_object=True, **options)
            case {"type": "json_schema", "json_schema": {"schema": schema}} | {
                "type": "json_schema",
                "schema": schema,
            }:
                return cls(json=schema, **options)
            case {"type": "structural_tag"} as tag:
                return cls(structural_tag=tag, **options)
        raise StructuredOutputError(
            "response_format must have the type text, json_object, structural_tag, "
            "or json_schema with a schema at json_schema.schema"
        )

    @classmethod
    def from_tools(
        cls,
        tools: Any,
        tool_choice: Any = None,
        *,
        model_family: Any,
        parallel_tool_calls: bool | None = True,
        response_format: Any = None,
        **options: Any,
    ) -> Constraint:
        """A reply that may call `tools`: Python callables, or a list in the form of an API or of MCP.

        `model_family` is a name or a tokenizer. A reply with no call must fit `response_format`, if given.
        """
        constraint = cls(json=True, **{"key_order": "any", **options})
        family = family_name(model_family)
        choice = read_choice(choice_beside(tools) if tool_choice is None else tool_choice)
        answer = cls._for_answer(response_format, options)
        listed = ToolList(
            tools,
            choice,
            family,
            closed_objects=constraint.closed_objects,
            key_order=options.get("key_order"),
        )
        tool_set = ToolSet(
            family,
            listed.tools,
            needs_call=choice.mode == "required",
            is_parallel=choice.is_parallel and (parallel_tool_calls is None or bool(parallel_tool_calls)),
            closes_arguments=constraint.closed_objects is not False,
            answer_schema=answer.source if answer else None,
            answer_key_order=answer.key_order if answer else "required",
        )
        vars(constraint).update(kind="tools", source=jsonlib.dumps(tool_set), _type=answer and answer._type)
        vars(constraint).update(_listing=listed.listing, _runners=listed.runners)
        return constraint

    @classmethod
    def _for_answer(cls, response_format: Any, options: dict[str, Any]) -> Constraint | None:
        match dumped(response_format):
            case None:
                return None
            case {"type": "structural_tag"}:
                raise StructuredOutputError("beside tools, response_format cannot be a structural tag")
            case {"type": "text" | "json_object" | "json_schema"}:
                return cls.from_response_format(response_format, **options)
        return cls(json=response_format, **options)

    def parse(self, answer: str, *, partial: bool = False) -> Any:
        """The value of a finished answer. Raises, with the kind "invalid_output", if it does not fit.

        That is the JSON value for a schema, an instance for a type, a `Reply` for tools, or else the text.
        With `partial`, the answer may be cut short. JSON then comes as far as it goes, unchecked and never
        as an instance, and a `Reply` has the calls that are complete.
        """
        return self._parse(answer, CallIds(), partial=partial)

    def _parse(self, answer: str, ids: CallIds, *, partial: bool) -> Any:
        if not isinstance(answer, str):
            raise StructuredOutputError(f"parse takes the answer's text, not a {type(answer).__name__}")
        parser = parser_for(self.kind, self.source, style_of(self))
        value: Any
        if isinstance(parser, ReplyParser):
            value = parser.parse(answer, partial=partial, ids=ids, runners=self._runners)
        else:
            value = parser.parse(answer, partial=partial)
        if self._type is None or partial:
            return value
        if self.kind == "json":
            return instance_of(self._type, answer)
        return value if value.calls else replace(value, parsed=instance_of(self._type, value.content))


def style_of(constraint: Constraint) -> Style:
    return Style(
        constraint.max_whitespace,
        constraint.max_digits,
        bool(constraint.closed_objects),
        constraint.key_order,
        constraint.require_all,
        constraint.infer_types,
        constraint.whole_patterns,
        constraint.separators,
        constraint.strict,
    )


def reply_reader_for(constraint: Constraint, ids: CallIds) -> ReplyReader | None:
    """None unless the constraint is for tools."""
    if constraint.kind != "tools":
        return None
    parser = parser_for(constraint.kind, constraint.source, style_of(constraint))
    return parser.reader(ids) if isinstance(parser, ReplyParser) else None


def _separators(given: Sequence[str] | None) -> tuple[str, str] | None:
    match given:
        case None:
            return None
        case [str(comma), str(colon)] if (comma.strip(" \n\r\t"), colon.strip(" \n\r\t")) == (",", ":"):
            return comma, colon
    raise StructuredOutputError(
        f'separators must be a comma and a colon, such as (", ", ": "), not {given!r}'
    )


def _source(kind: str, value: Any, *, closes_types: bool) -> str:
    if kind == "choice":
        is_list = isinstance(value, Sequence) and not isinstance(value, str)
        if not is_list or not all(isinstance(item, str) for item in value):
            raise StructuredOutputError("choice must be a list of strings")
    elif isinstance(value, str):
        return value
    elif kind in ("regex", "grammar"):
        raise StructuredOutputError(f"{kind} must be a string, not {type(value).__name__}")
    elif kind == "structural_tag":
        if is_type(value):
            raise StructuredOutputError("structural_tag cannot be a type; pass that as json=")
        value = dumped(value)
    as_schema = partial(schema_of, closed=closes_types)
    try:
        return jsonlib.dumps(
            as_schema(value) if kind == "json" else value, default=as_schema, allow_nan=False
        )
    except RecursionError:
        return TOO_DEEP  # It may be a client's input, so it must fail its request and not this call.
    except (TypeError, ValueError) as error:
        raise StructuredOutputError(f"{kind} cannot be written as JSON: {str(error)[:200]}") from None
