"""The measures that follow from what became of each pod, for all pods and class by class."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

import numpy as np

from scheduler.errors import InputError
from scheduler.lab.gauges import Measures
from scheduler.lab.ledger import Ledger
from scheduler.lab.records import PodRecord
from scheduler.lab.scenario import Scenario
from scheduler.model.spelling import suggestion

Classes = dict[str, dict[str, Measures]]
"""By axis and then by class."""
Life = Sequence[PodRecord]
"""A pod's record, and those of its replacements."""
Window = tuple[float, float] | None
"""A replay's. A fill has none."""

SIZE, NO_LABEL = "size", "(none)"
_FIELDS = (SIZE, "namespace", "priority")
_SHORTEST_RUN = 1.0
"""Seconds. Without a floor, one pod that ends at once would make the mean slowdown infinite."""


def outcomes(ledger: Ledger, window: Window) -> Measures:
    lives = _arrivals(ledger.lives.values())
    measures: Measures = {"unplaced": sum(map(_is_unplaced, ledger.lives.values()))}
    if window and lives:
        waits = [_wait(life) for life in lives]
        measures |= _times(lives)
        measures["wait_p95_seconds"] = float(np.percentile(waits, 95))
        if ends := [life[-1].end or 0.0 for life in lives if life[-1].outcome == "finished"]:
            measures["makespan_seconds"] = max(ends) - min(life[0].arrival for life in lives)
        measures["fairness"] = _jain([_service(life, window) for life in lives])
    if evicted := sum(record.outcome == "evicted" for record in ledger.records):
        measures |= {"evicted": evicted, "lost": sum(map(_is_lost, ledger.lives.values()))}
    if gangs := ledger.gangs.values():
        measures["gangs_unplaced"] = sum(all(e.start is None for e in each) for each in gangs)
        if window:
            measures["gang_wait_seconds"] = fmean(map(_gang_wait, gangs))
    return measures


def by_class(
    ledger: Ledger, scenario: Scenario, window: Window, by: Sequence[str]
) -> tuple[Classes, Measures]:
    """The classes of size and of each axis in `by`, and for the latter the fairness among them."""
    classes: Classes = {}
    fairness: Measures = {}
    for axis in dict.fromkeys([SIZE, *by]):
        members: dict[str, list[Life]] = defaultdict(list)
        for life in _arrivals(ledger.lives.values()):
            members[class_of(life[0], axis)].append(life)
        classes[axis] = {name: _of_class(each, scenario, window) for name, each in members.items()}
        if axis in by and members:
            served = [fmean(_service(life, window) for life in each) for each in members.values()]
            fairness[f"fairness_by_{axis}"] = _jain(served)
    return classes, fairness


def class_of(record: PodRecord, axis: str) -> str:
    """An axis is one of a few fields, or else a label's key, with or without `label:`."""
    if axis in _FIELDS:
        return str(getattr(record, axis))
    return record.labels.get(axis.removeprefix("label:"), NO_LABEL)


def check_axes(axes: Iterable[str], scenario: Scenario) -> None:
    keys = {key for pod in scenario.pods for key in pod.labels}
    for axis in axes:
        if axis not in _FIELDS and str(axis).removeprefix("label:") not in keys:
            hint = suggestion(str(axis), sorted({*keys, *_FIELDS}))
            raise InputError(f"by: no pod has the label {axis}{hint}")


def share_within(records: Iterable[PodRecord], window: tuple[float, float]) -> float:
    """The share of the finished pods' running time that lies in the window."""
    finished = [each for each in records if each.outcome == "finished"]
    whole = sum(_seconds_running(each, (-math.inf, math.inf)) for each in finished)
    return sum(_seconds_running(each, window) for each in finished) / whole if whole else 1.0


def _arrivals(lives: Iterable[Life]) -> list[Life]:
    return [life for life in lives if life[0].origin == "arrival"]


def _is_unplaced(life: Life) -> bool:
    return life[0].start is None


def _is_lost(life: Life) -> bool:
    """It was evicted, and no replacement got to stay."""
    return not _is_unplaced(life) and life[-1].outcome in ("evicted", "unplaced")


def _of_class(lives: Sequence[Life], scenario: Scenario, window: Window) -> Measures:
    scarce, lost = scenario.scarce, sum(map(_is_lost, lives))
    placed = len(lives) - sum(map(_is_unplaced, lives)) - lost
    sizes = [life[0].requests.get(scarce, 1) for life in lives]
    held = sum(size * _share_of_time(life, window) for size, life in zip(sizes, lives))
    return {
        "arrived": len(lives),
        "placed": placed,
        "lost": lost,
        "placed_percent": 100 * placed / len(lives),
        "mean_request": fmean(sizes),
        "allocated": 100 * held / (scenario.capacity[scarce] or 1),
    } | (_times(lives) if window else {})


def _share_of_time(life: Life, window: Window) -> float:
    if not window or window[0] == window[1]:
        return life[-1].outcome == "running"
    return sum(_seconds_running(record, window) for record in life) / (window[1] - window[0])


def _seconds_running(record: PodRecord, window: tuple[float, float]) -> float:
    if record.start is None:
        return 0.0
    end = window[1] if record.end is None else min(record.end, window[1])
    return max(end - max(record.start, window[0]), 0.0)


def _wait(life: Life) -> float:
    return sum(record.wait for record in life)


def _gang_wait(members: Sequence[PodRecord]) -> float:
    """From the first member's arrival until the gang started, or else until the last gave up."""
    starts = [each.start for each in members if each.start is not None]
    until = min(starts) if starts else max(each.arrival + each.wait for each in members)
    return until - members[0].arrival


def _completion(life: Life) -> float:
    return (life[-1].end or 0.0) - life[0].arrival


def _slowdown(life: Life) -> float:
    run = _seconds_running(life[-1], (-math.inf, math.inf))
    return max(_completion(life) / max(run, _SHORTEST_RUN), 1.0)


def _times(lives: Sequence[Life]) -> Measures:
    measures = {"wait_seconds": fmean(map(_wait, lives))}
    if finished := [life for life in lives if life[-1].outcome == "finished"]:
        measures["completion_seconds"] = fmean(map(_completion, finished))
        measures["slowdown"] = fmean(map(_slowdown, finished))
    return measures


def _service(life: Life, window: Window) -> float:
    """From 0, for a pod that got nothing done, to 1 for one that never waited or never ends."""
    if window and life[-1].outcome == "finished":
        return 1 / _slowdown(life)
    return float(life[-1].outcome == "running")


def _jain(values: Sequence[float]) -> float:
    """Jain's index: 1 if all are equal, and 1/n if one of n has everything."""
    squares = math.fsum(value * value for value in values)
    return math.fsum(values) ** 2 / (len(values) * squares) if squares else 1.0
