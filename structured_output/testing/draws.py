"""Random outputs of a constraint."""

from __future__ import annotations

import random
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from structured_output.constraint import Constraint
from structured_output.errors import RepeatedKeyError, StructuredOutputError
from structured_output.language.search import TooLargeError
from structured_output.manager import StructuredOutputManager
from structured_output.step.drafts import DraftTree
from structured_output.step.request import Request, Status
from structured_output.testing.outline import outline_of
from structured_output.testing.readable import readable_text
from structured_output.testing.requests import started
from structured_output.tokens.vocabulary import tokens_of

_TRIES_PER_OUTPUT = 50
_TRIES_FOR_A_NEW_ONE = 10


def random_outputs(
    manager: StructuredOutputManager,
    constraint: Constraint,
    count: int = 1,
    *,
    seed: int = 0,
    max_tokens: int = 256,
    readable: bool = True,
) -> list[str]:
    """Finished outputs that the masks allow. The same seed gives the same ones.

    Readable ones have the declared keys, words and small numbers. The others are drawn token by token from
    the whole vocabulary, and so try the constraint's odd corners.
    """
    rng = random.Random(seed)
    outputs: list[str] = []
    if readable and count > 0:
        with started(manager, constraint):
            pass  # A bad constraint raises here, in the compiler's words.
        # The rules may be past the default limits, or have no short text.
        with suppress(StructuredOutputError, TooLargeError, RecursionError):
            outputs += islice(_readable_outputs(manager, constraint, rng, max_tokens), count)
    return outputs + list(
        islice(_drawn_outputs(manager, constraint, rng, max_tokens), max(count - len(outputs), 0))
    )


def _readable_outputs(
    manager: StructuredOutputManager, constraint: Constraint, rng: random.Random, max_tokens: int
) -> Iterator[str]:
    """Texts made up from the rules, of which the manager has the last word. It ends if it finds none."""
    vocabulary = manager.model_vocabulary
    outline = outline_of(constraint, vocabulary)
    seen: set[str] = set()
    tries, size = 0, 2 * max_tokens
    while outline is not None and (tries := tries + 1) <= _TRIES_PER_OUTPUT:
        text = readable_text(outline.root, rng, size)
        tokens = [*vocabulary.tokenize(text), min(vocabulary.eos)]
        if len(tokens) > max_tokens:
            size = size * 3 // 4
        elif (text not in seen or tries > _TRIES_FOR_A_NEW_ONE) and _finishes(manager, constraint, tokens):
            seen.add(text)
            tries = 0
            yield text


def _finishes(manager: StructuredOutputManager, constraint: Constraint, tokens: list[int]) -> bool:
    with started(manager, constraint) as request:
        if manager.validate_tokens(request, tokens) != tokens:
            return False
        request.append_output_token_ids(tokens)
        if not manager.advance(request) or manager.status(request) is not Status.FINISHED:
            return False
    return _repeated_key(constraint, manager.text(request).answer) is None


def _drawn_outputs(
    manager: StructuredOutputManager, constraint: Constraint, rng: random.Random, max_tokens: int
) -> Iterator[str]:
    finished = failures = overruns = 0
    while True:
        with started(manager, constraint, max_tokens=max_tokens, finish_within_budget=True) as request:
            # The budget cannot steer a grammar that only the engine has read, so its draws overrun.
            patience = rng.randrange(max_tokens // 8 + 1) if overruns else max_tokens
            while manager.status(request) is Status.READY:
                draw = random_token if len(request.output_token_ids) < patience else _onward_token
                request.append_output_token_ids(draw(manager, request, rng))
                manager.advance(request)
        error = request.error or _repeated_key(constraint, manager.text(request).answer)
        if error is None:
            finished += 1
            yield manager.text(request).answer
            continue
        failures += 1
        reason = str(error)
        if not request.steered and len(request.output_token_ids) >= max_tokens:
            overruns += 1
            reason = f"it found no end within max_tokens={max_tokens}"
        if failures >= _TRIES_PER_OUTPUT * (finished + 1):
            raise StructuredOutputError(f"{failures} random outputs failed; the last: {reason}")


def _repeated_key(constraint: Constraint, text: str) -> RepeatedKeyError | None:
    """Masks cannot stop a free key from coming twice, and `parse` refuses such an output."""
    if constraint.kind in ("json", "tools"):
        try:
            constraint.parse(text, partial=True)
        except RepeatedKeyError as error:
            return error
        except StructuredOutputError:
            pass  # Any other fault is for the caller's test to find.
    return None


def random_token(manager: StructuredOutputManager, request: Request, rng: random.Random) -> int:
    """An allowed token. An even draw would almost never close a string, so punctuation is favoured."""
    vocabulary = manager.model_vocabulary
    tokens = tokens_of(manager.masks([request]).bitmask[0].tobytes())
    stops = [token for token in sorted(vocabulary.eos) if token in tokens]
    draw = rng.random()
    if stops and draw < 0.2:
        return stops[0]
    firsts = vocabulary.first_bytes[tokens]
    favoured = (
        tokens[firsts == ord('"')] if draw < 0.3 else tokens[~vocabulary.is_word[tokens] & (firsts > 0x20)]
    )
    pool = favoured if len(favoured) and draw < 0.6 else tokens
    return int(pool[rng.randrange(len(pool))])


def _onward_token(manager: StructuredOutputManager, request: Request, rng: random.Random) -> int:
    """A stop token if one is allowed, or else a character that changes what may follow."""
    vocabulary = manager.model_vocabulary
    tokens = tokens_of(manager.masks([request]).bitmask[0].tobytes()).tolist()
    if stops := vocabulary.eos.intersection(tokens):
        return min(stops)
    characters = [t for t in tokens if len(text := vocabulary.tokens[t]) == 1 and text.isascii()]
    tree = DraftTree(characters, [-1] * len(characters))
    now, *rows = manager.masks([request], {request.request_id: tree}).bitmask
    changing = [token for token, row in zip(characters, rows, strict=True) if (row != now).any()]
    return int(rng.choice(changing or characters or tokens))
