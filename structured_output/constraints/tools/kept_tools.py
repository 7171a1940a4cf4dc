"""The rules of single tools, kept so that a list with one new tool has only that one written."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from hashlib import sha256
from threading import Lock
from typing import NamedTuple, Protocol

from cachetools import LRUCache

from structured_output._core import Grammar
from structured_output.constraints.schema.style import Style
from structured_output.constraints.tools.tool_set import Tool, ToolSet

_ENTRY_BYTES = 1_000


class KeptTool(NamedTuple):
    """The frozen rules for one tool's arguments."""

    grammar: Grammar
    shortest: float
    unenforced: tuple[str, ...]

    @property
    def size(self) -> int:
        return _ENTRY_BYTES + self.grammar.size + sum(map(len, self.unenforced))


def key_of(tool: Tool, tool_set: ToolSet, style: Style) -> bytes:
    """Equal for tools that get the same rules. `style` is the constraint's."""
    return sha256(repr((tool, tool_set.family, tool_set.style_of(tool, style))).encode()).digest()


class ToolStore(Protocol):
    def find(self, keys: list[bytes]) -> dict[bytes, KeptTool]:
        """Those of the tools that it has."""

    def keep(self, tools: Mapping[bytes, KeptTool]) -> None: ...


class KeptTools:
    """A manager's store: the tools that were used last, up to a size in bytes."""

    def __init__(self, max_bytes: int) -> None:
        self._entries: LRUCache[bytes, KeptTool] = LRUCache(max_bytes, getsizeof=lambda tool: tool.size)
        self._lock = Lock()

    @property
    def size(self) -> int:
        return int(self._entries.currsize)

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()

    def find(self, keys: Iterable[bytes]) -> dict[bytes, KeptTool]:
        with self._lock:
            return {key: self._entries[key] for key in keys if key in self._entries}

    def keep(self, tools: Mapping[bytes, KeptTool]) -> None:
        with self._lock:
            for key, tool in tools.items():
                if tool.size <= self._entries.maxsize:
                    self._entries[key] = tool


class ToolsInUse:
    """A store for one compile. It passes each call on, and remembers the tools that it has seen."""

    def __init__(self, store: ToolStore) -> None:
        self._store = store
        self.seen: dict[bytes, KeptTool] = {}

    def find(self, keys: list[bytes]) -> dict[bytes, KeptTool]:
        found = self._store.find(keys)
        self.seen.update(found)
        return found

    def keep(self, tools: Mapping[bytes, KeptTool]) -> None:
        self._store.keep(tools)
        self.seen.update(tools)
