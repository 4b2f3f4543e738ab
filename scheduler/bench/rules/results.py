"""What the rules were found to cost. Saved as JSON, these structs are the stored format."""

from collections.abc import Sequence
from itertools import accumulate
from math import comb
from statistics import median

from msgspec import Struct, field

from scheduler.kube.timestamps import now_in_seconds

_DOUBT = 0.01
"""How often the interval of a difference may miss the true one."""
_NEGLIGIBLE = 0.05
"""Two batches differ in more than the rules, so this share of the time proves nothing."""


class ClusterSize(Struct, frozen=True):
    nodes: int
    running: int

    def scaled_to(self, nodes: int) -> "ClusterSize":
        return ClusterSize(nodes, self.running * nodes // self.nodes)


class Difference(Struct, frozen=True):
    """Seconds a pod. Each figure is a median over the rounds."""

    with_rules: float
    without_rules: float
    cost: float
    low: float
    high: float
    within_noise: bool

    @classmethod
    def of(cls, with_rules: Sequence[float], without: Sequence[float]) -> "Difference":
        """Pairs the rounds. The interval is the sign test's, which outliers do not move."""
        costs, rounds = sorted(a - b for a, b in zip(with_rules, without)), len(without)
        tails = accumulate(comb(rounds, i) for i in range(rounds))
        rank = sum(2 * ways / 2**rounds <= _DOUBT for ways in tails)
        cost, low, high = median(costs), costs[max(rank - 1, 0)], costs[-max(rank, 1)]
        noise = not rank or low <= 0 <= high or abs(cost) < _NEGLIGIBLE * median(without)
        return cls(median(with_rules), median(without), cost, low, high, noise)

    @property
    def proven_cost(self) -> float:
        return 0 if self.within_noise else self.cost


class Measurement(Struct, frozen=True):
    scheduler: str
    size: ClusterSize
    replicas: int
    """The replicas that were on the nodes, with the measured one."""
    decision: Difference
    cpu: Difference
    other_load: float | None


class RuleCost(Struct):
    workload: str
    rules: list[str]
    measurements: list[Measurement] = []

    def at(self, scheduler: str, size: ClusterSize) -> Measurement | None:
        found = (m for m in self.measurements if (m.scheduler, m.size) == (scheduler, size))
        return next(found, None)


class RuleResults(Struct, kw_only=True):
    format: str = "tessera-bench-rules"
    version: int = 1
    started: str = field(default_factory=now_in_seconds)
    seed: int
    hardware: dict[str, str | int | None]
    versions: dict[str, str]
    conclusion: str = ""
    warnings: list[str] = []
    mode: str = "engine"
    schedulers: tuple[str, ...] = ()
    sizes: list[ClusterSize]
    rounds: int
    pods_per_batch: int
    workloads: list[RuleCost] = []
    """The costliest first."""
    not_measured: dict[str, str] = {}
    without_rules: list[str] = []
    violations: list[str] = []
