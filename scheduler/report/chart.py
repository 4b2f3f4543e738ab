"""What a chart shows, apart from how it is drawn."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

MOST_SERIES = 10
"""As many as can be told apart, and have a look of their own."""


@dataclass(frozen=True)
class Series:
    label: str
    look: int
    """Chooses the colour, dashes and marker. Below `MOST_SERIES`."""
    xs: Sequence[float] | None
    """None for a single value that holds at every x."""
    ys: Sequence[float]
    errors: Sequence[float] = ()
    """Half the width of each y's interval, or NaN. Empty if none has one."""


@dataclass(frozen=True)
class Panel:
    y_label: str
    series: Sequence[Series]
    levels: Sequence[tuple[str, float]] = ()
    """Horizontal lines, with a label or "". Two at most have one."""
    log: bool = False
    possible: tuple[float, float] = (-math.inf, math.inf)
    """Intervals are cut off where they leave this range."""


@dataclass(frozen=True)
class Chart:
    """Panels one above the other, on one x-axis."""

    kind: Literal["curves", "points", "dots", "steps"]
    """Lines in bands; joined markers with error bars; those side by side, unjoined; or stairs."""
    x_label: str
    panels: Sequence[Panel]
    categories: Sequence[str] = ()
    """If given, the names of x = 0, 1 and so on."""
    log: bool = False
    note: str = ""
    """Goes above the legend."""

    @property
    def texts(self) -> Iterator[str]:
        yield from (self.x_label, self.note, *self.categories)
        for panel in self.panels:
            yield from (panel.y_label, *(each.label for each in panel.series))
