"""What one seed of a workload gives a run: a cluster, and the pods that arrive in it."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import NamedTuple, Protocol

from msgspec import structs

from scheduler.errors import InputError
from scheduler.loader.recording import Change
from scheduler.model import kinds
from scheduler.model.gangs import Gang
from scheduler.model.mounts import ClaimUse, Mount
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.policies.gpu_cards import GPU
from scheduler.sim.objects import ObjectSet, Pair

MAX_ARRIVALS = 2_000_000
_GPU_RESOURCES = (GPU, "nvidia.com/gpu", "amd.com/gpu")


class Timing(NamedTuple):
    """In seconds. A pod that never ends has an infinite lifetime."""

    arrival: float
    lifetime: float
    from_start: bool = False
    """It was running when the trace began, which is then its `arrival`."""


TimedPod = tuple[Pod, Timing]


@dataclass(frozen=True)
class Scenario:
    cluster: Sequence[Pair]
    """The objects, with the pods that are there from the start."""
    pods: Sequence[Pod]
    times: Sequence[Timing] | None = None
    """One for each pod, if the workload has times."""
    sized_by: str | None = None
    """The resource that a generator drew the pods for, which must not vary with the seed."""
    objects: ObjectSet | None = None
    """The manifests, if it comes from any: they have the controllers' templates, and the quotas."""
    changes: Sequence[Change] | None = None
    """A recording's departures, and its changes to other objects than pods."""
    seconds: float = 0.0
    """How long a recording lasts."""

    @cached_property
    def nodes(self) -> list[Node]:
        """Every node that there ever is."""
        later = ((each.kind, each.record) for each in self.changes or () if each.record)
        nodes = (record for kind, record in (*self.cluster, *later) if kind is kinds.NODE)
        return list({node.name: node for node in nodes}.values())

    @cached_property
    def capacity(self) -> Counter[str]:
        return _sum(node.allocatable for node in self.nodes)

    @cached_property
    def present(self) -> Counter[str]:
        """What the pods that are there from the start request."""
        nodes = {node.name for node in self.nodes}
        pods = (pod for kind, pod in self.cluster if kind is kinds.POD and not pod.finished)
        return _sum(pod.requests for pod in pods if pod.node_name in nodes or not pod.node_name)

    @cached_property
    def demand(self) -> Counter[str]:
        return _sum(pod.requests for pod in self.pods)

    @cached_property
    def resources(self) -> dict[str, str]:
        """The resources worth measuring, by the names that results give them."""
        in_play = [name for name in self.capacity if self.capacity[name] and self.demand[name]]
        gpus = [name for name in _GPU_RESOURCES if self.capacity[name]]
        gpu = next((name for name in gpus if name in in_play), gpus[0] if gpus else None)
        names = [*filter(None, [gpu]), "cpu", "memory", *sorted(in_play)]
        return {"gpu" if name == gpu else name: name for name in names if self.capacity[name]}

    @cached_property
    def scarce(self) -> str:
        """The resource that `--arrive` refers to: GPU if pods want it, or what runs out first."""
        if self.sized_by:
            return self.sized_by
        wanted = [name for name in self.resources.values() if self.demand[name]]
        if wanted and wanted[0] == self.resources.get("gpu"):
            return wanted[0]
        return max(wanted, key=lambda name: self.demand[name] / self.capacity[name], default="pods")

    @property
    def scarce_name(self) -> str:
        """As results name it."""
        return "gpu" if self.scarce == self.resources.get("gpu") else self.scarce

    def size_of(self, pod: Pod) -> int:
        return 1 if self.scarce == "pods" else pod.requests[self.scarce]

    def filling(self, percent: float, random: Random) -> list[Pod]:
        """The pods shuffled, then drawn again, until the next would pass this share of capacity."""
        room = self.capacity[self.scarce] * percent / 100 - self.present[self.scarce]
        if room <= 0:
            raise InputError(f"the running pods already request over {percent:g}% of {self.scarce}")
        if room * len(self.pods) / sum(map(self.size_of, self.pods)) > MAX_ARRIVALS:
            raise InputError(
                f"{percent:g}% of {self.scarce} is over {MAX_ARRIVALS:,} of these pods"
            )
        jobs = together(self.pods)
        shuffled, drawn = random.sample(jobs, len(jobs)), list[Pod]()
        while True:
            pods = shuffled.pop() if shuffled else again(random.choice(jobs), len(drawn), copy_of)
            room -= sum(map(self.size_of, pods))
            if room < 0:
                return drawn
            drawn += pods


def together(pods: Iterable[Pod]) -> list[list[Pod]]:
    """Each gang's members, and each other pod by itself. They come and go as one."""
    jobs: dict[object, list[Pod]] = {}
    for pod in pods:
        jobs.setdefault(pod.spec.gang or len(jobs), []).append(pod)
    return list(jobs.values())


def again(job: Sequence[Pod], number: int, renamed: Callable[[Pod, int], Pod]) -> list[Pod]:
    """Other pods like these. A gang's form a new gang, whose PodGroup is a copy of the first's."""
    pods = [renamed(pod, number) for pod in job]
    if (gang := job[0].spec.gang) is None:
        return pods
    copy = gang._replace(key=f"{gang.key} {number}")
    specs = {id(pod.spec): structs.replace(pod.spec, gang=copy) for pod in pods}
    return [structs.replace(pod, spec=specs[id(pod.spec)]) for pod in pods]


def copy_of(pod: Pod, number: int) -> Pod:
    """One more replica, which has its own claim for each of the pod's claim templates."""
    stateful = pod.spec.controller is not None and pod.spec.controller.kind == "StatefulSet"
    own = [c for c in pod.claims if c.ephemeral or (stateful and c.name.endswith(f"-{pod.name}"))]
    return _renamed(pod, number, own)


def successor_of(pod: Pod, number: int) -> Pod:
    """The pod that replaces one that has ended. It takes over the claims that outlive a pod."""
    return _renamed(pod, number, [use for use in pod.claims if use.ephemeral])


def original_key(named: ClaimUse | Gang) -> str:
    """The key of the given claim or PodGroup that this one is, or is a copy of."""
    return named.key.partition(" ")[0]


def _renamed(pod: Pod, number: int, own: Sequence[ClaimUse]) -> Pod:
    copies: dict[Mount, Mount] = {c: structs.replace(c, key=f"{c.key} {number}") for c in own}
    return structs.replace(
        pod,
        name=f"{pod.name}-copy-{number}",
        uid=f"{pod.uid} {number}",
        mounts=tuple(copies.get(mount, mount) for mount in pod.mounts),
    )


class ScenarioSource(Protocol):
    """Plain data that can be sent to another machine."""

    def describe(self) -> str: ...

    def contents(self) -> object:
        """Everything that its scenarios depend on, as JSON types."""

    def scenario(self, seed: int, percent: float) -> Scenario: ...


def _sum(amounts: Iterable[Mapping[str, int]]) -> Counter[str]:
    total: Counter[str] = Counter()
    for each in amounts:
        total.update(each)
    return total
