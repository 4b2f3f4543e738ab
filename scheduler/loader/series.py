"""Reads the values that a feed takes in a simulation: from CSV, from JSON or from Python."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

from scheduler.errors import InputError
from scheduler.framework.feeds import Series
from scheduler.loader.formats.documents import read_text
from scheduler.loader.formats.sheets import read_sheet

_TIME, _VALUE = "time", "value"

_Point = tuple[str, Any, Any]
"""Where it is written, its time and its value."""


def read_feeds(given: Mapping[str, Any] | None) -> dict[str, Series]:
    """Each is a file, a list of `(time, value)` pairs, or one value that always holds."""
    if not isinstance(given, Mapping | None):
        raise InputError("feeds: must be a dict, from a feed's name to its file or data")
    return {name: _read(f"feed {name}", source) for name, source in (given or {}).items()}


def _read(where: str, source: Any) -> Series:
    if isinstance(source, str | Path):
        path = Path(source)
        is_json = path.suffix.lower() == ".json"
        return _series(_from_json(path) if is_json else _from_sheet(path), str(path))
    if not isinstance(source, list):
        return Series([0], [source])
    if not source or not all(isinstance(each, tuple | list) and len(each) == 2 for each in source):
        raise InputError(f"{where}: a list must hold (time, value) pairs")
    return _series((f"{where}[{i}]", time, value) for i, (time, value) in enumerate(source))


def _series(points: Iterable[_Point], file: str | None = None) -> Series:
    by_time: dict[float, Any] = {}
    for where, time, value in points:
        if isinstance(time, bool) or not (isinstance(time, Real) and 0 <= float(time) < math.inf):
            raise InputError(f"{where}: time: must be seconds since the start, not {time!r}")
        if time in by_time:
            raise InputError(f"{where}: time: {time:g} appears twice")
        by_time[float(time)] = value
    times = sorted(by_time)
    return Series(times, [by_time[each] for each in times], file)


def _from_json(path: Path) -> Iterator[_Point]:
    try:
        yield str(path), 0, json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: not JSON: {error.msg}") from None


def _from_sheet(path: Path) -> Iterator[_Point]:
    rows = read_sheet(path, [_TIME], None)
    columns = [each for each in rows[0].cells if each != _TIME]
    single = [each for each in columns if each.lower() == _VALUE]
    if not columns or (single and len(columns) > 1):
        raise InputError(f"{path}: beside time, it needs one column value, or one for each key")
    for row in rows:
        if ":" in (text := row.cells[_TIME]) or not row.text(_TIME):
            raise row.error(_TIME, f"must be seconds since the start, not {text!r}")
        numbers = {each: row.number(each, signed=True) for each in columns}
        by_key = {key: number for key, number in numbers.items() if number is not None}
        yield row.where, row.number(_TIME), numbers[single[0]] if single else by_key or None
