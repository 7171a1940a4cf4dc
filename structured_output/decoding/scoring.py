"""How likely each of several texts is after one prompt. All of them share the prompt's cache."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from math import log

import torch

from structured_output.decoding.runner import Chunk, Runner
from structured_output.errors import StructuredOutputError

_ALWAYS_SCORED = 256
_NEGLIGIBLE = log(0.001)
_TOKENS_AT_ONCE = 128
_PROMPT = "prompt"

Tokens = tuple[int, ...]


def log_probabilities(
    runner: Runner, prompt: list[int], choices: Collection[Tokens], stops: Collection[int] | None
) -> dict[Tokens, float]:
    """A choice ends with one of `stops`. With None, it ends with any token that leads to no longer choice.

    Of a long list, it leaves out choices that together have under a thousandth of the best one's probability.
    """
    longest = max(map(len, choices))
    if longest > runner.room_after(prompt):
        raise StructuredOutputError(f"a choice of {longest} tokens does not fit in the model's context")
    scorer = _Scorer(runner, prompt, choices, stops)
    while left := [choice for choice in choices if choice not in scorer.ends]:
        scores = [scorer.ends[choice] for choice in choices if choice in scorer.ends]
        if len(scores) >= _ALWAYS_SCORED and scorer.bound(left) < max(scores) + _NEGLIGIBLE:
            break
        group, size = [], 0
        for choice in sorted(left, key=scorer.promise, reverse=True):
            group.append(choice)
            size += len(choice)
            if size >= _TOKENS_AT_ONCE:
                break
        scorer.score(group)
    return {choice: scorer.ends[choice] for choice in choices if choice in scorer.ends}


class _Scorer:
    """Keeps the log-probability of each start of a choice that it has seen the logits for."""

    def __init__(
        self, runner: Runner, prompt: list[int], choices: Collection[Tokens], stops: Collection[int] | None
    ) -> None:
        self._runner, self._stops, self._start = runner, stops, len(prompt)
        self._next: defaultdict[Tokens, set[int]] = defaultdict(set)
        for tokens in choices:
            for size, token in enumerate(tokens):
                self._next[tokens[:size]].add(token)
        self._starts: dict[Tokens, float] = {(): 0.0}
        self.ends: dict[Tokens, float] = {}
        """The log-probability that the text ends after these tokens."""
        [row] = runner.forward([Chunk(_PROMPT, 0, prompt, [len(prompt) - 1])])
        self._read((), row)

    def promise(self, choice: Tokens) -> float:
        """A choice is at most as likely as any start of it."""
        return self._starts[self._known_start(choice)]

    def bound(self, choices: list[Tokens]) -> float:
        """The most log-probability that they can have together."""
        starts = set(map(self._known_start, choices))
        return float(torch.tensor([self._starts[start] for start in starts]).logsumexp(dim=0))

    def score(self, group: list[Tokens]) -> None:
        chunks = [
            Chunk(str(number), self._start, list(tokens), list(range(len(tokens))), follows=_PROMPT)
            for number, tokens in enumerate(group)
        ]
        starts = [tokens[: size + 1] for tokens in group for size in range(len(tokens))]
        rows = self._runner.forward([Chunk(_PROMPT, self._start, [], []), *chunks])
        for start, row in zip(starts, rows, strict=True):
            self._read(start, row)

    def _known_start(self, tokens: Tokens) -> Tokens:
        while tokens not in self._starts:
            tokens = tokens[:-1]
        return tokens

    def _read(self, start: Tokens, logits: torch.Tensor) -> None:
        if start in self.ends:
            return
        logprobs, following = logits.log_softmax(dim=0) + self._starts[start], list(self._next[start])
        for token, logprob in zip(following, logprobs[following].tolist(), strict=True):
            self._starts[(*start, token)] = logprob
        logprobs[following] = -torch.inf
        self.ends[start] = float((logprobs[list(self._stops)] if self._stops else logprobs).logsumexp(dim=0))
