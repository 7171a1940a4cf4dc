"""Finds the tokens behind what a transformers `pipeline` returns.

A record has only text, which has lost its special tokens and may start with its prompt. The processor has
seen every token but the last, so the record is matched with one of those rows, and the text gives the rest.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from structured_output.errors import StructuredOutputError
from structured_output.tokens.vocabulary import ModelVocabulary


class Seen(NamedTuple):
    """A row that the processor has masked."""

    prompt: list[int]
    output: list[int]


def records_in(output: Any) -> list[Mapping[str, Any]]:
    """A pipeline gives a list of records for one prompt, and a list of such lists for several."""
    if isinstance(output, Mapping) and not output.keys().isdisjoint(
        ("generated_text", "generated_token_ids")
    ):
        return [output]
    if isinstance(output, list | tuple):
        return [record for part in output for record in records_in(part)]
    raise StructuredOutputError(
        f"results takes what generate or a text-generation pipeline returned, not a {type(output).__name__}"
    )


def traced(
    records: Sequence[Mapping[str, Any]], rows: Sequence[Seen], vocabulary: ModelVocabulary
) -> list[tuple[int, list[int]]]:
    """For each record, the index of its row and its whole output. Equal texts go to their rows in order."""
    found, order = [], list(reversed(range(len(rows))))
    for number, record in reversed(list(enumerate(records))):
        matches = (
            (index, output)
            for index, row in _candidates(rows, order)
            if (output := _output(record, row, vocabulary)) is not None
        )
        if (match := next(matches, None)) is None:
            raise StructuredOutputError(
                f"record {number} is not the text of a row that this processor saw lately; "
                "if the pipeline changes the text, call it with return_tensors=True"
            )
        order.append(order.pop(order.index(match[0])))
        found.append(match)
    return found[::-1]


def _candidates(rows: Sequence[Seen], order: list[int]) -> Iterator[tuple[int, Seen]]:
    """A row may have gone on past its record, with drafts that were rejected."""
    yield from ((index, rows[index]) for index in order)
    for index in order:
        prompt, output = rows[index]
        yield from ((index, Seen(prompt, output[:size])) for size in reversed(range(len(output))))


def _output(record: Mapping[str, Any], row: Seen, vocabulary: ModelVocabulary) -> list[int] | None:
    if "generated_token_ids" in record:
        tokens, known = list(record["generated_token_ids"]), row.prompt + row.output
        # Beam search pads a row that ended early.
        is_whole = len(tokens) == len(known) + 1 or not vocabulary.eos.isdisjoint(tokens[len(known) :][:1])
        return tokens[len(row.prompt) :] if is_whole and tokens[: len(known)] == known else None

    text = record["generated_text"]
    text = (text if isinstance(text, str) else text[-1].get("content") or "").rstrip("\ufffd").encode()
    spellings = vocabulary.spellings
    prompt_end = spellings.text(row.prompt[-1:]).strip()
    for shown in ([token for token in row.output if token not in vocabulary.special], row.output):
        seen = spellings.text(shown)
        for last_size in range(min(len(text), spellings.longest) + 1):
            head, last = text[: len(text) - last_size], text[len(text) - last_size :]
            if _ends_with(head, seen, prompt_end) and (not last or last in spellings.ids):
                return [*row.output, spellings.ids[last] if last else min(vocabulary.eos)]
    return None


def _ends_with(text: bytes, output: bytes, prompt_end: bytes) -> bool:
    """Whether `text` is the output, alone or after its prompt. Decoding may have dropped a first space."""
    output = output.removeprefix(b" ")
    before = text[: len(text) - len(output)].rstrip()
    return text.endswith(output) and (not before or before.endswith(prompt_end))
