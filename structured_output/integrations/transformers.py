"""A logits processor for transformers' `generate`.

`generate` reorders rows and steps back over rejected drafts, so a row's state is found by its tokens. All
decoding modes keep one rule: without its last token, each row is a prefix of a row of the step before.
Rows that break it are new prompts. So are the first rows of a call, unless they are a cut output fed back.
"""

from __future__ import annotations

import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from cachetools import LRUCache

from structured_output.constraint import Constraint
from structured_output.errors import StructuredOutputError, whole_number
from structured_output.integrations.callers import mark_of, outermost_frame
from structured_output.integrations.pipeline_records import Seen, records_in, traced
from structured_output.manager import StructuredOutputManager
from structured_output.overruling import Ban, Note, bans_in, notes_on
from structured_output.packages import require
from structured_output.step.request import Request, Status

if TYPE_CHECKING:
    import torch

require(__name__, "torch", "transformers")

__all__ = ["RowResult", "StructuredOutputLogitsProcessor"]

_KEPT_STEPS = 32  # Stepping back further than this replays the output from the prompt.
_KEPT_ROWS = 4096
_KEPT_BANS = 1 << 16
_TOKEN_BYTES = 4


class _RowFields(NamedTuple):
    text: str
    """The answer, without reasoning, stop token or padding."""
    reasoning: str
    cut_short: bool
    """The text is not a whole output of its constraint. For a free row: it has no stop token."""
    error: StructuredOutputError | None


class RowResult(_RowFields):
    """The attributes here are not part of the tuple, which unpacks into the four above."""

    steered: bool = False
    overruled: Sequence[Note] = ()


class _Row(NamedTuple):
    constraint: int
    """Equal prompts may have different constraints."""
    packed: bytes

    @property
    def length(self) -> int:
        return len(self.packed) // _TOKEN_BYTES

    def first(self, count: int) -> _Row:
        return _Row(self.constraint, self.packed[: count * _TOKEN_BYTES])

    def tokens(self, start: int = 0) -> list[int]:
        tokens: list[int] = np.frombuffer(self.packed, dtype=np.int32)[start:].tolist()
        return tokens


class _Generation:
    """The states of one `generate` call."""

    def __init__(self, manager: StructuredOutputManager, prompts: dict[_Row, Request]) -> None:
        self._manager, self.prompts = manager, prompts
        self.prompt_length = next(iter(prompts)).length
        self._steps = {self.prompt_length: prompts}

    def leads_to(self, rows: list[_Row]) -> bool:
        length = rows[0].length
        if length <= self.prompt_length:
            return all(row in self.prompts for row in rows)
        latest = self._steps[max(self._steps)]
        return {row.first(length - 1) for row in rows} <= {row.first(length - 1) for row in latest}

    def is_fed_back(self, rows: list[_Row]) -> bool:
        """Whether the rows are all that this call wrote, and some have yet to end."""
        stops = self._manager.eos_token_ids
        has_ended = all(not stops.isdisjoint(row.tokens(self.prompt_length)) for row in rows)
        return rows[0].length == max(self._steps) + 1 and self.leads_to(rows) and not has_ended

    def refuses(self, rows: list[_Row]) -> bool:
        """Whether every row ends in a token that its mask banned, so that none can have been sampled."""
        return rows[0].length > self.prompt_length and all(
            (parent := self._parent(row)).error is None
            and parent.constraint is not None
            and not self._manager.validate_tokens(parent, row.tokens(-1))
            for row in rows
        )

    def step(self, rows: list[_Row]) -> dict[_Row, Request]:
        length = rows[0].length
        states = self.prompts
        if length > self.prompt_length:
            states = {
                row: self._after(self._parent(row), row.tokens(-1), str(number))
                for number, row in enumerate(dict.fromkeys(rows))
            }
        self._steps = {at: step for at, step in self._steps.items() if length - _KEPT_STEPS <= at < length}
        self._steps[length] = states
        return states

    def _parent(self, row: _Row) -> Request:
        parent = row.first(row.length - 1)
        return self._steps.get(parent.length, {}).get(parent) or self._after(
            self.prompts[row.first(self.prompt_length)], parent.tokens(self.prompt_length), "replayed"
        )

    def _after(self, request: Request, tokens: list[int], name: str) -> Request:
        child = self._manager.fork(request, name)
        child.append_output_token_ids(tokens)
        self._manager.advance(child)
        return child


class StructuredOutputLogitsProcessor:
    """Pass it to `generate` in `logits_processor`. It serves one call at a time, and any number in turn.

    `constraints` is one for all rows, or one for each prompt, with None for a free row. `request_options`
    go to each row's `Request`.
    """

    def __init__(
        self,
        manager: StructuredOutputManager,
        constraints: Constraint | Sequence[Constraint | None] | None,
        **request_options: Any,
    ) -> None:
        self._constraints = list(constraints) if isinstance(constraints, Sequence) else [constraints]
        if not self._constraints:
            raise StructuredOutputError("constraints is empty; pass one, or one for each prompt")
        for constraint in self._constraints:
            if constraint is not None and not isinstance(constraint, Constraint):
                raise StructuredOutputError(
                    f"expected a Constraint or None, not a {type(constraint).__name__}"
                )
        self._manager, self._request_options = manager, request_options
        self.reset()

    def reset(self) -> None:
        """Makes the next rows prompts, even if they look like the last call's output going on."""
        self._generations: list[_Generation] = []
        self._call: object = None
        self._width: int | None = None
        self._ends: LRUCache[_Row, Request] = LRUCache(_KEPT_ROWS)
        """The rows that no later one has extended, oldest first, each with its prompt."""
        self._bans: LRUCache[int, Ban] = LRUCache(_KEPT_BANS)
        """By the hash of the row that the token would have followed."""

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        if self._width not in (None, scores.shape[-1]):
            raise StructuredOutputError(
                f"got scores for {self._width} tokens and then for {scores.shape[-1]}; "
                "an assistant model must have the main model's tokenizer"
            )
        self._width = scores.shape[-1]
        rows = self._rows(input_ids)
        generation = self._generation_of(rows)
        states = generation.step(rows)
        masked = scores.clone()  # Prompt lookup passes the same scores again.
        # Equal rows share a request, which `apply` can place once, so the repeats take further rounds.
        masks = self._manager.masks(states.values())
        rounds: defaultdict[int, dict[str, int]] = defaultdict(dict)
        repeats: Counter[_Row] = Counter()
        for number, row in enumerate(rows):
            rounds[repeats[row]][states[row].request_id] = number
            repeats[row] += 1
        for first_rows in rounds.values():
            masks.apply(masked, first_rows)
        self._remember(generation, rows, bans_in(scores, masked))
        return masked

    def assistant(self, num_drafts: int = 8) -> Any:
        """Pass it to `generate` as `assistant_model`, beside this processor, to save forward passes."""
        from structured_output.integrations.transformers_assistant import Assistant

        return Assistant(self._propose, self._manager.vocab_size, whole_number("num_drafts", num_drafts, 1))

    def _propose(self, input_ids: torch.Tensor, count: int) -> list[int]:
        rows = self._rows(input_ids)
        [request] = self._generation_of(rows).step(rows).values()
        [draft] = self._manager.propose([request], count).values()
        # transformers takes no empty draft. A stop token is either right, or refused by the masks.
        return draft or [min(self._manager.eos_token_ids)]

    def results(self, sequences: Any) -> list[RowResult]:
        """What became of each row that the latest `generate` returned, or of each record of a pipeline."""
        if not self._generations:
            raise StructuredOutputError(
                "the processor has not been called, so this output was not constrained; generate_batch and "
                'cache_implementation="paged" ignore logits_processor, so use plain generate'
            )
        sequences = getattr(sequences, "sequences", sequences)
        if not hasattr(sequences, "cpu"):
            return self._pipeline_results(sequences)
        rows = self._rows(sequences)
        for generation in reversed(self._generations):
            length = generation.prompt_length
            if all(row.first(length) in generation.prompts for row in rows):
                return [self._result(row, generation.prompts[row.first(length)]) for row in rows]
        raise StructuredOutputError(
            "these sequences do not start with the prompts of the latest generate call"
        )

    def _pipeline_results(self, output: Any) -> list[RowResult]:
        ends = list(self._ends.items())
        seen = [
            Seen(prompt.prompt_token_ids, row.tokens(len(prompt.prompt_token_ids))) for row, prompt in ends
        ]
        results = []
        for index, tokens in traced(records_in(output), seen, self._manager.model_vocabulary):
            row, prompt = ends[index]
            packed = np.array(prompt.prompt_token_ids + tokens, dtype=np.int32).tobytes()
            results.append(self._result(_Row(row.constraint, packed), prompt))
        return results

    def _remember(self, generation: _Generation, rows: list[_Row], bans: list[Ban | None]) -> None:
        for row, ban in zip(rows, bans, strict=True):
            self._ends.pop(row.first(row.length - 1), None)
            self._ends.pop(row, None)
            self._ends[row] = generation.prompts[row.first(generation.prompt_length)]
            # The main model's scores come after those of its drafts, and replace them.
            self._bans.pop(hash(row), None)
            if ban is not None:
                self._bans[hash(row)] = ban

    def _rows(self, input_ids: torch.Tensor) -> list[_Row]:
        ids = input_ids.cpu().numpy().astype(np.int32)
        per_prompt, left_over = divmod(len(ids), len(self._constraints))
        if left_over or not per_prompt:
            raise StructuredOutputError(
                f"{len(self._constraints)} constraints do not fit {len(ids)} rows; "
                "pass one, or one for each prompt"
            )
        return [_Row(number // per_prompt, tokens.tobytes()) for number, tokens in enumerate(ids)]

    def _generation_of(self, rows: list[_Row]) -> _Generation:
        generations = self._generations
        frame = outermost_frame("transformers.generation.utils", ["generate"])
        if frame is not None and mark_of(frame) is not self._call:
            self._call = mark_of(frame)
            generations[:] = [each for each in generations if each.is_fed_back(rows)]
        while generations and not generations[-1].leads_to(rows):
            generations.pop()
        # Refused tokens are a new prompt or a bad draft. After a draft the old call goes on, so it is kept.
        if not generations or generations[-1].refuses(rows):
            generations.append(_Generation(self._manager, self._start(rows)))
        return generations[-1]

    def _start(self, rows: list[_Row]) -> dict[_Row, Request]:
        prompts = {
            row: Request(
                str(number), row.tokens(), self._constraints[row.constraint], **self._request_options
            )
            for number, row in enumerate(dict.fromkeys(rows))
        }
        for request in prompts.values():
            self._manager.grammar_init(request)
        for request in prompts.values():
            if self._manager.wait(request) is Status.FAILED:
                warnings.warn(f"prompt {request.request_id} gets no output: {request.error}", stacklevel=2)
        return prompts

    def _result(self, row: _Row, prompt: Request) -> RowResult:
        manager, length = self._manager, len(prompt.prompt_token_ids)
        tokens = row.tokens(length)
        request = manager.fork(prompt, prompt.request_id)
        # The first refused token is the padding of a row that a stop string ended.
        request.append_output_token_ids(manager.validate_tokens(request, tokens))
        manager.advance(request)
        reasoning, text = manager.text(request)
        bans = {index: self._bans.get(hash(row.first(length + index))) for index in range(len(tokens))}
        notes = notes_on(manager, request, {index: ban for index, ban in bans.items() if ban})
        if manager.status(request) is Status.READY and request.constraint is not None:
            manager.masks([request])  # Names a dead end.
            stop = [min(manager.eos_token_ids)]
            if request.error is None and manager.validate_tokens(request, stop):
                request.append_output_token_ids(stop)
                manager.advance(request)
        result = RowResult(text, reasoning, manager.status(request) is not Status.FINISHED, request.error)
        result.steered, result.overruled = request.steered, notes
        return result
