"""Histograms whose series are written by one thread at a time.

prometheus_client's own take two locks and scan the buckets. At some thirty observations a pod, that
would cost as much as the decision.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import accumulate

from prometheus_client.core import HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString


class Series:
    __slots__ = ("_edges", "counts", "total")

    def __init__(self, edges: Sequence[float]) -> None:
        self._edges = edges
        self.counts = [0] * (len(edges) + 1)
        self.total = 0.0

    def observe(self, value: float) -> None:
        self.counts[bisect_left(self._edges, value)] += 1
        self.total += value

    def observe_all(self, values: Iterable[float]) -> None:
        ordered, done = sorted(values), 0
        while done < len(ordered):
            bucket = bisect_left(self._edges, ordered[done])
            in_last = bucket == len(self._edges)
            end = len(ordered) if in_last else bisect_right(ordered, self._edges[bucket], done)
            self.counts[bucket] += end - done
            done = end
        self.total += sum(ordered)


class Histogram(Collector):
    def __init__(
        self, name: str, description: str, label_names: Sequence[str], edges: Sequence[float]
    ) -> None:
        self._name, self._description, self._label_names = name, description, label_names
        self._edges = edges
        self._series: dict[tuple[str, ...], Series] = {}
        self.labels = cache(self._add_series)

    def _add_series(self, *values: str) -> Series:
        return self._series.setdefault(values, Series(self._edges))

    def collect(self) -> Iterator[Metric]:
        family = HistogramMetricFamily(self._name, self._description, labels=self._label_names)
        edges = [*map(floatToGoString, self._edges), "+Inf"]
        for label_values, series in list(self._series.items()):
            family.add_metric(
                label_values, list(zip(edges, accumulate(series.counts))), series.total
            )
        yield family
