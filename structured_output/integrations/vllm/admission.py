"""The future that vLLM's scheduler polls until a request may run."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any
from weakref import ref

from structured_output.errors import StructuredOutputError
from structured_output.integrations.stock.handover import reason_to_hand_over
from structured_output.integrations.vllm.fallback import Served
from structured_output.integrations.vllm.session import Session

FallBack = Callable[[StructuredOutputError], Future[Served] | None]
"""Takes our refusal, and starts vLLM's own compile. None if the refusal stands."""


class Admission(Future[Any]):
    """It asks the manager when it is polled, so no thread has to wait for the compile.

    `ours` is the request's session, or the reason why it has none.
    """

    def __init__(self, structured: Any, ours: Session | StructuredOutputError, fall_back: FallBack) -> None:
        super().__init__()
        self._structured = ref(
            structured
        )  # It holds this future, and a dropped request must end its compile.
        self._ours = ours
        self._fall_back: FallBack | None = fall_back
        self._stock: Future[Served] | None = None

    def done(self) -> bool:
        if isinstance(self._ours, Session) and self._ours.is_compiling:
            return False
        self._hand_over_if_refused()
        return self._stock is None or self._stock.done()

    def result(self, timeout: float | None = None) -> Any:
        """The request's `grammar`."""
        if isinstance(self._ours, Session):
            self._ours.wait()
        self._hand_over_if_refused()
        if self._stock is not None and self._stock.exception() is None:
            served = self._stock.result()
            if (structured := self._structured()) is not None:
                structured.session = None
                structured.stock_manager = served.manager
            return served.grammar
        error = self._ours.error if isinstance(self._ours, Session) else self._ours
        if error is not None:
            raise StructuredOutputError(str(error))
        return self._ours

    def _hand_over_if_refused(self) -> None:
        if self._fall_back is None:
            return
        refusal = reason_to_hand_over(self._ours.output) if isinstance(self._ours, Session) else self._ours
        if refusal is not None:
            self._stock = self._fall_back(refusal)
        self._fall_back = None
