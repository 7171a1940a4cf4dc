"""Puts each engine's statistics on the server's /metrics.

The managers live in the engines' processes, so a scrape first asks them for their totals. That costs a step
nothing, and gives the same figures from each of several API servers.
"""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from prometheus_client.core import Metric
from prometheus_client.registry import Collector, CollectorRegistry

from structured_output.errors import StructuredOutputError
from structured_output.integrations.prometheus import StatsCollector

ENGINE_CALL = "structured_output_metrics"
_PATIENCE_SECONDS = 2.0

logger = logging.getLogger("vllm.structured_output")

Report = list[tuple[str, str, str, list[tuple[str, dict[str, str], float]]]]
"""Each metric's name, help, type and samples, in types that can pass between vLLM's processes."""


def engine_report(engine_core: Any) -> Report:
    """Becomes a method of `EngineCore`."""
    try:
        metrics = StatsCollector(engine_core.structured_output_manager.manager).collect()
    except StructuredOutputError:
        return []  # This model has no usable tokenizer.
    return [
        (metric.name, metric.documentation, metric.type, [sample[:3] for sample in metric.samples])
        for metric in metrics
    ]


class _LatestReports(Collector):
    def __init__(self) -> None:
        self._by_engine: dict[int, Report] = {}

    async def refresh(self, client: Any) -> None:
        """An engine answers between two steps. If one is busy or dead, the last figures stay."""
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                reports = await client.call_utility_all_async(ENGINE_CALL)
        except Exception as error:
            logger.warning("The structured_output metrics are not up to date: %r", error)
        else:
            self._by_engine = dict(zip(client.engine_ranks_managed, reports, strict=False))

    def collect(self) -> Iterable[Metric]:
        metrics: dict[str, Metric] = {}
        for engine, report in self._by_engine.items():
            for name, documentation, kind, samples in report:
                metric = metrics.setdefault(name, Metric(name, documentation, kind))
                for sample_name, labels, value in samples:
                    metric.add_sample(sample_name, {"engine": str(engine), **labels}, value)
        return metrics.values()


_latest = _LatestReports()


def registry_with_reports(get_registry: Callable[[], CollectorRegistry]) -> CollectorRegistry:
    """Wraps vLLM's `get_prometheus_registry`."""
    registry = get_registry()
    with suppress(KeyError):  # The default registry outlives a server.
        registry.unregister(_latest)
    registry.register(_latest)
    return registry


def attach_with_refresh(attach_router: Callable[[Any], None], app: Any) -> None:
    """Wraps the `attach_router` that gives vLLM's server its /metrics."""

    def middleware(inner: Any) -> Any:
        async def serve(scope: Any, receive: Any, send: Any) -> None:
            if scope["type"] == "http" and scope["path"].rstrip("/").endswith("/metrics"):
                engine = getattr(app.state, "engine_client", None)  # A server that only renders has none.
                if engine is not None:
                    await _latest.refresh(engine.engine_core)
            await inner(scope, receive, send)

        return serve

    attach_router(app)
    app.add_middleware(middleware)
