"""One request's way through `Llama.generate`.

The request is advanced here, by the tokens that `generate` yields. A logits processor could not do that by
itself: the ids that it is shown include drafts that are not yet accepted, and it never sees the stop token.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from structured_output.asking.answer import Answer, answer_of
from structured_output.manager import StructuredOutputManager
from structured_output.overruling import Ban, ban_in, notes_on
from structured_output.step.request import Request, Status


class LlamaRun:
    """`limit` is the most tokens of output, and `sampling` has keywords for `generate`."""

    def __init__(
        self,
        llama: Any,
        manager: StructuredOutputManager,
        request: Request,
        *,
        limit: int,
        num_drafts: int,
        seed: int | None,
        sampling: Mapping[str, Any],
    ) -> None:
        self.request = request
        self._llama = llama
        self._manager = manager
        self._limit = limit
        self._num_drafts = num_drafts
        self._seed = seed
        self._length = 0
        self._bans: dict[int, Ban] = {}
        self._fault: BaseException | None = None
        processors = None if request.structured_output_request is None else [self._mask]
        self._tokens = llama.generate(request.prompt_token_ids, logits_processor=processors, **sampling)

    def step(self) -> Answer[Any] | None:
        """Takes one token. Gives the answer once the output has ended."""
        with self._own_settings():
            token = next(self._tokens)
        if self._fault is not None:
            raise self._fault
        if self._manager.status(self.request) is Status.READY:  # Its row may have failed it.
            self.request.append_output_token_ids([token])
            self._manager.advance(self.request)
            self._length += 1
        status = self._manager.status(self.request)
        if status is Status.READY:
            return self._answer("length") if self._length == self._limit else None
        return self._answer("stop" if status is Status.FINISHED else "error")

    def close(self) -> None:
        self._tokens.close()
        self._manager.release(self.request)

    def _answer(self, finish_reason: Literal["stop", "length", "error"]) -> Answer[Any]:
        notes = notes_on(self._manager, self.request, self._bans)
        return answer_of(self._manager, self.request, finish_reason, notes)

    @contextmanager
    def _own_settings(self) -> Iterator[None]:
        """`generate` reads these two from the `Llama`, which may be the caller's."""
        llama = self._llama
        draft_model, seed = llama.draft_model, llama._seed
        if self._num_drafts:
            llama.draft_model = self._draft
        if self._seed is not None:
            llama.set_seed(self._seed)
        try:
            yield
        finally:
            llama.draft_model = draft_model
            llama.set_seed(seed)

    def _draft(self, input_ids: NDArray[np.intc], /) -> NDArray[np.intc]:
        """The interface of a `LlamaDraftModel`. The request already has all of `input_ids`."""
        count = min(self._num_drafts, self._limit - self._length - 1)
        draft = self._manager.propose([self.request], count)[self.request.request_id]
        return np.array(draft, dtype=np.intc)

    def _mask(self, input_ids: NDArray[np.intc], logits: NDArray[np.float32]) -> NDArray[np.float32]:
        """It is called from C, where ctypes would print an exception and go on to sample with no mask."""
        try:
            unmasked = np.ascontiguousarray(logits)
            masked = unmasked.copy()
            self._manager.masks([self.request]).apply(masked[np.newaxis], {self.request.request_id: 0})
            if (ban := ban_in(unmasked, masked)) is not None:
                self._bans[self._length] = ban
        except BaseException as fault:
            self._fault = fault
            return logits
        return masked
