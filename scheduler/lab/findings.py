"""Warnings that a reader of the means needs: above all, of a gain that starves some pods."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

from scheduler.lab.gauges import Measures
from scheduler.lab.intervals import estimate, excludes_zero
from scheduler.lab.runs import Run
from scheduler.lab.summaries import class_names, of_class
from scheduler.model.wording import listed
from scheduler.report.text import number

_PLACED_SHARE, _FEWEST_PODS = 0.9, 3
"""A class is starved below this share of the other policy's placed pods, and this many fewer."""
_WAIT_FACTOR, _LEAST_WAIT = 1.5, 1.0
"""Or above this many times the other policy's mean wait, and this many seconds more."""


def findings_of(
    runs: Mapping[str, Sequence[Run]], baselines: Mapping[str, str], scarce: str
) -> Iterator[str]:
    by_text: dict[str, list[str]] = {}
    for name, its_runs in runs.items():
        for text in dict.fromkeys(_about_one_policy(its_runs)):
            by_text.setdefault(text, []).append(name)
    for text, names in by_text.items():
        yield f"{'policy' if len(names) == 1 else 'policies'} {listed(names)}: {text}"
    for name, baseline in baselines.items():
        for ours, theirs in ((name, baseline), (baseline, name)) if name != baseline else ():
            gain = _gain(runs[ours], runs[theirs], scarce)
            if gain and (starved := list(_starved(runs[ours], runs[theirs]))):
                more = f", and likewise in {len(starved) - 3} more classes" if starved[3:] else ""
                yield f"{ours} {gain} than {theirs}, but {'; '.join(starved[:3])}{more}."


def _about_one_policy(runs: Sequence[Run]) -> Iterator[str]:
    yield from (each for run in runs for each in run.warnings)
    for idle in sorted(set.intersection(*(set(run.idle_scorers) for run in runs))):
        yield f"{idle} returned None for every pod"
    if any(run.window and run.measures["unplaced"] for run in runs):
        yield (
            "Some pods gave up. Their waits count as far as --patience or a recording's end, "
            "and completion time and slowdown leave them out."
        )
    if any(run.measures.get("lost") for run in runs):
        left_out = ", and completion time and slowdown leave them out" if runs[0].window else ""
        yield f"Some pods were evicted for good. They do not count as placed{left_out}."


def _gain(ours: Sequence[Run], theirs: Sequence[Run], scarce: str) -> str | None:
    gains = (
        ("wait_seconds", -1, "has a shorter mean wait"),
        (
            f"{scarce}_allocated",
            1,
            f"allocates more {scarce.upper() if len(scarce) < 4 else scarce}",
        ),
        ("unplaced", -1, "places more pods"),
    )
    for key, sign, text in gains:
        pairs = _pairs([run.measures for run in ours], [run.measures for run in theirs], key)
        if pairs and _is_above_zero([round(sign * (a - b), 9) for a, b in pairs]):
            return text
    return None


def _starved(ours: Sequence[Run], theirs: Sequence[Run]) -> Iterator[str]:
    for axis in ours[0].classes:
        for name in class_names(ours, axis):
            classes = of_class(ours, axis, name), of_class(theirs, axis, name)
            placed, waits = _pairs(*classes, "placed"), _pairs(*classes, "wait_seconds")
            a, b = map(fmean, zip(*placed))
            lacking = [b - a for a, b in placed]
            if a < _PLACED_SHARE * b and sum(lacking) >= _FEWEST_PODS and _is_above_zero(lacking):
                yield f"it places {number(a)} pods of {axis} {name!r} against {number(b)}"
            elif waits and _is_above_zero([a - b for a, b in waits]):
                a, b = map(fmean, zip(*waits))
                if a > max(_WAIT_FACTOR * b, b + _LEAST_WAIT):
                    yield f"its pods of {axis} {name!r} wait {number(a)} s against {number(b)} s"


def _pairs(
    ours: Sequence[Measures], theirs: Sequence[Measures], key: str
) -> list[tuple[float, float]]:
    return [(a[key], b[key]) for a, b in zip(ours, theirs) if key in a and key in b]


def _is_above_zero(values: Sequence[float]) -> bool:
    """On every seed, or by its interval."""
    return min(values) > 0 or (fmean(values) > 0 and excludes_zero(estimate(values)))
