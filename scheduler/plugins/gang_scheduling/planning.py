"""Decides a whole gang: where it starts, whom it preempts, or why it waits."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from operator import or_

from msgspec import structs

from scheduler.framework.changes import Change
from scheduler.framework.config_schema import Natural
from scheduler.framework.cycle import SCHEDULER_ERROR, UNSCHEDULABLE, Decision
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import hook
from scheduler.framework.post_filtering import PostFilterResult
from scheduler.framework.profile import Profile, Step
from scheduler.framework.reasons import Wait
from scheduler.framework.trial import GangPlan, Outcome, Room, Trial
from scheduler.framework.verdict import unavailable
from scheduler.model import kinds
from scheduler.model.gangs import VOLCANO_TASK, Gang, GangSpec
from scheduler.model.node_rules import HOSTNAME
from scheduler.model.pod import Pod
from scheduler.plugins.gang_scheduling.attempts import Attempt, Attempts
from scheduler.plugins.gang_scheduling.device_room import wants_of
from scheduler.plugins.gang_scheduling.domains import NAME, Domain, domains_to_try, least_room
from scheduler.plugins.gang_scheduling.holding import EndingPods
from scheduler.plugins.gang_scheduling.min_resources import shortage

_RETRY_AFTER_AN_ERROR = 10.0


@hook("gang", NAME)
def plan_gang(
    pod: Pod,
    trial: Trial,
    *,
    hold_after_seconds: Natural = 300,
    hold_for_seconds: Natural = 600,
    promise_seconds: Natural = 120,
) -> Decision | None:
    """None if the gang has its minimum, so that the pod is decided like any other.

    The engine keeps the time for the first two parameters, and tells the trial.
    """
    gang, cluster = pod.spec.gang, trial.cluster
    assert gang is not None
    group, kind = cluster.gangs.group(gang), kinds.BY_NAME[gang.kind]
    if unknown := cluster.unavailable.get(kind):
        return _refusal(pod, trial, f"gang {gang.key} waits for its PodGroup: {unknown.reason}.")
    if group is None:
        missing = f"{gang.named_by} names it, and it does not exist in {kind.api_version}"
        return _refusal(pod, trial, f"gang {gang.key} waits for its PodGroup: {missing}.")
    if group.unsupported:
        return _refusal(
            pod, trial, f"gang {gang.key}: Tessera does not support {group.unsupported}."
        )
    if not cluster.gangs.lacking(gang):
        return None
    return _Planner(pod, trial, gang, group, promise_seconds).decide()


def _refusal(pod: Pod, trial: Trial, message: str) -> Decision:
    nodes = Nodes(trial.cluster, pod)
    return Decision(pod, trial.profile, nodes, reason=UNSCHEDULABLE, message=message)


class _Planner:
    def __init__(self, pod: Pod, trial: Trial, gang: Gang, group: GangSpec, promise: int) -> None:
        self._pod, self._trial, self._cluster = pod, trial, trial.cluster
        self._gang, self._group, self._promise_seconds = gang, group, promise
        self._running = self._cluster.gangs.placed(gang)
        self._needed = self._cluster.gangs.lacking(gang)
        self._least = max(group.min_member, 1)
        self._done = self._least - self._needed
        """The members that run or have succeeded."""
        self._members: Sequence[Pod] = trial.members
        self._blocked_by: set[Step] = set()
        self._waits: list[float] = []
        self._error: Decision | None = None
        self._shortage = ""

    def decide(self) -> Decision:
        gated = {}
        if len(self._members) >= self._needed:
            gated = {each.uid: each for each in self._members if self._trial.is_gated(each)}
            self._members = [each for each in self._members if each.uid not in gated]
        decision = self._decide_ready()
        assert decision.gang is not None
        decision.gang.gated = list(gated.values())
        return decision

    def _decide_ready(self) -> Decision:
        if len(self._members) < self._needed:
            ready = f"{self._done + len(self._members)} of {self._least} are ready to be scheduled"
            return self._incomplete(ready)
        tasks = self._lacking_by_task()
        if absent := tasks - Counter(e.annotations.get(VOLCANO_TASK, "") for e in self._members):
            task, count = absent.most_common(1)[0]
            return self._incomplete(f"the task {task} lacks {count}")
        if not self._cluster.nodes:
            return self._waiting(None, "no nodes available to schedule pods")
        members = [self._with_nomination(each) for each in self._members]
        subject = self._with_nomination(self._pod)
        self._attempts = Attempts(self._trial, self._gang, subject, members, self._needed, tasks)
        return self._decide_complete()

    def _decide_complete(self) -> Decision:
        trial, profile = self._trial, self._trial.profile
        keeping = [
            s for s in profile.post_filters if s.builtin and s.hook.name != "DefaultPreemption"
        ]
        plain = self._search(replace(profile, post_filters=tuple(keeping)), evicting=False)
        if plain and plain.enough:
            return self._starting(plain)
        self._attempts.starting = False
        if error := self._error:
            message = f"gang {self._gang.key}: pod {error.pod.name}: {error.message}"
            plan = GangPlan(Outcome.WAIT, self._members, cost=trial.cost)
            return replace(
                error, pod=self._pod, message=message, gang=plan, retry_in=_RETRY_AFTER_AN_ERROR
            )
        why = self._why_not(plain)
        if awaited := trial.awaited or self._victims_terminating():
            return self._waiting(
                plain, f"{why}. It waits for {_pods(awaited)} to end", Outcome.KEEP
            )
        if len(keeping) < len(profile.post_filters) and self._may_preempt():
            attempt = self._search(profile, evicting=True)
            if attempt and attempt.enough and self._frees_enough(attempt):
                victims = _pods(sum(map(len, attempt.victims.values())))
                why = f"{why}. Preempting {victims} makes room for it"
                return self._waiting(plain, why, Outcome.PREEMPT, attempt)
            why = f"{why}. Preemption would not make enough room"
        held = f"{why}. Room is held for it as pods end"
        if trial.holding:
            return self._waiting(plain, held, Outcome.KEEP)
        if trial.may_hold and (attempt := self._search_for_room_to_hold()):
            return self._waiting(plain, held, Outcome.HOLD, attempt)
        return self._waiting(plain, why)

    def _search(self, profile: Profile, *, evicting: bool) -> Attempt | None:
        """The first attempt that places enough, or else the best. None if none was worth making."""
        room = least_room(self._members, self._needed, profile, evicting=evicting)
        return self._first_enough(self._domains(room, profile), profile, room.evicting_below)

    def _search_for_room_to_hold(self) -> Attempt | None:
        profile = replace(
            self._trial.profile, post_filters=(EndingPods(self._gang, self._cluster).step,)
        )
        room = least_room(self._members, self._needed, profile, evicting=False)
        every_priority = room._replace(evicting_below=2**31)
        attempt = self._first_enough(self._domains(every_priority, profile), profile, 2**31)
        return attempt if attempt and attempt.enough and attempt.victims else None

    def _first_enough(
        self, domains: Iterator[Domain | None], profile: Profile, evicting_below: int | None
    ) -> Attempt | None:
        best = None
        for domain in domains:
            if not self._running and (short := self._short_of(domain, evicting_below)):
                self._shortage = self._shortage or short
                continue
            attempt = self._attempts.best_in(domain, profile)
            self._note_failures(attempt)
            if attempt.enough or any(each.reason == SCHEDULER_ERROR for each in attempt.failures):
                return attempt
            if best is None or len(attempt.placements) > len(best.placements):
                best = attempt
        return best

    def _note_failures(self, attempt: Attempt) -> None:
        """The attempt itself is not kept: each domain's has vectors over every node."""
        for failure in attempt.failures:
            self._blocked_by |= failure.blocked_by
            if failure.retry_in is not None:
                self._waits.append(failure.retry_in)
            if failure.reason == SCHEDULER_ERROR:
                self._error = self._error or failure

    def _short_of(
        self, domain: Domain | None, evicting_below: int | None, victims: Sequence[Pod] = ()
    ) -> str:
        seconds = self._promise_seconds
        return shortage(self._gang, domain, self._cluster, seconds, evicting_below, victims)

    def _frees_enough(self, attempt: Attempt) -> bool:
        """Pods are evicted for members, and not for the rest of `minResources`."""
        victims = [victim for each in attempt.victims.values() for victim in each]
        return bool(
            victims and (self._running or not self._short_of(attempt.domain, None, victims))
        )

    def _domains(self, room: Room, profile: Profile) -> Iterator[Domain | None]:
        cluster, key = self._cluster, self._group.topology_key
        if pinned := cluster.gangs.domain(self._gang):
            yield pinned
            return
        if not key:
            yield None
            # The first of members that must be together may have chosen too small a domain.
            if not (key := self._implied_key()):
                return
        domains = domains_to_try(key, self._members, room, profile, cluster)
        nominated = (cluster.node(self._trial.nominated_node(each)) for each in self._members)
        promised = next((node.label(key) for node in nominated if node), None)
        yield from sorted(domains, key=lambda each: each[1] != promised)
        if not domains and self._group.topology_key:
            yield None  # for the message, since no node has the label

    def _implied_key(self) -> str:
        """Of an affinity, or else the node's if members share a claim that may be a node's own."""
        if key := next((k for e in self._members for k in e.spec.affinity.required_keys), ""):
            return key
        wants = wants_of(self._members, self._cluster)
        return HOSTNAME if any(each.shared for own in wants for each in own) else ""

    def _lacking_by_task(self) -> Counter[str]:
        if not self._group.min_by_task or self._group.succeeded:
            return Counter()
        running = Counter(each.annotations.get(VOLCANO_TASK, "") for each in self._running)
        return Counter(self._group.min_by_task) - running

    def _with_nomination(self, pod: Pod) -> Pod:
        """After a failed bind, room is held for a member on a node that it need not prefer."""
        node = "" if self._running else self._trial.nominated_node(pod)
        return pod if node == pod.nominated_node else structs.replace(pod, nominated_node=node)

    def _may_preempt(self) -> bool:
        preemptors = [each.priority for each in self._members if each.spec.may_preempt]
        offers = bool(self._trial.profile.users_steps("postFilter"))
        return bool(preemptors) and (
            offers or bool(self._cluster.hosting_pods_below(max(preemptors)).any())
        )

    def _victims_terminating(self) -> int:
        """Finds those of an earlier leader's preemption too."""
        nodes = {self._trial.nominated_node(each) for each in self._members}
        pods = (pod for name in nodes for pod in self._cluster.pods_on(name))
        return sum(pod.terminating and pod.preempted for pod in pods)

    def _why_not(self, attempt: Attempt | None) -> str:
        if attempt is None:
            return self._shortage
        fitting = f"{self._done + len(attempt.placements)} of {self._least} members fit"
        if attempt.domain:
            fitting += " in {}={}".format(*attempt.domain)
        if not attempt.failures:
            return fitting
        stopped = attempt.failures[0]
        verdict = stopped.verdict
        why = unavailable(verdict.size, verdict.outright or verdict.counts()) if verdict else ""
        return f"{fitting}. For the next, {(why or stopped.message).removesuffix('.')}"

    def _starting(self, attempt: Attempt) -> Decision:
        own = next(
            e for e in (*attempt.placements, *attempt.failures) if e.pod.uid == self._pod.uid
        )
        return replace(own, gang=GangPlan(Outcome.START, self._members, attempt.placements))

    def _incomplete(self, text: str) -> Decision:
        decision = _refusal(
            self._pod, self._trial, f"gang {self._gang.key} waits for members: {text}."
        )
        decision.gang = GangPlan(Outcome.INCOMPLETE, self._members)
        return decision

    def _waiting(
        self,
        plain: Attempt | None,
        text: str,
        outcome: Outcome = Outcome.WAIT,
        making_room: Attempt | None = None,
    ) -> Decision:
        trial, waits = self._trial, list(self._waits)
        decision = _refusal(self._pod, trial, f"gang {self._gang.key} cannot start: {text}.")
        decision.blocked_by = frozenset(self._blocked_by)
        if isinstance(self._shortage, Wait):
            waits.append(self._shortage.seconds_from(self._cluster.clock()))
        decision.retry_in = min(waits, default=None)
        evicting = any(each.spec.may_preempt for each in self._members)
        plan = decision.gang = GangPlan(
            outcome,
            self._members,
            fitting=len(plain.placements) if plain else 0,
            retry_on=reduce(or_, (s.hook.retry_on for s in decision.blocked_by), Change.NOTHING),
            cost=trial.cost,
        )
        if not trial.profile.users_steps("postFilter"):
            plan.room = least_room(self._members, self._needed, trial.profile, evicting=evicting)
        if plain and plain.failures:
            stopped = plain.failures[0]
            decision.verdict, decision.timings = stopped.verdict, stopped.timings
            decision.post_filter = PostFilterResult(
                nominated_node=None if outcome is Outcome.KEEP else "",
                released=stopped.post_filter.released,
            )
        if making_room:
            plan.placements, plan.victims = making_room.placements, making_room.victims
        if outcome is Outcome.PREEMPT:
            node = next((e.node for e in plan.placements if e.pod.uid == self._pod.uid), "")
            victims = tuple(victim for each in plan.victims.values() for victim in each)
            decision.post_filter = PostFilterResult(nominated_node=node, victims=victims)
        return decision


def _pods(count: int) -> str:
    return f"{count} pod{'s' * (count != 1)}"
