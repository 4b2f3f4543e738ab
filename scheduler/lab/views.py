"""Results as tables, for the terminal and the report."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from scheduler.lab.bound import KEPT_PERCENT
from scheduler.lab.intervals import Estimate, excludes_zero
from scheduler.lab.measure_names import Section, name_of
from scheduler.lab.summaries import largest_classes
from scheduler.model.release import REFERENCE
from scheduler.plugins.registry import BUILTIN_PLUGINS
from scheduler.report.page import Table, render_body, render_page
from scheduler.report.text import render_text

if TYPE_CHECKING:
    from scheduler.lab.figures import Plot

Results = Mapping[str, Any]
"""As in `results.json`."""

_SECTIONS: dict[Section, str] = {
    "allocation": "Allocation, % of capacity",
    "placement": "Placement",
    "time": "Time",
    "own": "Your measures",
}
_OF_A_CLASS = {"placed": "Pods placed", "wait_seconds": "Mean wait in seconds"}
_MOST_CLASSES = 8


def text_of(results: Results) -> str:
    return render_text([*_facts(results), *_warnings(results)], _tables(results))


def html_of(results: Results, figures: "Iterable[Plot]", *, embedded: bool = False) -> str:
    plots, tables = [each.svg() for each in figures], _tables(results)
    if embedded:
        return render_body([*_facts(results), *_warnings(results)], plots, tables)
    return render_page("Tessera lab", _facts(results), plots, tables, warnings=results["warnings"])


def _warnings(results: Results) -> list[str]:
    return [f"Warning: {each}" for each in results["warnings"]]


def _facts(results: Results) -> Iterator[str]:
    release, seeds = results["kubernetes_version"], results["seeds"]
    scores = "" if release == str(REFERENCE) else f" Scores are those of Kubernetes {release}."
    yield f"{results['workload']}.{scores}"
    first = f" from seed {seeds[0]}" if seeds[0] else ""
    spread = f"Means of {len(seeds)} seeds{first} ± their 95% intervals."
    yield f"{results['protocol']['text']}. {spread if seeds[1:] else f'One seed{first}.'}"
    if seeds[1:] and results["seeds_vary"] == "ties":
        yield "Every seed has the same pods, and only ties vary, so differences have no interval."
    if len({each["ties"] for each in results["definitions"].values()}) > 1:
        yield "The policies break ties differently, which moves results too; see --ties."
    if bound := results["bound"]:
        most, kept = bound["any_refused"]["mean"], bound.get("first_kept")
        until = f"if it refuses none until {KEPT_PERCENT}% has arrived"
        also = f", or {kept['mean']:.2f}% {until}" if kept else ""
        yield f"No policy can allocate over {most:.2f}% of {bound['resource']}{also}."


def _tables(results: Results) -> Iterator[Table]:
    loads = len({each["baseline"] for each in results["sweep"].values()}) > 1
    baseline = (
        "the baseline's at the same load and" if loads else f"{results['baseline']}'s on the same"
    )
    versus = f"minus {baseline} seeds (* the interval excludes 0)"
    for section, title in _SECTIONS.items():
        for key, heading in (("policies", title), ("differences", f"{title}, {versus}")):
            cells = {name: _columns(each, section) for name, each in results[key].items()}
            yield from _table(heading, cells, signed=key == "differences")
    for axis, classes in results["classes"].items():
        yield from _class_tables(axis, classes, results["policies"])
    rows = [
        [name, _scorers(each["scorers"]), each["ties"], each["command"] or "-"]
        for name, each in results["definitions"].items()
    ]
    yield Table("What each policy is", ["POLICY", "SCORERS", "TIES", "COMMAND"], rows)


def _class_tables(axis: str, classes: Results, policies: Collection[str]) -> Iterator[Table]:
    largest, present = largest_classes(classes, policies, _MOST_CLASSES)
    which = f"{axis}, in the {_MOST_CLASSES} largest of {present:,} classes"
    for key, title in _OF_A_CLASS.items():
        cells: dict[str, dict[str, Estimate]] = {}
        for name in largest:
            for policy, measures in classes[name].items():
                if key in measures:
                    cells.setdefault(policy, {})[name] = measures[key]
        yield from _table(f"{title}, by {axis if present == len(largest) else which}", cells)


def _table(
    title: str, cells: Mapping[str, Mapping[str, Estimate]], *, signed: bool = False
) -> Iterator[Table]:
    """Nothing if it would be empty."""
    if header := list(dict.fromkeys(column for each in cells.values() for column in each)):
        rows = [
            [n, *(_cell(row.get(c), signed=signed) for c in header)] for n, row in cells.items()
        ]
        yield Table(title, ["POLICY", *header], rows)


def _scorers(weights: Mapping[str, int]) -> str:
    """Each scorer with its weight, and the built-in ones as one word if they are as usual."""
    usual = {each.name: each.weight for each in BUILTIN_PLUGINS if each.extends("score")}
    as_usual = all(weights.get(name) == weight for name, weight in usual.items())
    listed = [f"{n}={weight}" for n, weight in weights.items() if not (as_usual and n in usual)]
    return ", ".join(["built-in"] * as_usual + listed) or "none"


def _columns(summary: Results, section: Section) -> dict[str, Estimate]:
    columns: dict[str, Estimate] = {}
    for key, value in summary.items():
        if "mean" not in value or name_of(key).section != section:
            continue
        if key == "gpu_allocated" and (curve := summary["gpu_allocation"]):
            marks = dict.fromkeys(mark for mark in ("100", list(curve)[-1]) if mark in curve)
            columns |= {f"GPU AT {mark}%": curve[mark] for mark in marks}
        else:
            columns[name_of(key).heading] = value
    return columns


def _cell(value: Estimate | None, *, signed: bool) -> str:
    if value is None:
        return "-"
    mean, width = value["mean"], value["ci95"]
    digits = 2 if abs(mean) < 100 else 1
    star = " *" if signed and excludes_zero(value) else ""
    if star:  # a star beside 0.00 would be a riddle
        digits = max(digits, -math.floor(math.log10(abs(mean))))
    text = f"{mean:{'+' if signed else ''}z.{digits}f}"
    return text if width is None else f"{text} ± {width:.{digits}f}{star}"
