"""Turns the names that a tokenizer has for its tokens, its pieces, into the bytes that they stand for."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from reasoners.spellings import Encode, Spellings

_FALLBACK_BYTES = {f"<0x{byte:02X}>": bytes([byte]) for byte in range(256)}
# Byte-level BPE writes each unprintable byte as a character from U+0100 on.
_BYTE_ALPHABET = dict(enumerate([*range(0x21), *range(0x7F, 0xA1), 0xAD], 0x100))


def in_order(vocab: Mapping[str | bytes, int]) -> list[str | bytes]:
    """The piece of each id. An id that has none spells nothing."""
    pieces: list[str | bytes] = [b""] * (max(vocab.values(), default=-1) + 1)
    for piece, token in vocab.items():
        pieces[token] = piece
    return pieces


def from_pieces(
    pieces: Sequence[str | bytes], special: Iterable[int], added: Iterable[int] | None, encode: Encode
) -> Spellings:
    """A piece that is bytes stands for itself.

    A space and "a" is "▁a" to SentencePiece and "Ġa" to byte-level BPE. A newline is "<0x0A>" and "Ċ".
    """
    named = {token: piece for token, piece in enumerate(pieces) if isinstance(piece, str)}
    fallbacks = {token for token, piece in named.items() if piece in _FALLBACK_BYTES}
    is_sentencepiece = len(fallbacks) > 128
    if not is_sentencepiece:
        fallbacks = set()
    # Some tokenizers list their fallback bytes as added or special, though they are plain text.
    special_ids = set(special).intersection(named) - fallbacks
    added_ids = set(added or ()).intersection(named) - fallbacks

    def bytes_of(token: int, piece: str | bytes) -> bytes:
        if isinstance(piece, bytes):
            return piece
        if token in fallbacks:
            return _FALLBACK_BYTES[piece]
        if token in special_ids:
            return piece.encode()
        if is_sentencepiece:
            return piece.replace("▁", " ").encode()
        if token in added_ids:
            return piece.encode()
        return piece.translate(_BYTE_ALPHABET).encode("latin-1", errors="ignore")

    tokens = [bytes_of(token, piece) for token, piece in enumerate(pieces)]
    return Spellings(tokens, special_ids, None if added is None else added_ids, encode)
