"""The finished runs of several policies on the same seeds, and what they add up to."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec

from scheduler.lab.definitions import Definition
from scheduler.lab.feeds import FeedUsed
from scheduler.lab.figures import figures_of
from scheduler.lab.findings import findings_of
from scheduler.lab.grid import Point
from scheduler.lab.measure_names import in_order, name_of
from scheduler.lab.records import PodRecord, Row, ScoreRecord
from scheduler.lab.runs import Run
from scheduler.lab.setup import Setup
from scheduler.lab.summaries import bound_of, classes_of, difference, summary
from scheduler.lab.views import html_of, text_of
from scheduler.report.machine import hardware, versions

if TYPE_CHECKING:
    from scheduler.lab.figures import Plot


@dataclass(frozen=True, repr=False, kw_only=True)
class Comparison:
    """Public: `to_dict()`, `rows()`, `pods()`, `scores()`, `placements()`, `to_html()`, `str()`."""

    setup: Setup
    scarce: str
    """The resource that `arrive` and the sizes refer to, as the measures name it."""
    repetitions: bool
    """Whether each seed has a workload of its own."""
    seeds: range
    points: Mapping[str, Point]
    definitions: Mapping[str, Definition]
    baselines: Mapping[str, str]
    """By policy."""
    runs: Mapping[str, Sequence[Run]]
    """By policy and then by seed."""
    feeds: Mapping[str, FeedUsed]
    assumptions: Sequence[str]

    def to_dict(self) -> dict[str, Any]:
        """The contents of `results.json`."""
        result: dict[str, Any] = msgspec.to_builtins(self._results)
        return result

    def rows(self) -> list[Row]:
        """One for each run, as in `runs.csv`. `pandas.DataFrame` takes them."""
        rows = []
        for name, seed, run in self.each_run():
            measures, window = self._with_evictions(run).measures, run.window
            row: Row = {"policy": name, "seed": seed} | {k: measures[k] for k in in_order(measures)}
            rows.append(row | dict(zip(("window_start", "window_end"), window or ())))
        return rows

    def pods(self, policy: str | None = None, seed: int | None = None) -> list[Row]:
        """One row for each pod of each run, or of the chosen runs, as in `records.csv`."""
        return self._rows(Run.pod_records, policy, seed, "compare(records=False) keeps no pods")

    def scores(self, policy: str | None = None, seed: int | None = None) -> list[Row]:
        """One row for each of the best nodes of each decision, as in `scores.csv`."""
        missing = "scores are kept only by compare(scores=N), for the N best nodes of each decision"
        return self._rows(Run.score_records, policy, seed, missing)

    def placements(self, policy: str, seed: int | None = None) -> dict[str, str]:
        """Each pod's node, in the order of the decisions. Needs `compare(placements=True)`."""
        _, _, run = next(self.each_run(policy, seed))
        if run.placements is None:
            raise ValueError("placements are kept only by compare(placements=True)")
        return dict(run.placements)

    def to_html(self) -> str:
        return html_of(self._results, self.figures.values())

    def __repr__(self) -> str:
        return text_of(self._results)

    def _repr_html_(self) -> str:
        return html_of(self._results, self.figures.values(), embedded=True)

    def each_run(
        self, policy: str | None = None, seed: int | None = None
    ) -> Iterator[tuple[str, int, Run]]:
        if seed is not None and seed not in self.seeds:
            raise IndexError(f"the seeds are {self.seeds[0]} to {self.seeds[-1]}, not {seed}")
        if policy is not None and policy not in self.runs:
            raise KeyError(f"the policies are {', '.join(self.runs)}, not {policy}")
        for name in self.runs if policy is None else [policy]:
            yield from (
                (name, s, r) for s, r in zip(self.seeds, self.runs[name]) if seed in (None, s)
            )

    @cached_property
    def findings(self) -> list[str]:
        """The warnings that the runs gave rise to."""
        return list(findings_of(self.runs, self.baselines, self.scarce))

    @cached_property
    def figures(self) -> "dict[str, Plot]":
        waits = {
            name: [
                record.wait
                for run in runs
                for record in (run.window and run.pod_records()) or ()
                if record.origin == "arrival"
            ]
            for name, runs in self.runs.items()
        }
        return figures_of(self._results, {name: each for name, each in waits.items() if each})

    def _rows(
        self,
        records_of: Callable[[Run], Sequence[PodRecord | ScoreRecord] | None],
        policy: str | None,
        seed: int | None,
        missing: str,
    ) -> list[Row]:
        rows = []
        for name, its_seed, run in self.each_run(policy, seed):
            if (records := records_of(run)) is None:
                raise ValueError(missing)
            rows += [{"policy": name, "seed": its_seed} | each.row() for each in records]
        return rows

    @cached_property
    def _results(self) -> dict[str, Any]:
        runs = {name: list(map(self._with_evictions, each)) for name, each in self.runs.items()}
        baseline, protocol = next(iter(self.baselines.values())), self.setup.protocol
        loads = [point.load for point in self.points.values() if point.load]
        bound = bound_of(runs)
        keys = in_order(key for each in runs.values() for run in each for key in run.measures)
        return {
            "format": "tessera-lab",
            "version": 1,
            "workload": self.setup.workload.describe(),
            "protocol": {**msgspec.to_builtins(protocol), "text": protocol.describe(loads)},
            "kubernetes_version": str(self.setup.release),
            "feeds": msgspec.to_builtins(self.feeds),
            "seeds": list(self.seeds),
            "seeds_vary": "workload" if self.repetitions else "ties",
            "baseline": baseline,
            "hardware": hardware(),
            "versions": versions(),
            "warnings": [*self.assumptions, *self.findings],
            "measures": {key: name_of(key).label for key in keys},
            "policies": {name: summary(each) for name, each in runs.items()},
            "differences": {
                name: summary(list(map(difference, runs[name], runs[base])), self.repetitions)
                for name, base in self.baselines.items()
                if name != base
            },
            "classes": classes_of(runs),
            "bound": {**bound, "resource": self.scarce} if bound else None,
            "sweep": {
                name: {"policy": p.base, "point": p.values, "baseline": self.baselines[name]}
                for name, p in self.points.items()
                if p.values
            },
            "definitions": msgspec.to_builtins(self.definitions),
        }

    @cached_property
    def _any_evicted(self) -> bool:
        return any("evicted" in run.measures for _, _, run in self.each_run())

    def _with_evictions(self, run: Run) -> Run:
        """If any run has evicted pods, the others have evicted 0."""
        zero = {"evicted": 0, "lost": 0} if self._any_evicted else {}
        return msgspec.structs.replace(run, measures=zero | run.measures)
