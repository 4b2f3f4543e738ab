"""A replay's measures, integrated over time.

The cluster is constant between two events, so a mean is a sum of values weighted by seconds. The
probes cost too much for every such interval. They are taken in each long one, and in a short one
with a chance in proportion to its length, so that no rhythm in the workload can bias them.
"""

import math
from array import array
from collections import defaultdict
from collections.abc import Sequence
from random import Random

import numpy as np

from scheduler.lab.gauges import Curves, Gauges, Measures, Observed
from scheduler.lab.probes import TYPICAL_PODS
from scheduler.lab.scenario_run import ScenarioRun

_PROBES, _PODS_A_PROBE = 100, 20
_PROBE_ALWAYS_UP_TO = 50
"""Arrivals."""


class _Series:
    """One measure's values, each with the start of its interval and its weight in seconds."""

    def __init__(self) -> None:
        self._numbers = array("d")

    def add(self, since: float, seconds: float, value: float) -> None:
        self._numbers.extend((since, seconds, value))

    def mean(self, end: float) -> float | None:
        since, seconds, values = np.reshape(self._numbers, (-1, 3)).T
        within = since < end
        return float(np.average(values[within], weights=seconds[within])) if within.any() else None

    def means_between(self, edges: Sequence[float]) -> list[float]:
        """For a series without gaps."""
        since, seconds, values = np.reshape(self._numbers, (-1, 3)).T
        areas = np.interp(edges, [since[0], *(since + seconds)], [0, *np.cumsum(seconds * values)])
        means: list[float] = (np.diff(areas) / np.diff(edges)).tolist()
        return means


class Timeline:
    """The window runs from the first arrival to the last or, if they coincide, to the last end."""

    def __init__(self, run: ScenarioRun, gauges: Gauges, arrivals: Sequence[float]) -> None:
        self._run, self._gauges = run, gauges
        self._start, last = min(arrivals, default=0.0), max(arrivals, default=0.0)
        self._end = last if last > self._start else math.inf
        self._probe_always = len(arrivals) <= _PROBE_ALWAYS_UP_TO
        self._random = Random(f"probes {run.seed}")
        self._measures: dict[str, _Series] = defaultdict(_Series)
        self._shares: dict[str, _Series] = defaultdict(_Series)

    def hold(self, since: float, until: float) -> None:
        """The cluster has been as it is now between these times."""
        since, until = max(since, self._start), min(until, self._end)
        if (seconds := until - since) <= 0:
            return
        since -= self._start  # so that Unix times keep their precision
        for name, value in self._gauges.read().items():
            self._measures[name].add(since, seconds, value)
        for name, value in self._run.ledger.occupancy.shares().items():
            self._shares[name].add(since, seconds, value)
        usual = ((until if self._end == math.inf else self._end) - self._start) / _PROBES
        if self._probe_always:
            self._probe(since, seconds, TYPICAL_PODS)
        elif self._random.random() * usual < seconds:
            weight = max(seconds, usual)
            self._probe(since, weight, round(_PODS_A_PROBE * weight / usual))

    def observed(self) -> Observed:
        end = self._end
        if end == math.inf:
            ends = (record.end for record in self._run.ledger.records if record.end is not None)
            end = max(ends, default=self._start)
        span, window = end - self._start, (self._start, end)
        if span <= 0:  # nothing ever changes
            shares = self._run.ledger.occupancy.shares()
            curves = {name: [share] * 101 for name, share in shares.items()}
            return Observed(self._gauges.read_all(), _named(curves), window)
        means = {name: series.mean(span) for name, series in self._measures.items()}
        measures: Measures = {name: mean for name, mean in means.items() if mean is not None}
        edges = (np.clip(np.arange(102) - 0.5, 0, 100) / 100 * span).tolist()
        curves = {name: series.means_between(edges) for name, series in self._shares.items()}
        return Observed(measures, _named(curves), window)

    def _probe(self, since: float, weight: float, pods: int) -> None:
        for name, value in self._gauges.probes.measures(pods).items():
            self._measures[name].add(since, weight, value)


def _named(curves: Curves) -> Curves:
    return {f"{name}_allocation_over_time": values for name, values in curves.items()}
