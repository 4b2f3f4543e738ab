"""Reads a run's decision and plugin times from a scheduler's /metrics."""

import math
import re
from collections import defaultdict

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from scheduler.bench.results import Run, Spread

_DECISION = "scheduler_scheduling_algorithm_duration_seconds"
_PLUGIN = "scheduler_plugin_execution_duration_seconds"
_UPKEEP = "tessera_count_upkeep_duration_seconds"
_BUILD = "tessera_count_build_duration_seconds"


def read_metrics(run: Run, text: str, since: str = "") -> None:
    """The times leave out what an earlier scrape, `since`, had already counted."""
    totals: dict[str, float] = defaultdict(float)
    buckets: dict[float, float] = defaultdict(float)
    by_plugin: dict[str, float] = defaultdict(float)
    for sign, scrape in ((1, text), (-1, since)):
        families = text_string_to_metric_families(scrape)
        for name, labels, value, *_ in (each for family in families for each in family.samples):
            value *= sign
            totals[name] += value
            if name == f"{_DECISION}_bucket":
                buckets[float(labels["le"])] += value
            elif name == f"{_PLUGIN}_sum" and labels["extension_point"] != "Bind":
                by_plugin[labels["plugin"]] += value
    run.violations += plugin_failures(text)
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


def decision_totals(text: str) -> tuple[float, float]:
    """How many decisions there were, and their seconds."""
    count, seconds = (
        sum(sample.value for sample in _samples(text, f"{_DECISION}_{each}"))
        for each in ("count", "sum")
    )
    return count, seconds


def plugin_failures(text: str) -> list[str]:
    return [
        f"plugin {each.labels['plugin']} failed {each.value:.0f} times"
        for each in _samples(text, "tessera_plugin_errors_total")
        if each.value
    ]


def _samples(text: str, name: str) -> list[Sample]:
    """Parses only this metric's lines: kube-scheduler has thousands of others."""
    lines = "".join(re.findall(rf"^{name}[ {{].*\n", text, re.MULTILINE))
    return [each for family in text_string_to_metric_families(lines) for each in family.samples]


def _quantile(buckets: dict[float, float], rank: float) -> float:
    """Interpolated within a bucket, as Prometheus does."""
    lower, below = 0.0, 0.0
    for edge, count in sorted(buckets.items()):
        if count >= rank and not math.isinf(edge):
            return lower + (edge - lower) * (rank - below) / (count - below)
        if not math.isinf(edge):
            lower, below = edge, count
    return lower
