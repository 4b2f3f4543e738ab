"""What each event does to the cluster, the queue and the reservations."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from scheduler.engine import events
from scheduler.engine.effects import Effect
from scheduler.engine.queue import Entry, State
from scheduler.engine.reservations import Refusal
from scheduler.framework.cycle import SCHEDULER_ERROR
from scheduler.framework.feeds import is_unchanged
from scheduler.framework.profile import Profile
from scheduler.model import kinds
from scheduler.model.gangs import Gang
from scheduler.model.kinds import Kind, Unavailable
from scheduler.model.pod import Pod

if TYPE_CHECKING:
    from scheduler.engine.core import Engine


class Handlers:
    def __init__(self, engine: "Engine", *, every_pod: bool) -> None:
        self._engine, self._every_pod = engine, every_pod
        self._cluster, self._queue, self._ingest = engine.cluster, engine.queue, engine.ingest
        self._reservations, self._gangs = engine.reservations, engine.gangs

    def handle(self, event: events.Event) -> list[Effect]:
        self._reservations.note_change()
        match event:
            case events.ObjectChanged() if event.kind is kinds.POD:
                pod = event.record
                self._pod_changed(event.key, None if pod is None or pod.finished else pod, event.at)
            case events.ObjectChanged() if event.kind is kinds.NODE:
                self._ingest.node(event.key, event.record)
            case events.ObjectChanged():
                self._object_changed(event.kind, event.key, event.record, event.at)
            case events.BindFailed(now, uid, message) if uid in self._reservations.by_uid:
                return self._engine.roll_back(
                    uid, Refusal(SCHEDULER_ERROR, message), now, at_bind=True
                )
            case events.EvictionFailed(now, uid, message):
                entry = self._queue.entries.get(uid)
                if entry is not None and uid not in self._reservations.by_uid:
                    entry.victims = ()
                    self._engine.gang_cycle.drop_nominations(entry.pod)
                    return self._engine.retry_later(entry, Refusal(SCHEDULER_ERROR, message), now)
            case events.ReleaseFailed(now, key):
                self._release_failed(key, now)
            case events.AvailabilityChanged(now, kind, unavailable):
                self._availability_changed(kind, unavailable, now)
            case events.ProfileChanged(_, profile):
                self._replace_profile(profile)
            case events.ReleaseChanged(_, release):
                self._cluster.release = release
            case events.FeedChanged(now, name, value):
                self._feed_changed(name, value, now)
            case events.PreBindStarted(_, uid):
                self._reservations.roll_backs.pre_bind_started(uid)
            case events.PreBindEnded(_, uid):
                self._reservations.pre_bind_ended(uid)
            case events.LeadershipEnded(now, maybe_bound):
                self._start_over(maybe_bound, now)
        return []

    def _object_changed(self, kind: Kind[Any], key: str, record: Any, now: float) -> None:
        changed = self._cluster.objects[kind].get(key) != record
        self._ingest.other(kind, key, record)
        if changed and kind in kinds.POD_GROUPS:
            self._gangs.groups_changed([Gang(key, kind.name)], now)

    def _release_failed(self, key: str, now: float) -> None:
        """The claim's pods are retried after a backoff, since an attempt may release it again."""
        self._cluster.devices.releasing.discard(key)
        claim = self._cluster.objects[kinds.RESOURCE_CLAIM].get(key)
        for uid in self._ingest.claim_users.of(claim) if claim else ():
            if (entry := self._queue.entries.get(uid)) and entry.state is State.UNSCHEDULABLE:
                self._engine.wakeups.discard(entry)
                self._queue.retry_at(entry, max(entry.ready_at, now + 1))

    def _availability_changed(
        self, kind: Kind[Any], unavailable: Unavailable | None, now: float
    ) -> None:
        before = self._cluster.unavailable.pop(kind, None)
        if unavailable:
            self._cluster.unavailable[kind] = unavailable
        if before != unavailable:
            entries = self._queue.entries.items()
            uids = [uid for uid, entry in entries if not entry.pod.spec.plain]
            self._gangs.groups_changed(list(self._gangs.by_gang), now)
            self._ingest.claim_users.concerned |= dict.fromkeys(uids)

    def _pod_changed(self, uid: str, pod: Pod | None, now: float) -> None:
        if self._gangs.by_gang:
            self._note_member(self._cluster.pods.get(uid), pod)
        if uid in self._engine.preemptions.preemptors_of:
            self._engine.victim_changed(uid, now, gone=pod is None)
        entry, reservation = self._queue.entries.get(uid), self._reservations.by_uid.get(uid)
        if pod is not None and not pod.node_name:
            if reservation is not None:
                self._update(reservation.entry, pod)
                self._queue.sort_again(reservation.entry)  # in case it is rolled back
                self._reservations.count(reservation)
                return
            if not pod.terminating:
                self._ingest.placed_pod(uid, None)
                self._pending_pod_changed(entry, pod, now)
                return
            pod = None
        if entry is not None:
            self.discard(entry)
        if nominated := self._cluster.nominated.get(uid):
            self._ingest.nomination(nominated, "")
        if pod is not None and pod.mounts:
            self._ingest.volumes_arrive(pod)
        self._ingest.placed_pod(uid, pod)
        if reservation is not None:
            as_reserved = pod is not None and pod.node_name == reservation.node.name
            self._reservations.end(uid, roll_back=not as_reserved)
            if uid in self._engine.gang_cycle.starting:
                self._engine.gang_cycle.lost(reservation.pod, "it was deleted or bound meanwhile")
        elif self._reservations.roll_backs.in_doubt:
            self._reservations.roll_backs.resolve_doubt(uid, pod.node_name if pod else None)

    def _pending_pod_changed(self, entry: Entry | None, pod: Pod, now: float) -> None:
        # Our own nomination stands until the watch shows a change: the watch may be behind us.
        ours = self._cluster.nominated_node(pod)
        unchanged = entry is not None and entry.pod.nominated_node == pod.nominated_node
        nominated_node = ours if unchanged else pod.nominated_node
        self._ingest.nomination(pod, nominated_node)
        if not self._every_pod and pod.spec.scheduler_name not in self._engine.config.profiles:
            return
        if entry is None:
            self._queue.add(pod, gated=self._engine.gate(pod, builtin=True) is not None)
            if not pod.spec.plain:
                self._index(self._queue.entries[pod.uid], None, pod)
            return
        alike = entry.pod.schedules_like(pod) and entry.pod.annotations == pod.annotations
        self._update(entry, pod)
        if not alike:
            self._queue.sort_again(entry)
        if not (alike and nominated_node == ours) and self._engine.gate(pod, builtin=True) is None:
            self._engine.wake(entry, "UnschedulablePodUpdate", now)

    def _note_member(self, old: Pod | None, new: Pod | None) -> None:
        """Tells a gang if the pod starts or ceases to be one of its members on a node."""
        was, now = (
            pod.spec.gang if pod and pod.node_name and not pod.terminating else None
            for pod in (old, new)
        )
        if was != now or (old and new and old.node_name != new.node_name):
            for gang in filter(None, (was, now)):
                self._gangs.member_changed(gang)

    def _update(self, entry: Entry, pod: Pod) -> None:
        old, entry.pod = entry.pod, pod
        if not (old.spec.plain and pod.spec.plain):
            self._index(entry, old, pod)

    def discard(self, entry: Entry) -> None:
        self._engine.wakeups.discard(entry)
        self._queue.discard(entry.pod.uid)
        if not entry.pod.spec.plain:
            self._index(entry, entry.pod, None)

    def _index(self, entry: Entry, old: Pod | None, new: Pod | None) -> None:
        """Lists a pod under its gang and its claims. `old` is its record as it was listed."""
        self._ingest.claim_users.pod_changed(old, new)
        was, gang = old and old.spec.gang, new and new.spec.gang
        if was and was != gang:
            self._gangs.remove(was, entry.pod.uid)
        if gang and was != gang:
            self._gangs.add(gang, entry)

    def _replace_profile(self, profile: Profile) -> None:
        self._engine.config = replace(
            self._engine.config, profiles={**self._engine.config.profiles, profile.name: profile}
        )
        # A plugin's arguments reach its other hooks too.
        for entry in list(self._queue.entries.values()):
            parked = entry.state is State.UNSCHEDULABLE or entry.gated_because
            if parked and self._engine.profile_for(entry.pod) is profile:
                self._engine.wake(entry, "ForceActivate", entry.ready_at)

    def _feed_changed(self, name: str, value: Any, now: float) -> None:
        """Wakes the pods about which a user's hook may now say something else."""
        old, self._cluster.feeds[name] = self._cluster.feeds[name], value
        if is_unchanged(old, value):
            return
        self._cluster.feed_updates += 1
        for entry in list(self._queue.entries.values()):
            hooks = (*entry.blocked_by, *self._engine.profile_for(entry.pod).post_filters)
            unschedulable = entry.state is State.UNSCHEDULABLE
            if entry.gated_because or (unschedulable and not all(step.builtin for step in hooks)):
                self._engine.wake(entry, "FeedUpdate", now)

    def _start_over(self, maybe_bound: frozenset[str], now: float) -> None:
        reservations, roll_backs = self._reservations, self._reservations.roll_backs
        reservations.pre_binds_cancelled()
        self._cluster.devices.releasing.clear()
        in_doubt, roll_backs.in_doubt = roll_backs.in_doubt, {}
        for uid in maybe_bound & reservations.by_uid.keys():
            in_doubt[uid] = reservations.end(uid, roll_back=False)
        for uid, entry in list(self._queue.entries.items()):
            self._pod_changed(uid, None, now)
            self._pod_changed(uid, entry.pod, now)
        roll_backs.in_doubt = in_doubt
