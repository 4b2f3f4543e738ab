"""Draws a chart at the width of a paper's column. Needs the `plots` extra."""

import math
import re
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, get_font
from matplotlib.legend import Legend
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from matplotlib.transforms import Bbox

from scheduler.cluster.vectors import Numbers
from scheduler.report.chart import Chart, Panel, Series
from scheduler.report.figures import SETTINGS, saved
from scheduler.report.text import shortened
from scheduler.telemetry.terminal import printable

COLUMN_INCHES = 3.33
_FONT = "DejaVu Sans"
"""It comes with matplotlib, so that every machine draws the same."""
_STYLE: dict[str, Any] = SETTINGS | {
    "pdf.fonttype": 42,  # TrueType. Publishers refuse the default, Type 3.
    "font.sans-serif": [_FONT, "Verdana", "Arial"],
    "font.size": 8,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.fontsize": 7,
    "legend.title_fontsize": 7,
    "legend.frameon": False,
    "legend.borderpad": 0,
    "legend.borderaxespad": 0.4,
    "legend.columnspacing": 1.2,
    "legend.handlelength": 3,
    "legend.handletextpad": 0.5,
    "legend.labelspacing": 0.3,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "grid.color": "0.9",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.0,
    "lines.markersize": 3.5,
    "lines.markeredgewidth": 0.7,
}
# The first seven are from Okabe and Ito's palette, which colour-blind readers can tell apart.
_COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"),
    *("#882255", "#999933", "#332288"),
)
_DASHES = ("-", (0, (4, 1.5)), (0, (1, 1)), (0, (5, 1.2, 1, 1.2)), (0, (2, 2)))
_MARKERS = "os^DvPX<>*"
_LEVEL_DASHES = ((0, (8, 2)), (0, (1, 2)))
_NUMBERS = FuncFormatter(lambda x, _: f"{x:z,.9g}".replace("-", "\N{MINUS SIGN}"))
_PANEL_INCHES = (1.7, 1.15)
_MOST_LINES, _MOST_TICKS, _LETTERS_ACROSS = 3, 20, 44


class Drawing:
    """A chart that is laid out once, and can be saved in any order with the same result."""

    def __init__(self, chart: Chart) -> None:
        with _styled():
            self._figure = _drawn(chart)

    def file(self, format: Literal["svg", "pdf"]) -> bytes:
        with _styled():
            return saved(self._figure, format)


def missing_letters(text: str) -> str:
    """Those that the font lacks, which a PDF shows as boxes."""
    font = get_font(findfont(_FONT))
    return "".join(sorted(c for c in set(printable(text)) if not font.get_char_index(ord(c))))


@contextmanager
def _styled() -> Iterator[None]:
    """Sets aside the user's own settings of matplotlib."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def _drawn(chart: Chart) -> Figure:
    heights = _PANEL_INCHES[: len(chart.panels)]
    figure = Figure((COLUMN_INCHES, sum(heights)), dpi=72)
    grid = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)
    all_axes: list[Axes] = list(grid[:, 0])
    entries: dict[str, Artist] = {}
    for axes, panel in zip(all_axes, chart.panels):
        for label, handle in _draw_panel(axes, chart, panel):
            entries.setdefault(label, handle)
    _label_x(all_axes[-1], chart)
    figure.align_ylabels()
    _lay_out(figure, all_axes, _legend(figure, entries, chart.note))
    return figure


def _draw_panel(axes: Axes, chart: Chart, panel: Panel) -> Iterator[tuple[str, Artist]]:
    """Yields the legend's entries."""
    for i, series in enumerate(panel.series):
        side_by_side = chart.categories and len(panel.series) > 1
        shift = (i - (len(panel.series) - 1) / 2) * min(0.7 / len(panel.series), 0.15)
        yield series.label, _draw_series(axes, chart, panel, series, shift if side_by_side else 0)
    dashes = iter(_LEVEL_DASHES)
    for label, y in panel.levels:
        line = axes.axhline(y, color="0.4", linewidth=0.7, zorder=1.5)
        if label:
            line.set_linestyle(next(dashes))
            yield label, line
    axes.set_ylabel(_wrapped(panel.y_label, 28 if panel is chart.panels[0] else 20))
    if panel.log:
        axes.set_yscale("log", nonpositive="clip")
        _log_ticks(axes.yaxis)
    else:
        axes.yaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], min_n_ticks=3))
        axes.yaxis.set_major_formatter(_NUMBERS)
        _widen_if_flat(axes)


def _draw_series(axes: Axes, chart: Chart, panel: Panel, series: Series, shift: float) -> Artist:
    colour, ys = _COLOURS[series.look], np.array(series.ys, float)
    errors = np.array(series.errors or [math.nan] * len(ys), float)
    low = np.minimum(np.maximum(ys - errors, panel.possible[0]), ys)
    high = np.maximum(np.minimum(ys + errors, panel.possible[1]), ys)
    line: dict[str, Any] = {"color": colour, "linestyle": _DASHES[series.look % len(_DASHES)]}
    band: dict[str, Any] = {"color": colour, "alpha": 0.18, "linewidth": 0}
    if series.xs is None:
        if errors[0] > 0:
            axes.axhspan(low[0], high[0], **band)
        return axes.axhline(ys[0], **line)
    xs = np.array(series.xs, float) + shift
    line |= {"marker": _MARKERS[series.look], "markerfacecolor": "white"}
    if chart.kind in ("curves", "steps"):
        # Each line has its markers elsewhere, so that lines that coincide can all be seen.
        every = max(len(xs) // 5, 1)
        line["markevery"] = (int(every * ((0.5 + series.look * 0.382) % 1)), every)
        line["drawstyle"] = "steps-post" if chart.kind == "steps" else "default"
        if (errors > 0).any():
            axes.fill_between(xs, low, high, **band)
    elif (errors > 0).any():
        bars = [ys - low, high - ys]
        axes.errorbar(xs, ys, bars, fmt="none", color=colour, elinewidth=0.7, capsize=1.5)
    if chart.kind == "dots":
        line |= {"linestyle": "none", "markerfacecolor": colour}
    return axes.plot(xs, ys, zorder=3, **line)[0]


def _widen_if_flat(axes: Axes) -> None:
    """Otherwise the axis would magnify rounding errors."""
    low, high = axes.dataLim.intervaly
    if 0 <= high - low < 1e-6 * max(abs(high), 1e-3):
        margin = abs(high) / 100 if abs(high) > 1e-9 else 1
        axes.set_ylim(low - margin, high + margin)


def _label_x(axes: Axes, chart: Chart) -> None:
    axes.set_xlabel(_wrapped(chart.x_label, 44))
    xs = sorted({x for each in chart.panels[0].series for x in each.xs or ()})
    if chart.log:
        axes.set_xscale("log")
        _log_ticks(axes.xaxis)
    else:
        whole = all(x == int(x) for x in xs)
        axes.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10], integer=whole))
        axes.xaxis.set_major_formatter(_NUMBERS)
    if chart.categories:
        _name_categories(axes, chart.categories)
    elif chart.kind == "points" and _are_far_apart(np.log(xs) if chart.log else np.array(xs)):
        axes.set_xticks(xs)
    elif chart.kind == "curves" and len(xs) > 1:
        axes.set_xlim(xs[0], xs[-1])


def _are_far_apart(positions: Numbers) -> bool:
    return bool((np.diff(positions) >= np.ptp(positions) / 9).all())


def _name_categories(axes: Axes, names: Sequence[str]) -> None:
    every = math.ceil(len(names) / _MOST_TICKS)
    shown, letters = names[::every], _LETTERS_ACROSS * every // len(names)
    longest_word = max(len(word) for name in shown for word in [*name.split(), ""])
    level = longest_word <= letters and max(map(len, shown)) <= 2 * letters
    labels = [_wrapped(name, letters) if level else shortened(name, 24) for name in shown]
    axes.set_xticks(range(0, len(names), every), labels, rotation=0 if level else 90)
    axes.set_xlim(-0.5, len(names) - 0.5)


def _log_ticks(axis: Axis) -> None:
    low, high = axis.get_view_interval()
    subs = (1,) if high > 200 * low else (1, 2, 5) if high > 4 * low else range(1, 10)
    axis.set_major_locator(LogLocator(subs=subs, numticks=7))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(_NUMBERS)


def _legend(figure: Figure, entries: Mapping[str, Artist], note: str) -> Legend:
    """In as many columns as fit."""
    labels = [_wrapped(label, 40) for label in entries]
    for columns in (3, 2, 1):
        legend = figure.legend(
            list(entries.values()),
            [""] * len(labels),
            loc="lower center",
            ncols=columns,
            title=textwrap.fill(printable(note), 56),
        )
        # Set afterwards, because matplotlib may leave out a label that starts with an underscore.
        for text, label in zip(legend.get_texts(), labels):
            text.set_text(label)
        if columns == 1 or legend.get_window_extent().width <= figure.bbox.width:
            break
        legend.remove()
    return legend


def _lay_out(figure: Figure, all_axes: Sequence[Axes], legend: Legend) -> None:
    """The panels keep their height, and the figure grows for its labels and legend."""
    inner = Bbox.union([axes.bbox for axes in all_axes])
    outer = Bbox.union([axes.get_tightbbox(for_layout_only=True) or inner for axes in all_axes])
    pad, gap, width = 3, 9, figure.bbox.width
    below = inner.y0 - outer.y0 + legend.get_window_extent().height + 2 * pad
    panels = 72 * sum(_PANEL_INCHES[: len(all_axes)])
    height = below + panels + gap * (len(all_axes) - 1) + 2 * pad
    figure.subplots_adjust(
        left=(inner.x0 - outer.x0 + pad) / width,
        right=1 - (max(outer.x1 - inner.x1, 7) + pad) / width,
        bottom=below / height,
        top=1 - 2 * pad / height,
        hspace=gap * len(all_axes) / panels,
    )
    figure.set_size_inches(COLUMN_INCHES, height / 72)


def _wrapped(text: str, letters: int) -> str:
    if len(text) > letters:  # a grid's names have no spaces to break at
        text = re.sub(r"(?<=,)(?=[^\s\d])|(?<=\w)(?=\[)", " ", text)
    return textwrap.fill(shortened(text, _MOST_LINES * letters), letters)
