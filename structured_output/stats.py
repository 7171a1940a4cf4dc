"""What a manager has done so far."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field


@dataclass(kw_only=True, slots=True)
class Stats:
    """Totals since the manager was built, except the three sizes at the end."""

    requests: Counter[tuple[str, str]] = field(default_factory=Counter)
    """Ended requests by backend ("none" without a grammar) and outcome: finished, failed or released."""
    requests_started: int = 0
    requests_unenforced: int = 0
    compiles: int = 0
    compile_seconds: float = 0.0
    compile_timeouts: int = 0
    cache_hits: int = 0
    cache_misses: int = 0
    steps: int = 0
    step_seconds: float = 0.0
    """Time spent building masks."""
    rows: int = 0
    engine_rows: int = 0
    """Rows that an engine had to compute."""
    draft_tokens: int = 0
    draft_tokens_refused: int = 0
    drafts_proposed: int = 0
    """The tokens that `propose` has given."""
    drafts_accepted: int = 0
    """Those of them that the requests then wrote."""
    cache_entries: int = 0
    cache_bytes: int = 0
    shared_mask_bytes: int = 0

    @property
    def requests_released(self) -> int:
        """Requests released before they finished or failed."""
        return sum(count for (_, outcome), count in self.requests.items() if outcome == "released")

    @property
    def cache_hit_rate(self) -> float:
        return self.cache_hits / max(self.cache_hits + self.cache_misses, 1)

    @property
    def shared_mask_hit_rate(self) -> float:
        return max(self.rows - self.engine_rows, 0) / max(self.rows, 1)
