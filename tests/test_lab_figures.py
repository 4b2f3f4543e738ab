"""The lab's figures: what they show, and the files that they make."""

import math
import re
from itertools import product
from xml.etree import ElementTree

import matplotlib as mpl
import pytest

from scheduler.lab import figures
from scheduler.lab.figures import figures_of
from scheduler.report.chart import MOST_SERIES
from scheduler.report.paper import COLUMN_INCHES

MEASURES = {
    "gpu_allocated": "GPU allocated, % of capacity",
    "cpu_allocated": "CPU allocated, % of capacity",
    "unplaced": "Unplaced pods",
    "wait_seconds": "Mean wait, s",
    "decision_ms": "Mean decision, ms",
    "Cost/hour": "Cost, $ an hour",
}


def results_of(ceilings, *, sweep=None, ci95=0.1, protocol="fill", **more):
    """Each policy keeps up with the arrivals until it reaches its ceiling."""

    def about(mean):
        return {"mean": mean, "ci95": ci95}

    def curve(name, minus=0):
        load = (sweep or {}).get(name, {}).get("point", {}).get("arrive", 130)
        return {str(x): about(min(x, ceilings[name]) - min(x, minus)) for x in range(load + 1)}

    baseline = next(iter(ceilings))
    key = "gpu_allocation" + "_over_time" * (protocol == "replay")
    return {
        "protocol": {"name": protocol},
        "baseline": baseline,
        "measures": MEASURES,
        "sweep": sweep or {},
        "bound": None,
        "policies": {
            name: {"gpu_allocation": {}, key: curve(name)}
            | {measure: about(ceiling) for measure in MEASURES}
            | {"unplaced": about(7)}
            for name, ceiling in ceilings.items()
        },
        "differences": {name: {key: curve(name, ceilings[baseline])} for name in [*ceilings][1:]},
        "classes": {
            "size": {
                size: {
                    name: {"arrived": about(10), "placed_percent": about(ceiling - loss)}
                    for name, ceiling in ceilings.items()
                }
                for size, loss in (("1 GPU", 0), ("8 GPUs", 50))
            }
        },
    } | more


def grid(policy, **axes):
    points = [dict(zip(axes, values)) for values in product(*axes.values())]
    return {f"{policy}{point}": {"policy": policy, "point": point} for point in points}


def charts_of(results, waits=None):
    return {stem: plot.chart for stem, plot in figures_of(results, waits or {}).items()}


def texts(plot):
    root = ElementTree.fromstring(plot.file("svg"))
    return [each.text for each in root.iterfind(".//{*}text")]


def test_a_fill_has_curves_a_close_view_with_the_bounds_and_sizes():
    bound = {"any_refused": {"mean": 99.9}, "first_kept": {"mean": 96.5}, "resource": "gpu"}
    plots = figures_of(results_of({"fgd": 95, "mine": 95.5}, bound=bound), {})
    assert list(plots) == [
        "gpu_allocation",
        "gpu_allocation_saturated",
        "placed_percent_of_each_size",
    ]
    close = plots["gpu_allocation_saturated"]
    allocation, difference = close.chart.panels
    assert [(s.xs[0], s.ys[0], s.ys[-1]) for s in allocation.series] == [
        (92, 92, 95),
        (92, 92, 95.5),
    ]
    assert [y for _, y in allocation.levels] == [99.9, 96.5]
    assert [(s.label, s.look, s.ys[-1], s.errors[-1]) for s in difference.series] == [
        ("mine", 1, 0.5, 0.1)
    ]
    assert {"Arrived, % of capacity", "Bound, first kept", "94", "0.4"} <= set(texts(close))
    sizes = plots["placed_percent_of_each_size"].chart
    assert sizes.categories == ["1 GPU", "8 GPUs"]
    assert [each.ys for each in sizes.panels[0].series] == [[95, 45], [95.5, 45.5]]
    assert "gpu_allocation_saturated" not in charts_of(results_of({"roomy": 200}))


def test_measures_against_a_parameter_and_the_load():
    sweep = grid("base", arrive=[90, 130]) | grid("mine", k=[100, 1, 10], arrive=[90, 130])
    charts = charts_of(results_of({name: 80 + i for i, name in enumerate(sweep)}, sweep=sweep))
    # What does not vary, the other resources and the time of a decision are left out.
    assert [stem for stem in charts if stem.endswith("_by_k")] == [
        *("gpu_allocated_by_k", "wait_seconds_by_k", "cost_hour_by_k")
    ]
    by_k = charts["gpu_allocated_by_k"]
    assert (by_k.log, by_k.note) == (True, "At arrive=130.")
    assert [(s.label, s.xs, s.ys) for s in by_k.panels[0].series] == [
        ("base", None, [81]),
        ("mine", [1, 10, 100], [85, 87, 83]),
    ]
    by_load = charts["gpu_allocated_by_arrive"].panels[0].series
    assert (by_load[1].label, by_load[1].xs, by_load[1].ys) == ("mine[k=100]", [90, 130], [82, 83])
    curves = charts["gpu_allocation"].panels[0].series
    assert [(s.label, s.look, s.xs[-1]) for s in curves] == [
        (s.label, s.look, 130) for s in by_load
    ]


def test_values_that_are_no_numbers_are_categories_and_gaps_are_drawn():
    sweep = grid("mine", mode=["pack", {"a": [1]}, True])
    ceilings = {"base": 80} | {name: 90 + i for i, name in enumerate(sweep)}
    results = results_of(ceilings, sweep=sweep, ci95=None)
    del results["policies"]["base"]["Cost/hour"]
    results["policies"][next(iter(sweep))]["Cost/hour"]["mean"] = None
    plot = figures_of(results, {})["cost_hour_by_mode"]
    assert plot.chart.panels[0].series[1].ys == pytest.approx([math.nan, 91, 92], nan_ok=True)
    assert {"pack", "{'a': [1]}", "True", "Cost, $ an hour"} <= set(texts(plot))


def test_the_distribution_of_waits_counts_those_that_did_not_wait():
    results = results_of({"fifo": 90, "idle": 90}, protocol="replay")
    waits = {"fifo": [0] * 900 + [10] * 99 + [3600], "idle": [0] * 1000}
    plot = figures_of(results, waits)["wait_distribution"]
    fifo, _ = plot.chart.panels[0].series
    assert fifo.ys == [10 if x < 10 else 0.1 if x < 3600 else 0 for x in fifo.xs]
    assert (fifo.ys[0], fifo.ys[-1]) == (10, 0)
    assert {"Wait, s", "idle (none waited)", "1,000", "0.1"} <= set(texts(plot))
    assert "wait_distribution" not in charts_of(results, {"fifo": [0], "idle": []})


def test_of_many_policies_the_baseline_and_the_best_are_drawn_each_in_its_own_way():
    plot = figures_of(results_of({f"p{i}": 50 + i for i in range(40)}), {})["gpu_allocation"]
    series = plot.chart.panels[0].series
    assert [each.label for each in series] == ["p0", *(f"p{i}" for i in range(31, 40))]
    assert len({each.look for each in series}) == MOST_SERIES
    assert "The baseline and the best 9 of 39 by gpu_allocated." in texts(plot)
    assert len(set(re.findall("stroke-dasharray: [^;]*", plot.svg()))) >= 4


def test_names_stay_text_and_stems_are_safe(caplog):
    names = ["_mine", "$x^$", "<script>", "a\x1b[2J", "策略"]
    results = results_of(dict.fromkeys(names, 90))
    results["classes"] |= dict.fromkeys(["../Team", "team"], results["classes"]["size"])
    plots = figures_of(results, {})
    assert list(plots)[-2:] == ["placed_percent_of_each_team", "placed_percent_of_each_team_2"]
    plot = plots["placed_percent_of_each_team"]
    assert {"_mine", "$x^$", "<script>", "a\\x1b[2J", "策略", "../Team"} <= set(texts(plot))
    assert plot.svg().startswith("<svg") and "<script>" not in plot.svg()
    assert "font of the PDF figures lacks 略策" in caplog.text


def test_files_repeat_whatever_the_order_and_the_users_settings():
    def plot():
        return figures_of(results_of({"a": 90, "b": 91}), {})["gpu_allocation"]

    first, second = plot(), plot()
    svg, pdf = first.file("svg"), first.file("pdf")
    with mpl.rc_context({"font.size": 30, "axes.facecolor": "red", "savefig.bbox": "tight"}):
        assert (second.file("pdf"), second.file("svg")) == (pdf, svg)
        assert mpl.rcParams["font.size"] == 30
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf and b"Date" not in pdf
    assert float(re.search(rb"/MediaBox \[ 0 0 (\S+)", pdf)[1]) == pytest.approx(72 * COLUMN_INCHES)


def test_without_matplotlib_there_is_one_warning(monkeypatch, caplog):
    monkeypatch.setattr(figures, "find_spec", lambda name: None)
    assert figures_of(results_of({"a": 90}), {}) == {}
    assert caplog.messages == ["the report has no plots: install tessera-scheduler[plots]"]


def test_intervals_stay_within_what_is_possible():
    plot = figures_of(results_of({"a": 95}, ci95=400), {})["gpu_allocation"]
    texts = [each.text for each in ElementTree.fromstring(plot.file("svg")).iterfind(".//{*}text")]
    assert "100" in texts
    assert not any("\N{MINUS SIGN}" in text or text == "400" for text in texts)
