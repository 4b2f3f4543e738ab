"""`OrderedReady`: a StatefulSet creates a pod only when all those before it are Ready."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from scheduler.loader.templates import Workload
from scheduler.model.pod import Pod
from scheduler.sim.controllers.readiness import status_of

if TYPE_CHECKING:
    from scheduler.sim.objects import ObjectSet
    from scheduler.sim.simulation import Simulation

_TAKEN_TO_RECOVER = (
    "Not Ready now: {}. A replacement is taken to become Ready. If it does not, the StatefulSet "
    "replaces none of its later pods."
)


@dataclass
class _Set:
    workload: Workload
    unready: list[int] = field(default_factory=list)
    """Ordinals, in order."""
    created: dict[int, bool] = field(default_factory=dict)
    waiting: dict[int, str] = field(default_factory=dict)
    """By ordinal, the UID of a pod that was held back."""


class OrderedSets:
    """A pod counts as Ready once the simulation has bound it."""

    def __init__(self, simulation: "Simulation") -> None:
        self._simulation, self._journal = simulation, simulation.journal
        self._sets: dict[tuple[str, str], _Set] = {}
        self._due: list[str] = []

    def follow(self, objects: "ObjectSet") -> None:
        for workload in map(Workload, objects.entries("StatefulSet")):
            policy, entry = workload.fields.spec.pod_management_policy, workload.entry
            if not policy and entry.stored and entry.from_snapshot:
                text = "The snapshot lacks the podManagementPolicy of {}. It is taken for Parallel."
                self._simulation.warn(text, entry.title)
            elif policy != "Parallel":
                self._sets[workload.namespace, workload.name] = self._read(objects, workload)

    def waits_for(self, pod: Pod) -> str:
        """The pod that must be Ready before a successor of this one is created, or ""."""
        members, ordinal = self._find(pod)
        if members is None or not members.unready or members.unready[0] >= ordinal:
            return ""
        return f"{members.workload.name}-{members.unready[0]}"

    def may_create(self, pod: Pod) -> bool:
        """If not, its UID comes from `due` once it may."""
        members, ordinal = self._find(pod)
        if members is None or ordinal in members.created:
            return True
        self._set_ready(members, ordinal, ready=False)
        if self.waits_for(pod):
            self._journal.put(members.waiting, ordinal, pod.uid)
            return False
        self._journal.put(members.created, ordinal, True)
        return True

    def bound(self, pod: Pod) -> None:
        members, ordinal = self._find(pod)
        if members is not None:
            self._set_ready(members, ordinal, ready=True)
            if members.unready and (uid := members.waiting.get(members.unready[0])):
                self._due.append(uid)

    def ended(self, pod: Pod) -> None:
        members, ordinal = self._find(pod)
        if members is not None:
            at = bisect_left(members.unready, ordinal)
            if (
                members.unready[at : at + 1] == [ordinal]
                and ordinal + 1 in members.workload.ordinals
            ):
                self._simulation.warn(_TAKEN_TO_RECOVER, pod.full_name)
            self._set_ready(members, ordinal, ready=False)
            self._journal.put(members.created, ordinal, None)

    def due(self) -> Iterator[str]:
        due, self._due = self._due, []
        return iter(due)

    def _read(self, objects: "ObjectSet", workload: Workload) -> _Set:
        members, running = _Set(workload), self._simulation.cluster.pods
        for ordinal in workload.ordinals:
            entry = objects.entry("Pod", workload.namespace, f"{workload.name}-{ordinal}")
            pod: Pod | None = objects.record(entry) if entry else None
            if entry and objects.given(*entry.key):
                members.created[ordinal] = True
            # One that is ending is taken to come back where it is.
            ending = pod is not None and (pod.terminating or pod.finished)
            if not (ending or (pod and pod.uid in running and status_of(objects, pod).is_ready)):
                members.unready.append(ordinal)
        return members

    def _find(self, pod: Pod) -> tuple[_Set | None, int]:
        owner = pod.spec.controller
        if not self._sets or owner is None or owner.kind != "StatefulSet":
            return None, 0
        members = self._sets.get((pod.namespace, owner.name))
        ordinal = members.workload.ordinal_of(pod.name) if members else None
        return (None, 0) if ordinal is None else (members, ordinal)

    def _set_ready(self, members: _Set, ordinal: int, *, ready: bool) -> None:
        unready, at = members.unready, bisect_left(members.unready, ordinal)
        is_listed = unready[at : at + 1] == [ordinal]
        if ready and is_listed:
            del unready[at]
            self._journal.on_undo(lambda: unready.insert(at, ordinal))
        elif not ready and not is_listed:
            unready.insert(at, ordinal)
            self._journal.on_undo(lambda: unready.pop(at))
