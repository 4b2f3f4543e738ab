"""The gangs that wait to start, and when each is worth another attempt.

Members wait in the queue like other pods, and whichever has its turn decides for all. They keep
their place in line, so that freed room goes to an older gang before newer pods. A change that may
help wakes one member, if the nodes' free resources could hold the gang at all. After a failed
attempt a gang pauses for a time that grows with the attempt's cost, so that the gangs which cannot
start take a small share of the scheduler's time.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from scheduler.cluster.room import room_for
from scheduler.cluster.state import Cluster
from scheduler.engine.effects import Effect, Report
from scheduler.engine.queue import Entry, Queue, State
from scheduler.engine.wakeups import Wakeups
from scheduler.framework.changes import ANY_CHANGE, Change
from scheduler.framework.cycle import UNSCHEDULABLE, Decision
from scheduler.framework.trial import GangPlan, Outcome, Room
from scheduler.model import kinds
from scheduler.model.gangs import Gang

_PAUSE_PER_DECISION, _LONGEST_PAUSE = 0.002, 10.0
_QUIET_SECONDS = 1.0
"""Members' messages are brought up to date once no other has arrived for this long."""
_LEAST_SECONDS_BETWEEN_HOLDS = 10
_ALWAYS_HEARD = ANY_CHANGE & ~(
    Change.POD_ADDED | Change.POD_TERMINATING | Change.POD_LABELS | Change.NODE_ANNOTATIONS
)
_NEW_MESSAGE = (Change.NODE_ADDED | Change.NODE_REMOVED).value
_QUEUED = (State.ACTIVE, State.BACKOFF)


@dataclass(slots=True, eq=False)
class Members:
    """One gang's pods that are not known to be bound, and its last attempt if that failed."""

    gang: Gang
    entries: dict[str, Entry] = field(default_factory=dict)
    outcome: Outcome | None = None
    reason: str = UNSCHEDULABLE
    message: str = ""
    retry_on: int = 0
    room: Room | None = None
    not_before: float = -math.inf
    backoff_until: float = -math.inf
    """After a member's error. Another member's turn must not cut that backoff short."""
    hold_at: float = math.inf
    held_until: float = -math.inf
    woken: Entry | None = None
    """The member that was last woken on the gang's behalf."""
    screened: bool = False
    """Whether that was only for room, which others may have taken by its turn."""
    at_permit: bool = False
    standing: object = None
    """Whether it lacked members, and its domain, when that was last looked at."""


class GangQueue:
    def __init__(self, cluster: Cluster, queue: Queue, wakeups: Wakeups) -> None:
        self._cluster, self._queue, self._wakeups = cluster, queue, wakeups
        self.by_gang: dict[Gang, Members] = {}
        self._waiting: dict[Gang, Members] = {}
        self._holder: Members | None = None
        """Room is held for one gang at a time, so that two cannot each hold half."""
        self._changed: dict[Gang, None] = {}
        self._heard = self._retry_on = 0
        self._rooms: dict[object, float] = {}
        self.busy = False

    def add(self, gang: Gang, entry: Entry) -> None:
        members = self.by_gang.get(gang) or self.by_gang.setdefault(gang, Members(gang))
        members.entries[entry.pod.uid] = entry
        self.member_changed(gang)

    def remove(self, gang: Gang, uid: str) -> None:
        members = self.by_gang[gang]
        if members.entries.pop(uid) is members.woken:
            members.woken = None
        if members.entries:
            self.member_changed(gang)
        else:
            self.stop_waiting(members)
            del self.by_gang[gang]

    def member_changed(self, gang: Gang) -> None:
        if gang in self.by_gang:
            self._changed[gang], self.busy = None, True

    def groups_changed(self, gangs: Iterable[Gang], now: float) -> None:
        """Their PodGroups, or the means to read those."""
        for members in filter(None, map(self.by_gang.get, gangs)):
            members.not_before, members.screened = -math.inf, False
            if not self._has_usable_group(members.gang):  # no attempt would end its hold
                self.stop_waiting(members)
            self._wake_all(members, now)
            self.member_changed(members.gang)

    def note(self, changes: Change) -> None:
        self._rooms.clear()
        if changes.value & self._retry_on:
            self._heard, self.busy = self._heard | changes.value, True

    def review(self, now: float) -> Entry | None:
        """Wakes gangs. Returns a member that goes ahead of the queue, if there is one.

        That is a member of a gang of which only a part runs, as after a crash in mid-gang.
        """
        heard, self._heard = self._heard, 0
        for members in self._waiting.values() if heard else ():
            if heard & members.retry_on:
                self._suspect(members, now, screen=not heard & _NEW_MESSAGE)
                if self._cluster.gangs.placed(members.gang) and members.woken:
                    self._changed.setdefault(members.gang)
        while self._changed:
            del self._changed[gang := next(iter(self._changed))]
            if gang in self.by_gang and (first := self._look_at(self.by_gang[gang], now)):
                return first
        self.busy = False
        return None

    def postpone(self, gang: Gang, entry: Entry, now: float) -> list[Effect] | None:
        """Puts a member back if its gang is not worth an attempt now. None if it is."""
        members = self.by_gang[gang]
        if members.at_permit:
            self._queue.park_in_place(entry, now)
            return []
        if not self._cluster.gangs.lacking(gang):
            return None
        if now < members.backoff_until:
            self._queue.retry_at(entry, members.backoff_until)
            return []
        if members.outcome is None:
            return None
        completing = members.outcome is Outcome.INCOMPLETE and not entry.told
        if now < members.not_before and not completing:
            self._queue.retry_at(entry, members.not_before)
            return list(self._report(members, entry))
        # The holder's attempt sets the alarm that ends its hold.
        screened = entry is members.woken and members.screened and members is not self._holder
        if screened and not self._may_fit(members):
            self._queue.park_in_place(entry, now)
            return []
        return None

    def back_off(self, gang: Gang, until: float) -> None:
        members = self.by_gang[gang]
        members.backoff_until = max(members.backoff_until, until)

    def next_attempt(self) -> float:
        """When the pause of a gang that has been woken ends."""
        woken = (each.woken for each in self._waiting.values() if each.woken)
        return min((e.ready_at for e in woken if e.state is State.RETRYING), default=math.inf)

    def may_hold(self, members: Members, now: float) -> bool:
        return now >= members.hold_at and self._holder is None

    def wait(self, decision: Decision, plan: GangPlan, now: float) -> list[Effect]:
        """Parks the members after a failed attempt. Their nominations have been set."""
        subject = self._queue.entries[decision.pod.uid]
        assert subject.pod.spec.gang is not None
        members = self.by_gang[subject.pod.spec.gang]
        outdated = members.outcome is not None and members.message != decision.message
        self._keep_time(members, decision, plan, now)
        members.outcome, members.room, members.woken = plan.outcome, plan.room, None
        members.reason, members.message = decision.reason, decision.message
        members.retry_on = (plan.retry_on | _ALWAYS_HEARD).value
        if plan.outcome is Outcome.INCOMPLETE:
            members.retry_on = 0
        self._retry_on |= members.retry_on
        self._waiting[members.gang] = members
        self._wakeups.gangs = self.note
        entries = [subject]
        if plan.outcome is not Outcome.INCOMPLETE or subject.told:
            listed = (members.entries.get(each.uid) for each in plan.members)
            entries += (each for each in listed if each and each.state and each is not subject)
        elif outdated:
            self.member_changed(members.gang)
        waits = (decision.retry_in, members.held_until - now if members is self._holder else None)
        retry_in = min((each for each in waits if each is not None), default=None)
        for entry in entries:
            self._wakeups.discard(entry)
            self._queue.park_in_place(entry, now, retry_in if entry is subject else None)
        return [report for entry in entries for report in self._report(members, entry)]

    def stop_waiting(self, members: Members) -> None:
        members.outcome, members.hold_at, members.held_until = None, math.inf, -math.inf
        self._waiting.pop(members.gang, None)
        if self._holder is members:
            self._holder = None
        if not self._waiting:
            self._wakeups.gangs, self._retry_on = None, 0

    def _has_usable_group(self, gang: Gang) -> bool:
        group = self._cluster.gangs.group(gang)
        if group is None or group.unsupported:
            return False
        return kinds.BY_NAME[gang.kind] not in self._cluster.unavailable

    def _keep_time(self, members: Members, decision: Decision, plan: GangPlan, now: float) -> None:
        settings = decision.profile.gang_planners[0].arguments
        after, hold_for = settings["hold_after_seconds"], settings["hold_for_seconds"]
        tried_to_hold = self.may_hold(members, now)
        if plan.outcome is Outcome.HOLD:
            self._holder, members.held_until = members, now + hold_for
        elif self._holder is members and (plan.outcome is not Outcome.KEEP):
            self._holder, members.held_until, tried_to_hold = None, -math.inf, True
        if plan.outcome is Outcome.INCOMPLETE or not hold_for:
            members.hold_at = math.inf
        elif tried_to_hold:
            members.hold_at = now + max(after, _LEAST_SECONDS_BETWEEN_HOLDS)
        elif members.hold_at == math.inf:
            members.hold_at = now + after
        pause = _PAUSE_PER_DECISION * max(plan.cost, 1) * max(len(self._waiting), 1)
        incomplete = plan.outcome is Outcome.INCOMPLETE
        members.not_before = now + (_QUIET_SECONDS if incomplete else min(pause, _LONGEST_PAUSE))

    def _report(self, members: Members, entry: Entry) -> Iterator[Report]:
        node = self._cluster.nominated_node(entry.pod)
        if entry.told != (members.message, node):
            entry.told = members.message, node
            yield Report(entry.pod, members.reason, members.message, node)

    def _look_at(self, members: Members, now: float) -> Entry | None:
        gangs, gang = self._cluster.gangs, members.gang
        lacking = bool(gangs.lacking(gang))
        standing = lacking, gangs.domain(gang), members.at_permit
        if members.outcome and not lacking:
            self.stop_waiting(members)
            members.standing = None
        if standing != members.standing:
            members.standing = standing
            self._wake_all(members, now)
        elif members.outcome:
            self._suspect(members, now, screen=False)
        if not (lacking and gangs.placed(gang)):
            return None
        return next((each for each in members.entries.values() if each.state in _QUEUED), None)

    def _suspect(self, members: Members, now: float, *, screen: bool) -> None:
        screen = screen and not self.may_hold(members, now)
        woken = members.woken
        if woken and woken.state in (*_QUEUED, State.RETRYING):
            members.screened &= screen
        elif not screen or self._may_fit(members):
            parked = (e for e in members.entries.values() if e.state is State.UNSCHEDULABLE)
            members.woken, members.screened = next(parked, None), screen
            if members.woken:
                self._wake(members.woken, now)

    def _may_fit(self, members: Members) -> bool:
        if members.room is None:
            return True
        needs, count, evicting_below = members.room
        if (needs, evicting_below) not in self._rooms:
            room = room_for(self._cluster, needs, evicting_below).sum()
            self._rooms[needs, evicting_below] = float(room)
        return self._rooms[needs, evicting_below] >= count

    def _wake_all(self, members: Members, now: float) -> None:
        for entry in members.entries.values():
            if entry.state is State.UNSCHEDULABLE:
                self._wake(entry, now)

    def _wake(self, entry: Entry, now: float) -> None:
        self._wakeups.discard(entry)
        self._queue.wake(entry, "PodGroupUpdate", now)
