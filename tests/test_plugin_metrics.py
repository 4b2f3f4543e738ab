"""Hooks' times, which are counted in batches, against prometheus-client's own histogram."""

from random import Random

import prometheus_client
import pytest

from scheduler.loader.configuration import load_config
from scheduler.telemetry.histograms import Series
from scheduler.telemetry.metrics import Metrics


def test_a_batch_lands_in_the_same_buckets():
    edges, random = [1.0, 2.0, 4.0, 8.0], Random(0)
    values = [*edges, 0.0, 9.0, *(random.uniform(0, 10) for _ in range(100))]
    theirs = prometheus_client.Histogram("h", "", buckets=edges, registry=None)
    for value in values:
        theirs.observe(value)
    (ours := Series(edges)).observe_all(values)
    *buckets, _, total = (each.value for each in theirs.collect()[0].samples[: len(edges) + 3])
    assert [sum(ours.counts[: i + 1]) for i in range(len(buckets))] == buckets
    assert ours.total == pytest.approx(total)


@pytest.mark.parametrize("runs", [1, 300])
def test_a_scrape_shows_every_run_so_far(runs):
    metrics, [profile] = Metrics(), load_config().profiles.values()
    first, second = profile.filters[:2]
    for _ in range(runs):
        metrics.ran(profile, [(first, "Success", 1.0), (second, "Error", 2.0)])
    value, at_filter = metrics.registry.get_sample_value, {"extension_point": "Filter"}
    failed = at_filter | {"plugin": second.hook.name}
    assert value("tessera_plugin_errors_total", failed) == runs
    by_plugin = "scheduler_plugin_execution_duration_seconds"
    assert value(f"{by_plugin}_sum", failed | {"status": "Error"}) == 2 * runs
    by_point = "scheduler_framework_extension_point_duration_seconds"
    labels = at_filter | {"status": "Error", "profile": profile.name}
    assert (value(f"{by_point}_count", labels), value(f"{by_point}_sum", labels)) == (
        runs,
        3 * runs,
    )
