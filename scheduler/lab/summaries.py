"""Means and intervals over seeds, as `results.json` has them."""

from collections.abc import Collection, Mapping, Sequence
from statistics import fmean
from typing import Any

from scheduler.lab.gauges import Measures
from scheduler.lab.intervals import Estimate, estimate, estimates
from scheduler.lab.measure_names import in_order
from scheduler.lab.outcomes import SIZE
from scheduler.lab.runs import Run

_NO_PODS = {"arrived": 0.0, "placed": 0.0, "lost": 0.0, "allocated": 0.0}


def summary(runs: Sequence[Run], intervals: bool = True) -> dict[str, Any]:
    """Each curve's and each measure's estimate."""
    result: dict[str, Any] = {
        name: {
            str(percent): estimate(values, intervals)
            for percent, values in enumerate(zip(*(run.curves[name] for run in runs)))
        }
        for name in runs[0].curves
        if all(name in run.curves for run in runs)
    }
    result.setdefault("gpu_allocation", {})
    measures = estimates([run.measures for run in runs], intervals)
    return result | {name: measures[name] for name in in_order(measures)}


def difference(run: Run, baseline: Run) -> Run:
    ours, theirs = run.measures, baseline.measures
    return Run(
        "",
        {name: ours[name] - theirs[name] for name in ours if name in theirs},
        {
            name: [a - b for a, b in zip(values, baseline.curves[name])]
            for name, values in run.curves.items()
        },
    )


def bound_of(runs: Mapping[str, Sequence[Run]]) -> dict[str, Estimate]:
    """The bounds that hold for every policy."""
    by_seed = [[run.bound for run in each] for each in zip(*runs.values())]
    return {
        key: estimate([max(bound[key] for bound in bounds) for bounds in by_seed])
        for key in by_seed[0][0]
        if all(key in bound for bounds in by_seed for bound in bounds)
    }


def classes_of(runs: Mapping[str, Sequence[Run]]) -> dict[str, Any]:
    """By axis, class, policy and measure. Sizes go from small to large, and the rest by name."""
    every = [run for each in runs.values() for run in each]
    return {
        axis: {
            name: {policy: estimates(of_class(each, axis, name)) for policy, each in runs.items()}
            for name in class_names(every, axis)
        }
        for axis in every[0].classes
    }


def largest_classes(
    classes: Mapping[str, Any], policies: Collection[str], most: int
) -> tuple[list[str], int]:
    """One axis's classes with the most arrivals, in their order, and how many have any."""
    arrived = {
        name: sum(each[policy]["arrived"]["mean"] for policy in policies if policy in each)
        for name, each in classes.items()
    }
    present = [name for name in classes if arrived[name]]
    largest = set(sorted(present, key=lambda name: -arrived[name])[:most])
    return [name for name in present if name in largest], len(present)


def of_class(runs: Sequence[Run], axis: str, name: str) -> list[Measures]:
    return [run.classes[axis].get(name, _NO_PODS) for run in runs]


def class_names(runs: Sequence[Run], axis: str) -> list[str]:
    def mean_request(name: str) -> float:
        return fmean(e["mean_request"] for e in of_class(runs, axis, name) if e is not _NO_PODS)

    names = sorted({name for run in runs for name in run.classes[axis]})
    return sorted(names, key=mean_request) if axis == SIZE else names
