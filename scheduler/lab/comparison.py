"""The finished runs of several policies on the same seeds, and what they add up to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec

from scheduler.lab.definitions import Definition
from scheduler.lab.feeds import FeedUsed
from scheduler.lab.intervals import estimate
from scheduler.lab.protocols import Protocol
from scheduler.lab.runs import Run
from scheduler.lab.views import html_of, text_of
from scheduler.model.release import Release
from scheduler.report.machine import hardware, versions


@dataclass(frozen=True, repr=False)
class Comparison:
    """Public: `to_dict()`, `rows()`, `placements()`, `to_html()` and `str()`."""

    workload: str
    protocol: Protocol
    definitions: Mapping[str, Definition]
    baseline: str
    runs: Mapping[str, Sequence[Run]]
    """By policy and then by seed."""
    release: Release
    feeds: Mapping[str, FeedUsed]

    def to_dict(self) -> dict[str, Any]:
        """The contents of `results.json`."""
        result: dict[str, Any] = msgspec.to_builtins(self._results)
        return result

    def rows(self) -> list[dict[str, Any]]:
        """One for each run, as in `runs.csv`. `pandas.DataFrame` takes them."""
        return [
            {"policy": name, "seed": seed, **self._measures(run)}
            for name, runs in self.runs.items()
            for seed, run in enumerate(runs)
        ]

    def placements(self, policy: str, seed: int = 0) -> dict[str, str]:
        """Each pod's node, in the order of the decisions. Needs `compare(placements=True)`."""
        placements = self.runs[policy][seed].placements
        if placements is None:
            raise ValueError("placements are kept only by compare(placements=True)")
        return dict(placements)

    def to_html(self) -> str:
        return html_of(self._results)

    def __repr__(self) -> str:
        return text_of(self._results)

    def _repr_html_(self) -> str:
        return html_of(self._results, embedded=True)

    @cached_property
    def _results(self) -> dict[str, Any]:
        baseline = self.runs[self.baseline]
        return {
            "format": "tessera-lab",
            "version": 1,
            "workload": self.workload,
            "protocol": {**msgspec.to_builtins(self.protocol), "text": self.protocol.describe()},
            "kubernetes_version": str(self.release),
            "feeds": msgspec.to_builtins(self.feeds),
            "seeds": list(range(len(baseline))),
            "baseline": self.baseline,
            "hardware": hardware(),
            "versions": versions(),
            "policies": {name: self._summary(runs) for name, runs in self.runs.items()},
            "differences": {
                name: self._summary(list(map(self._difference, runs, baseline)))
                for name, runs in self.runs.items()
                if name != self.baseline
            },
            "definitions": msgspec.to_builtins(self.definitions),
        }

    @cached_property
    def _any_evicted(self) -> bool:
        return any("evicted" in run.measures for runs in self.runs.values() for run in runs)

    def _measures(self, run: Run) -> dict[str, float]:
        return ({"evicted": 0.0} if self._any_evicted else {}) | run.measures

    def _summary(self, runs: Sequence[Run]) -> dict[str, Any]:
        measures = list(map(self._measures, runs))
        summary: dict[str, Any] = {
            name: {
                str(percent): estimate(values)
                for percent, values in enumerate(zip(*(run.curves[name] for run in runs)))
            }
            for name in runs[0].curves
        }
        summary.setdefault("gpu_allocation", {})
        for name in dict.fromkeys(name for each in measures for name in each):
            summary[name] = estimate([each[name] for each in measures if name in each])
        return summary

    def _difference(self, run: Run, baseline: Run) -> Run:
        ours, theirs = self._measures(run), self._measures(baseline)
        return Run(
            "",
            {name: ours[name] - theirs[name] for name in ours if name in theirs},
            {
                name: [a - b for a, b in zip(values, baseline.curves[name])]
                for name, values in run.curves.items()
            },
        )
