"""Which unschedulable pods a change to the cluster might help.

A pod is woken only by a change that one of the filters that rejected it listens to, and only if
that filter agrees. Changes are reviewed in batches and replicas are asked once, so a busy cluster
with many waiting pods costs a bounded share of the time.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from scheduler.cluster.state import Cluster
from scheduler.engine.queue import Entry
from scheduler.framework.changes import Change, PodChange
from scheduler.framework.filtering import run_filters
from scheduler.framework.nodes import Nodes
from scheduler.model.pod import Pod

_PAUSE_PER_QUESTION = 0.0001
"""Seconds between reviews for each question that the last one asked: a few times its cost."""
_MAX_POD_CHANGES = 256

_EVENT_NAMES = {
    Change.NODE_ADDED: "NodeAdd",
    Change.NODE_REMOVED: "NodeDelete",
    Change.NODE_LABELS: "NodeUpdateNodeLabel",
    Change.NODE_TAINTS: "NodeUpdateNodeTaint",
    Change.NODE_ALLOCATABLE: "NodeUpdateNodeAllocatable",
    Change.NODE_FEATURES: "NodeUpdateNodeDeclaredFeature",
    Change.POD_ADDED: "AssignedPodAdd",
    Change.POD_REMOVED: "AssignedPodDelete",
    Change.POD_LABELS: "AssignedPodUpdatePodLabel",
    Change.POD_RESIZED: "AssignedPodUpdatePodScaleDown",
    Change.POD_TERMINATING: "AssignedPodUpdate",
    Change.NAMESPACE_LABELS: "NamespaceUpdate",
    Change.SIBLINGS: "ServiceUpdate",
    Change.OWN_CLAIM: "PersistentVolumeClaimUpdate",
    Change.CLAIM_IN_USE: "PersistentVolumeClaimUpdate",
    Change.STORAGE: "PersistentVolumeUpdate",
}


@dataclass(slots=True)
class _Batch:
    """The changes of one kind since the last review."""

    names: set[str] = field(default_factory=set)
    """Of the nodes or claims concerned. "" stands for anything else."""
    pods: dict[Hashable, PodChange] | None = field(default_factory=dict)
    """None if the change is not to pods, or if too many pods changed to ask about each."""


class Wakeups:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._alike: dict[Hashable, dict[Entry, None]] = {}
        self._key_of: dict[Entry, tuple[Hashable, Pod]] = {}
        """With the record that the key was made from, which keeps it unique."""
        self._listening = Change.NOTHING
        self._batches: dict[Change, _Batch] = {}
        self._next_review = -float("inf")
        self._questions = 0

    def __len__(self) -> int:
        return len(self._key_of)

    def add(self, entry: Entry) -> None:
        # A user's filter may read anything of a pod, so it is asked about each.
        custom = not all(step.builtin for step in entry.blocked_by)
        key = entry if custom else (likeness(entry.pod), entry.blocked_by)
        self._key_of[entry] = key, entry.pod
        self._alike.setdefault(key, {})[entry] = None
        self._listening |= Change.NODE_ADDED
        for step in entry.blocked_by:
            self._listening |= step.hook.retry_on

    def discard(self, entry: Entry) -> None:
        if entry in self._key_of:
            key, _ = self._key_of.pop(entry)
            del self._alike[key][entry]
            if not self._alike[key]:
                del self._alike[key]
            if not self._key_of:
                self._listening = Change.NOTHING
                self._batches.clear()

    def note(self, changes: Change, name: str = "", pods: PodChange | None = None) -> None:
        if not self._key_of:
            return
        for change in changes & self._listening:
            batch = self._batches.setdefault(change, _Batch())
            batch.names.add(name)
            if pods is None or batch.pods is None or len(batch.pods) >= _MAX_POD_CHANGES:
                batch.pods = None
            else:
                batch.pods[tuple(pod and likeness(pod) for pod in pods)] = pods

    def next_due(self) -> float:
        return self._next_review if self._batches else float("inf")

    def review(self, now: float) -> list[tuple[Entry, str]]:
        """The pods to wake, each with the event's name in kube-scheduler's metrics."""
        if now < self.next_due():
            return []
        woken: list[tuple[Entry, str]] = []
        self._questions = 0
        for alike in self._alike.values():
            entry = next(iter(alike))
            for change, batch in self._batches.items():
                self._questions += 1
                if change is Change.NODE_ADDED or self._helps(change, batch, entry):
                    woken += ((each, _EVENT_NAMES[change]) for each in alike)
                    break
        self._batches.clear()
        self._next_review = now + self._questions * _PAUSE_PER_QUESTION
        return woken

    def _helps(self, change: Change, batch: _Batch, entry: Entry) -> bool:
        pod = entry.pod
        listening = [step.hook for step in entry.blocked_by if change in step.hook.retry_on]
        if not listening:
            return False
        if change is Change.OWN_CLAIM:
            return any(use.key in batch.names for use in pod.claims)
        try:
            if any(hook.local for hook in listening) and self._opens_a_node(batch, entry):
                return True
            asked = [hook.retry_if for hook in listening if not hook.local]
            if batch.pods is None or not all(asked):
                return bool(asked)
            self._questions += len(asked) * len(batch.pods) // 4
            nodes = Nodes(self._cluster, pod)
            return any(
                ask(pod, nodes, each) for ask in asked if ask for each in batch.pods.values()
            )
        except (Exception, SystemExit):  # a user's code: one attempt too many does no harm
            return True

    def _opens_a_node(self, batch: _Batch, entry: Entry) -> bool:
        """Whether a changed node passes every local filter that stood in the way, or could."""
        if "" in batch.names:
            return True
        cluster, pod, row_of = self._cluster, entry.pod, self._cluster.nodes.row_of
        could_evict = pod.spec.may_preempt and any(p < pod.priority for p in cluster.priorities)
        rows = np.array([row_of[name] for name in batch.names if name in row_of], np.intp)
        nodes, hopeful = Nodes(cluster, pod, rows), np.ones(len(rows), bool)
        for step in entry.blocked_by:
            if step.hook.local:
                verdict = run_filters([step], nodes, [])
                hopeful &= verdict.passed | verdict.curable() if could_evict else verdict.passed
        return bool(hopeful.any())


def likeness(pod: Pod) -> Hashable:
    """Equal for replicas, which share their spec and labels, for as long as the pod is kept."""
    return id(pod.spec), id(pod.labels), pod.namespace, pod.terminating, pod.mounts
