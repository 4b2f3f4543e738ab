"""Plots as SVG text. Needs the `plots` extra."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from scheduler.report.text import number, shortened

SETTINGS: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "tessera",
    "text.parse_math": False,
}
_METADATA = {
    "svg": ("Date", "Creator", "Format", "Type"),
    "pdf": ("CreationDate", "Creator", "Producer"),
}
_PLAIN_NUMBERS = FuncFormatter(lambda value, _: f"{value:,g}" if value < 1e5 else f"{value:,.0f}")


@dataclass(frozen=True)
class Curve:
    label: str
    points: Mapping[int, float]
    colour: int
    style: str
    """Matplotlib's marker and line, such as "o-"."""


def curves(panels: Mapping[str, Sequence[Curve]], title: str, y_label: str) -> str:
    """Log-log panels side by side, keyed by their x-axis label."""
    with mpl.rc_context(SETTINGS):
        figure = Figure((10, 5.2), layout="constrained")
        all_axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
        for axes, (x_label, lines) in zip(all_axes, panels.items()):
            for line in lines:
                xs = sorted(line.points)
                axes.loglog(
                    xs,
                    [line.points[x] for x in xs],
                    line.style,
                    color=f"C{line.colour}",
                    label=line.label,
                )
            ticks = sorted({x for line in lines for x in line.points})
            axes.set_xticks(ticks, [f"{x:,}" for x in ticks])
            axes.set_xticks([], minor=True)
            axes.set_xlabel(x_label)
            _tidy(axes)
        all_axes[0].set_ylabel(y_label)
        return _finished(figure, all_axes[0], title)


def bars(
    values: Mapping[str, Mapping[str, float]], title: str, unit: str, *, paired: bool = False
) -> str:
    """Horizontal bars from zero. `values` is keyed by series and then by group.

    With `paired`, every second series is a paler shade of the one before it.
    """
    groups = list(dict.fromkeys(group for series in values.values() for group in series))
    height = 0.8 / len(values)
    with mpl.rc_context(SETTINGS):
        figure = Figure((10, 1.3 + 0.22 * len(groups) * (len(values) + 0.6)), layout="constrained")
        axes = figure.subplots()
        for i, (label, series) in enumerate(values.items()):
            ys = [groups.index(group) - 0.4 + (i + 0.5) * height for group in series]
            colour = mpl.colormaps["tab20"](i) if paired else f"C{i}"
            drawn = axes.barh(ys, list(series.values()), height, label=label, color=colour)
            axes.bar_label(drawn, fmt=number, fontsize=8, padding=3)
        axes.set_yticks(range(len(groups)), [shortened(each, 48) for each in groups])
        axes.set(xlabel=unit, ylim=(len(groups) - 0.5, -0.5))
        axes.margins(x=0.08)
        _tidy(axes, grid="x")
        return _finished(figure, axes, title, columns=2 if paired else 3)


def _tidy(axes: Axes, grid: Literal["x", "y"] = "y") -> None:
    if axes.get_yscale() == "log":
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter(_PLAIN_NUMBERS)
        axes.yaxis.set_minor_formatter(NullFormatter())
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_axisbelow(True)
    axes.grid(axis=grid, alpha=0.3)


def _finished(figure: Figure, labelled: Axes, title: str, columns: int = 3) -> str:
    figure.suptitle(title)
    figure.legend(
        *labelled.get_legend_handles_labels(),
        loc="outside lower center",
        ncols=columns,
        frameon=False,
    )
    return embeddable(saved(figure, "svg"))


def saved(figure: Figure, format: Literal["svg", "pdf"]) -> bytes:
    """A file that names no date or version, so that the same figure gives the same bytes."""
    file = io.BytesIO()
    figure.savefig(file, format=format, metadata=dict.fromkeys(_METADATA[format]))
    return file.getvalue()


def embeddable(svg: bytes) -> str:
    """The file's `svg` element, for a page."""
    return svg[svg.index(b"<svg") :].decode()
