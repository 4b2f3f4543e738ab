"""What `shadow` has found so far, as a report and as metrics. Its size is bounded."""

from collections import Counter
from dataclasses import dataclass, field

import prometheus_client

from scheduler.engine.observer import RULE_CLASSES, rule_class
from scheduler.framework.cycle import Decision
from scheduler.model.pod import Pod
from scheduler.model.wording import counted
from scheduler.shadow.verdicts import Difference, Outcome
from scheduler.sim.controllers.ownership import TEMPLATE_HASH

MOST_LISTED = 1000
"""Of each cause."""
MOST_WORKLOADS = 10_000
_OTHERS = "(others)"


@dataclass(frozen=True)
class WorkloadCost:
    workload: str
    pods: int
    rule_class: str
    mean_seconds: float
    total_seconds: float
    costliest_plugin: str


@dataclass(frozen=True)
class PolicyReport:
    compared: int
    differed: int
    differences: list[Difference]


@dataclass(frozen=True)
class Report:
    observed: int
    agreed: int
    outcomes: dict[str, int]
    disagreements: list[Difference]
    workloads: list[WorkloadCost]
    policy: PolicyReport | None
    warnings: list[str]


@dataclass
class _Cost:
    rule_class: str
    pods: int = 0
    seconds: float = 0.0
    by_plugin: dict[str, float] = field(default_factory=dict)


class Tally:
    def __init__(self, *, has_policy: bool) -> None:
        self.registry = registry = prometheus_client.CollectorRegistry()
        self._pods = prometheus_client.Counter(
            "tessera_shadow_pods", "Bindings that were judged.", ["outcome"], registry=registry
        )
        self._seconds = prometheus_client.Summary(
            "tessera_shadow_decision_seconds", "Our decisions.", ["rule_class"], registry=registry
        )
        self._differences = prometheus_client.Counter(
            "tessera_shadow_policy_differences",
            "Pods that --policy would put elsewhere.",
            registry=registry,
        )
        for outcome in Outcome:
            self._pods.labels(outcome)
        for name in RULE_CLASSES:
            self._seconds.labels(name)
        self._outcomes = Counter[Outcome]()
        self._disagreements: list[Difference] = []
        self._costs: dict[str, _Cost] = {}
        self._has_policy, self._compared, self._differed = has_policy, 0, 0
        self._policy_differences: list[Difference] = []
        self._failures: dict[str, str] = {}
        self.assumptions: list[str] = []
        self.missed = 0
        """The bindings that came while a watch was broken."""

    def note_outcome(self, outcome: Outcome, found: Difference | None) -> None:
        self._outcomes[outcome] += 1
        self._pods.labels(outcome).inc()
        if found and self._outcomes[outcome] <= MOST_LISTED:
            self._disagreements.append(found)

    def note_policy(self, found: Difference | None) -> None:
        self._compared += 1
        if found:
            self._differed += 1
            self._differences.inc()
            self._policy_differences += [found] * (self._differed <= MOST_LISTED)

    def note_cost(self, decision: Decision) -> None:
        name, kind = _workload_of(decision.pod), rule_class(decision)
        if name not in self._costs and len(self._costs) >= MOST_WORKLOADS:
            name = _OTHERS
        cost = self._costs.setdefault(name, _Cost(kind))
        cost.pods, cost.seconds = cost.pods + 1, cost.seconds + decision.seconds
        for step, _, seconds in decision.timings:
            cost.by_plugin[step.hook.name] = cost.by_plugin.get(step.hook.name, 0) + seconds
        self._seconds.labels(kind).observe(decision.seconds)
        self.note_failures(decision)

    def note_failures(self, decision: Decision) -> None:
        self._failures |= decision.scores.failures if decision.scores else {}

    def report(self) -> Report:
        costs = (
            WorkloadCost(
                *(name, each.pods, each.rule_class, each.seconds / each.pods, each.seconds),
                max(each.by_plugin, key=each.by_plugin.__getitem__, default=""),
            )
            for name, each in self._costs.items()
        )
        warnings = self.assumptions.copy()
        warnings += (f"Scorer {k} failed and was left out: {v}" for k, v in self._failures.items())
        if self.missed:
            missed = counted(self.missed, "binding")
            warnings.append(
                f"{missed} could not be judged: a watch was broken, or claims unreadable."
            )
        policy = PolicyReport(self._compared, self._differed, self._policy_differences)
        return Report(
            observed=self._outcomes.total(),
            agreed=sum(count for outcome, count in self._outcomes.items() if outcome.agrees),
            outcomes={each.value: self._outcomes[each] for each in Outcome},
            disagreements=self._disagreements,
            workloads=sorted(costs, key=lambda each: -each.mean_seconds),
            policy=policy if self._has_policy else None,
            warnings=warnings,
        )


def _workload_of(pod: Pod) -> str:
    owner, suffix = pod.owner, f"-{pod.labels.get(TEMPLATE_HASH)}"
    if owner is None:
        return f"Pod {pod.full_name}"
    if owner.kind == "ReplicaSet" and owner.name.endswith(suffix):
        return f"Deployment {pod.namespace}/{owner.name.removesuffix(suffix)}"
    return f"{owner.kind} {pod.namespace}/{owner.name}"
