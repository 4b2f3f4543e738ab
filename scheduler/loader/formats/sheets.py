"""CSV files as people save them: any separator, letter case, column order, title or blank rows."""

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import eq
from pathlib import Path
from typing import Protocol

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
_TOTALS = {"total", "totals", "sum"}


@dataclass(frozen=True)
class Row:
    where: str
    cells: dict[str, str]
    decimal_mark: str
    """A comma in a file separated by semicolons, and otherwise a point."""

    def text(self, column: str) -> str:
        text = self.cells.get(column, "")
        return "" if text.lower() in _NO_VALUE else text

    def number(
        self, column: str, *, fractional: bool = True, signed: bool = False, scale: float = 1
    ) -> float | None:
        """The cell times `scale`. None for an empty cell or a column that the file lacks."""
        if not (text := self.text(column)):
            return None
        negative = signed and text.startswith(_MINUS_SIGNS)
        digits = text[1:] if negative else text
        thousandths = fractional and digits.replace(self.decimal_mark, "", 1).isdigit()
        if _GROUPED.fullmatch(digits) and not thousandths:
            raise self.error(column, f"{text!r} is ambiguous; save it without thousands separators")
        if not _NUMBER.fullmatch(digits):
            raise self.error(column, f"{text!r} is not a number{'' if signed else ' of 0 or more'}")
        if (value := float(digits.replace(",", ".")) * scale) > _LARGEST:
            raise self.error(column, f"{text} is too large")
        return -value if negative else value

    def whole(self, column: str, default: int | None = None, *, signed: bool = False) -> int:
        value = self.number(column, fractional=False, signed=signed)
        if not self.cells.get(column) and default is not None:
            return default
        if value is None or not value.is_integer():
            raise self.error(column, f"{self.cells[column]!r} is not a whole number")
        return int(value)

    def error(self, column: str, cause: str) -> InputError:
        return InputError(f"{self.where}: {column}: {cause}")


class Sheet(Protocol):
    """A table whose headings are known, and whose rows are read on demand."""

    name: str
    where: str
    """The place of the header, for messages."""
    headings: list[str]

    def __len__(self) -> int:
        """The number of rows, or a little more. It is quick to find."""

    def rows(self, names: Mapping[int, str], free_text: Collection[int] = ()) -> Iterator[Row]:
        """The cells at these positions, under these names. `free_text` cells may say anything."""


class CsvSheet:
    def __init__(self, path: Path, is_known: Callable[[str], bool]) -> None:
        """The header is the first row with the most known headings, under any separator."""
        self.name, self._path, self._text = path.name, path, read_text(path).decode()
        candidates = [
            (len({column_name(each) for each in cells if is_known(each)}), separator, line, cells)
            for separator in _SEPARATORS
            for line, cells in islice(self._lines(separator), _HEADER_WITHIN)
        ]
        known, self._separator, self._start, self.headings = max(
            candidates, key=lambda each: each[0], default=(0, ",", 1, [])
        )
        self.where = f"{path}:{self._start}" if known else str(path)

    def __len__(self) -> int:
        return max(0, max(map(self._text.count, "\r\n")) - self._start)

    def rows(self, names: Mapping[int, str], free_text: Collection[int] = ()) -> Iterator[Row]:
        header, found = list(map(column_name, self.headings)), False
        # The first cell is where a row of totals usually says so, whatever the column holds.
        captions = [i for i in range(len(header)) if i == 0 or i not in free_text]
        for line, cells in self._lines(self._separator):
            if line <= self._start or not any(cells) or _repeats(header, cells):
                continue
            where = f"{self._path}:{line}"
            if any(cells[len(header) :]) or any(self.headings[len(cells) :]):
                raise InputError(
                    f"{where}: has {len(cells)} cells, and the header has {len(header)}"
                )
            if any(cells[i].lower().rstrip(":") in _TOTALS for i in captions if i < len(cells)):
                raise InputError(f"{where}: is a row of totals; remove it")
            found = True
            named = {name: cells[i] for i, name in names.items()}
            yield Row(where, named, "," if self._separator == ";" else ".")
        if not found:
            raise InputError(f"{self._path}: has no rows below its header")

    def _lines(self, separator: str) -> Iterator[tuple[int, list[str]]]:
        stream = io.StringIO(self._text, newline="")
        reader = csv.reader(stream, delimiter=separator, skipinitialspace=True)
        try:
            for cells in reader:
                yield reader.line_num, [cell.strip() for cell in cells]
        except csv.Error as error:
            raise InputError(f"{self._path}:{reader.line_num}: {error}") from None


def read_sheet(path: Path, required: Sequence[str], optional: Sequence[str] | None) -> list[Row]:
    """With None for `optional`, every other column counts, under its heading as it is written."""
    sheet = CsvSheet(path, lambda heading: column_name(heading) in required)
    header = list(map(column_name, sheet.headings))
    if missing := [name for name in required if name not in header]:
        raise InputError(f"{sheet.where}: the header has no column {' or '.join(missing)}")
    names: dict[int, str] = {}
    known = [*required, *(optional or ())]
    for i, (name, heading) in enumerate(zip(header, sheet.headings)):
        if name in known or (heading and optional is None):
            names[i] = name if name in known else heading
        elif name:
            refuse_misspelling(sheet.where, name, [each for each in known if each not in header])
            logger.warning("%s: the column %s is not used", sheet.where, name)
    if twice := [name for name, count in Counter(names.values()).items() if count > 1]:
        raise InputError(f"{sheet.where}: the column {twice[0]} appears twice")
    return list(sheet.rows(names))


def column_name(heading: str) -> str:
    """A heading without the differences of case and spacing that do not matter."""
    return re.sub(r"[\s_-]+", "_", heading.lower().lstrip("# "))


def refuse_misspelling(where: str, name: str, absent: Collection[str]) -> None:
    if meant := closest(name, absent, 0.8):
        raise InputError(f"{where}: unknown column {name}; did you mean {meant}?")


def _repeats(header: Sequence[str], cells: Sequence[str]) -> bool:
    return len(cells) == len(header) and all(map(eq, map(column_name, cells), header))
