"""Histograms that one thread writes.

prometheus_client's own take two locks and scan the buckets. At some thirty observations a pod, that
cost half as much as the decision.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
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


class Histogram(Collector):
    def __init__(
        self, name: str, description: str, label_names: Sequence[str], edges: Sequence[float]
    ) -> None:
        self._name, self._description, self._label_names = name, description, label_names
        self._edges = edges
        self._series: dict[tuple[str, ...], Series] = {}

    def __call__(self, *label_values: str) -> Series:
        series = self._series.get(label_values)
        if series is None:
            series = self._series[label_values] = Series(self._edges)
        return series

    def collect(self) -> Iterator[Metric]:
        family = HistogramMetricFamily(self._name, self._description, labels=self._label_names)
        edges = [*map(floatToGoString, self._edges), "+Inf"]
        for label_values, series in list(self._series.items()):
            family.add_metric(
                label_values, list(zip(edges, accumulate(series.counts))), series.total
            )
        yield family
