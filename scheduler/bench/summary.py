"""Groups runs by case and scheduler, to take medians over their repeats."""

from collections.abc import Callable, Iterable, Iterator
from statistics import median

from scheduler.bench.plan import Case
from scheduler.bench.results import Run

Measure = Callable[[Run], float | None]


def decision(run: Run) -> float | None:
    return run.decision.mean if run.decision else None


def failed_decision(run: Run) -> float | None:
    return run.failed_decision.mean if run.failed_decision else None


def throughput(run: Run) -> float | None:
    return run.pods_per_second


def cpu(run: Run) -> float | None:
    return run.cpu_seconds_per_pod


class Summary:
    def __init__(self, runs: Iterable[Run]) -> None:
        self._repeats: dict[tuple[Case, str], list[Run]] = {}
        for run in runs:
            self._repeats.setdefault(
                (Case(run.mode, run.workload, run.size), run.scheduler), []
            ).append(run)

    def __iter__(self) -> Iterator[tuple[Case, str]]:
        return iter(self._repeats)

    def values(self, case: Case, scheduler: str, measure: Measure) -> list[float]:
        values = map(measure, self._repeats.get((case, scheduler), ()))
        return [value for value in values if value is not None]

    def median(self, case: Case, scheduler: str, measure: Measure) -> float | None:
        values = self.values(case, scheduler, measure)
        return median(values) if values else None
