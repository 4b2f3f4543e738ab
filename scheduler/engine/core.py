"""The engine: a pod's way from pending, through reserved, to bound."""

import math
from dataclasses import replace
from random import Random
from typing import Any

from scheduler.cluster.state import Cluster
from scheduler.engine.effects import Bind, Effect, Evict, Report
from scheduler.engine.ingest import Ingest
from scheduler.engine.observer import Observer
from scheduler.engine.queue import Entry, Queue, State
from scheduler.engine.wakeups import Wakeups
from scheduler.framework.config import Config
from scheduler.framework.cycle import SCHEDULER_ERROR, Decision, decide
from scheduler.framework.profile import Profile
from scheduler.model import kinds
from scheduler.model.kinds import Kind
from scheduler.model.pod import Pod


class Engine:
    def __init__(
        self,
        config: Config,
        seed: int | None,
        observer: Observer | None = None,
        *,
        ties: Random | None = None,
    ) -> None:
        """`ties` chooses among equally good nodes, in place of a generator made from the seed."""
        self.config = config
        self._observer = observer or Observer()
        self._random = ties or Random(seed)
        self.cluster = Cluster(self._observer, seed)
        self.cluster.release = config.release
        self.queue = Queue(
            config.file.pod_initial_backoff_seconds,
            config.file.pod_max_backoff_seconds,
            self._observer,
        )
        self._wakeups = Wakeups(self.cluster)
        self._ingest = Ingest(self.cluster, self._wakeups)
        self._awaiting_eviction: dict[str, list[Entry]] = {}
        """By victim, the preemptors that are held until that pod changes."""

    def apply(self, kind: Kind[Any], key: str, record: Any, now: float) -> None:
        """Takes an object's current record, or None if it is gone."""
        if kind is kinds.POD:
            self._apply_pod(key, None if record is None or record.finished else record, now)
        elif kind is kinds.NODE:
            self._ingest.node(key, record)
        else:
            self._ingest.other(kind, key, record)

    def profile_of(self, pod: Pod) -> Profile | None:
        return self.config.profiles.get(pod.spec.scheduler_name)

    def decide(self, profile: Profile, pod: Pod) -> Decision:
        """Where a pod would go. Nothing is reserved."""
        return decide(profile, self.cluster, pod, self._random)

    def step(self, now: float) -> list[Effect] | None:
        """Decides one pod, or finds that one need not wake. None if it is no pod's turn."""
        if self._wakeups.busy:
            for entry, event in self._wakeups.review():
                self._wake(entry, event, now)
            first = self.queue.first(now)
            woken = self._wakeups.ask_next(now, first[0] if first else None)
            for entry, event in woken or ():
                self._wake(entry, event, now)
            if woken == []:
                return []
        taken = self.queue.take(now)
        return None if taken is None else self._attempt(taken, now)

    def next_due(self) -> float:
        """When `step` has work again if no object changes."""
        return -math.inf if self._wakeups.busy else self.queue.next_due()

    def knows(self, kind: Kind[Any], key: str) -> bool:
        if kind is kinds.POD:
            return key in self.cluster.pods or key in self.queue.entries
        return key in (
            self.cluster.nodes.row_of if kind is kinds.NODE else self.cluster.objects[kind]
        )

    def pending(self, uid: str) -> Pod | None:
        """The latest record of a pod of ours that is not known to be bound."""
        entry = self.queue.entries.get(uid)
        return entry.pod if entry else None

    def reservation(self, uid: str) -> str | None:
        """The node on which a pod is reserved and not yet known to be bound."""
        placed = self.cluster.pods.get(uid)
        return placed.node_name if placed and uid in self.queue.entries else None

    def bind_failed(self, uid: str, message: str, now: float) -> list[Effect]:
        """Releases a reservation. Call it only when the bind is known not to have happened."""
        if self.reservation(uid) is None:
            return []
        self._ingest.placed_pod(uid, None)
        self._ingest.release_volumes(uid)
        self._wake_preemptors_of(uid, now)
        return self._fail(self.queue.entries[uid], message, now)

    def eviction_failed(self, uid: str, message: str, now: float) -> list[Effect]:
        entry = self.queue.entries.get(uid)
        if entry is None or self.reservation(uid):
            return []
        entry.victims = ()
        return self._fail(entry, message, now)

    def replace_profile(self, profile: Profile) -> None:
        """From the next decision on. Stateful plugins keep their state."""
        self.config = replace(self.config, profiles={**self.config.profiles, profile.name: profile})
        # A plugin's arguments reach its filter too.
        for entry in list(self.queue.entries.values()):
            if entry.state is State.UNSCHEDULABLE and entry.pod.spec.scheduler_name == profile.name:
                self._wake(entry, "ForceActivate", entry.ready_at)

    def start_over(self, now: float) -> None:
        """Forgets every attempt and reservation, for a driver that has dropped its effects."""
        for uid, entry in list(self.queue.entries.items()):
            self._apply_pod(uid, None, now)
            self._apply_pod(uid, entry.pod, now)

    def _apply_pod(self, uid: str, pod: Pod | None, now: float) -> None:
        self._wake_preemptors_of(uid, now)
        entry = self.queue.entries.get(uid)
        if pod is not None and not pod.node_name:
            if entry is not None and (reserved_on := self.reservation(uid)):
                entry.pod = pod
                placed = pod.annotated(entry.annotations or {}).placed_on(reserved_on)
                self._ingest.placed_pod(uid, placed)
                return
            if not pod.terminating:
                self._ingest.placed_pod(uid, None)
                self._apply_pending_pod(entry, pod, now)
                return
            pod = None
        if entry is not None:
            self._wakeups.discard(entry)
            self.queue.discard(uid)
            self._ingest.release_volumes(uid)
        if nominated := self.cluster.nominated.get(uid):
            self._ingest.nomination(nominated, "")
        self._ingest.placed_pod(uid, pod)

    def _apply_pending_pod(self, entry: Entry | None, pod: Pod, now: float) -> None:
        # Our own nomination stands until the watch shows a change: the watch may be behind us.
        ours = self.cluster.nominated_node(pod)
        unchanged = entry is not None and entry.pod.nominated_node == pod.nominated_node
        nominated_node = ours if unchanged else pod.nominated_node
        self._ingest.nomination(pod, nominated_node)
        profile = self.profile_of(pod)
        if profile is None:
            return
        gated = pod.spec.gated and profile.honours_gates
        if entry is None:
            self.queue.add(pod, gated=gated)
            return
        old, entry.pod = entry.pod, pod
        alike = old.schedules_like(pod) and old.annotations == pod.annotations
        if not gated and not (alike and nominated_node == ours):
            self._wake(entry, "UnschedulablePodUpdate", now)

    def _attempt(self, entry: Entry, now: float) -> list[Effect]:
        self._wakeups.discard(entry)
        for uid in entry.victims:
            if (victim := self.cluster.pods.get(uid)) and not victim.terminating:
                # Until the evictions show, another attempt could choose a second set of victims.
                self._awaiting_eviction.setdefault(uid, []).append(entry)
                self.queue.hold(entry, "ScheduleAttemptFailure")
                return []
        pod = self.cluster.with_nomination(entry.pod)
        entry.attempts += 1
        if entry.attempts == 1:
            entry.first_attempt_at = now
        decision = self.decide(self.config.profiles[pod.spec.scheduler_name], pod)
        self._observer.decided(decision)
        entry.blocked_by = decision.blocked_by
        if decision.node is not None:
            return [self._reserve(entry, decision, decision.node, now)]
        if decision.reason == SCHEDULER_ERROR:
            return self._fail(entry, decision.message, now)
        effects = self._apply_remedy(entry, decision, now)
        self.queue.park(entry, now)
        self._wakeups.add(entry, decision)
        return [Report(pod, decision.reason, decision.message, decision.nominated_node), *effects]

    def _reserve(self, entry: Entry, decision: Decision, node: str, now: float) -> Bind:
        if decision.pod.uid in self.cluster.nominated:
            self._ingest.nomination(decision.pod, "")
        pod, entry.annotations = decision.pod.annotated(decision.annotations), decision.annotations
        self._ingest.placed_pod(pod.uid, pod.placed_on(node))
        if decision.volumes:
            self.cluster.assume_cache.make(pod.uid, node, decision.volumes)
        return Bind(
            pod,
            node,
            decision.volumes,
            entry.attempts,
            entry.first_attempt_at,
            now,
            decision.annotations,
        )

    def _apply_remedy(self, entry: Entry, decision: Decision, now: float) -> list[Effect]:
        pod, node, victims = entry.pod, decision.nominated_node, decision.post_filter.victims
        self._ingest.nomination(pod, node)
        if not victims:
            return []
        entry.victims = tuple(victim.uid for victim in victims)
        # Our own lesser nominees lose the node. Their next attempt writes that to their status.
        for other in list(self.cluster.nominees_on(node)):
            displaced = self.queue.entries.get(other.uid)
            if displaced and other.priority < pod.priority:
                self._ingest.nomination(other, "")
                self._wake(displaced, "UnschedulablePodUpdate", now)
        return [Evict(pod, node, victims)]

    def _fail(self, entry: Entry, message: str, now: float) -> list[Effect]:
        self._wakeups.discard(entry)
        self._ingest.nomination(entry.pod, "")
        if entry.pod.terminating:
            self.queue.discard(entry.pod.uid)
            return []
        self.queue.retry_later(entry, now)
        return [Report(entry.pod, SCHEDULER_ERROR, message, "")]

    def _wake_preemptors_of(self, victim_uid: str, now: float) -> None:
        for preemptor in self._awaiting_eviction.pop(victim_uid, ()):
            self._wake(preemptor, "AssignedPodUpdate", now)

    def _wake(self, entry: Entry, event: str, now: float) -> None:
        self._wakeups.discard(entry)
        self.queue.wake(entry, event, now)
