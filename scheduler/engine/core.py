"""The engine: it takes events, and steps each pod from pending, through reserved, to bound.

    next_pod ──► decide ──► assume ──► permit ──► Bind
                   └► reject   └──────────┴► roll back

`step` runs these stages for one pod, or in `gang_cycle.py` for its whole gang. A caller can run
them itself, to choose the node or only to decide.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from random import Random
from typing import Any

from scheduler.cluster.state import Cluster
from scheduler.engine import events
from scheduler.engine.effects import Bind, Effect, Evict, ReleaseClaim, Report
from scheduler.engine.gang_cycle import GangCycle
from scheduler.engine.gang_queue import GangQueue
from scheduler.engine.ingest import Ingest
from scheduler.engine.observer import Observer
from scheduler.engine.order import Order
from scheduler.engine.preemptions import Preemptions
from scheduler.engine.queue import Entry, Queue, State
from scheduler.engine.reservations import Refusal, Reservations
from scheduler.engine.wakeups import Wakeups
from scheduler.framework.config import Config
from scheduler.framework.cycle import GATED, SCHEDULER_ERROR, UNSCHEDULABLE, Decision, decide, gate
from scheduler.framework.feeds import is_unchanged
from scheduler.framework.nodes import Nodes
from scheduler.framework.post_filtering import ClaimRelease
from scheduler.framework.profile import Profile
from scheduler.framework.running import Timings
from scheduler.model import kinds
from scheduler.model.gangs import Gang
from scheduler.model.kinds import Kind, Unavailable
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
        self._every_pod = every_pod
        self.random = Random(seed)
        """Breaks ties."""
        self.cluster = Cluster(self.observer, seed)
        self.cluster.release = config.release
        self.cluster.feeds = dict.fromkeys([*config.feeds, *config.series])
        self._order = Order(next(iter(config.profiles.values())), self.cluster, self.observer)
        self.queue = Queue(config.file, self._order, self.observer)
        self._wakeups = Wakeups(self.cluster, self._order)
        self._ingest = Ingest(self.cluster, self._wakeups)
        self.reservations = Reservations(self.cluster, self._ingest, self.observer)
        self._preemptions = Preemptions()
        self._claim_users = self._ingest.claim_users
        self.gangs = GangQueue(self.cluster, self.queue, self._wakeups)
        self._gang_cycle = GangCycle(self, self.gangs)
        self._turn_at = -math.inf

    def handle(self, event: events.Event) -> list[Effect]:
        self.reservations.note_change()
        match event:
            case events.ObjectChanged() if event.kind is kinds.POD:
                pod = event.record
                self._pod_changed(event.key, None if pod is None or pod.finished else pod, event.at)
            case events.ObjectChanged() if event.kind is kinds.NODE:
                self._ingest.node(event.key, event.record)
            case events.ObjectChanged():
                self._object_changed(event.kind, event.key, event.record, event.at)
            case events.BindFailed(now, uid, message) if uid in self.reservations.by_uid:
                return self.roll_back(uid, Refusal(SCHEDULER_ERROR, message), now, at_bind=True)
            case events.EvictionFailed(now, uid, message):
                entry = self.queue.entries.get(uid)
                if entry is not None and uid not in self.reservations.by_uid:
                    entry.victims = ()
                    self._gang_cycle.drop_nominations(entry.pod)
                    return self.retry_later(entry, Refusal(SCHEDULER_ERROR, message), now)
            case events.ReleaseFailed(_, key):
                self.cluster.devices.releasing.discard(key)
            case events.AvailabilityChanged(now, kind, unavailable):
                self._availability_changed(kind, unavailable, now)
            case events.ProfileChanged(_, profile):
                self._replace_profile(profile)
            case events.ReleaseChanged(_, release):
                self.cluster.release = release
            case events.FeedChanged(now, name, value):
                self._feed_changed(name, value, now)
            case events.PreBindStarted(_, uid):
                self.reservations.roll_backs.pre_bind_started(uid)
            case events.PreBindEnded(_, uid):
                self.reservations.pre_bind_ended(uid)
            case events.LeadershipEnded(now, maybe_bound):
                self._start_over(maybe_bound, now)
        return []

    def step(self, now: float, decide: Decide | None = None) -> list[Effect] | None:
        """Schedules one pod, or does the work that comes before it. None if nothing is due."""
        pod = self.next_pod(now)
        if not isinstance(pod, Pod):
            return pod
        return self.conclude((decide or self.decide)(pod), now)

    def next_pod(self, now: float) -> Pod | list[Effect] | None:
        """The pod whose turn it is, or the effects of other work. None if nothing is due."""
        self._order.outdate()
        if self._gang_cycle.failed:
            return self._gang_cycle.roll_back_failed(now)
        if self.reservations.waiting and (effects := self._review_permits(now, idle=False)):
            return effects
        if self._claim_users.concerned:
            concerned, self._claim_users.concerned = self._claim_users.concerned, {}
            self._wake_unless_gated(concerned, "ResourceClaimUpdate", now)
        if self.gangs.busy and (urgent := self.gangs.review(now)):
            return self._turn_of(urgent, now)
        if self._wakeups.busy:
            for entry, event in self._wakeups.review():
                self._wake(entry, event, now)
            first = self.queue.first(now)
            woken = self._wakeups.ask_next(now, first[0] if first else None)
            for entry, event in woken or ():
                self._wake(entry, event, now)
            if woken == []:
                return []
        if first := self.queue.first(now):
            return self._turn_of(self.queue.entries[first[1]], now)
        return self._review_permits(now, idle=True) or None

    def take(self, uid: str, now: float) -> Pod | list[Effect]:
        """Starts an attempt for a pending pod, in or out of turn, unless it is held back."""
        entry, self._turn_at = self.set_aside(uid), now
        for victim_uid in entry.victims:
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
        self._wakeups.discard(entry)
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

    def decide(self, pod: Pod, profile: Profile | None = None) -> Decision:
        """Where a pod would go. Nothing is reserved."""
        profile = profile or self.profile_for(pod)
        if pod.spec.gang and (decision := self._gang_cycle.decide(pod, profile, self._turn_at)):
            return decision
        return decide(profile, self.cluster, pod, self.random)

    def conclude(self, decision: Decision, now: float) -> list[Effect]:
        """The stages after `decide`, for a pod that has been taken."""
        if decision.gang:
            return self._gang_cycle.conclude(decision, decision.gang, now)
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
                self._gang_cycle.permitted(answer) if uid in self._gang_cycle.starting else [answer]
            )
        return [] if answer is None else self._refuse(uid, answer, now)

    def roll_back(
        self, uid: str, refusal: Refusal, now: float, *, at_bind: bool = False
    ) -> list[Effect]:
        """Releases a reservation. The pod is tried again after its backoff."""
        self._ingest.placed_pod(uid, None)
        reservation, entry = self.reservations.end(uid, roll_back=True), self.queue.entries[uid]
        self.reservations.note_change()
        self._victim_changed(uid, now, gone=True)
        held = ""
        if uid in self._gang_cycle.starting:
            self._gang_cycle.lost(entry.pod, refusal.message)
        elif entry.pod.spec.gang:
            self.gangs.member_changed(entry.pod.spec.gang)
            held = self._gang_cycle.room_to_keep(
                entry.pod, reservation.node.name if at_bind else ""
            )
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
        self._ingest.nomination(entry.pod, node)
        self.queue.park(entry, State.UNSCHEDULABLE, now, decision.retry_in)
        self._wakeups.add(entry, decision)
        victims = decision.post_filter.victims
        evictions = self.preempt(entry, node, victims, now) if victims else []
        entry.told, released = None, self.release(decision.post_filter.released)
        return [Report(pod, decision.reason, decision.message, node), *evictions, *released]

    def nominate(self, pod: Pod, node: str) -> None:
        """Holds room for a pending pod on a node, or on none."""
        self._ingest.nomination(pod, node)

    def release(self, claims: Iterable[ClaimRelease]) -> list[Effect]:
        """No pod is given one of these resource claims until its release shows, or has failed."""
        effects = [ReleaseClaim(*each) for each in claims]
        self.cluster.devices.releasing.update(each.claim.key for each in effects)
        return list(effects)

    def next_due(self) -> float:
        """When `step` has work again if no event comes."""
        if (
            self._wakeups.busy
            or self.gangs.busy
            or self._claim_users.concerned
            or self._gang_cycle.failed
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

    def _object_changed(self, kind: Kind[Any], key: str, record: Any, now: float) -> None:
        changed = self.cluster.objects[kind].get(key) != record
        self._ingest.other(kind, key, record)
        if changed and kind in kinds.POD_GROUPS:
            self.gangs.groups_changed([Gang(key, kind.name)], now)

    def _availability_changed(
        self, kind: Kind[Any], unavailable: Unavailable | None, now: float
    ) -> None:
        if self.cluster.unavailable.pop(kind, None) != unavailable:
            entries = self.queue.entries.items()
            uids = [uid for uid, entry in entries if not entry.pod.spec.plain]
            self.gangs.groups_changed(list(self.gangs.by_gang), now)
            self._claim_users.concerned |= dict.fromkeys(uids)
        if unavailable:
            self.cluster.unavailable[kind] = unavailable

    def _wake_unless_gated(self, uids: Iterable[str], event: str, now: float) -> None:
        for entry in filter(None, map(self.queue.entries.get, uids)):
            parked = entry.state in (State.UNSCHEDULABLE, State.GATED)
            if parked and self.gate(entry.pod, builtin=True) is None:
                self._wake(entry, event, now)

    def _index(self, entry: Entry, old: Pod | None, new: Pod | None) -> None:
        """Lists a pod under its gang and its claims. `old` is its record as it was listed."""
        self._claim_users.pod_changed(old, new)
        was, gang = old and old.spec.gang, new and new.spec.gang
        if was and was != gang:
            self.gangs.remove(was, entry.pod.uid)
        if gang and was != gang:
            self.gangs.add(gang, entry)

    def _update(self, entry: Entry, pod: Pod) -> None:
        old, entry.pod = entry.pod, pod
        if not (old.spec.plain and pod.spec.plain):
            self._index(entry, old, pod)

    def _discard(self, entry: Entry) -> None:
        self._wakeups.discard(entry)
        self.queue.discard(entry.pod.uid)
        if not entry.pod.spec.plain:
            self._index(entry, entry.pod, None)

    def _pod_changed(self, uid: str, pod: Pod | None, now: float) -> None:
        if self.gangs.by_gang:
            self._note_member(self.cluster.pods.get(uid), pod)
        if uid in self._preemptions.preemptors_of:
            self._victim_changed(uid, now, gone=pod is None)
        entry, reservation = self.queue.entries.get(uid), self.reservations.by_uid.get(uid)
        if pod is not None and not pod.node_name:
            if reservation is not None:
                self._update(reservation.entry, pod)
                self.reservations.count(reservation)
                return
            if not pod.terminating:
                self._ingest.placed_pod(uid, None)
                self._pending_pod_changed(entry, pod, now)
                return
            pod = None
        if entry is not None:
            self._discard(entry)
        if nominated := self.cluster.nominated.get(uid):
            self._ingest.nomination(nominated, "")
        self._ingest.placed_pod(uid, pod)
        if reservation is not None:
            as_reserved = pod is not None and pod.node_name == reservation.node.name
            self.reservations.end(uid, roll_back=not as_reserved)
            if uid in self._gang_cycle.starting:
                self._gang_cycle.lost(reservation.pod, "it was deleted or bound meanwhile")
        elif self.reservations.roll_backs.in_doubt:
            self.reservations.roll_backs.resolve_doubt(uid, pod.node_name if pod else None)

    def _note_member(self, old: Pod | None, new: Pod | None) -> None:
        """Tells a gang if the pod starts or ceases to be one of its members on a node."""
        was, now = (
            pod.spec.gang if pod and pod.node_name and not pod.terminating else None
            for pod in (old, new)
        )
        if was != now or (old and new and old.node_name != new.node_name):
            for gang in filter(None, (was, now)):
                self.gangs.member_changed(gang)

    def _pending_pod_changed(self, entry: Entry | None, pod: Pod, now: float) -> None:
        # Our own nomination stands until the watch shows a change: the watch may be behind us.
        ours = self.cluster.nominated_node(pod)
        unchanged = entry is not None and entry.pod.nominated_node == pod.nominated_node
        nominated_node = ours if unchanged else pod.nominated_node
        self._ingest.nomination(pod, nominated_node)
        if not self._every_pod and pod.spec.scheduler_name not in self.config.profiles:
            return
        if entry is None:
            self.queue.add(pod, gated=self.gate(pod, builtin=True) is not None)
            if not pod.spec.plain:
                self._index(self.queue.entries[pod.uid], None, pod)
            return
        alike = entry.pod.schedules_like(pod) and entry.pod.annotations == pod.annotations
        self._update(entry, pod)
        if not alike:
            self.queue.sort_again(entry)
        if not (alike and nominated_node == ours) and self.gate(pod, builtin=True) is None:
            self._wake(entry, "UnschedulablePodUpdate", now)

    def _hold_at_gate(self, entry: Entry, decision: Decision, now: float) -> list[Effect]:
        if decision.reason == SCHEDULER_ERROR:
            return self.reject(decision, now)
        self._ingest.nomination(entry.pod, "")
        self.queue.park(entry, State.GATED, now, decision.retry_in)
        self._wakeups.add(entry, decision)
        told, entry.gated_because = entry.gated_because, decision.message
        return [] if told == decision.message else [Report(entry.pod, GATED, decision.message, "")]

    def preempt(
        self, entry: Entry, node: str, victims: tuple[Pod, ...], now: float
    ) -> list[Effect]:
        pod, effects = entry.pod, list[Effect]()
        # Our own lesser nominees lose the node. Their next attempt writes that to their status.
        for other in list(self.cluster.nominees_on(node)):
            displaced = self.queue.entries.get(other.uid)
            if displaced and other.priority < pod.priority:
                self._ingest.nomination(other, "")
                self._wake(displaced, "UnschedulablePodUpdate", now)
        # As upstream, a victim that still waits for its permit is turned back and not deleted.
        at_permit = self.reservations.waiting.keys() | self._gang_cycle.starting
        deleted = tuple(each for each in victims if each.uid not in at_permit)
        for victim in (each for each in victims if each.uid in at_permit):
            preempted = Refusal(UNSCHEDULABLE, f"preempted by {pod.full_name} while at permit")
            effects += self._refuse(victim.uid, preempted, now)
        self._preemptions.add(entry, deleted)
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
        self._wakeups.discard(entry)
        self._ingest.nomination(entry.pod, "" if entry.pod.terminating else node)
        if entry.pod.terminating:
            self._discard(entry)
            return []
        self.queue.retry_later(entry, now)
        entry.told = None
        return [Report(entry.pod, refusal.reason, refusal.message, node)]

    def _replace_profile(self, profile: Profile) -> None:
        self.config = replace(self.config, profiles={**self.config.profiles, profile.name: profile})
        # A plugin's arguments reach its other hooks too.
        for entry in list(self.queue.entries.values()):
            parked = entry.state is State.UNSCHEDULABLE or entry.gated_because
            if parked and self.profile_for(entry.pod) is profile:
                self._wake(entry, "ForceActivate", entry.ready_at)

    def _feed_changed(self, name: str, value: Any, now: float) -> None:
        """Wakes the pods about which a user's hook may now say something else."""
        old, self.cluster.feeds[name] = self.cluster.feeds[name], value
        if is_unchanged(old, value):
            return
        self.cluster.feed_updates += 1
        for entry in list(self.queue.entries.values()):
            hooks = (*entry.blocked_by, *self.profile_for(entry.pod).post_filters)
            unschedulable = entry.state is State.UNSCHEDULABLE
            if entry.gated_because or (unschedulable and not all(step.builtin for step in hooks)):
                self._wake(entry, "FeedUpdate", now)

    def _start_over(self, maybe_bound: frozenset[str], now: float) -> None:
        reservations, roll_backs = self.reservations, self.reservations.roll_backs
        reservations.pre_binds_cancelled()
        self.cluster.devices.releasing.clear()
        in_doubt, roll_backs.in_doubt = roll_backs.in_doubt, {}
        for uid in maybe_bound & reservations.by_uid.keys():
            in_doubt[uid] = reservations.end(uid, roll_back=False)
        for uid, entry in list(self.queue.entries.items()):
            self._pod_changed(uid, None, now)
            self._pod_changed(uid, entry.pod, now)
        roll_backs.in_doubt = in_doubt

    def _victim_changed(self, uid: str, now: float, *, gone: bool) -> None:
        for preemptor in self._preemptions.victim_changed(uid, gone=gone):
            if preemptor.state is State.GATED:
                self._wake(preemptor, "AssignedPodUpdate", now)

    def _wake(self, entry: Entry, event: str, now: float) -> None:
        self._wakeups.discard(entry)
        self.queue.wake(entry, event, now)
