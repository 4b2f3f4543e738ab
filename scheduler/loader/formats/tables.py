"""Tables with typed cells, from Parquet or pandas, read as the text that a CSV file would hold."""

import math
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np

from scheduler.errors import InputError
from scheduler.loader.formats.sheets import CsvSheet, Row, Sheet

_PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
_ARCHIVE_SUFFIXES = (".gz", ".zip", ".bz2", ".xz", ".zst", ".tgz")
_SAVED_INDEX = "__index_level_"
_BATCH = 2**14


@runtime_checkable
class DataFrame(Protocol):
    """What marks one of pandas, which is not imported."""

    @property
    def iloc(self) -> Any: ...


TableSource = str | os.PathLike[str] | DataFrame


class Seconds(str):
    """A cell that held a length of time, so that no other unit applies to it."""


def open_table(source: TableSource, what: str, is_known: Callable[[str], bool]) -> Sheet:
    """`what` names the table in messages. `is_known` tells a CSV file's header from a title."""
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        if path.is_dir():
            raise InputError(f"{path}: is a folder; join its parts into one file or a DataFrame")
        # Compressed Parquet is often named like jobs.parquet.gzip.
        suffixes = [each.lower() for each in path.suffixes[-2:]]
        if suffixes[-1:] != [".csv"] and set(suffixes) & set(_PARQUET_SUFFIXES):
            return _ParquetSheet(path)
        if path.suffix.lower() in _ARCHIVE_SUFFIXES:
            raise InputError(f"{path}: is compressed; unpack it, or read it into a DataFrame")
        return CsvSheet(path, is_known)
    if isinstance(source, DataFrame) and hasattr(source, "columns"):
        return _FrameSheet(source, f"{what} DataFrame")
    kind = f"{type(source).__module__}.{type(source).__name__}".removeprefix("builtins.")
    raise InputError(f"{what}: must be a CSV or Parquet file or a pandas DataFrame, not {kind}")


def cell_text(value: object) -> str:
    """A whole number has no decimals, a time is in ISO 8601, and a missing value is empty."""
    match value:
        case str():
            return value.strip()
        case None:
            return ""
        case bool() | np.bool_():
            return str(value).lower()
        case float() | np.floating() | Decimal():
            number = float(value)
            return "" if math.isnan(number) else str(int(number) if number.is_integer() else number)
        case timedelta():
            return Seconds(cell_text(value.total_seconds()))
        case np.timedelta64():
            return Seconds(cell_text(value / np.timedelta64(1, "s")))
        case bytes():
            return value.decode(errors="backslashreplace").strip()
        case list() | tuple() | np.ndarray():
            return "|".join(map(cell_text, value))
    return str(value)


class _FrameSheet:
    def __init__(self, frame: Any, name: str) -> None:
        self.name = self.where = name
        frame = frame.dropna(how="all")
        self._index = frame.index
        # An index with a name was a column once, such as the pods' names.
        levels = [each for each in frame.index.names if each is not None and each not in frame]
        self._frame = frame.reset_index(levels) if levels else frame
        self.headings = [str(each).strip() for each in self._frame.columns]

    def __len__(self) -> int:
        return len(self._frame)

    def rows(self, names: Mapping[int, str], free_text: Collection[int] = ()) -> Iterator[Row]:
        for start in range(0, len(self), _BATCH):
            batch = slice(start, start + _BATCH)
            columns = [self._values(self._frame.iloc[batch, i]) for i in names]
            places = (f"{self.name}, index {label}" for label in self._index[batch])
            yield from _rows(places, names.values(), columns)

    @staticmethod
    def _values(column: Any) -> list[object]:
        return [None if gone else each for each, gone in zip(column.tolist(), column.isna())]


class _ParquetSheet:
    def __init__(self, path: Path) -> None:
        self.name, self.where, self._path = path.name, str(path), path
        with self._opened() as file:
            self._fields: list[str] = file.schema_arrow.names
            self._length: int = file.metadata.num_rows
        self.headings = ["" if n.startswith(_SAVED_INDEX) else n.strip() for n in self._fields]

    def __len__(self) -> int:
        return self._length

    def rows(self, names: Mapping[int, str], free_text: Collection[int] = ()) -> Iterator[Row]:
        fields, done = [self._fields[i] for i in names], 0
        with self._opened() as file:
            for batch in file.iter_batches(_BATCH, columns=fields):
                columns = [self._values(batch.column(field)) for field in fields]
                places = (f"{self._path}, row {done + i + 1}" for i in range(len(batch)))
                yield from _rows(places, names.values(), columns)
                done += len(batch)

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            from pyarrow import ArrowException
            from pyarrow.parquet import ParquetFile
        except ImportError:
            raise InputError(
                f"{self._path}: Parquet needs pyarrow: install tessera-scheduler[parquet]"
            ) from None
        try:
            with self._path.open("rb") as stream:
                yield ParquetFile(stream)
        except (OSError, ArrowException, OverflowError, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or f"cannot be read as Parquet: {error}"
            raise InputError(f"{self._path}: {cause}") from None

    @staticmethod
    def _values(column: Any) -> list[object]:
        import pyarrow

        # Python's own types end at microseconds. A timestamp without its zone is in UTC.
        if pyarrow.types.is_timestamp(column.type):
            column = column.cast(pyarrow.timestamp("us"), safe=False)
        elif pyarrow.types.is_duration(column.type):
            column = column.cast(pyarrow.duration("us"), safe=False)
        values: list[object] = column.to_pylist()
        return values


def _rows(
    places: Iterable[str], names: Collection[str], columns: Iterable[Iterable[object]]
) -> Iterator[Row]:
    for where, values in zip(places, zip(*columns)):
        yield Row(where, dict(zip(names, map(cell_text, values))), ".")
