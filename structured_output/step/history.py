"""`request.all_token_ids`: a list that says when tokens are taken out of it or replaced."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any
from weakref import WeakMethod


def _telling(edit: Callable[..., Any]) -> Callable[..., Any]:
    def told(self: History, *args: Any, **kwargs: Any) -> Any:
        edited = self[:]
        result = edit(edited, *args, **kwargs)
        kept = min(len(self), len(edited))
        if self[:kept] != edited[:kept]:
            kept = next(at for at in range(kept) if self[at] != edited[at])
        if kept < len(self) and (on_cut := self._on_cut()) is not None:
            on_cut(kept, len(edited))
        self.cut(kept)
        self.extend(edited[kept:])
        return result

    return told


class History(list[int]):
    """Before any edit but appending, `on_cut` is told how many tokens stay, and how many there will be."""

    __slots__ = ("_on_cut", "cuts")

    def __init__(self, tokens: Iterable[int], on_cut: Callable[[int, int], None]) -> None:
        super().__init__(tokens)
        self._on_cut = WeakMethod(on_cut)  # So that dropping the request frees it at once.
        self.cuts: list[int] = []
        """How many tokens stayed, at each cut so far."""

    def cut(self, length: int) -> None:
        """Tells nobody."""
        if length < len(self):
            self.cuts.append(length)
        super().__delitem__(slice(length, None))

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self[:],)

    __setitem__ = _telling(list.__setitem__)
    __delitem__ = _telling(list.__delitem__)
    clear = _telling(list.clear)
    insert = _telling(list.insert)
    pop = _telling(list.pop)
    remove = _telling(list.remove)
    reverse = _telling(list.reverse)
    sort = _telling(list.sort)
