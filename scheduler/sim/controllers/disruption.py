"""A PodDisruptionBudget's status, counted as the disruption controller does."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from msgspec import structs

from scheduler.cluster.object_store import ObjectStore
from scheduler.loader.autoscalers import SCALED_KINDS
from scheduler.loader.entries import Entry, Key
from scheduler.loader.templates import Workload
from scheduler.model import kinds
from scheduler.model.pod import Pod
from scheduler.model.wire import Metadata, Wire
from scheduler.sim.controllers.readiness import status_of
from scheduler.sim.objects import ObjectSet

if TYPE_CHECKING:
    from scheduler.sim.simulation import Simulation

UNKNOWN_SCALE = (
    "The scale of {} is not in the input. For its disruption budget, it is taken to have a scale "
    "subresource, and to want the pods that it has."
)
_WITHOUT_SCALE = ("Job", "DaemonSet", "Node")


class BudgetSpec(Wire, frozen=True):
    min_available: int | str | None = None
    max_unavailable: int | str | None = None
    unhealthy_pod_eviction_policy: str = ""

    @property
    def needs_scale(self) -> bool:
        return self.max_unavailable is not None or isinstance(self.min_available, str)


class _Status(Wire, frozen=True):
    disruptions_allowed: int | None = None
    current_healthy: int = 0
    desired_healthy: int = 0
    expected_pods: int | None = None
    observed_generation: int | None = None


class _Budget(Wire, frozen=True):
    metadata: Metadata = Metadata()
    spec: BudgetSpec = BudgetSpec()
    status: _Status = _Status()


class BudgetStatus(NamedTuple):
    disruptions: int
    healthy: int
    desired: int
    fault: str = ""
    """Why the controller cannot count, so that the budget allows nothing."""
    guessed: tuple[str, ...] = ()
    """The owners whose scale is not known."""


class Coverage:
    """A pod's budgets. Scheduling takes an empty selector for no pod, and eviction for all."""

    def __init__(self, store: ObjectStore) -> None:
        self._store = store
        self._of_namespace: defaultdict[str, list[str]] = defaultdict(list)
        for budget in store[kinds.BUDGET].values():
            if not budget.pods.selector.requirements:
                self._of_namespace[budget.key.partition("/")[0]].append(budget.key)

    def of(self, pod: Pod) -> list[str]:
        selecting = (each.key for each in self._store.budgets_of(pod))
        return sorted((*selecting, *self._of_namespace.get(pod.namespace, ())))

    def by_budget(self, pods: Iterable[Pod]) -> defaultdict[str, list[Pod]]:
        covered = defaultdict(list)
        for pod in pods:
            for key in self.of(pod):
                covered[key].append(pod)
        return covered


def spec_of(budget: Entry) -> BudgetSpec:
    return _fields(budget).spec


def reported_status(budget: Entry) -> BudgetStatus | None:
    """What a controller has written for the present spec, if one has."""
    fields = _fields(budget)
    status, generation = fields.status, fields.metadata.generation
    # `kubectl create --dry-run` writes a status of zeros, which no controller has computed.
    if status.disruptions_allowed is None or not (budget.stored or status.expected_pods != 0):
        return None
    if status.observed_generation is not None and status.observed_generation < generation:
        return None
    allowed = max(status.disruptions_allowed, 0)
    return BudgetStatus(allowed, status.current_healthy, status.desired_healthy)


def counted_status(objects: ObjectSet, budget: Entry, pods: Sequence[Pod]) -> BudgetStatus:
    """`pods` are all that it selects, the finished and the terminating ones too."""
    running = (pod for pod in pods if pod.node_name and not (pod.terminating or pod.finished))
    healthy = sum(status_of(objects, pod).is_ready for pod in running)
    spec, expected, guessed = spec_of(budget), len(pods), tuple[str, ...]()
    if spec.needs_scale:
        if fault := unscalable_owner(pods):
            return BudgetStatus(0, 0, 0, fault)
        expected, guessed = _expected_scale(objects, pods)
    desired = desired_healthy(budget, expected)
    allowed = max(healthy - desired, 0) if expected and desired is not None else 0
    return BudgetStatus(allowed, healthy, desired or 0, guessed=guessed)


def current_statuses(simulation: "Simulation", objects: ObjectSet) -> dict[str, BudgetStatus]:
    """By budget. A reported status stands, unless the simulation has changed the budget's pods."""
    cluster, budgets = simulation.cluster, objects.entries(kinds.BUDGET.name)
    if not budgets:
        return {}
    coverage = Coverage(cluster.objects)
    # A replica that gets no node still raises what its budget expects.
    known = (*cluster.pods.values(), *simulation.unbound)
    new = [pod for pod in known if not objects.given("Pod", pod.namespace, pod.name)]
    outdated = coverage.by_budget((*new, *objects.ended))
    by_key = {f"{each.namespace}/{each.name}": each for each in budgets}
    reported = {key: reported_status(e) for key, e in by_key.items() if key not in outdated}
    statuses = {key: status for key, status in reported.items() if status}
    if len(statuses) < len(by_key):
        given = (p for p in objects.of(kinds.POD) if objects.given("Pod", p.namespace, p.name))
        idle = [pod for pod in given if pod.finished or not pod.node_name]
        idle += (pod for pod in new if not pod.node_name and pod.uid not in simulation.refused)
        pods = {pod.uid: pod for pod in idle} | dict(cluster.pods)
        covered = coverage.by_budget(pods.values())
        for key in by_key.keys() - statuses.keys():
            statuses[key] = counted_status(objects, by_key[key], covered[key])
    return statuses


def write_statuses(simulation: "Simulation", objects: ObjectSet) -> None:
    """For preemption, which spares the pods whose budget allows no disruption."""
    for key, status in current_statuses(simulation, objects).items():
        budget = simulation.cluster.objects[kinds.BUDGET][key]
        if budget.disruptions_allowed != status.disruptions:
            counted = structs.replace(budget, disruptions_allowed=status.disruptions)
            simulation.put(kinds.BUDGET, key, counted)


def unscalable_owner(pods: Iterable[Pod]) -> str:
    for owner in filter(None, (pod.spec.controller for pod in pods)):
        if owner.kind in _WITHOUT_SCALE and owner.is_built_in:
            return (
                f"it selects a pod of {owner.kind} {owner.name}, which has no scale, so only a "
                "whole number in minAvailable can be counted"
            )
    return ""


def desired_healthy(budget: Entry, expected: int) -> int | None:
    """None for a budget with neither field."""
    spec = spec_of(budget)
    if spec.max_unavailable is not None:
        return max(expected - _scaled(spec.max_unavailable, expected, budget, "maxUnavailable"), 0)
    if spec.min_available is not None:
        return _scaled(spec.min_available, expected, budget, "minAvailable")
    return None


def _expected_scale(objects: ObjectSet, pods: Sequence[Pod]) -> tuple[int, tuple[str, ...]]:
    """The replicas that the pods' controllers want. A pod without one adds nothing."""
    known: dict[Key, Entry] = {}
    unknown = Counter[Key]()
    for pod in pods:
        owners = objects.ownership.owners_of(pod)[::-1]
        entries = (objects.given(*key) for key in owners if key[0] in SCALED_KINDS)
        if owner := next(filter(None, entries), None):
            known[owner.key] = owner
        elif owners:
            unknown[owners[0]] += not (pod.terminating or pod.finished)
    expected = sum(Workload(each).fields.spec.replicas for each in known.values())
    names = (f"{kind} {namespace}/{name}" for kind, namespace, name in unknown)
    return expected + unknown.total(), tuple(names)


def _fields(budget: Entry) -> _Budget:
    with budget.blamed():
        return budget.view(_Budget)


def _scaled(value: int | str, total: int, entry: Entry, field: str) -> int:
    if isinstance(value, int) and value >= 0:
        return value
    if not re.fullmatch(r"(100|[0-9]{1,2})%", str(value)):
        raise entry.error(f"spec.{field}: {value!r} must be a whole number or a percentage")
    return math.ceil(int(str(value)[:-1]) * total / 100)
