"""The time that hooks take, by plugin and by extension point, and their errors.

A decision times some twenty hooks. Putting each time in its bucket at once would cost a quarter as
much as the decision, so they are gathered and counted a column at a time.
"""

import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence

from prometheus_client import Counter
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from scheduler.framework.profile import Step
from scheduler.framework.running import Timings
from scheduler.telemetry.histograms import Histogram

_MOST_GATHERED = 128

PointStatuses = tuple[tuple[str, str], ...]
"""Extension points with their status. One that is left out has succeeded."""

_Run = tuple[str | None, PointStatuses, tuple[Step, ...], tuple[str, ...]]


class PluginMetrics(Collector):
    def __init__(self, by_plugin: Histogram, by_point: Histogram, errors: Counter) -> None:
        self._by_plugin, self._by_point, self._errors = by_plugin, by_point, errors
        self._lock = threading.Lock()
        self._rows: defaultdict[_Run, list[tuple[float, ...]]] = defaultdict(list)
        self._gathered = 0

    def add(self, timings: Timings, profile: str | None = None, points: PointStatuses = ()) -> None:
        """Without a profile, the totals by extension point are not observed."""
        if not timings:
            return
        steps, statuses, seconds = zip(*timings)
        with self._lock:
            self._rows[profile, points, steps, statuses].append(seconds)
            self._gathered += 1
            if self._gathered >= _MOST_GATHERED:
                self._count_gathered()

    def collect(self) -> Iterator[Metric]:
        with self._lock:
            self._count_gathered()
        for family in (self._by_point, self._by_plugin, self._errors):
            yield from family.collect()

    def _count_gathered(self) -> None:
        for (profile, points, steps, statuses), rows in self._rows.items():
            by_point: defaultdict[str, list[Sequence[float]]] = defaultdict(list)
            for step, status, column in zip(steps, statuses, zip(*rows)):
                plugin, point = step.hook.name, step.hook.measured_as
                self._by_plugin.labels(plugin, point, status).observe_all(column)
                by_point[point].append(column)
                if status == "Error":
                    self._errors.labels(plugin, point).inc(len(rows))
            if profile is not None:
                for point, columns in by_point.items():
                    status = dict(points).get(point, "Success")
                    series = self._by_point.labels(point, status, profile)
                    series.observe_all(map(sum, zip(*columns)))
        self._rows.clear()
        self._gathered = 0
