"""Follows a cluster's changes, and decides each pod on the state just before its binding."""

import time
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import takewhile

from msgspec import structs

from scheduler.analysis.inquiry import one_by_one
from scheduler.engine.observer import Observer
from scheduler.framework.config import Config
from scheduler.framework.cycle import Decision
from scheduler.framework.profile import Profile
from scheduler.model import kinds
from scheduler.model.pod import Pod
from scheduler.shadow.races import Event, raced
from scheduler.shadow.tally import Tally
from scheduler.shadow.verdicts import Outcome, difference, outcome_of
from scheduler.sim.simulation import Simulation

LAG_SECONDS = 1.0
"""How far apart two watches may show the same moment."""
_LONGEST_BIND_SECONDS = 30.0
_MOST_REMEMBERED = 2000


class _Timing(Observer):
    now = staticmethod(time.perf_counter)


class _Mirror(Simulation):
    """It never schedules. Plugins see the real clock."""

    def __init__(self, config: Config) -> None:
        super().__init__(config, observer=_Timing(), every_pod=False, controllers=False)
        self.cluster.clock = time.time
        self._profiles: dict[str, Profile] = {}

    def decide(self, pod: Pod, now: float) -> Decision:
        self.now = now
        self._feeds.catch_up()
        own = self.engine.profile_for(pod)
        if own.name not in self._profiles:
            self._profiles[own.name] = one_by_one(own)
        return self.engine.decide(pod, self._profiles[own.name])


class Judge:
    def __init__(self, config: Config, policy: Config | None, tally: Tally) -> None:
        self._mirror, self._tally = _Mirror(config), tally
        self._policy = _Mirror(policy) if policy else None
        self._mirrors = [each for each in (self._mirror, self._policy) if each]
        for each in self._mirrors:
            tally.assumptions += each.warnings
        self._past: deque[Event] = deque(maxlen=_MOST_REMEMBERED)

    def follow(self, events: Sequence[Event], later: Sequence[Event]) -> None:
        """`later` are those that have been seen since."""
        known = [*events, *later]
        for i, event in enumerate(events):
            if event.arrived is not None:
                self._take_off_its_node(event.key)
                self._judge(event, (known[j] for j in range(i + 1, len(known))))
            self._apply(event)

    def _take_off_its_node(self, uid: str) -> None:
        """It is counted there already if its volume was very slow to come."""
        for each in self._mirrors:
            if uid in each.cluster.pods:
                each.put(kinds.POD, uid, None)

    def _apply(self, event: Event) -> None:
        mirror, (_, kind, key, record, *_) = self._mirror, event
        old = mirror.cluster.pods.get(key) if kind is kinds.POD else mirror.get(kind, key)
        if kind is kinds.POD:
            placed = record if record and record.node_name else None
            matters = not (old and placed and old.schedules_like(placed)) and bool(old or placed)
        else:
            matters = old != record
        if matters and event.time > 0:
            self._past.appendleft(event._replace(record=old))
        for each in self._mirrors:
            each.put(kind, key, record)

    def _judge(self, binding: Event, following: Iterable[Event]) -> None:
        node, now, mirror = binding.record.node_name, binding.time, self._mirror
        pod = structs.replace(binding.record, node_name="")
        decision = mirror.decide(pod, now)
        outcome = outcome_of(decision, node)
        found = None if outcome.agrees else difference(decision, node, outcome)
        self._tally.note_cost(decision)
        if outcome in (Outcome.SCORE, Outcome.INFEASIBLE):
            since = max(binding.arrived or 0, now - _LONGEST_BIND_SECONDS) - LAG_SECONDS
            past = list(takewhile(lambda each: each.time > since, self._past))
            coming = list(takewhile(lambda each: each.time < now + LAG_SECONDS, following))

            def agrees() -> bool:
                return outcome_of(mirror.decide(pod, now), node).agrees

            if raced(mirror, binding, past, coming, agrees):
                outcome, found = Outcome.RACE, None
        self._tally.note_outcome(outcome, found)
        if self._policy and outcome is not Outcome.RACE:
            decision = self._policy.decide(pod, now)
            outcome = outcome_of(decision, node)
            cause = Outcome.SCORE if outcome is Outcome.SAMPLING else outcome
            self._tally.note_policy(None if outcome.agrees else difference(decision, node, cause))
            self._tally.note_failures(decision)
