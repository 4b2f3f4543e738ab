"""What a benchmark measured. Saved as JSON, these structs are the stored format."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np
from msgspec import Struct, field

from scheduler.bench.plan import Case, Mode, Plan, Size
from scheduler.kube.timestamps import now_in_seconds
from scheduler.report.machine import hardware, versions
from scheduler.sandbox.binaries import KUBERNETES_VERSION

TESSERA, KUBE_SCHEDULER, CEILING = "tessera", "kube-scheduler", "ceiling"


class Spread(Struct, frozen=True):
    """The mean and percentiles of some durations, in seconds."""

    mean: float
    p50: float
    p90: float
    p99: float

    @classmethod
    def of(cls, samples: Sequence[float]) -> "Spread | None":
        if not samples:
            return None
        return cls(fmean(samples), *np.percentile(samples, [50, 90, 99]).tolist())


class Run(Struct, kw_only=True):
    """One scheduler on one workload, once. None stands for what could not be measured."""

    mode: Mode
    workload: str
    size: Size
    scheduler: str
    repeat: int
    bound: int = 0
    unbound: int = 0
    pods_per_second: float | None = None
    """From the first binding until the last `Scheduled` Event is stored."""
    bindings_per_second: float | None = None
    """From the first binding to the last, whatever Events are still to be written."""
    decision: Spread | None = None
    failed_attempts: int | None = None
    failed_decision: Spread | None = None
    """The durations of attempts that found no node, including their search for victims."""
    creation_to_binding: Spread | None = None
    plugin_seconds_per_pod: dict[str, float] = {}
    upkeep_seconds_per_pod: float | None = None
    first_uses: int | None = None
    """How many counts of pods had to be built, for selectors that had not been seen before."""
    first_use_seconds: float | None = None
    """The mean time to build one of those counts."""
    cpu_seconds_per_pod: float | None = None
    cpu_seconds_per_arrival: float | None = None
    """For each pod that arrives at the steady rate, with the idle time between them."""
    peak_memory_bytes: int | None = None
    seconds_to_first_binding: float | None = None
    scheduled_events: int | None = None
    other_load: float | None = None
    """The share of the machine's CPU that other programs used meanwhile."""
    violations: list[str] = []
    """Wrong placements and failed plugins. The ceiling is not checked."""

    @classmethod
    def of(cls, case: Case, scheduler: str, repeat: int) -> "Run":
        mode, workload, size = case
        return cls(mode=mode, workload=workload, size=size, scheduler=scheduler, repeat=repeat)


Samples = list[tuple[str, str, float]]
"""The pod, what was measured, and the seconds."""


class Target(Struct, frozen=True):
    name: str
    workload: str
    ratio: float
    limit: float
    at_least: bool
    met: bool


class Results(Struct, kw_only=True):
    format: str = "tessera-bench"
    version: int = 1
    started: str = field(default_factory=now_in_seconds)
    seed: int
    hardware: dict[str, str | int | None]
    versions: dict[str, str]
    plan: Plan
    conclusion: str = ""
    warnings: list[str] = []
    runs: list[Run] = []
    targets: list[Target] = []


def new_results(plan: Plan) -> Results:
    return Results(
        seed=plan.seed,
        hardware=hardware(),
        versions=versions() | {"kubernetes": KUBERNETES_VERSION},
        plan=plan,
    )
