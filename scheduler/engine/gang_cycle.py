"""A gang's scheduling cycle: decides its members together, and reserves all of them or none."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from scheduler.engine.effects import Bind, Effect
from scheduler.engine.gang_queue import GangQueue, Members
from scheduler.engine.queue import Entry, State
from scheduler.engine.reservations import Refusal, Reservation
from scheduler.framework import unsupported
from scheduler.framework.cycle import UNSCHEDULABLE, Decision
from scheduler.framework.profile import Profile
from scheduler.framework.trial import GangPlan, Outcome, Trial
from scheduler.model.pod import Pod

if TYPE_CHECKING:
    from scheduler.engine.core import Engine


@dataclass(eq=False)
class _Start:
    """Members that are reserved, of which none is bound until all have their permits."""

    members: Members
    reservations: dict[str, Reservation] = field(default_factory=dict)
    binds: list[Bind] = field(default_factory=list)
    failure: str = ""


class GangCycle:
    def __init__(self, engine: "Engine", waiting: GangQueue) -> None:
        self._engine, self._waiting = engine, waiting
        self.starting: dict[str, _Start] = {}
        """By each member's UID."""
        self.failed: list[_Start] = []

    def decide(self, pod: Pod, profile: Profile, now: float, concluding: bool) -> Decision | None:
        """None if the pod is to be decided alone."""
        engine, cluster, gang = self._engine, self._engine.cluster, pod.spec.gang
        assert gang is not None
        ordinary = not unsupported.is_gang_member(pod, profile, cluster)
        if ordinary or unsupported.refusal(pod, profile, cluster):
            return None
        members, started = self._waiting.by_gang.get(gang) or Members(gang), cluster.meter.now()
        entries = members.entries.values() if cluster.gangs.lacking(gang) else ()
        pending = {
            uid: entry.pod
            for entry in entries
            if entry.state is not State.GATED and (uid := entry.pod.uid) not in cluster.pods
        }
        trial = Trial(
            cluster,
            profile,
            engine.random,
            list((pending | {pod.uid: pod}).values()),
            awaited=sum(uid in cluster.pods for entry in entries for uid in entry.victims),
            holding=now < members.held_until,
            may_hold=self._waiting.may_hold(members, now),
            # A user's reserve hook expects only the pods before its own to be counted.
            concluding=concluding and not profile.users_steps("reserve"),
        )
        decision: Decision | None = profile.gang_planners[0].call(pod, trial)
        if decision is not None:
            decision.seconds = cluster.meter.now() - started
        return decision

    def conclude(self, decision: Decision, plan: GangPlan, now: float) -> list[Effect]:
        if plan.outcome is Outcome.START:
            return self._start(decision, plan, now)
        engine, effects = self._engine, list[Effect]()
        engine.observer.decided(decision)
        nodes = {each.pod.uid: each.node or "" for each in plan.placements}
        for member in plan.members if nodes or engine.cluster.nominated else ():
            if plan.outcome is not Outcome.KEEP:
                engine.ingest.nomination(member, nodes.get(member.uid, ""))
        reports = self._waiting.wait(decision, plan, now)
        for entry in (engine.queue.entries[each.uid] for each in plan.gated):
            if entry.state is State.UNSCHEDULABLE:
                self._send_to_its_gate(entry, now)
        for uid, victims in plan.victims.items() if plan.outcome is Outcome.PREEMPT else ():
            effects += engine.preempt(engine.queue.entries[uid], nodes[uid], victims, now, nodes)
        return [*reports, *effects, *engine.release(decision.post_filter.released)]

    def permitted(self, bind: Bind) -> list[Effect]:
        start = self.starting[bind.pod.uid]
        start.binds.append(bind)
        if start.failure or len(start.binds) < len(start.reservations):
            return []
        self._end(start)
        return list(start.binds)

    def lost(self, pod: Pod, why: str) -> None:
        """A member's reservation has ended before the gang could be bound."""
        start = self.starting.pop(pod.uid)
        if not start.failure:
            start.failure = f"gang {start.members.gang.key}: pod {pod.name}: {why}"
            self.failed.append(start)

    def roll_back_failed(self, now: float) -> list[Effect]:
        engine, effects = self._engine, list[Effect]()
        while self.failed:
            self._end(start := self.failed.pop())
            for uid, reservation in start.reservations.items():
                if engine.reservations.by_uid.get(uid) is reservation:
                    effects += engine.roll_back(uid, Refusal(UNSCHEDULABLE, start.failure), now)
        return effects

    def room_to_keep(self, pod: Pod, node: str) -> str:
        """After a failed bind: the node to hold for a member that its gang needs, or ""."""
        gangs, gang = self._engine.cluster.gangs, pod.spec.gang
        assert gang is not None
        if gangs.placed(gang):
            return node if gangs.lacking(gang) else ""
        self.drop_nominations(pod)
        return ""

    def drop_nominations(self, pod: Pod) -> None:
        members = self._waiting.by_gang.get(pod.spec.gang) if pod.spec.gang else None
        for entry in members.entries.values() if members and self._engine.cluster.nominated else ():
            self._engine.ingest.nomination(entry.pod, "")

    def _send_to_its_gate(self, entry: Entry, now: float) -> None:
        """For a member that has been gated since it was parked. Only there does it hear news."""
        engine = self._engine
        engine.ingest.nomination(entry.pod, "")
        engine.wake(entry, "PodGroupUpdate", now)
        if engine.gate(entry.pod, builtin=True):
            engine.queue.hold(entry, "PodGroupUpdate")

    def _start(self, decision: Decision, plan: GangPlan, now: float) -> list[Effect]:
        engine, subject = self._engine, self._engine.queue.entries[decision.pod.uid]
        assert subject.pod.spec.gang is not None
        start = _Start(self._waiting.by_gang[subject.pod.spec.gang])
        self._waiting.stop_waiting(start.members)
        start.members.at_permit, start.members.standing = True, None
        # The time of the attempts that failed is counted too.
        plan.placements[0].seconds += decision.seconds - sum(e.seconds for e in plan.placements)
        engine.queue.park_in_place(subject, now)
        self.drop_nominations(subject.pod)
        effects = self._reserve(start, plan, now)
        for uid in start.reservations:
            if not start.failure:
                effects += engine.permit(uid, now)
        return effects + self.roll_back_failed(now)

    def _reserve(self, start: _Start, plan: GangPlan, now: float) -> list[Effect]:
        engine, effects = self._engine, list[Effect]()
        for decision in plan.placements:
            entry = engine.set_aside(uid := decision.pod.uid)
            entry.victims, entry.told = (), None
            if not entry.attempts:
                entry.attempts, entry.first_attempt_at = 1, now
            engine.ingest.announce(uid, keep=not start.failure)
            if start.failure:
                effects += engine.retry_later(entry, Refusal(UNSCHEDULABLE, start.failure), now)
                continue
            self.starting[uid] = start
            if (refused := engine.assume(decision, now)) is None:
                start.reservations[uid] = engine.reservations.by_uid[uid]
            effects += refused or ()
        return effects

    def _end(self, start: _Start) -> None:
        for uid in start.reservations:
            if self.starting.get(uid) is start:
                del self.starting[uid]
        start.members.at_permit = False
        self._waiting.member_changed(start.members.gang)
