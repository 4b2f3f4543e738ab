"""The unschedulable pods as columns, so that one change is held against all of them at once."""

from collections import OrderedDict
from collections.abc import Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count

import numpy as np
from msgspec import structs

from scheduler.cluster.columns import ResourceColumns
from scheduler.cluster.pod_table import PodTable
from scheduler.cluster.postings import Postings
from scheduler.cluster.selector_index import SelectorIndex
from scheduler.cluster.state import Cluster
from scheduler.cluster.vectors import Mask, Numbers, Rows, with_room
from scheduler.engine.order import Order
from scheduler.engine.queue import Entry, Turn
from scheduler.engine.resemblance import Resemblance, by_shared_steps
from scheduler.engine.slot_order import SlotOrder
from scheduler.framework.changes import POD_CHANGES, Change, PodChange
from scheduler.framework.cycle import Decision
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Hook
from scheduler.framework.profile import Profile, Step
from scheduler.framework.verdict import Verdict
from scheduler.model.mounts import ClaimUse
from scheduler.model.pod import Pod
from scheduler.model.pod_rules import AffinityTerm
from scheduler.model.selectors import PodGroup

_COLUMNS = np.dtype(
    [
        # The changes that its filters listen to, by how they say which of those matter.
        ("local", np.intp),
        ("watching", np.intp),
        ("other", np.intp),
        ("may_evict", np.bool_),
        ("judged_at", np.intp),  # when nodes were ruled out, or 0
        ("nominated", np.bool_),
        # The first pod's turn in the queue.
        ("postponed_until", np.float64),
        ("ready_at", np.float64),
        ("arrival", np.intp),
    ],
    align=True,
)


@dataclass(slots=True, eq=False)
class Replicas:
    """Waiting pods that the filters cannot tell apart, the longest waiting first."""

    key: Hashable
    stand_in: Pod
    """A copy of the pods under a new UID and with no nomination, to ask the filters about."""
    slot: int
    profile: Profile
    rejected_by: frozenset[Step]
    """The filters that the pods' message names."""
    nominated: bool
    may_evict: bool
    entries: OrderedDict[Entry, None] = field(default_factory=OrderedDict)
    """A plain dict would find its first key ever more slowly as keys leave from the front."""
    listeners: frozenset[Step] = frozenset()
    needs: dict[str, int] = field(default_factory=dict)
    watched: tuple[PodGroup, ...] = ()

    @property
    def first(self) -> Entry:
        return next(iter(self.entries))


class Waiting:
    def __init__(self, cluster: Cluster, order: Order) -> None:
        self._cluster, self._order = cluster, order
        self._slot_order = None if order.by_priority_alone else SlotOrder(order)
        self._last_verdict: tuple[Replicas, Verdict | None] | None = None
        self._by_key: dict[Hashable, Replicas] = {}
        self._by_slot: dict[int, Replicas] = {}
        self.by_uid: dict[str, tuple[Entry, Replicas]] = {}
        self._pods = PodTable(cluster.objects.namespace_labels)
        self._columns = np.zeros(0, _COLUMNS)
        self._needs = ResourceColumns()
        self._ruled_out = np.zeros((0, 0), np.uint8)
        """By slot, one bit for each node that stays rejected however much room it gains."""
        self._watched: SelectorIndex[PodGroup] = SelectorIndex()
        self._watchers: Postings[PodGroup] = Postings()
        self._resemblance = Resemblance()
        self._clock = count(1)
        self._node_changed_at: dict[str, int] = {}
        self._rows_moved_at = 0
        self.listened_to = Change.NODE_ADDED
        """The changes that may wake some pod. It only grows until no pod waits."""

    def __len__(self) -> int:
        return len(self.by_uid)

    def __contains__(self, entry: Entry) -> bool:
        return self.by_uid.get(entry.pod.uid, (None,))[0] is entry

    @property
    def size(self) -> int:
        """The length of a mask over the slots of waiting pods."""
        return len(self._columns)

    def add(self, entry: Entry, decision: Decision) -> Replicas:
        verdict, nominated = decision.verdict, bool(decision.nominated_node)
        rejected_by = verdict.steps() if verdict else frozenset()
        # A user's filter may read anything of a pod, so it is asked about each.
        custom = not all(step.builtin for step in decision.blocked_by)
        # With equal backoffs, replicas take their turns in the order in which they failed.
        turn = entry.backoff, entry.sorting
        key = entry if custom else (likeness(entry.pod), rejected_by, nominated, turn)
        replicas = self._by_key.get(key)
        if replicas is None:
            stand_in = structs.replace(entry.pod, uid=f"<{next(self._clock)}>", nominated_node="")
            slot, may_evict = self._pods.add(stand_in, 0), decision.post_filter.nominated_node == ""
            self._columns = with_room(self._columns, slot + 1)
            replicas = self._by_key[key] = self._by_slot[slot] = Replicas(
                key, stand_in, slot, decision.profile, rejected_by, nominated, may_evict
            )
            self._columns["may_evict"][slot] = may_evict
            self._columns["nominated"][slot] = nominated
            self._columns["postponed_until"][slot] = 0
        replicas.entries[entry] = None
        self.by_uid[entry.pod.uid] = entry, replicas
        if (replicas, verdict) != self._last_verdict:  # a caller may pass one for many replicas
            self.listen(replicas, decision.blocked_by, verdict)
        self._last_verdict = (replicas, verdict) if verdict else None
        self._set_turn(replicas)
        return replicas

    def remove(self, entry: Entry) -> Replicas:
        _, replicas = self.by_uid.pop(entry.pod.uid)
        del replicas.entries[entry]
        if replicas.entries:
            self._set_turn(replicas)
            return replicas
        self._set_listeners(replicas, frozenset())
        self._pods.remove(replicas.stand_in)
        if self._slot_order:
            self._slot_order.discard(replicas.slot)
        del self._by_key[replicas.key], self._by_slot[replicas.slot]
        if not self.by_uid:
            self._node_changed_at.clear()
            self.listened_to = Change.NODE_ADDED
        return replicas

    def listen(self, replicas: Replicas, steps: Iterable[Step], verdict: Verdict | None) -> None:
        """Subscribes the pods to the changes of more filters. A `verdict` must cover every node."""
        listeners = replicas.listeners.union(steps)
        if verdict is not None:
            rejecting = {each.step for each in verdict.rejections() if each.step.builtin}
            lasting = {step for step in rejecting if not step.hook.retry_on & POD_CHANGES}
            listeners |= lasting
            ruled_out = ~verdict.passed_by(lasting)
            # These last until the pod hears of a change, but an eviction can undo them.
            if watching := {step for step in listeners if step.hook.watched}:
                evictable = self._cluster.hosting_pods_below(replicas.stand_in.priority)
                ruled_out |= ~(verdict.passed_by(watching) | evictable)
            self.reconsider(replicas.slot)
            if np.count_nonzero(ruled_out):
                self._rule_out(replicas.slot, ruled_out)
        # What a filter watches can depend on Services, so it is read again with each verdict.
        if listeners != replicas.listeners or replicas.watched or verdict is not None:
            self._set_listeners(replicas, listeners)

    def reconsider(self, slots: Rows | int) -> None:
        """Forgets the nodes that were ruled out for these pods."""
        self._columns["judged_at"][slots] = 0

    def postpone(self, slots: Rows, until: float) -> None:
        self._columns["postponed_until"][slots] = until

    def node_changed(self, name: str, *, removed: bool) -> None:
        """Makes the node a candidate again for the pods that it had been ruled out for."""
        if removed:
            self._rows_moved_at = next(self._clock)
            self._node_changed_at.clear()
        else:
            self._node_changed_at[name] = next(self._clock)

    def listening(self, change: Change, how: str) -> Mask:
        listening: Mask = self._columns[how] & change.value != 0
        return listening

    def mounting(self, claim_keys: Iterable[str]) -> Mask:
        uses = (ClaimUse(key, ephemeral) for key in claim_keys for ephemeral in (False, True))
        return self._pods.holders.having_any(uses, self.size)

    def kept_away_by(self, term: AffinityTerm) -> Mask:
        matching = np.zeros(self.size, bool)
        matching[self._pods.members(PodGroup((term.incoming_pods,)))] = True
        return matching

    def watching(self, change: PodChange, among: Mask) -> Iterator[tuple[Step, Replicas, Rows]]:
        """The pods whose selectors may match a changed pod, grouped by what a filter reads."""
        pods = filter(None, change)
        groups = (g for pod in pods for g in self._watched.candidates(pod.labels, pod.namespace))
        watchers = self._watchers.having_any(groups, self.size) & among
        for step in self._resemblance.steps() if np.count_nonzero(watchers) else ():
            if step.hook.watched:
                for slots in self._resemblance.classes(step, watchers):
                    yield step, self._by_slot[slots.item(0)], slots

    def resembling(self, replicas: Replicas, among: Mask) -> Iterator[tuple[Rows, list[Step]]]:
        """Groups other waiting pods by the filters that judge them exactly as they judge these."""
        slot, columns, priorities = replicas.slot, self._columns, self._pods.priorities
        slots = among.nonzero()[0]
        for column in (priorities, columns["may_evict"], columns["nominated"]):
            slots = slots[column[slots] == column[slot]]
        if not len(slots):
            return
        alike = {s: self._resemblance.alike(s, slot, self.size) for s in replicas.listeners}
        if watching := [step for step in alike if step.hook.watched]:
            for table in (self._cluster.pod_table, self._cluster.nominees):
                for term in table.anti_affinity_against(replicas.stand_in):
                    kept_away = self.kept_away_by(term)
                    alike |= {step: alike[step] & kept_away for step in watching}
        yield from by_shared_steps(slots, alike)

    def hopeful_on(self, node_name: str, slots: Rows) -> Rows:
        """Leaves out the pods for which a node is ruled out or has too little room."""
        cluster, row = self._cluster, self._cluster.nodes.row_of.get(node_name)
        if row is None:
            return slots[:0]
        slots = slots[~self._is_ruled_out(node_name, row, slots)]
        size, nominees = len(cluster.nodes), cluster.nominees_on(node_name)
        lowest = min((pod.spec.priority for pod in cluster.pods_on(node_name)), default=np.inf)
        for resource in self._needs.resources():
            if not len(slots):
                break
            if cluster.devices.class_serving(resource, cluster.release):
                continue
            free = (
                cluster.nodes.allocatable.vector(resource, size)[row]
                - cluster.requested.vector(resource, size)[row]
            )
            priorities = self._pods.priorities[slots]
            if nominees:
                free -= _requested_by(nominees, resource, np.inf)
                free = free + _requested_by(nominees, resource, priorities)
            if lowest < priorities.max():
                lower = _requested_by(cluster.pods_on(node_name), resource, priorities)
                free = free + lower * self._columns["may_evict"][slots]
            needs = self._needs.vector(resource, self.size)[slots]
            slots = slots[(needs <= free) | (needs == 0)]
        return slots

    def first_of(self, slots: Rows, now: float) -> tuple[Turn, Replicas]:
        """Of these waiting pods, those that the queue would take first, and their turn."""
        postponed_until = self._columns["postponed_until"]
        ready_at = np.maximum(self._columns["ready_at"][slots], postponed_until[slots])
        slots = slots[ready_at <= max(now, ready_at.min())]
        if self._slot_order:
            slots = self._slot_order.first_of_each_group(slots)
        else:
            priorities = self._pods.priorities[slots]
            slots = slots[priorities == priorities.max()]
            slots = slots[[self._columns["arrival"][slots].argmin()]]
        candidates = map(self._by_slot.__getitem__, slots.tolist())
        replicas = min(candidates, key=lambda each: self._order.rank(each.first))
        not_before = max(replicas.first.ready_at, postponed_until.item(replicas.slot))
        turn = not_before if not_before > now else -np.inf, *self._order.rank(replicas.first)
        return turn, replicas

    def _rule_out(self, slot: int, nodes: Mask) -> None:
        bits = np.packbits(nodes, bitorder="little")
        missing = self.size - self._ruled_out.shape[0], len(bits) - self._ruled_out.shape[1]
        if max(missing) > 0:
            self._ruled_out = np.pad(self._ruled_out, [(0, max(each, 0)) for each in missing])
        self._ruled_out[slot] = 0
        self._ruled_out[slot, : len(bits)] = bits
        self._columns["judged_at"][slot] = next(self._clock)

    def _is_ruled_out(self, node_name: str, row: int, slots: Rows) -> Mask:
        changed_at = self._node_changed_at.get(node_name, self._rows_moved_at)
        ruled_out: Mask = self._columns["judged_at"][slots] > changed_at
        if np.count_nonzero(ruled_out):
            byte, bit = divmod(row, 8)
            ruled_out[ruled_out] = self._ruled_out[slots[ruled_out], byte] >> bit & 1
        return ruled_out

    def _set_turn(self, replicas: Replicas) -> None:
        first, slot = replicas.first, replicas.slot
        self._columns["ready_at"][slot] = first.ready_at
        self._columns["arrival"][slot] = first.arrival
        if self._slot_order:
            self._slot_order.put(slot, first)

    def _set_listeners(self, replicas: Replicas, listeners: frozenset[Step]) -> None:
        pod, slot = replicas.stand_in, replicas.slot
        self._needs.add(replicas.needs, slot, -1)
        for group in replicas.watched:
            self._watchers.remove(group, slot)
            if group not in self._watchers:
                self._watched.remove(group)
        for step in replicas.listeners - listeners:
            self._resemblance.put(slot, step, None)
        for step in listeners - replicas.listeners:
            reads = step.hook.reads(pod) if step.hook.reads else None
            if step.hook.reads_claims:
                reads = step.hook.reads_claims(replicas.first.pod, self._cluster)
            if reads is not None or step.hook.watched:
                self._resemblance.put(slot, step, pod.uid if reads is None else reads)
        changes = dict.fromkeys(("local", "watching", "other"), 0)
        needs: dict[str, int] = {}
        watched: set[PodGroup] = set()
        for step in listeners:
            hook = step.hook
            self.listened_to |= hook.retry_on
            changes[how_it_listens(hook)] |= hook.retry_on.value
            if hook.needs:
                needs |= hook.needs(pod, **step.arguments)
            if hook.watched:
                watched.update(hook.watched(pod, Nodes(self._cluster, pod), **step.arguments))
        for how, value in changes.items():
            self._columns[how][slot] = value
        replicas.listeners, replicas.needs, replicas.watched = listeners, needs, tuple(watched)
        self._needs.add(needs, slot, 1)
        for group in watched:
            if group not in self._watchers:
                self._watched.add(group, group.selectors[0])
            self._watchers.add(group, slot)


def how_it_listens(hook: Hook) -> str:
    return "local" if hook.local else "watching" if hook.watched else "other"


def likeness(pod: Pod) -> Hashable:
    """A key that is equal for replicas. It uses object identity, so keep the pod with it."""
    uses = pod.mounts, pod.resource_claims
    return id(pod.spec), id(pod.labels), pod.namespace, pod.terminating, *uses


def _requested_by(pods: Collection[Pod], resource: str, below: Numbers | float) -> Numbers:
    """For each priority given, the sum over the pods of a lower one."""
    ranked = sorted(pods, key=lambda pod: pod.spec.priority)
    amounts = [1 if resource == "pods" else pod.requests[resource] for pod in ranked]
    sums = np.cumsum([0, *amounts], dtype=np.float64)
    return sums[np.searchsorted([pod.spec.priority for pod in ranked], below)]
