"""Wakes an unschedulable pod when a change to the cluster has made room for it.

A change makes suspects of the pods whose filters listen to it: on one node for a local filter, and
anywhere for the rest. Suspects take their turns as if they were in the queue. At its turn the
filters are asked about one, and it is woken only if they let it in. So when a pod leaves and the
first suspect takes its room, the others cost one vector comparison and no failed attempt. If it
is turned down, so is every suspect that the rejecting filters cannot tell from it.
"""

from collections import deque
from collections.abc import Callable, Collection, Hashable, Iterator
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from scheduler.cluster.state import Cluster
from scheduler.cluster.vectors import Mask, Rows, with_room
from scheduler.engine.order import Order
from scheduler.engine.queue import Entry, Turn, end_of_backoff
from scheduler.engine.waiting import Replicas, Waiting, how_it_listens, likeness
from scheduler.framework.changes import POD_CHANGES, Change, PodChange
from scheduler.framework.cycle import Decision
from scheduler.framework.filtering import filter_nodes, run_filters
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Hook
from scheduler.framework.reasons import PodFaultError
from scheduler.framework.verdict import Verdict
from scheduler.framework.victims import WithoutLowerPriorities

# Past these, it is cheaper to ask about every node than to follow each change.
_MAX_POD_CHANGES = 256
_MAX_OPENED_NODES = 64

_EVENT_NAMES = {
    Change.NODE_ADDED: "NodeAdd",
    Change.NODE_REMOVED: "NodeDelete",
    Change.NODE_LABELS: "NodeUpdateNodeLabel",
    Change.NODE_TAINTS: "NodeUpdateNodeTaint",
    Change.NODE_ALLOCATABLE: "NodeUpdateNodeAllocatable",
    Change.NODE_FEATURES: "NodeUpdateNodeDeclaredFeature",
    Change.NODE_ANNOTATIONS: "NodeUpdateNodeAnnotation",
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
    Change.DEVICES: "ResourceClaimUpdate",
    Change.DEVICE_CLASSES: "DeviceClassUpdate",
}
_NO_NEWS_TO_A_NOMINEE = Change.POD_ADDED | Change.POD_TERMINATING | Change.NODE_ANNOTATIONS

Woken = list[tuple[Entry, str]]
"""Pods to wake, each with the name of the event for kube-scheduler's metrics."""


@dataclass(slots=True)
class _Batch:
    """The changes of one kind since the last step."""

    names: set[str] = field(default_factory=set)
    """The names of the nodes or claims that changed. "" stands for any other object."""
    pods: dict[Hashable, PodChange] | None = field(default_factory=dict)
    """None if the change is not to pods, or if too many pods changed to ask about each."""


@dataclass(slots=True)
class _Opening:
    """A node that changed, and by slot the pods that it may now take."""

    change: Change
    suspects: Mask
    screened: bool = False


class Wakeups:
    def __init__(self, cluster: Cluster, order: Order) -> None:
        self._cluster, self._waiting = cluster, Waiting(cluster, order)
        self._batches: dict[Change, _Batch] = {}
        self._nominees: dict[Entry, str] = {}
        """The nominated pods whose nominated node has changed, each with the event's name."""
        self._openings: dict[str, _Opening] = {}
        self._heard: Rows = np.zeros(0, np.intp)
        """By slot, the changes that may have let the pod in anywhere."""
        self._has_suspects = False
        self._recent: deque[tuple[Change, PodChange]] = deque(maxlen=_MAX_POD_CHANGES)
        self._pod_changes = self._reviewed = 0
        """The number of changes to pods so far, and at the last review."""
        self._heard_since: Rows = np.zeros(0, np.intp)
        self.gangs: Callable[[Change], None] | None = None
        """Is told of each change while a gang waits."""

    def __bool__(self) -> bool:
        """Whether anything waits for changes."""
        return bool(self._waiting.by_uid or self.gangs)

    @property
    def busy(self) -> bool:
        """Whether there are changes or suspects to look at."""
        return bool(self._batches or self._nominees or self._has_suspects)

    def add(self, entry: Entry, decision: Decision) -> None:
        replicas = self._waiting.add(entry, decision)
        self._heard = with_room(self._heard, self._waiting.size)
        self._heard_since = with_room(self._heard_since, self._waiting.size)
        # One nominee's failure says nothing of the room on another's node.
        if not replicas.nominated or len(replicas.entries) == 1:
            self._clear(replicas.slot)

    def discard(self, entry: Entry) -> None:
        if self._waiting.by_uid and entry in self._waiting:
            self._nominees.pop(entry, None)
            if not (replicas := self._waiting.remove(entry)).entries:
                self._clear(replicas.slot)
            if not self._waiting:
                self._batches.clear()
                self._recent.clear()
                self._reviewed = self._pod_changes

    def note(self, changes: Change, name: str = "", pods: PodChange | None = None) -> None:
        if self.gangs:
            self.gangs(changes)
        if not self._waiting or not changes:
            return
        if changes is Change.NODE_ANNOTATIONS and changes not in self._waiting.listened_to:
            return  # agents rewrite them all the time, and no built-in filter reads them
        if name in self._openings:
            self._openings[name].screened = False
        if name and pods is None and changes is not Change.OWN_CLAIM:
            self._waiting.node_changed(name, removed=changes is Change.NODE_REMOVED)
        for nominee in self._cluster.nominees_on(name):
            if nominee.uid in self._waiting.by_uid and changes not in _NO_NEWS_TO_A_NOMINEE:
                entry, _ = self._waiting.by_uid[nominee.uid]
                self._nominees[entry] = _EVENT_NAMES[next(iter(changes))]
        for change in changes & self._waiting.listened_to:
            batch = self._batches.setdefault(change, _Batch())
            batch.names.add(name)
            if pods is None or batch.pods is None or len(batch.pods) >= _MAX_POD_CHANGES:
                batch.pods = None
            else:
                batch.pods[tuple(pod and likeness(pod) for pod in pods)] = pods
            if pods is not None:
                self._recent.append((change, pods))
                self._pod_changes += 1

    def review(self) -> Woken:
        """Finds the suspects of the latest changes. Returns the pods to wake without asking."""
        batches, self._batches = self._batches, {}
        if Change.NODE_ADDED in batches:  # every message counts the nodes
            event = _EVENT_NAMES[Change.NODE_ADDED]
            return [(entry, event) for entry, _ in self._waiting.by_uid.values()]
        for change, batch in batches.items():
            self._suspect(change, batch)
        self._reviewed = self._pod_changes
        nominees, self._nominees = self._nominees, {}
        return [each for each in nominees.items() if not self._waits_on(each[0])]

    def ask_next(self, now: float, ahead_of: Turn | None) -> Woken | None:
        """Asks about the first suspect. None if there is none whose turn comes before this one."""
        if not self._has_suspects:
            return None
        slots = self._suspects().nonzero()[0]
        self._has_suspects = bool(len(slots))
        if not len(slots):
            return None
        turn, replicas = self._waiting.first_of(slots, now)
        if ahead_of is not None and ahead_of < turn:
            return None
        heard = Change(self._heard.item(replicas.slot))
        opened = {n: each for n, each in self._openings.items() if each.suspects[replicas.slot]}
        try:
            entries, rejected = self._ask(replicas, heard, None if heard else opened)
        except PodFaultError:  # the attempt will report it
            entries, rejected = list(replicas.entries), []
        if not entries:
            slots = np.concatenate([[replicas.slot], *rejected])
            self._clear(slots)
            # As after a failed attempt, so that a busy cluster leaves time for other pods.
            self._waiting.postpone(slots, end_of_backoff(now, replicas.first.backoff))
        change = next(iter(heard)) if heard else next(iter(opened.values())).change
        return [(entry, _EVENT_NAMES[change]) for entry in entries]

    def _waits_on(self, nominee: Entry) -> bool:
        """Whether a nominated pod still needs a victim to end, which will wake it again."""
        cluster = self._cluster
        pod, (_, replicas) = (
            cluster.with_nomination(nominee.pod),
            self._waiting.by_uid[nominee.pod.uid],
        )
        row = cluster.nodes.row_of.get(pod.nominated_node)
        if row is None or not any(
            p.uid in nominee.victims for p in cluster.pods_on(pod.nominated_node)
        ):
            return False
        nodes = Nodes(cluster, pod, np.array([row]))
        try:
            verdict = run_filters(replicas.profile.builtin_filters, nodes, [])
        except PodFaultError:  # the attempt will report it
            return False
        self._waiting.listen(replicas, verdict.steps(), None)
        return bool(verdict.resolvable()[0])

    def _suspect(self, change: Change, batch: _Batch) -> None:
        waiting = self._waiting
        local, watching = waiting.listening(change, "local"), waiting.listening(change, "watching")
        anywhere = waiting.listening(change, "other")
        if change is Change.OWN_CLAIM:
            anywhere = (anywhere | local) & waiting.mounting(batch.names)
        elif "" in batch.names or len(batch.names) + len(self._openings) > _MAX_OPENED_NODES:
            anywhere |= local
        elif np.count_nonzero(local):
            self._has_suspects = True
            for name in batch.names:
                suspects = local.copy()
                if earlier := self._openings.get(name):
                    suspects[: len(earlier.suspects)] |= earlier.suspects
                self._openings[name] = _Opening(change, suspects)
        if batch.pods is None:
            anywhere |= watching
        elif np.count_nonzero(watching):
            for pods in batch.pods.values():
                for term in pods.old.spec.affinity.required_anti if pods.old else ():
                    anywhere |= watching & waiting.kept_away_by(term)
                for step, replicas, slots in waiting.watching(pods, watching & ~anywhere):
                    if change in step.hook.retry_on:
                        anywhere[slots] |= self._matters(replicas, [step.hook], [pods])
        if np.count_nonzero(anywhere):
            self._has_suspects = True
            slots = anywhere.nonzero()[0]
            self._heard_since[slots[self._heard[slots] == 0]] = self._reviewed
            self._heard[slots] |= change.value
            waiting.reconsider(slots)

    def _suspects(self) -> Mask:
        size = self._waiting.size
        suspects: Mask = self._heard[:size] != 0
        for name, opening in list(self._openings.items()):
            if not opening.screened or len(opening.suspects) < size:
                hopeful = self._waiting.hopeful_on(name, opening.suspects.nonzero()[0])
                opening.suspects, opening.screened = np.zeros(size, bool), True
                opening.suspects[hopeful] = True
            if np.count_nonzero(opening.suspects):
                suspects |= opening.suspects
            else:
                del self._openings[name]
        return suspects

    def _clear(self, slots: Rows | int) -> None:
        self._heard[slots] = 0
        for opening in self._openings.values():
            opening.suspects[np.extract(slots < len(opening.suspects), slots)] = False

    def _ask(
        self, replicas: Replicas, heard: Change, names: Collection[str] | None
    ) -> tuple[list[Entry], list[Rows]]:
        """Filters these nodes, or all. Returns the pods to wake, and other suspects now cleared."""
        if self._concerns_other_filters(replicas, heard):
            return list(replicas.entries), []
        alone, row_of = len(replicas.entries) == 1, self._cluster.nodes.row_of
        rows = None if names is None else np.array([row_of[name] for name in names], np.intp)
        # A user's filter that is not local has been promised every node.
        profile = replicas.profile.only(
            lambda s: s.builtin or (alone and (s.hook.local or s.hook.point == "preFilter")),
            "preFilter",
            "filter",
        )
        first = self._cluster.with_nomination(replicas.first.pod)
        pod = replicas.stand_in if replicas.nominated and not alone else first
        nodes = Nodes(self._cluster, pod, rows)
        verdict = filter_nodes(profile, nodes, [])
        steps = verdict.steps()
        if np.count_nonzero(verdict.passed):
            return [replicas.first], []
        if not replicas.nominated and (
            steps != replicas.rejected_by if rows is None else not steps <= replicas.rejected_by
        ):
            return list(replicas.entries), []  # their message is out of date
        verdicts = [verdict]
        if replicas.may_evict and (emptied := self._after_evictions(replicas, nodes)):
            if np.count_nonzero(emptied.passed & verdict.resolvable()):
                return [replicas.first], []
            steps |= emptied.among(verdict.resolvable()).steps()
            verdicts.append(emptied)
        self._waiting.listen(replicas, steps, verdict if rows is None else None)
        if pod is replicas.stand_in and rows is None:
            open_nodes = self._without_nominees(replicas, nodes).passed
            if fitting := [e for e, its in self._nominees_on(nodes, open_nodes) if its is replicas]:
                self._clear(replicas.slot)
                return fitting, []
        return [], list(self._rejected_alike(replicas, nodes, verdicts, names))

    def _rejected_alike(
        self,
        replicas: Replicas,
        nodes: Nodes,
        verdicts: list[Verdict],
        names: Collection[str] | None,
    ) -> Iterator[Rows]:
        """The suspects that these verdicts rule out too, on every node that they might get."""
        suspects = self._suspects()
        suspects[replicas.slot] = False
        if names is not None:
            suspects &= self._heard[: len(suspects)] == 0
            for name in self._openings.keys() - names:
                suspects &= ~self._openings[name].suspects
        for slots, steps in self._waiting.resembling(replicas, suspects):
            if any(np.count_nonzero(each.passed_by(steps)) for each in verdicts):
                continue
            hopeful: list[int] = []
            if replicas.nominated:
                open_nodes = self._without_nominees(replicas, nodes).passed_by(steps)
                hopeful = [each.slot for _, each in self._nominees_on(nodes, open_nodes)]
            yield np.setdiff1d(slots, hopeful, assume_unique=True) if hopeful else slots

    def _concerns_other_filters(self, replicas: Replicas, heard: Change) -> bool:
        """Whether a filter that is neither local nor watches certain pods wants another attempt."""
        missed = self._pod_changes - self._heard_since.item(replicas.slot)
        for change in heard:
            if not (hooks := self._hooks(replicas, change, "other")):
                continue
            if change not in POD_CHANGES or missed > len(self._recent):
                return True
            latest = islice(reversed(self._recent), missed)
            if self._matters(replicas, hooks, [pods for kind, pods in latest if kind is change]):
                return True
        return False

    def _hooks(self, replicas: Replicas, change: Change, how: str) -> list[Hook]:
        hooks = (step.hook for step in replicas.listeners)
        return [each for each in hooks if change in each.retry_on and how_it_listens(each) == how]

    def _matters(self, replicas: Replicas, hooks: list[Hook], changes: list[PodChange]) -> bool:
        pod = replicas.first.pod
        nodes = Nodes(self._cluster, pod)
        try:
            return any(
                hook.retry_if is None or hook.retry_if(pod, nodes, change)
                for hook in hooks
                for change in changes
            )
        except (Exception, SystemExit):  # a user's code: one attempt too many does no harm
            return True

    def _after_evictions(self, replicas: Replicas, nodes: Nodes) -> Verdict | None:
        if not np.count_nonzero(nodes.pick(self._cluster.hosting_pods_below(nodes.pod.priority))):
            return None
        view = nodes.narrowed(nodes.rows, (WithoutLowerPriorities(nodes),))
        return run_filters(replicas.profile.builtin_filters, view, [])

    def _without_nominees(self, replicas: Replicas, nodes: Nodes) -> Verdict:
        """Filters as if no room were held, which is how a nominated pod sees its own node."""
        return run_filters(replicas.profile.builtin_filters, nodes, [], with_nominees=False)

    def _nominees_on(self, nodes: Nodes, chosen: Mask) -> list[tuple[Entry, Replicas]]:
        """The waiting pods that are nominated to some of these nodes."""
        table, by_uid = self._cluster.nominees, self._waiting.by_uid
        peers = nodes.what_if(table, table.at_least(nodes.pod.priority), 1).among(chosen)
        return [by_uid[pod.uid] for pod in peers.pods if pod.uid in by_uid]
