"""Scores whole choices.

Masks pick a choice one token at a time, so a model that begins a sentence with "The" ends up at "The Valley".
Here each choice is read to its end of turn, and all of them share the prompt's cache.
"""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Collection, Mapping
from itertools import islice

import torch

from structured_output.decoding.runner import Chunk, Runner
from structured_output.errors import StructuredOutputError

MAX_CHOICES = 256

_TOKENS_AT_ONCE = 128
_PROMPT = "prompt"

Tokens = tuple[int, ...]


def score_choices(
    runner: Runner, prompt: list[int], choices: Mapping[str, Tokens], stops: Collection[int] | None
) -> dict[str, float]:
    """Each choice's share of the probability that they have together, most likely first.

    A choice ends with one of `stops`. With None, it ends with any token that leads to no longer choice.
    """
    longest = max(map(len, choices.values()))
    if longest > runner.room_after(prompt):
        raise StructuredOutputError(f"a choice of {longest} tokens does not fit in the model's context")
    scorer = _Scorer(runner, prompt, choices, stops)
    scores: dict[str, float] = {}
    while len(scores) < min(len(choices), MAX_CHOICES):
        left = sorted((choice for choice in choices if choice not in scores), key=scorer.bound, reverse=True)
        group, size = [], 0
        for choice in islice(left, MAX_CHOICES - len(scores)):
            group.append(choice)
            size += len(choices[choice])
            if size >= _TOKENS_AT_ONCE:
                break
        scores |= scorer.score(group)
    if len(scores) < len(choices):
        warnings.warn(
            f"there are {len(choices)} choices, so only the {MAX_CHOICES} whose first tokens were the most "
            "likely are scored, and the others are left out",
            stacklevel=3,
        )
    shares = torch.tensor(list(scores.values()), dtype=torch.float64).softmax(dim=0).tolist()
    ranked = sorted(zip(scores, shares, strict=True), key=lambda pair: scores[pair[0]], reverse=True)
    return dict(ranked)


class _Scorer:
    """Keeps the log-probability of each start of a choice that it has seen the logits for."""

    def __init__(
        self, runner: Runner, prompt: list[int], choices: Mapping[str, Tokens], stops: Collection[int] | None
    ) -> None:
        self._runner, self._choices, self._stops, self._start = runner, choices, stops, len(prompt)
        self._next: defaultdict[Tokens, set[int]] = defaultdict(set)
        for tokens in choices.values():
            for size, token in enumerate(tokens):
                self._next[tokens[:size]].add(token)
        self._starts: dict[Tokens, float] = {(): 0.0}
        self._ends: dict[Tokens, float] = {}
        [row] = runner.forward([Chunk(_PROMPT, 0, prompt, [len(prompt) - 1])])
        self._read((), row)

    def bound(self, choice: str) -> float:
        """A choice is at most as likely as any start of it."""
        tokens = self._choices[choice]
        while tokens not in self._starts:
            tokens = tokens[:-1]
        return self._starts[tokens]

    def score(self, group: list[str]) -> dict[str, float]:
        unread = [tokens for choice in group if (tokens := self._choices[choice]) not in self._ends]
        chunks = [
            Chunk(str(number), self._start, list(tokens), list(range(len(tokens))), follows=_PROMPT)
            for number, tokens in enumerate(unread)
        ]
        if chunks:
            starts = [tokens[: size + 1] for tokens in unread for size in range(len(tokens))]
            rows = self._runner.forward([Chunk(_PROMPT, self._start, [], []), *chunks])
            for start, row in zip(starts, rows, strict=True):
                self._read(start, row)
        return {choice: self._ends[self._choices[choice]] for choice in group}

    def _read(self, start: Tokens, logits: torch.Tensor) -> None:
        if start in self._ends:
            return
        logprobs, following = logits.log_softmax(dim=0) + self._starts[start], list(self._next[start])
        for token, logprob in zip(following, logprobs[following].tolist(), strict=True):
            self._starts[(*start, token)] = logprob
        logprobs[following] = -torch.inf
        self._ends[start] = float((logprobs[list(self._stops)] if self._stops else logprobs).logsumexp(dim=0))
