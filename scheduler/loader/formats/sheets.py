"""CSV files as people save them: any separator, letter case, column order, title or blank rows."""

import csv
import io
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from scheduler.errors import InputError
from scheduler.loader.formats.documents import read_text
from scheduler.model.spelling import closest

logger = logging.getLogger(__name__)

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50
_LARGEST = 2**46
_NUMBER = re.compile(r"\+?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d{1,2})?", re.A)
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,'\s]\d{3})+([.,]\d+)?")
_MINUS_SIGNS = ("-", "\N{MINUS SIGN}")
_NO_VALUE = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-"}


@dataclass(frozen=True)
class Row:
    where: str
    cells: dict[str, str]
    decimal_mark: str
    """A comma in a file separated by semicolons, and otherwise a point."""

    def text(self, column: str) -> str:
        text = self.cells.get(column, "")
        return "" if text.lower() in _NO_VALUE else text

    def number(self, column: str, *, fractional: bool = True, signed: bool = False) -> float | None:
        """None for an empty cell or a column that the file lacks."""
        if not (text := self.text(column)):
            return None
        negative = signed and text.startswith(_MINUS_SIGNS)
        digits = text[1:] if negative else text
        thousandths = fractional and digits.replace(self.decimal_mark, "", 1).isdigit()
        if _GROUPED.fullmatch(digits) and not thousandths:
            raise self.error(column, f"{text!r} is ambiguous; save it without thousands separators")
        if not _NUMBER.fullmatch(digits):
            raise self.error(column, f"{text!r} is not a number{'' if signed else ' of 0 or more'}")
        if (value := float(digits.replace(",", "."))) > _LARGEST:
            raise self.error(column, f"{text} is too large")
        return -value if negative else value

    def whole(self, column: str, default: int | None = None) -> int:
        value = self.number(column, fractional=False)
        if not self.cells.get(column) and default is not None:
            return default
        if value is None or not value.is_integer():
            raise self.error(column, f"{self.cells[column]!r} is not a whole number")
        return int(value)

    def error(self, column: str, cause: str) -> InputError:
        return InputError(f"{self.where}: {column}: {cause}")


def read_sheet(path: Path, required: Sequence[str], optional: Sequence[str] | None) -> list[Row]:
    """With None for `optional`, every other column counts, under its heading as it is written."""
    text = read_text(path).decode()
    separator, start, headings = _find_header(path, text, required)
    names = header = list(map(_column, headings))
    if optional is None:
        names = [name if name in required else each for name, each in zip(header, headings)]
    _check_header(f"{path}:{start}", names, names if optional is None else [*required, *optional])
    rows = []
    for line, cells in _lines(path, text, separator):
        if line <= start or not any(cells) or list(map(_column, cells)) == header:
            continue
        where = f"{path}:{line}"
        if any(cells[len(header) :]) or any(header[len(cells) :]):
            raise InputError(f"{where}: has {len(cells)} cells, and the header has {len(header)}")
        if any(cell.lower().rstrip(":") in ("total", "totals", "sum") for cell in cells):
            raise InputError(f"{where}: is a row of totals; remove it")
        named = {name: cell for name, cell in zip(names, cells) if name}
        rows.append(Row(where, named, "," if separator == ";" else "."))
    if not rows:
        raise InputError(f"{path}: has no rows below its header")
    return rows


def _lines(path: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise InputError(f"{path}:{reader.line_num}: {error}") from None


def _column(heading: str) -> str:
    return re.sub(r"[\s_-]+", "_", heading.lower().lstrip("# "))


def _find_header(path: Path, text: str, required: Sequence[str]) -> tuple[str, int, list[str]]:
    """The first row that names the most of the required columns, under any separator."""
    rows = [
        (separator, line, cells)
        for separator in _SEPARATORS
        for line, cells in islice(_lines(path, text, separator), _HEADER_WITHIN)
    ]
    best = max(
        rows, key=lambda row: len({*required} & {*map(_column, row[2])}), default=(",", 1, [])
    )
    if missing := [name for name in required if name not in map(_column, best[2])]:
        where = f"{path}:{best[1]}" if len(missing) < len(required) else path
        raise InputError(f"{where}: the header has no column {' or '.join(missing)}")
    return best


def _check_header(where: str, header: Sequence[str], known: Sequence[str]) -> None:
    absent = [name for name in known if name not in header]
    for name in filter(None, header):
        if name in known and header.count(name) > 1:
            raise InputError(f"{where}: the column {name} appears twice")
        if name not in known:
            if meant := closest(name, absent, 0.8):
                raise InputError(f"{where}: unknown column {name}; did you mean {meant}?")
            logger.warning("%s: the column %s is not used", where, name)
