"""Pods between their decision and their binding: reserve, permit, and rolling them back."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from scheduler.cluster.assume_cache import Assumed
from scheduler.cluster.state import Cluster
from scheduler.engine.effects import Bind
from scheduler.engine.heap import KeyedHeap
from scheduler.engine.ingest import Ingest
from scheduler.engine.observer import Observer
from scheduler.engine.queue import Entry
from scheduler.engine.roll_backs import RollBacks
from scheduler.framework.binding_cycle import BindingCycle
from scheduler.framework.cycle import SCHEDULER_ERROR, UNSCHEDULABLE, Decision
from scheduler.framework.nodes import Nodes
from scheduler.framework.one_node import ChosenNode, Node
from scheduler.framework.post_filtering import ClaimRelease
from scheduler.framework.profile import Profile, Step
from scheduler.framework.reasons import PodRejectedError, Wait
from scheduler.framework.running import (
    PluginError,
    Timings,
    as_final_reason,
    as_reason,
    refusal_by,
    run_hook,
)
from scheduler.model.pod import Pod


@dataclass(frozen=True, slots=True)
class Refusal:
    """Why a reserved pod is not to be bound, as in its `PodScheduled` condition."""

    reason: str
    message: str


@dataclass(slots=True, eq=False)
class Reservation:
    entry: Entry
    profile: Profile
    node: ChosenNode
    annotations: Mapping[str, str]
    attempted_at: float
    assumed: dict[str, Sequence[Assumed]] = field(default_factory=dict)
    """By plugin, for each whose reserve hook has succeeded."""
    deadlines: dict[Step, float] = field(default_factory=dict)
    """Of the permit hooks that it waits for."""

    @property
    def pod(self) -> Pod:
        pod = self.entry.pod
        return pod.annotated(self.annotations) if self.annotations else pod


class Reservations:
    def __init__(self, cluster: Cluster, ingest: Ingest, observer: Observer) -> None:
        self._cluster, self._ingest, self._observer = cluster, ingest, observer
        self.roll_backs = RollBacks(observer)
        self.by_uid: dict[str, Reservation] = {}
        self.waiting: dict[str, Reservation] = {}
        """Those that a permit hook holds back."""
        self._deadlines: KeyedHeap[str] = KeyedHeap()
        self._changes = 0
        """Since the permit hooks were last asked."""
        self._writing: set[str] = set()
        """Pods that went during their pre-bind. Their devices are held until its writes settle."""

    def reserve(self, entry: Entry, decision: Decision, now: float) -> Refusal | None:
        """Counts the pod on its node and runs the reserve hooks. A refusal needs a roll-back."""
        pod, node = decision.pod, ChosenNode(decision)
        if self.roll_backs.in_doubt:
            self.roll_backs.resolve_doubt(pod.uid, "")
        if pod.uid in self._cluster.nominated:
            self._ingest.nomination(pod, "")
        reservation = Reservation(entry, decision.profile, node, decision.annotations, now)
        self.by_uid[pod.uid] = reservation
        self.count(reservation)
        timings: Timings = []
        try:
            return self._run_reserve_hooks(reservation, timings)
        except PluginError as error:
            return self._failed(reservation, error)
        except PodRejectedError as error:
            return Refusal(UNSCHEDULABLE, str(error))
        finally:
            if timings:
                self._observer.ran(reservation.profile, timings)

    def count(self, reservation: Reservation) -> None:
        """Puts the latest record of the pod on its node."""
        pod = reservation.pod
        self._ingest.placed_pod(pod.uid, pod.placed_on(reservation.node.name))
        self.note_change()

    def permit(self, reservation: Reservation, now: float) -> Bind | Refusal | None:
        """Asks the permit hooks that have not yet allowed the pod. None while it has to wait."""
        if not reservation.profile.permits:
            return self._bind(reservation)
        timings: Timings = []
        try:
            refusal = self._run_permit_hooks(reservation, now, timings)
        except PluginError as error:
            refusal = self._failed(reservation, error)
        self._observer.ran(reservation.profile, timings)
        uid = reservation.entry.pod.uid
        if refusal is None and reservation.deadlines:
            self.waiting[uid] = reservation
            self._deadlines.discard(uid)
            self._deadlines.push(uid, (min(reservation.deadlines.values()),))
            return None
        if self._stop_waiting(uid):
            self._observer.waited(now - reservation.attempted_at, allowed=refusal is None)
        return refusal or self._bind(reservation)

    def note_change(self) -> None:
        self._changes += bool(self.waiting)

    def due(self, now: float, *, idle: bool) -> Iterator[Reservation]:
        """The waiting pods to ask about again.

        While there is other work, as many changes must gather as there are pods. So a gang of a
        thousand does not cost a million calls.
        """
        if self._changes >= (1 if idle else len(self.waiting)):
            self._changes = 0
            yield from list(self.waiting.values())
        while (first := self._deadlines.first()) and first[0][0] <= now:
            yield self.waiting[first[1]]

    def next_due(self) -> float:
        return -math.inf if self.waiting and self._changes else self.next_deadline()

    def next_deadline(self) -> float:
        return self._deadlines.first_time()

    def end(self, uid: str, *, roll_back: bool) -> Reservation:
        """Drops a reservation. Taking the pod off its node, if need be, is left to the caller."""
        reservation = self.by_uid.pop(uid)
        self._stop_waiting(uid)
        if self.roll_backs.is_pre_binding(uid):
            self._writing.add(uid)
        else:
            self._ingest.forget_assumed(uid)
        if roll_back and reservation.profile.roll_backs:
            self.roll_backs.run(reservation)
        return reservation

    def pre_bind_ended(self, uid: str) -> None:
        self.roll_backs.pre_bind_ended(uid)
        if uid in self._writing:
            self._writing.remove(uid)
            self._ingest.forget_assumed(uid)

    def pre_binds_cancelled(self) -> None:
        for uid in self.roll_backs.pre_binding:
            self.pre_bind_ended(uid)

    def undone(self, reservation: Reservation) -> list[ClaimRelease]:
        """The writes that undo those of the built-in plugins, for a reservation that has ended."""
        return [
            release
            for step in reservation.profile.reservers
            if step.builtin and step.hook.undo and reservation.assumed.get(step.hook.name)
            for release in step.hook.undo(reservation.pod, reservation.node)
        ]

    def _stop_waiting(self, uid: str) -> bool:
        if self.waiting.pop(uid, None) is None:
            return False
        self._deadlines.discard(uid)
        return True

    def _view(self, reservation: Reservation, pod: Pod) -> Node:
        row = self._cluster.nodes.row_of[reservation.node.name]
        return Node(Nodes(self._cluster, pod), row, {})

    def _run_reserve_hooks(self, reservation: Reservation, timings: Timings) -> Refusal | None:
        pod, now = reservation.pod, self._cluster.meter.now
        profile = reservation.profile
        for step in (profile.for_plain_pods if pod.spec.plain else profile).reservers:
            assumed: Sequence[Assumed] = ()
            if step.builtin:
                started = now()
                if assumed := step.call(pod, reservation.node):
                    self._ingest.assume(pod.uid, assumed)
                    timings.append((step, "Success", now() - started))
            elif reason := run_hook(
                step, pod, self._view(reservation, pod), as_final_reason, timings
            ):
                return Refusal(UNSCHEDULABLE, refusal_by(step, reason))
            reservation.assumed[step.hook.name] = assumed
        return None

    def _run_permit_hooks(
        self, reservation: Reservation, now: float, timings: Timings
    ) -> Refusal | None:
        pod, deadlines = reservation.pod, reservation.deadlines
        if pod.terminating or self._cluster.node(reservation.node.name) is None:
            return Refusal(UNSCHEDULABLE, f'node "{reservation.node.name}" not found')
        node = self._view(reservation, pod)
        for step in list(deadlines) or reservation.profile.permits:
            reason = run_hook(step, pod, node, as_reason, timings)
            if reason is None:
                deadlines.pop(step, None)
            elif not isinstance(reason, Wait):
                return Refusal(UNSCHEDULABLE, refusal_by(step, reason))
            elif deadlines.setdefault(step, now + reason.seconds_from(node.now)) <= now:
                waited = max(deadlines[step] - reservation.attempted_at, 0)
                timed_out = f"timed out after {waited:.3g} s: {reason}"
                return Refusal(UNSCHEDULABLE, refusal_by(step, timed_out))
        return None

    def _failed(self, reservation: Reservation, error: PluginError) -> Refusal:
        self._observer.hook_failed(reservation.pod, error)
        return Refusal(SCHEDULER_ERROR, str(error))

    def _bind(self, reservation: Reservation) -> Bind:
        entry, profile, pod = reservation.entry, reservation.profile, reservation.pod
        # A built-in plugin that has assumed nothing has nothing to write.
        pre_binds = [
            s for s in profile.pre_binds if not s.builtin or reservation.assumed.get(s.hook.name)
        ]
        hooks = None
        if pre_binds or profile.post_binds:
            hooks = BindingCycle(
                pod, reservation.node, pre_binds, profile.post_binds, reservation.assumed
            )
        return Bind(
            pod,
            reservation.node.name,
            hooks,
            entry.attempts,
            entry.first_attempt_at,
            reservation.attempted_at,
            reservation.annotations,
        )
