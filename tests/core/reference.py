"""Earley's algorithm over our rules, one character at a time. Slow, and independent of the core."""

from collections import defaultdict

from structured_output.language.rules import Loop, Tokens
from structured_output.language.search import cuts_of, shortest_text
from structured_output.language.terms import Term

_CODE_POINTS = {2: (0x80, 0x7FF), 3: (0x800, 0xFFFF), 4: (0x10000, 0x10FFFF)}


class Column:
    """The items after some text. An item is a symbol, what is left of it, and the column where it began."""

    def __init__(self, items):
        self.is_complete = False
        self._waiting, self._reading, self._next = defaultdict(list), [], {}
        self._whole = []
        seen, empty = set(), set()
        while items:
            symbol, left, origin = item = items.pop()
            if item in seen:
                continue
            seen.add(item)
            if not left and origin is None:
                self.is_complete = True
            elif not left:
                items += origin._waiting[symbol]
                if origin is self:
                    empty.add(symbol)
            elif isinstance(left[0], Tokens):
                self._whole.append(item)
            elif isinstance(left[0], Term):
                self._reading.append(item)
                if left[0].nullable:
                    items.append((symbol, left[1:], origin))
            else:
                if left[0] not in self._waiting:
                    items += [(left[0], option, self) for option in _options(left[0])]
                self._waiting[left[0]].append((symbol, left[1:], origin))
                if left[0] in empty:
                    items.append((symbol, left[1:], origin))

    def after(self, char):
        """None if no text goes on that way."""
        if char not in self._next:
            items = self._items_after(char)
            self._next[char] = Column(items) if items else None
        return self._next[char]

    def after_token(self, token, text):
        """The token is read as its `text`, or as a whole."""
        column = self
        for char in text[:-1]:
            column = column and column.after(char)
        items = column._items_after(text[-1]) if column else []
        for symbol, (tokens, *left), origin in self._whole:
            if (token in tokens.ids) != tokens.is_negated:
                items.append((symbol, tuple(left), origin))
        return Column(items) if items else None

    def _items_after(self, char):
        return [
            (symbol, (rest, *left[1:]), origin)
            for symbol, left, origin in self._reading
            if _has_text(rest := left[0].after(char))
        ]

    def may_read_any(self, low, high):
        cuts = [cut for cut in cuts_of(left[0] for _, left, _ in self._reading) if low < cut <= high]
        return any(self.after(chr(point)) for point in [low, *cuts] if not 0xD800 <= point < 0xE000)


class Reference:
    def __init__(self, root):
        self.start = Column([(None, (root,), None)])

    def is_prefix(self, data):
        text, begun = split_at_character(data)
        column = self._column(text)
        if column is None or not begun:
            return column is not None
        points = completions(begun)
        return bool(points) and column.may_read_any(points[0], points[-1])

    def is_text(self, data):
        text, begun = split_at_character(data)
        column = self._column(text)
        return not begun and column is not None and column.is_complete

    def _column(self, text):
        column = self.start
        for char in text:
            column = column and column.after(char)
        return column


def split_at_character(data):
    """The whole characters that `data` starts with, and its other bytes."""
    try:
        return data.decode(), b""
    except UnicodeDecodeError as error:
        return data[: error.start].decode(), data[error.start :]


def completions(begun):
    """The code points whose UTF-8 starts with `begun` and is longer."""
    size = 8 - (begun[0] ^ 0xFF).bit_length()
    if not len(begun) < size <= 4 or any(byte >> 6 != 2 for byte in begun[1:]):
        return range(0)
    point = begun[0] & 0x7F >> size
    for byte in begun[1:]:
        point = point << 6 | byte & 0x3F
    shift = 6 * (size - len(begun))
    low, high = _CODE_POINTS[size]
    return range(max(low, point << shift), min(high + 1, point + 1 << shift))


def _has_text(term):
    return term.shortest < float("inf") if term.plain else shortest_text(term) is not None


def _options(symbol):
    if not isinstance(symbol, Loop):
        return symbol.options
    return [()] * (symbol.low == 0) + [(symbol.body, symbol.again)] * (symbol.high > 0)
