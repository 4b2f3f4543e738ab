"""A workload from manifests or a snapshot."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec import structs

from scheduler.errors import InputError
from scheduler.lab.scenario import Scenario
from scheduler.loader.entries import Entry
from scheduler.loader.files import read_input
from scheduler.model import kinds
from scheduler.model.pod import Pod
from scheduler.model.release import Release
from scheduler.sim.controllers.expansion import expand
from scheduler.sim.controllers.replacement import stays_with_its_node
from scheduler.sim.controllers.rollouts import rolled_out
from scheduler.sim.objects import ObjectSet, Pair


@dataclass(frozen=True)
class Manifests:
    title: str
    entries: list[Entry]
    from_empty: bool
    release: Release | None
    """A snapshot's."""

    @classmethod
    def read(cls, paths: Sequence[str | Path], namespace: str, *, from_empty: bool) -> "Manifests":
        title = ", ".join(map(str, paths))
        entries, release = read_input(paths, namespace)
        given = rolled_out(entries)
        entries = [installed for each in entries if (installed := given.entry(*each.key))]
        objects = expand(given)
        movable = list(filter(_is_movable, objects.of(kinds.POD)))
        if not objects.of(kinds.NODE):
            raise InputError(f"{title}: there is no Node; add a snapshot, or nodes of your own")
        if not movable:
            raise InputError(f"{title}: there is no pod or workload to place")
        return cls(title, entries, from_empty or all(pod.node_name for pod in movable), release)

    def describe(self) -> str:
        which = "every pod placed afresh" if self.from_empty else "bound pods stay where they are"
        return f"{self.title}, {which}"

    def contents(self) -> object:
        return self.from_empty, [(entry.key, entry.body) for entry in self.entries]

    def scenario(self, seed: int, percent: float) -> Scenario:
        return scenario_of(ObjectSet(self.entries), from_empty=self.from_empty)


def scenario_of(objects: ObjectSet, *, from_empty: bool = False) -> Scenario:
    objects = expand(objects)
    cluster, pods = list[Pair](), list[Pod]()
    times = (time for pod in objects.of(kinds.POD) for time in (pod.created, pod.start_time))
    latest = max((time for time in times if time is not None), default=0)
    for kind, record in objects.records:
        if kind is kinds.POD:
            record = _shifted(record, -latest - 1)
        if kind is kinds.POD and _is_movable(record) and (from_empty or not record.node_name):
            nominated_node = "" if from_empty else record.nominated_node
            pods.append(structs.replace(record, node_name="", nominated_node=nominated_node))
        else:
            cluster.append((kind, record))
    moved = {pod.uid for pod in objects.of(kinds.POD) if pod.node_name} & {p.uid for p in pods}
    return Scenario(list(_without_the_devices_of(moved, cluster)), pods, objects=objects)


def _without_the_devices_of(uids: set[str], objects: Iterable[Pair]) -> Iterator[Pair]:
    for kind, record in objects:
        if kind is kinds.RESOURCE_CLAIM:
            if record.for_extended_resources and record.owner_uid in uids:
                continue
            for uid in uids.intersection(each.uid for each in record.reserved_for):
                record = record.without_consumer(uid)
        yield kind, record


def _shifted(pod: Pod, seconds: float) -> Pod:
    """The lab's clock starts at 0, so what a snapshot has seen must come before that."""
    created, started = (None if t is None else t + seconds for t in (pod.created, pod.start_time))
    return structs.replace(pod, created=created, start_time=started)


def _is_movable(pod: Pod) -> bool:
    """Whether a policy has a say in where it goes."""
    return not (stays_with_its_node(pod) or pod.finished or pod.terminating)
