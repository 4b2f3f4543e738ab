"""Reads a run's decision and plugin times from a scheduler's /metrics."""

import math
from collections import defaultdict

from prometheus_client.parser import text_string_to_metric_families

from scheduler.bench.results import Run, Spread

_DECISION = "scheduler_scheduling_algorithm_duration_seconds"
_PLUGIN = "scheduler_plugin_execution_duration_seconds"
_UPKEEP = "tessera_count_upkeep_duration_seconds"
_BUILD = "tessera_count_build_duration_seconds"


def read_metrics(run: Run, text: str) -> None:
    totals: dict[str, float] = defaultdict(float)
    buckets: dict[float, float] = {}
    by_plugin: dict[str, float] = defaultdict(float)
    for family in text_string_to_metric_families(text):
        for name, labels, value, *_ in family.samples:
            totals[name] += value
            if name == f"{_DECISION}_bucket":
                buckets[float(labels["le"])] = value
            elif name == "tessera_plugin_errors_total" and value:
                run.violations.append(f"plugin {labels['plugin']} failed {value:.0f} times")
            elif name == f"{_PLUGIN}_sum" and labels["extension_point"] != "Bind":
                by_plugin[labels["plugin"]] += value
    if decisions := totals[f"{_DECISION}_count"]:
        quantiles = (_quantile(buckets, share * decisions) for share in (0.5, 0.9, 0.99))
        run.decision = Spread(totals[f"{_DECISION}_sum"] / decisions, *quantiles)
    # kube-scheduler samples its plugins and drops what overflows, so only ours add up.
    if decisions and (upkeeps := totals[f"{_UPKEEP}_count"]):
        run.plugin_seconds_per_pod = {
            name: seconds / decisions for name, seconds in by_plugin.items()
        }
        run.upkeep_seconds_per_pod = totals[f"{_UPKEEP}_sum"] / upkeeps
        run.first_uses = int(totals[f"{_BUILD}_count"])
        run.first_use_seconds = totals[f"{_BUILD}_sum"] / run.first_uses if run.first_uses else None


def _quantile(buckets: dict[float, float], rank: float) -> float:
    """Interpolated within a bucket, as Prometheus does."""
    lower, below = 0.0, 0.0
    for edge, count in sorted(buckets.items()):
        if count >= rank and not math.isinf(edge):
            return lower + (edge - lower) * (rank - below) / (count - below)
        if not math.isinf(edge):
            lower, below = edge, count
    return lower
