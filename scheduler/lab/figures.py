"""The lab's results as figures for a paper. docs/figures.md lists them."""

import logging
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from importlib.util import find_spec
from statistics import fmean
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from scheduler.lab.measure_names import name_of
from scheduler.lab.summaries import largest_classes
from scheduler.report.chart import MOST_SERIES, Chart, Panel, Series

if TYPE_CHECKING:
    from scheduler.report.paper import Drawing

logger = logging.getLogger(__name__)

Results = Mapping[str, Any]
"""As in `results.json`."""
Named = Iterator[tuple[str, Chart]]

_LOADS = {"arrive": "Load, % of capacity", "speedup": "Speed-up, times the trace's pace"}
_BOUNDS = {"any_refused": "Bound, any refused", "first_kept": "Bound, first kept"}
_MINOR_MEASURES = ("decision_ms", "makespan_seconds")
_MOST_CLASSES = 12
_WAIT_POINTS = 200
_LONGEST_BASELINE = 20
_ON_SCREEN = '<svg style="width: 32rem; max-width: 100%; height: auto; vertical-align: top"'


class Plot:
    """A figure, which is drawn when it is first asked for."""

    def __init__(self, chart: Chart) -> None:
        self.chart = chart
        self._files: dict[str, bytes] = {}

    def file(self, format: Literal["svg", "pdf"]) -> bytes:
        if format not in self._files:
            self._files[format] = self._drawing.file(format)
        return self._files[format]

    def svg(self) -> str:
        """An element for a page, where it is shown larger than in print."""
        from scheduler.report.figures import embeddable

        return embeddable(self.file("svg")).replace("<svg", _ON_SCREEN, 1)

    @cached_property
    def _drawing(self) -> "Drawing":
        from scheduler.report.paper import Drawing

        return Drawing(self.chart)


def figures_of(results: Results, waits: Mapping[str, Sequence[float]]) -> dict[str, Plot]:
    """By a stem for their files. `waits` has each policy's waiting times in a replay."""
    if not find_spec("matplotlib"):
        logger.warning("the report has no plots: install tessera-scheduler[plots]")
        return {}
    from scheduler.report.paper import missing_letters

    study, plots = _Study(results), dict[str, Plot]()
    for name, chart in (*study.curves(), *study.sweeps(), *study.waits(waits), *study.classes()):
        plots[_stem(name, plots)] = Plot(chart)
    if missing := missing_letters("".join(text for p in plots.values() for text in p.chart.texts)):
        logger.warning("the font of the PDF figures lacks %s; the SVG ones show it", missing[:20])
    return plots


def _stem(name: str, taken: Iterable[str]) -> str:
    """In lower case, as some file systems ignore it."""
    stem = first = re.sub("[^a-z0-9]+", "_", name.lower()).strip("_")[:100]
    number = 1
    while stem in taken:
        stem = f"{first}_{(number := number + 1)}"
    return stem


class _Study:
    """Only a figure against the load shows every load. The others show the highest."""

    def __init__(self, results: Results) -> None:
        self._results = results
        self._summaries: Mapping[str, Results] = results["policies"]
        self._labels: Mapping[str, str] = results["measures"]
        self._sweep: Results = results.get("sweep") or {}
        self._replay = results["protocol"]["name"] == "replay"
        points = list(map(self._point, self._summaries))
        self._axes = list(dict.fromkeys(axis for point in points for axis in point))
        self._load = next((axis for axis in self._axes if axis in _LOADS), "")
        highest = max(point.get(self._load, 0) for point in points)
        self._at_highest = [
            name for name in self._summaries if self._point(name).get(self._load, 0) == highest
        ]
        self._load_note = f"At {self._load}={highest:g}." if self._load else ""
        lines, cut = self._lines(self._at_highest, self._load)
        self._shown = {label: names[0] for label, names in lines.items()}
        self._note = f"{self._load_note} {cut}".strip()

    def curves(self) -> Named:
        for key, points in self._summaries[self._at_highest[0]].items():
            if not (found := re.fullmatch("(.*)_allocation(_over_time)?", key, re.S)) or not points:
                continue
            resource = found[1]
            label = (
                "Nodes in use, %" if resource == "node" else self._labels[f"{resource}_allocated"]
            )
            x_label = "Time, % of the replay" if found[2] else "Arrived, % of capacity"
            scarce = resource == self._scarce and not found[2]
            curves = self._curves_of("policies", key)
            panels = [Panel(label, curves, self._bounds * scarce, possible=(0, 100))]
            if differences := self._curves_of("differences", key):
                panels.append(Panel(f"Minus {self._baseline}, points", differences, [("", 0)]))
            chart = Chart("curves", x_label, panels, note=self._note)
            yield key, chart
            if scarce and (start := _saturation(panels[0].series)):
                close = [replace(p, series=[_from(start, s) for s in p.series]) for p in panels]
                yield f"{key}_saturated", replace(chart, panels=close)

    def sweeps(self) -> Named:
        for axis in self._axes:
            loaded = axis == self._load
            names = list(self._summaries) if loaded else self._at_highest
            lines, cut = self._lines(names, axis, self._load)
            swept = [n for each in lines.values() for n in each if axis in self._point(n)]
            if not swept:
                continue
            xs, categories = _positions({name: self._point(name)[axis] for name in swept})
            note = cut if loaded else f"{self._load_note} {cut}".strip()
            for key in self._main_measures(swept):
                series = [
                    _series(label, look, self._along(each, xs, key))
                    if each[0] in xs
                    else replace(
                        _series(label, look, [(0, self._summaries[each[0]].get(key))]), xs=None
                    )
                    for look, (label, each) in enumerate(lines.items())
                ]
                chart = Chart(
                    "dots" if categories else "points",
                    _LOADS.get(axis, axis),
                    [Panel(self._labels[key], series, possible=name_of(key).possible)],
                    categories,
                    log=not categories and _spans_decades(sorted(set(xs.values()))),
                    note=note,
                )
                yield f"{key}_by_{axis}", chart

    def waits(self, waits: Mapping[str, Sequence[float]]) -> Named:
        ordered = {label: np.sort(waits.get(name, ())) for label, name in self._shown.items()}
        positive = np.concatenate([each[each > 0] for each in ordered.values()])
        if not len(positive):
            return
        longest = positive.max()
        shortest = max(positive.min(), longest / 1e5)
        # Both ends reach past the data, to show who waited at all and that nobody waited longer.
        xs = np.geomspace(shortest / 1.5, longest * 1.5, _WAIT_POINTS)
        series = []
        for look, (label, each) in enumerate(ordered.items()):
            if each.any():
                longer = 100 * (len(each) - each.searchsorted(xs, "right")) / len(each)
                series.append(Series(label, look, xs.tolist(), longer.tolist()))
            else:
                series.append(Series(f"{label} (none waited)", look, [], []))
        shares = [y for each in series for y in each.ys if y]
        panel = Panel("Pods that waited longer, %", series, log=max(shares) > 20 * min(shares))
        yield "wait_distribution", Chart("steps", "Wait, s", [panel], log=True, note=self._note)

    def classes(self) -> Named:
        measures = {
            "placed_percent": "Placed, % of the class's pods",
            "wait_seconds": "Mean wait, s",
        }
        for axis, classes in (self._results.get("classes") or {}).items():
            names, present = largest_classes(classes, self._at_highest, _MOST_CLASSES)
            cut = f"The {len(names)} largest of {present:,} classes." * (len(names) < present)
            for key, y_label in measures.items():
                series = [
                    _series(
                        label, look, enumerate(classes[n].get(policy, {}).get(key) for n in names)
                    )
                    for look, (label, policy) in enumerate(self._shown.items())
                ]
                ys = {y for each in series for y in each.ys if math.isfinite(y)}
                if ys and (key != "placed_percent" or ys != {100}):
                    x_label = "Size of pod" if axis == "size" else axis
                    note = f"{self._note} {cut}".strip()
                    most = 100 if key == "placed_percent" else math.inf
                    panel = Panel(y_label, series, possible=(0, most))
                    chart = Chart("dots", x_label, [panel], names, note=note)
                    yield f"{key}_of_each_{axis}", chart

    @cached_property
    def _scarce(self) -> str:
        """The bound's resource, or else GPU, or else the one of which most is allocated."""
        if bound := self._results.get("bound"):
            return str(bound["resource"])
        summary = self._summaries[self._at_highest[0]]
        shares = {
            key.removesuffix("_allocated"): _mean(summary.get(key), 0)
            for key in self._labels
            if key.endswith("_allocated")
        }
        return "gpu" if shares.get("gpu") else max(shares, key=shares.__getitem__, default="")

    @cached_property
    def _chief(self) -> str:
        """The measure by which policies are ranked."""
        wanted = "wait_seconds" if self._replay else f"{self._scarce}_allocated"
        return wanted if wanted in self._labels else "unplaced"

    @cached_property
    def _baseline(self) -> str:
        name = self._label(self._results["baseline"], self._load)
        return name if len(name) <= _LONGEST_BASELINE else "the baseline"

    @cached_property
    def _bounds(self) -> list[tuple[str, float]]:
        bound = self._results.get("bound") or {}
        return [(label, bound[key]["mean"]) for key, label in _BOUNDS.items() if bound.get(key)]

    def _point(self, name: str) -> Results:
        point: Results = self._sweep[name]["point"] if name in self._sweep else {}
        return point

    def _label(self, name: str, *without: str) -> str:
        """A policy's name, less its values on these axes."""
        if not self._point(name).keys() & without:
            return name
        rest = ",".join(f"{a}={v}" for a, v in self._point(name).items() if a not in without)
        return str(self._sweep[name]["policy"]) + (rest and f"[{rest}]")

    def _lines(self, names: Iterable[str], *along: str) -> tuple[dict[str, list[str]], str]:
        """By label, the policies that differ on these axes only, and a note on any left out."""
        lines: dict[str, list[str]] = {}
        for name in names:
            lines.setdefault(self._label(name, *along), []).append(name)
        if len(lines) <= MOST_SERIES:
            return lines, ""
        baseline = self._label(self._results["baseline"], *along)
        sign = -1 if self._chief.endswith("_allocated") else 1

        def rank(label: str) -> tuple[bool, float]:
            estimates = (self._summaries[name].get(self._chief) for name in lines[label])
            return label != baseline, sign * fmean(_mean(each, 0) for each in estimates)

        best = set(sorted(lines, key=rank)[:MOST_SERIES])
        note = (
            f"The baseline and the best {MOST_SERIES - 1} of {len(lines) - 1:,} by {self._chief}."
        )
        return {label: each for label, each in lines.items() if label in best}, note

    def _curves_of(self, table: str, key: str) -> list[Series]:
        return [
            _series(label, look, ((int(x), each) for x, each in curve.items()))
            for look, (label, name) in enumerate(self._shown.items())
            if (curve := self._results[table].get(name, {}).get(key))
        ]

    def _along(self, names: Iterable[str], xs: Mapping[str, float], key: str) -> list[Any]:
        ordered = sorted(names, key=xs.__getitem__)
        return [(xs[name], self._summaries[name].get(key)) for name in ordered]

    def _main_measures(self, names: Sequence[str]) -> Iterator[str]:
        """The chief one, and those that differ among these policies."""
        for key in self._labels:
            other_resource = key.endswith("_allocated") and key != f"{self._scarce}_allocated"
            means = {_mean(self._summaries[name].get(key), math.inf) for name in names}
            varies = len(means) > 1 and not math.isclose(min(means), max(means))
            if key == self._chief or (varies and not other_resource and key not in _MINOR_MEASURES):
                yield key


def _mean(estimate: Results | None, otherwise: float = math.nan) -> float:
    mean = estimate["mean"] if estimate else None
    return otherwise if mean is None or not math.isfinite(mean) else float(mean)


def _series(label: str, look: int, points: Iterable[tuple[float, Results | None]]) -> Series:
    """A missing estimate leaves a gap."""
    listed = list(points)
    errors = [each["ci95"] if each and each["ci95"] is not None else math.nan for _, each in listed]
    return Series(label, look, [x for x, _ in listed], [_mean(each) for _, each in listed], errors)


def _saturation(curves: Sequence[Series]) -> int:
    """The x a little before the lowest curve levels off, or 0 if all keep up with the arrivals."""
    lowest = min(curves, key=lambda each: each.ys[-1])
    if lowest.ys[-1] > len(lowest.ys) - 2:
        return 0
    return next(x for x, y in enumerate(lowest.ys) if y >= lowest.ys[-1] - 3)


def _from(start: int, curve: Series) -> Series:
    xs = (curve.xs or ())[start:]
    return replace(curve, xs=xs, ys=curve.ys[start:], errors=curve.errors[start:])


def _positions(values: Mapping[str, Any]) -> tuple[dict[str, float], list[str]]:
    """Each policy's x, and the names of the categories unless all values are numbers."""
    if all(type(each) in (int, float) and math.isfinite(each) for each in values.values()):
        return dict(values), []
    places = {text: x for x, text in enumerate(dict.fromkeys(map(str, values.values())))}
    return {name: places[str(value)] for name, value in values.items()}, list(places)


def _spans_decades(xs: Sequence[float]) -> bool:
    """Whether the sorted values are spaced more evenly on a logarithmic axis."""
    if len(xs) < 3 or not 0 < xs[0] <= xs[-1] / 8:
        return False
    linear, logarithmic = (np.diff(each).max() / np.ptp(each) for each in (xs, np.log(xs)))
    return bool(logarithmic < linear)
