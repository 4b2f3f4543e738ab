"""The engine: it steps each pod from pending, through reserved, to bound.

    next_pod ──► decide ──► assume ──► permit ──► Bind
                   └► reject   └──────────┴► roll back

`step` runs these stages for one pod, or in `gang_cycle.py` for its whole gang. A caller can run
them itself, to choose the node or only to decide.
"""

import math
from collections.abc import Callable, Container, Iterable
from random import Random
from typing import Any

from scheduler.cluster.state import Cluster
from scheduler.engine.effects import Bind, Effect, Evict, ReleaseClaim, Report
from scheduler.engine.gang_cycle import GangCycle
from scheduler.engine.gang_queue import GangQueue
from scheduler.engine.handlers import Handlers
from scheduler.engine.ingest import Ingest
from scheduler.engine.observer import Observer
from scheduler.engine.order import Order
from scheduler.engine.preemptions import Preemptions
from scheduler.engine.queue import Entry, Queue, State
from scheduler.engine.reservations import Refusal, Reservations
from scheduler.engine.wakeups import Wakeups
from scheduler.framework.config import Config
from scheduler.framework.cycle import GATED, SCHEDULER_ERROR, UNSCHEDULABLE, Decision, decide, gate
from scheduler.framework.nodes import Nodes
from scheduler.framework.post_filtering import ClaimRelease
from scheduler.framework.profile import Profile
from scheduler.framework.running import Timings
from scheduler.model import kinds
from scheduler.model.kinds import Kind
from scheduler.model.pod import Pod

Decide = Callable[[Pod], Decision]


class Engine:
    def __init__(
        self,
        config: Config,
        seed: int | None,
        observer: Observer | None = None,
        *,
        every_pod: bool = False,
    ) -> None:
        """With `every_pod`, it also queues the pods that name other schedulers."""
        self.config = config
        self.observer = observer or Observer()
        self.random = Random(seed)
        """Breaks ties."""
        self.cluster = Cluster(self.observer, seed)
        self.cluster.release = config.release
        self.cluster.feeds = dict.fromkeys([*config.feeds, *config.series])
        self._order = Order(next(iter(config.profiles.values())), self.cluster, self.observer)
        self.queue = Queue(config.file, self._order, self.observer)
        self.wakeups = Wakeups(self.cluster, self._order)
        self.ingest = Ingest(self.cluster, self.wakeups)
        self.reservations = Reservations(self.cluster, self.ingest, self.observer)
        self.preemptions = Preemptions()
        self._claim_users = self.ingest.claim_users
        self.gangs = GangQueue(self.cluster, self.queue, self.wakeups)
        self.gang_cycle = GangCycle(self, self.gangs)
        self._turn_at = -math.inf
        self._handlers = Handlers(self, every_pod=every_pod)
        self.handle = self._handlers.handle
        """Takes an event, and returns its effects."""

    def step(self, now: float, decide: Decide | None = None) -> list[Effect] | None:
        """Schedules one pod, or does the work that comes before it. None if nothing is due."""
        pod = self.next_pod(now)
        if not isinstance(pod, Pod):
            return pod
        return self.conclude(decide(pod) if decide else self.decide(pod, concluding=True), now)

    def next_pod(self, now: float) -> Pod | list[Effect] | None:
        """The pod whose turn it is, or the effects of other work. None if nothing is due."""
        self._order.outdate()
        if self.gang_cycle.failed:
            return self.gang_cycle.roll_back_failed(now)
        if self.reservations.waiting and (effects := self._review_permits(now, idle=False)):
            return effects
        if self._claim_users.concerned:
            concerned, self._claim_users.concerned = self._claim_users.concerned, {}
            self._wake_unless_gated(concerned, "ResourceClaimUpdate", now)
        if self.gangs.busy and (urgent := self.gangs.review(now)):
            return self._turn_of(urgent, now)
        if self.wakeups.busy:
            for entry, event in self.wakeups.review():
                self.wake(entry, event, now)
            first = self.queue.first(now)
            woken = self.wakeups.ask_next(now, first[0] if first else None)
            for entry, event in woken or ():
                self.wake(entry, event, now)
            if woken == []:
                return []
        if first := self.queue.first(now):
            return self._turn_of(self.queue.entries[first[1]], now)
        return self._review_permits(now, idle=True) or None

    def take(self, uid: str, now: float) -> Pod | list[Effect]:
        """Starts an attempt for a pending pod, in or out of turn, unless it is held back."""
        entry, self._turn_at = self.set_aside(uid), now
        for victim_uid in () if entry.pod.spec.gang else entry.victims:
            if (victim := self.cluster.pods.get(victim_uid)) and not victim.terminating:
                # Until the evictions show, another attempt could choose a second set of victims.
                self.queue.hold(entry, "ScheduleAttemptFailure")
                return []
        pod = self.cluster.with_nomination(entry.pod)
        if self.profile_for(pod).has_users_rules and (gated := self.gate(pod, builtin=False)):
            return self._hold_at_gate(entry, gated, now)
        entry.attempts, entry.gated_because = entry.attempts + 1, ""
        if entry.attempts == 1:
            entry.first_attempt_at = now
        return pod

    def set_aside(self, uid: str) -> Entry:
        """Takes a pod out of the queue. It keeps its nomination, and nothing wakes it."""
        entry = self.queue.entries[uid]
        self.wakeups.discard(entry)
        self.queue.take(entry)
        return entry

    def gate(self, pod: Pod, *, builtin: bool) -> Decision | None:
        """Runs the built-in pre-enqueue hooks, or the users'. None if the pod may be tried.

        The built-in ones are asked as a pod arrives or changes. Users' may read the cluster, so
        they are asked at each of its turns.
        """
        profile = self.profile_for(pod)
        own = profile.for_plain_pods if pod.spec.plain else profile
        steps = [step for step in own.pre_enqueues if step.builtin is builtin]
        if not steps:
            return None
        timings: Timings = []
        decision = gate(profile, steps, Nodes(self.cluster, pod), timings)
        if decision is None or decision.reason == GATED:
            self.observer.ran(profile, timings)
        return decision

    def decide(
        self, pod: Pod, profile: Profile | None = None, *, concluding: bool = False
    ) -> Decision:
        """Where a pod would go. Nothing changes, unless the caller promises to `conclude` next."""
        profile = profile or self.profile_for(pod)
        if pod.spec.gang and (
            decision := self.gang_cycle.decide(pod, profile, self._turn_at, concluding)
        ):
            return decision
        return decide(profile, self.cluster, pod, self.random)

    def conclude(self, decision: Decision, now: float) -> list[Effect]:
        """The stages after `decide`, for a pod that has been taken."""
        if decision.gang:
            return self.gang_cycle.conclude(decision, decision.gang, now)
        if decision.node is None:
            return self.reject(decision, now)
        refused = self.assume(decision, now)
        return self.permit(decision.pod.uid, now) if refused is None else refused

    def assume(self, decision: Decision, now: float) -> list[Effect] | None:
        """Reserves the chosen node. None if that went well, and else the roll-back's effects."""
        self.observer.decided(decision)
        entry = self.queue.entries[decision.pod.uid]
        entry.blocked_by = decision.blocked_by
        refusal = self.reservations.reserve(entry, decision, now)
        return None if refusal is None else self._refuse(decision.pod.uid, refusal, now)

    def permit(self, uid: str, now: float) -> list[Effect]:
        """Asks for a reserved pod to be bound. If it has to wait, a later step has the effects."""
        answer = self.reservations.permit(self.reservations.by_uid[uid], now)
        if isinstance(answer, Bind):
            return (
                self.gang_cycle.permitted(answer) if uid in self.gang_cycle.starting else [answer]
            )
        return [] if answer is None else self._refuse(uid, answer, now)

    def roll_back(
        self, uid: str, refusal: Refusal, now: float, *, at_bind: bool = False
    ) -> list[Effect]:
        """Releases a reservation. The pod is tried again after its backoff."""
        self.ingest.placed_pod(uid, None)
        reservation, entry = self.reservations.end(uid, roll_back=True), self.queue.entries[uid]
        self.reservations.note_change()
        self.victim_changed(uid, now, gone=True)
        held = ""
        if uid in self.gang_cycle.starting:
            self.gang_cycle.lost(entry.pod, refusal.message)
        elif entry.pod.spec.gang:
            self.gangs.member_changed(entry.pod.spec.gang)
            held = self.gang_cycle.room_to_keep(entry.pod, reservation.node.name if at_bind else "")
        released = self.release(self.reservations.undone(reservation))
        return [*self.retry_later(entry, refusal, now, held), *released]

    def reject(self, decision: Decision, now: float) -> list[Effect]:
        """Parks a pod that has no node, and starts the preemption that was found for it."""
        self.observer.decided(decision)
        pod, node = decision.pod, decision.nominated_node
        entry = self.queue.entries[pod.uid]
        entry.blocked_by = decision.blocked_by
        if decision.reason == SCHEDULER_ERROR:
            return self.retry_later(entry, Refusal(SCHEDULER_ERROR, decision.message), now)
        self.ingest.nomination(entry.pod, node)
        self.queue.park(entry, State.UNSCHEDULABLE, now, decision.retry_in)
        self.wakeups.add(entry, decision)
        victims = decision.post_filter.victims
        evictions = self.preempt(entry, node, victims, now) if victims else []
        entry.told, released = None, self.release(decision.post_filter.released)
        return [Report(pod, decision.reason, decision.message, node), *evictions, *released]

    def release(self, claims: Iterable[ClaimRelease]) -> list[Effect]:
        """No pod is given one of these resource claims until its release shows, or has failed."""
        effects = [ReleaseClaim(*each) for each in claims]
        self.cluster.devices.releasing.update(each.claim.key for each in effects)
        return list(effects)

    def next_due(self) -> float:
        """When `step` has work again if no event comes."""
        if (
            self.wakeups.busy
            or self.gangs.busy
            or self._claim_users.concerned
            or self.gang_cycle.failed
        ):
            return -math.inf
        return min(self.queue.next_due(), self.reservations.next_due())

    def profile_for(self, pod: Pod) -> Profile:
        """The first profile stands in for a scheduler that the configuration does not name."""
        profiles = self.config.profiles
        return profiles.get(pod.spec.scheduler_name) or next(iter(profiles.values()))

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

    def _turn_of(self, entry: Entry, now: float) -> Pod | list[Effect]:
        gang = entry.pod.spec.gang
        if gang and (effects := self.gangs.postpone(gang, entry, now)) is not None:
            return effects
        return self.take(entry.pod.uid, now)

    def _wake_unless_gated(self, uids: Iterable[str], event: str, now: float) -> None:
        for entry in filter(None, map(self.queue.entries.get, uids)):
            parked = entry.state in (State.UNSCHEDULABLE, State.GATED)
            if parked and self.gate(entry.pod, builtin=True) is None:
                self.wake(entry, event, now)

    def _hold_at_gate(self, entry: Entry, decision: Decision, now: float) -> list[Effect]:
        if entry.pod.spec.gang and not entry.gated_because:
            self.gangs.member_changed(entry.pod.spec.gang)
        if decision.reason == SCHEDULER_ERROR:
            return self.reject(decision, now)
        self.ingest.nomination(entry.pod, "")
        self.queue.park(entry, State.GATED, now, decision.retry_in)
        self.wakeups.add(entry, decision)
        told, entry.gated_because = entry.gated_because, decision.message
        return [] if told == decision.message else [Report(entry.pod, GATED, decision.message, "")]

    def preempt(
        self,
        entry: Entry,
        node: str,
        victims: tuple[Pod, ...],
        now: float,
        together_with: Container[str] = (),
    ) -> list[Effect]:
        """`together_with` has the UIDs of the nominees that the victims make room for too."""
        pod, effects = entry.pod, list[Effect]()
        # Our own lesser nominees lose the node. Their next attempt writes that to their status.
        for other in list(self.cluster.nominees_on(node)):
            displaced = self.queue.entries.get(other.uid)
            if displaced and other.priority < pod.priority and other.uid not in together_with:
                self.ingest.nomination(other, "")
                self.wake(displaced, "UnschedulablePodUpdate", now)
        # As upstream, a victim that still waits for its permit is turned back and not deleted.
        at_permit = self.reservations.waiting.keys() | self.gang_cycle.starting
        deleted = tuple(each for each in victims if each.uid not in at_permit)
        for victim in (each for each in victims if each.uid in at_permit):
            preempted = Refusal(UNSCHEDULABLE, f"preempted by {pod.full_name} while at permit")
            effects += self._refuse(victim.uid, preempted, now)
        self.preemptions.add(entry, deleted)
        return [*effects, Evict(pod, node, deleted)] if deleted else effects

    def _review_permits(self, now: float, *, idle: bool) -> list[Effect]:
        due = self.reservations.due(now, idle=idle)
        return [effect for each in due for effect in self.permit(each.entry.pod.uid, now)]

    def _refuse(self, uid: str, refusal: Refusal, now: float) -> list[Effect]:
        reservation = self.reservations.by_uid[uid]
        self.observer.refused(reservation.profile, refusal.reason, now - reservation.attempted_at)
        return self.roll_back(uid, refusal, now)

    def retry_later(
        self, entry: Entry, refusal: Refusal, now: float, node: str = ""
    ) -> list[Effect]:
        """Meanwhile room is held for the pod on `node`, if one is given."""
        self.wakeups.discard(entry)
        self.ingest.nomination(entry.pod, "" if entry.pod.terminating else node)
        if entry.pod.terminating:
            self._handlers.discard(entry)
            return []
        self.queue.retry_later(entry, now)
        entry.told = None
        if entry.pod.spec.gang:
            self.gangs.back_off(entry.pod.spec.gang, entry.ready_at)
        return [Report(entry.pod, refusal.reason, refusal.message, node)]

    def victim_changed(self, uid: str, now: float, *, gone: bool) -> None:
        for preemptor in self.preemptions.victim_changed(uid, gone=gone):
            if preemptor.state is State.GATED:
                self.wake(preemptor, "AssignedPodUpdate", now)

    def wake(self, entry: Entry, event: str, now: float) -> None:
        self.wakeups.discard(entry)
        self.queue.wake(entry, event, now)
