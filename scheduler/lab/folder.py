"""The folder of results. Each run is saved as it ends, so that a sweep can resume."""

import csv
import io
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path

import msgspec

from scheduler.errors import InputError
from scheduler.lab.comparison import Comparison
from scheduler.lab.records import LABEL_PREFIX, Row
from scheduler.lab.runs import Run, Wanted
from scheduler.loader.saving import save
from scheduler.report.text import csv_cell

logger = logging.getLogger(__name__)

_RUNS, _FIGURES = "runs-v1", "figures"
_WRITTEN = ".tessera-lab-files"
_LIKELY_THE_USERS = ("classes.csv", "records.csv", "scores.csv")
_MOST_LABEL_COLUMNS = 200

Rows = Iterable[Sequence[object]]


class Folder:
    def __init__(self, path: Path) -> None:
        self._path = path
        results = path / "results.json"
        with self._naming_the_file():
            if results.exists() and b'"tessera-lab"' not in results.read_bytes()[:100]:
                raise InputError(f"{results} is not the lab's; choose another folder")
            for name in _LIKELY_THE_USERS:
                if (path / name).exists() and name not in self._written():
                    raise InputError(f"{path / name} is not the lab's; choose another folder")
            (path / _RUNS).mkdir(parents=True, exist_ok=True)

    def finished(self, key: str) -> Run | None:
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode((self._path / _RUNS / f"{key}.json").read_bytes(), type=Run)
        return None

    def keep(self, run: Run) -> None:
        save(self._path / _RUNS / f"{run.key}.json", msgspec.json.encode(run))

    def report(self, comparison: Comparison, wanted: Wanted) -> None:
        runs = list(comparison.each_run())
        points = (
            (name, seed, curve, *point)
            for name, seed, run in runs
            for curve, values in run.curves.items()
            for point in enumerate(values)
        )
        placed = (
            (n, seed, *pair) for n, seed, run in runs for pair in (run.placements or {}).items()
        )
        classes = [
            {"policy": name, "seed": seed, "by": axis, "class": each} | measures
            for name, seed, run in runs
            for axis, of_axis in run.classes.items()
            for each, measures in of_axis.items()
        ]

        def by_run(rows: Callable[[str, int], list[Row]]) -> Iterator[bytes]:
            return _dict_csv(lambda: (rows(name, seed) for name, seed, _ in runs))

        files: dict[str, bytes | Iterable[bytes]] = {
            "results.json": _json(comparison.to_dict()),
            "runs.csv": _dict_csv(lambda: [comparison.rows()]),
            "curves.csv": _csv([("policy", "seed", "curve", "percent", "value")], points),
            "classes.csv": _dict_csv(lambda: [classes]),
            "report.html": comparison.to_html().encode(),
        }
        if wanted.records:
            files["records.csv"] = by_run(comparison.pods)
        if wanted.scores:
            files["scores.csv"] = by_run(comparison.scores)
        if wanted.placements:
            files["placements.csv"] = _csv([("policy", "seed", "pod", "node")], placed)
        with self._naming_the_file():
            files |= self._figures(comparison)
            for each in comparison.definitions.values():
                if each.config_file:
                    Path(each.config_file).parent.mkdir(exist_ok=True)
                    save(Path(each.config_file), _json(each.config))
            self._replace(files)

    def _figures(self, comparison: Comparison) -> Iterator[tuple[str, bytes]]:
        ours = self._written()
        for stem, plot in comparison.figures.items():
            for format in ("svg", "pdf"):
                name = f"{_FIGURES}/{stem}.{format}"
                if name in ours or not (self._path / name).exists():
                    yield name, plot.file(format)
                else:
                    logger.warning("%s is not the lab's, so it stays as it is", self._path / name)

    def _replace(self, files: Mapping[str, bytes | Iterable[bytes]]) -> None:
        """Also removes what the last comparison wrote and this one does not, and nothing else."""
        outdated = {*self._written(), "placements.csv"} - files.keys()
        for path in [*self._path.iterdir(), *self._path.glob(f"{_FIGURES}/*")]:
            if path.relative_to(self._path).as_posix() in outdated:
                path.unlink()
        save(self._path / _WRITTEN, "\n".join(files).encode())
        for name, contents in files.items():
            (self._path / name).parent.mkdir(exist_ok=True)
            save(self._path / name, contents)

    def _written(self) -> list[str]:
        listing = self._path / _WRITTEN
        return listing.read_text().splitlines() if listing.exists() else []

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"{error.filename or self._path}: {error.strerror}") from None


def _json(data: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(data))


def _csv(*parts: Rows) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows(map(csv_cell, row) for row in chain(*parts))
    return text.getvalue().encode()


def _dict_csv(batches: Callable[[], Iterable[Sequence[Row]]]) -> Iterator[bytes]:
    """Goes through the batches twice, for the header and for the rows, and holds one at a time."""
    counts = Counter(key for batch in batches() for row in batch for key in row)
    labels = [key for key, _ in counts.most_common() if key.startswith(LABEL_PREFIX)]
    if rare := set(labels[_MOST_LABEL_COLUMNS:]):
        logger.warning(
            "records.csv has columns for only the %d commonest labels", _MOST_LABEL_COLUMNS
        )
    header = [key for key in counts if key not in rare]
    yield _csv([header])
    yield from (_csv([row.get(key) for key in header] for row in batch) for batch in batches())
