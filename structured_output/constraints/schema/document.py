"""The places in a schema document, and the references between them."""

from __future__ import annotations

import re
from functools import cached_property
from typing import Any, NoReturn
from urllib.parse import unquote, urljoin

from referencing import Registry, jsonschema
from referencing.exceptions import Unresolvable

from structured_output.errors import StructuredOutputError

LATEST_DRAFT = 2020
_MAX_POINTER_CHARS = 50_000_000
_DRAFT = re.compile(r"json-schema\.org/draft(?:-0([3467])|/(2019))")
_INDEX = re.compile(r"[0-9]{1,9}")
_SPECIFICATIONS = {
    4: jsonschema.DRAFT4,
    6: jsonschema.DRAFT6,
    7: jsonschema.DRAFT7,
    2019: jsonschema.DRAFT201909,
    2020: jsonschema.DRAFT202012,
}


class Node:
    """One subschema. `base` is the URI that its references start from."""

    __slots__ = ("base", "document", "keywords", "pointer", "raw")

    def __init__(self, raw: Any, pointer: str, base: str, document: Document) -> None:
        self.raw, self.pointer, self.base, self.document = raw, pointer, base, document
        self.keywords: dict[str, Any] | None = None  # Filled by `keywords_of`.

    def child(self, raw: Any, path: str) -> Node:
        if raw is True or raw is False:
            return TRUE if raw else FALSE
        return self.document.node(raw, f"{self.pointer}/{path}", self.base)

    def fail(self, keyword: str, problem: str) -> NoReturn:
        raise StructuredOutputError(f"invalid schema at {shorten(f'{self.pointer}/{keyword}')}: {problem}")


class Document:
    def __init__(self, raw: Any, pointer: str = "") -> None:
        """`pointer` is where the schema stands in its constraint."""
        self.draft = draft_of(raw)
        if self.draft not in _SPECIFICATIONS:
            raise StructuredOutputError(
                f"unsupported schema at {shorten(pointer)}/$schema: use draft 4 or later"
            )
        self._id_keyword = "id" if self.draft == 4 else "$id"
        self._nodes: dict[str, Node] = {}
        self._resources: dict[str, Node] = {}
        self._targets: dict[tuple[Node, str], Node | None] = {}
        self._pointer_chars = 0
        self.root = self.node(raw, pointer, "")

    def node(self, raw: Any, pointer: str, base: str) -> Node:
        node = self._nodes.get(pointer)
        if node is None:
            self._pointer_chars += len(pointer) + len(base)
            if self._pointer_chars > _MAX_POINTER_CHARS:
                raise StructuredOutputError(
                    f"the keys are too long for so many subschemas, at {shorten(pointer)}"
                )
            node = self._nodes[pointer] = Node(raw, pointer, base, self)
            own = raw.get(self._id_keyword) if type(raw) is dict else None
            if type(own) is str and own[:1] != "#" and (self.draft > 7 or "$ref" not in raw):
                try:
                    node.base = urljoin(base, own).partition("#")[0]
                except ValueError:
                    node.fail(self._id_keyword, "must be a URI")
                self._resources.setdefault(node.base, node)
        return node

    def resolve(self, source: Node, keyword: str) -> Node:
        """Follows a reference. Nothing is ever fetched."""
        ref = source.raw[keyword]
        if not isinstance(ref, str):
            source.fail(keyword, "must be a string")
        if keyword != "$ref" and self._is_ambiguous(keyword, ref):
            source.fail(keyword, "a dynamic reference with several possible targets is not supported")
        if ref == "#" or ref.startswith("#/"):
            start = self._resources.get(source.base, self.root)
            target = self._targets.get((start, ref)) or self._at_pointer(start, ref)
        else:
            target = self._look_up(source.base, ref)
        if target is None:
            source.fail(keyword, f"{shorten(ref)!r} is not in this schema, and remote ones are never fetched")
        return target

    def _at_pointer(self, start: Node, ref: str) -> Node | None:
        path = [part.replace("~1", "/").replace("~0", "~") for part in unquote(ref).split("/")[1:]]
        # Generators often give every subschema an id, yet point from the document's root.
        target = self._targets[start, ref] = self._walk(start, path) or self._walk(self.root, path)
        return target

    def _walk(self, node: Node, path: list[str]) -> Node | None:
        for part in path:
            if isinstance(node.raw, list) and _INDEX.fullmatch(part) and int(part) < len(node.raw):
                node = node.child(node.raw[int(part)], part)
            elif isinstance(node.raw, dict) and part in node.raw:
                node = node.child(node.raw[part], escape(part))
            else:
                return None
        return node

    def _look_up(self, base: str, ref: str) -> Node | None:
        try:
            contents = self._registry.resolver(base).lookup(ref).contents
        except (Unresolvable, AttributeError, TypeError, ValueError):  # It trusts the document's shape.
            return None
        if isinstance(contents, bool):
            return TRUE if contents else FALSE
        place = self._objects.get(id(contents))
        return self._walk(self.root, place[1]) if place else None

    def _is_ambiguous(self, keyword: str, ref: str) -> bool:
        anchor, name = keyword.replace("Ref", "Anchor"), ref.partition("#")[2] or True
        return sum(raw.get(anchor) == name for raw, _ in self._objects.values()) > 1

    @cached_property
    def _registry(self) -> Registry[Any]:
        resource = _SPECIFICATIONS[self.draft].create_resource(self.root.raw)
        registry: Registry[Any] = Registry().with_resource(self.root.base, resource).crawl()
        return registry

    @cached_property
    def _objects(self) -> dict[int, tuple[dict[str, Any], list[str]]]:
        """Each object in the document with its path, by identity."""
        found = {}
        todo: list[tuple[Any, list[str]]] = [(self.root.raw, [])]
        for raw, path in todo:
            if isinstance(raw, dict):
                found[id(raw)] = raw, path
            members = raw.items() if isinstance(raw, dict) else enumerate(raw)
            todo += [(item, [*path, str(key)]) for key, item in members if isinstance(item, dict | list)]
        return found


def draft_of(raw: Any) -> int:
    declared = raw.get("$schema") if isinstance(raw, dict) else None
    found = _DRAFT.search(declared) if isinstance(declared, str) else None
    return int(found[1] or found[2]) if found else LATEST_DRAFT


def escape(name: str) -> str:
    """`name` as one part of a JSON pointer."""
    return name.replace("~", "~0").replace("/", "~1")


def shorten(text: str) -> str:
    """`text` as part of a message: short, and without a lone surrogate, which no server could send."""
    brief = text if len(text) <= 120 else f"{text[:50]}...{text[-65:]}"
    return brief if brief.isascii() else brief.encode(errors="backslashreplace").decode()


TRUE = Document(True).root
FALSE = Document(False).root
