"""Results as tables and curves, for the terminal and the report."""

import logging
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from typing import Any

from scheduler.lab.intervals import Estimate
from scheduler.model.release import REFERENCE
from scheduler.plugins.registry import BUILTIN_PLUGINS
from scheduler.report.page import Table, render_body, render_page
from scheduler.report.text import render_text

logger = logging.getLogger(__name__)

Results = Mapping[str, Any]
"""As in `results.json`."""

_PLACEMENT = {
    "nodes_in_use": "NODES IN USE",
    "unplaced": "UNPLACED",
    "evicted": "EVICTED",
    "wait_seconds": "WAIT S",
    "wait_p95_seconds": "P95 WAIT S",
    "preferences_satisfied": "PREFERENCES %",
    "zone_skew": "ZONE SKEW",
    "worst_node_loss": "WORST NODE %",
    "decision_ms": "DECISION MS",
}
_CURVE_TITLES = {"gpu": "GPU allocated", "cpu": "CPU allocated", "node": "Nodes in use"}


def text_of(results: Results) -> str:
    return render_text(_facts(results), _tables(results))


def html_of(results: Results, *, embedded: bool = False) -> str:
    parts = _facts(results), _plots(results), _tables(results)
    return render_body(*parts) if embedded else render_page("Tessera lab", *parts)


def _facts(results: Results) -> list[str]:
    seeds = len(results["seeds"])
    spread = f"Means of {seeds} seeds ± their 95% intervals." if seeds > 1 else "One seed."
    release = results["kubernetes_version"]
    scores = "" if release == str(REFERENCE) else f" Scores are those of Kubernetes {release}."
    facts = [f"{results['workload']}.{scores}", f"{results['protocol']['text']}. {spread}"]
    if len({each["ties"] for each in results["definitions"].values()}) > 1:
        facts.append("The policies break ties differently, which moves results too; see --ties.")
    return facts


def _tables(results: Results) -> Iterator[Table]:
    versus = f"minus {results['baseline']}'s on the same seeds (* the interval excludes 0)"
    for title, columns in (("Allocation, % of capacity", _allocation), ("Placement", _placement)):
        for key, heading in (("policies", title), ("differences", f"{title}, {versus}")):
            cells = {name: columns(summary) for name, summary in results[key].items()}
            header = list(dict.fromkeys(column for each in cells.values() for column in each))
            rows = [
                [name, *(_cell(each.get(c), signed=key == "differences") for c in header)]
                for name, each in cells.items()
            ]
            if rows:
                yield Table(heading, ["POLICY", *header], rows)
    rows = [
        [name, _scorers(each["scorers"]), each["ties"], each["command"] or "-"]
        for name, each in results["definitions"].items()
    ]
    yield Table("What each policy is", ["POLICY", "SCORERS", "TIES", "COMMAND"], rows)


def _scorers(weights: Mapping[str, int]) -> str:
    """Each scorer with its weight, and the built-in ones as one word if they are as usual."""
    usual = {each.name: each.weight for each in BUILTIN_PLUGINS if each.extends("score")}
    as_usual = all(weights.get(name) == weight for name, weight in usual.items())
    listed = [f"{n}={weight}" for n, weight in weights.items() if not (as_usual and n in usual)]
    return ", ".join(["built-in"] * as_usual + listed) or "none"


def _allocation(summary: Results) -> dict[str, Estimate]:
    columns: dict[str, Estimate] = {}
    for name, value in summary.items():
        resource = name.removesuffix("_allocated")
        if resource == "gpu" and (curve := summary.get("gpu_allocation")):
            marks = dict.fromkeys(mark for mark in ("100", list(curve)[-1]) if mark in curve)
            columns |= {f"GPU AT {mark}%": curve[mark] for mark in marks}
        elif resource != name or name == "fragmentation":
            columns[resource.upper()] = value
    return columns


def _placement(summary: Results) -> dict[str, Estimate]:
    return {heading: summary[name] for name, heading in _PLACEMENT.items() if name in summary}


def _cell(value: Estimate | None, *, signed: bool) -> str:
    if value is None:
        return "-"
    mean, width = value["mean"], value["ci95"]
    digits = 2 if abs(mean) < 100 else 1
    text = f"{mean:{'+' if signed else ''}z.{digits}f}"
    if width is None:
        return text
    return f"{text} ± {width:.{digits}f}{' *' if signed and abs(mean) > width + 1e-9 else ''}"


def _plots(results: Results) -> Iterator[str]:
    if not find_spec("matplotlib"):
        logger.warning("the report has no plots: install tessera-scheduler[plots]")
        return
    from scheduler.report.figures import Band, bands

    colours = {name: i for i, name in enumerate(results["policies"])}
    for curve, points in results["policies"][results["baseline"]].items():
        resource, found, suffix = curve.rpartition("_allocation")
        if not (found and points):
            continue
        panels = {
            y_label: [
                Band(
                    name, [(e["mean"], e["ci95"] or 0) for e in each[curve].values()], colours[name]
                )
                for name, each in results[key].items()
            ]
            for key, y_label in (("policies", "%"), ("differences", f"Minus {results['baseline']}"))
            if results[key]
        }
        x_label = "Time, % of the replay" if suffix else "Arrived, % of capacity"
        yield bands(
            panels, _CURVE_TITLES.get(resource, f"{resource.capitalize()} allocated"), x_label
        )
