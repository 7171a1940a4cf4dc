"""The ids of one reply's calls."""

from __future__ import annotations

from base64 import b32encode
from hashlib import blake2b


class CallIds:
    """The same `salt` and calls give the same ids, so a stream and `parse` agree on them."""

    def __init__(self, salt: str) -> None:
        self._salt = salt
        self._given: set[str] = set()

    def next(self, name: str, written: str | None) -> str:
        """The id that the model wrote, unless it has used that one before."""
        if written is None or written in self._given:
            digest = blake2b(ascii((self._salt, len(self._given), name)).encode(), digest_size=10).digest()
            written = b32encode(digest).decode()[:9].lower()  # Mistral takes no other form.
        self._given.add(written)
        return written
