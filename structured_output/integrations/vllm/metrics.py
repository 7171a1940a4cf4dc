"""Puts each engine's statistics on the server's /metrics.

The managers live in the engines' processes, so a scrape first asks them for their totals. That costs a step
nothing, and gives the same figures from each of several API servers.
"""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, Metric
from prometheus_client.registry import Collector

from structured_output.errors import StructuredOutputError
from structured_output.integrations.prometheus import metrics_of
from structured_output.stats import Stats

ENGINE_CALL = "structured_output_metrics"
WORKER_CALL = "structured_output_drafts"
_PATIENCE_SECONDS = 2.0

logger = logging.getLogger("vllm.structured_output")

Report = list[tuple[str, str, str, list[tuple[str, dict[str, str], float]]]]
"""Each metric's name, help, type and samples, in types that can pass between vLLM's processes."""


def engine_report(engine_core: Any) -> Report:
    """Becomes a method of `EngineCore`."""
    adapter = engine_core.structured_output_manager
    metrics: list[Metric] = [
        CounterMetricFamily(
            "structured_output_fallbacks", "Requests left to vLLM's own backends", adapter.fallback.served
        )
    ]
    with suppress(StructuredOutputError):  # The model may have no usable tokenizer.
        metrics += metrics_of(_with_drafts(adapter.manager.stats(), engine_core))
    return [
        (metric.name, metric.documentation, metric.type, [sample[:3] for sample in metric.samples])
        for metric in metrics
    ]


def worker_report(worker: Any) -> tuple[int, int]:
    """Becomes a method of each worker. Gives the draft tokens that it has proposed, and those accepted."""
    shadows = getattr(getattr(worker.model_runner, "speculator", None), "shadows", None)
    stats = Stats() if shadows is None else shadows.manager.stats()
    return stats.drafts_proposed, stats.drafts_accepted


def _with_drafts(stats: Stats, engine_core: Any) -> Stats:
    if getattr(engine_core.vllm_config.speculative_config, "custom_method", None) is not None:
        for proposed, accepted in engine_core.collective_rpc(WORKER_CALL):
            stats.drafts_proposed += proposed
            stats.drafts_accepted += accepted
    return stats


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


def add_route(app: Any) -> None:
    """Answers in the place of vLLM's route, if it is added first.

    A collector in vLLM's registry would not do: with several API servers, each scrape gets a new registry.
    """
    from starlette.responses import Response
    from vllm.v1.metrics.prometheus import get_prometheus_registry

    latest = _LatestReports()

    async def metrics(request: Any) -> Response:
        engine = getattr(app.state, "engine_client", None)  # A server that only renders has none.
        if engine is not None:
            await latest.refresh(engine.engine_core)
        vllms = await asyncio.to_thread(generate_latest, get_prometheus_registry())
        return Response(vllms + generate_latest(latest), media_type=CONTENT_TYPE_LATEST)

    for path in "/metrics", "/metrics/":
        app.add_route(path, metrics)
