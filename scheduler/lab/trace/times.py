"""When a trace's pods arrive and how long they run, from numbers, timestamps or durations."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from scheduler.lab.scenario import Timing
from scheduler.lab.trace.layout import Column, Layout
from scheduler.lab.trace.meanings import MOMENTS
from scheduler.loader.formats.sheets import Row
from scheduler.loader.formats.tables import Seconds
from scheduler.model.timestamps import duration_seconds, unix_seconds

_DAY = 86_400
_DATE = re.compile(r"\d{4}-\d\d-\d\d", re.A)
# As Python, pandas and Slurm write a length of time.
_CLOCK = re.compile(
    r"(?:(\d{1,9})(?: days?,? |-))?(\d{1,9}):([0-5]\d):([0-5]\d(?:\.\d+)?)|(\d{1,9}) days?", re.A
)
_WITH_UNIT = re.compile(r"[\d.]{1,20}[a-zµ][\d.a-zµ]{0,40}(?<=[smh])", re.A)
_NEVER = ("inf", "infinity")


class _Times(NamedTuple):
    created: float | None
    started: float | None
    deleted: float | None
    duration: float | None


class PodTimes:
    """Collects each row's times, since a trace's origin is known only after the last."""

    def __init__(self, layout: Layout) -> None:
        self._moments = [layout[field] for field in MOMENTS]
        self._duration = layout["duration"]
        self._times: list[_Times] = []
        self._earliest = math.inf
        self._dated: bool | None = None

    def add(self, row: Row) -> None:
        created, scheduled, deleted = (self._moment(row, column) for column in self._moments)
        started = created if scheduled is None else scheduled
        if deleted is not None and started is not None and deleted < started:
            raise row.error(self._moments[-1].heading, "is before the pod started")
        created = started if created is None else created
        duration = _length(row, self._duration, "a duration, such as 90, 1h30m or 01:30:00")
        self._times.append(_Times(created, started, deleted, duration))

    def timings(self) -> Iterator[Timing]:
        """A pod runs for as long as it did in the trace, however long it waits here."""
        counts_from_0 = not self._dated and not _DAY < self._earliest < math.inf
        origin = 0.0 if counts_from_0 else self._earliest
        for created, started, deleted, duration in self._times:
            arrival = origin if created is None else created
            if duration is None:
                start = origin if started is None else started
                duration = math.inf if deleted is None else deleted - start
            if self._dated:  # Unix seconds are exact to a microsecond only
                arrival, duration = round(arrival - origin, 6), round(duration, 6)
            yield Timing(arrival, duration, from_start=created is None)

    def _moment(self, row: Row, column: Column) -> float | None:
        text = row.text(column.heading)
        if dated := bool(_DATE.match(text)):
            where = f"{row.where}: {column.heading}"
            moment: float | None = unix_seconds(text.removesuffix(" UTC"), where)
        else:
            moment = _length(row, column, "a time, such as 90 or 2026-01-31T12:00:00Z")
        if moment is None or (moment == math.inf and column is self._moments[-1]):
            return None
        if moment == math.inf:
            raise row.error(column.heading, "only the end of a pod can be infinite")
        if self._dated not in (None, dated):
            raise row.error(column.heading, f"{text!r}: the times mix dates and numbers")
        self._dated, self._earliest = dated, min(self._earliest, moment)
        return moment


def _length(row: Row, column: Column, expected: str) -> float | None:
    """A cell in seconds. The column's unit applies unless the cell has its own."""
    if not (text := row.text(column.heading)):
        return None
    if text.lower() in _NEVER:
        return math.inf
    if clock := _CLOCK.fullmatch(text):
        parts = (float(each or 0) for each in clock.groups())
        return sum(part * seconds for part, seconds in zip(parts, (_DAY, 3600, 60, 1, _DAY)))
    if _WITH_UNIT.fullmatch(text):
        return duration_seconds(text, f"{row.where}: {column.heading}")
    if "/" in text or ":" in text or text.count(".") == 2:
        raise row.error(column.heading, f"{text!r} is not {expected}")
    scale = 1 if isinstance(text, Seconds) else column.meaning.scale
    return row.number(column.heading, scale=scale)
