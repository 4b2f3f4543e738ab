"""What a scheduler_perf benchmark adds to the stored format."""

from scheduler.bench.plan import Plan
from scheduler.bench.results import Run, Spread


class PerfPlan(Plan, frozen=True, kw_only=True):
    """Its `size` is that of the first workload."""

    scheduler_perf: str
    """The file."""
    labels: str
    thresholds: bool
    """Whether any of the workloads has one."""
    policy: str | None

    def deviations(self) -> list[str]:
        return super().deviations() + [f"the policy {self.policy}"] * bool(self.policy)


class PerfRun(Run, kw_only=True):
    sampled_pods_per_second: Spread | None = None
    """Upstream's SchedulingThroughput, which counts bindings alone."""
    preempted: int = 0
    """The victims of the whole run, whether metrics were being collected or not."""
    kube_scheduler_flags: tuple[str, ...] = ()
