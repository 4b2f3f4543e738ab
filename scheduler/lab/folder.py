"""The folder of results. Each run is saved as it ends, so that a sweep can resume."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from scheduler.errors import InputError
from scheduler.lab.comparison import Comparison
from scheduler.lab.runs import Run
from scheduler.loader.saving import save
from scheduler.report.text import csv_cell

_RUNS = "runs-v1"


class Folder:
    def __init__(self, path: Path) -> None:
        self._path = path
        results = path / "results.json"
        with self._naming_the_file():
            if results.exists() and b'"tessera-lab"' not in results.read_bytes()[:100]:
                raise InputError(f"{results} is not the lab's; choose another folder")
            (path / _RUNS).mkdir(parents=True, exist_ok=True)

    def finished(self, key: str) -> Run | None:
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode((self._path / _RUNS / f"{key}.json").read_bytes(), type=Run)
        return None

    def keep(self, run: Run) -> None:
        save(self._path / _RUNS / f"{run.key}.json", msgspec.json.encode(run))

    def report(self, comparison: Comparison) -> None:
        rows = comparison.rows()
        header = list(dict.fromkeys(name for row in rows for name in row))
        runs = [
            (name, *each)
            for name, by_seed in comparison.runs.items()
            for each in enumerate(by_seed)
        ]
        points = (
            (name, seed, curve, *point)
            for name, seed, run in runs
            for curve, values in run.curves.items()
            for point in enumerate(values)
        )
        placed = [
            (n, seed, *pair) for n, seed, run in runs for pair in (run.placements or {}).items()
        ]
        files = {
            "results.json": _json(comparison.to_dict()),
            "runs.csv": _csv(header, ([row.get(name) for name in header] for row in rows)),
            "curves.csv": _csv(("policy", "seed", "curve", "percent", "value"), points),
            "report.html": comparison.to_html().encode(),
        }
        if placed:
            files["placements.csv"] = _csv(("policy", "seed", "pod", "node"), placed)
        with self._naming_the_file():
            (self._path / "placements.csv").unlink(missing_ok=True)
            for each in comparison.definitions.values():
                if each.config_file:
                    Path(each.config_file).parent.mkdir(exist_ok=True)
                    save(Path(each.config_file), _json(each.config))
        for name, contents in files.items():
            save(self._path / name, contents)

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"{error.filename or self._path}: {error.strerror}") from None


def _json(data: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(data))


def _csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows(map(csv_cell, row) for part in ([header], rows) for row in part)
    return text.getvalue().encode()
