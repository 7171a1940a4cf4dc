"""Exposes `manager.stats()` through `prometheus_client`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import fields

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from structured_output.manager import StructuredOutputManager
from structured_output.stats import Stats

__all__ = ["StatsCollector"]

_PREFIX = "structured_output"
_GAUGES = ("cache_entries", "cache_bytes", "shared_mask_bytes", "cache_hit_rate", "shared_mask_hit_rate")


class StatsCollector(Collector):
    """Pass it to a registry's `register`. Each scrape takes one snapshot."""

    def __init__(self, manager: StructuredOutputManager, prefix: str = _PREFIX) -> None:
        self._manager, self._prefix = manager, prefix

    def collect(self) -> Iterator[Metric]:
        return metrics_of(self._manager.stats(), self._prefix)


def metrics_of(stats: Stats, prefix: str = _PREFIX) -> Iterator[Metric]:
    ended = CounterMetricFamily(f"{prefix}_requests", "Ended requests", labels=["backend", "outcome"])
    for labels, count in stats.requests.items():
        ended.add_metric(labels, count)
    yield ended
    counters = [field.name for field in fields(stats) if field.name not in ("requests", *_GAUGES)]
    for name in (*counters, *_GAUGES):
        family = GaugeMetricFamily if name in _GAUGES else CounterMetricFamily
        yield family(f"{prefix}_{name}", name.replace("_", " ").capitalize(), value=getattr(stats, name))
