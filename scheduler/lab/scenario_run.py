"""One scenario in the simulation, with what the lab records of it."""

import time
from collections.abc import Iterable, Iterator

from msgspec import structs

from scheduler.engine.effects import Bind, Effect, Evict, Report
from scheduler.engine.observer import StrictObserver
from scheduler.framework.config import Config
from scheduler.framework.cycle import Decision
from scheduler.framework.profile import Step
from scheduler.lab.ledger import Ledger
from scheduler.lab.records import Origin, ScoreRecord, best_candidates
from scheduler.lab.scenario import Scenario, original_key
from scheduler.loader.recording import Change
from scheduler.model import kinds
from scheduler.model.pod import Pod
from scheduler.sim.controllers.replacement import is_replaced
from scheduler.sim.provisioning import as_new
from scheduler.sim.simulation import Simulation

Choices = Iterator[Decision]
"""Each decision that has found a node, before it takes effect. The caller may choose another."""


class _Recorder(StrictObserver):
    now = staticmethod(time.perf_counter)

    def __init__(self, ledger: Ledger, candidates: int) -> None:
        super().__init__()
        self._ledger, self._candidates = ledger, candidates
        self.seconds: list[float] = []
        self.scores: list[ScoreRecord] = []
        self.scorers: set[Step] | None = None
        """Those that have given a score. None until there has been a choice of nodes."""

    def decided(self, decision: Decision) -> None:
        super().decided(decision)
        if self._candidates:
            number, now = len(self.seconds), decision.nodes.now
            self.scores += best_candidates(decision, self._candidates, number, now)
        self._ledger.pending[decision.pod.uid].attempts += 1
        self.seconds.append(decision.seconds)
        if decision.scores:
            self.scorers = {*decision.scores.steps, *(self.scorers or ())}


class ScenarioRun(Simulation):
    def __init__(self, config: Config, scenario: Scenario, seed: int, candidates: int = 0) -> None:
        """The scores of this many `candidates` of each decision are recorded."""
        (self.profile,) = config.profiles.values()
        self.scenario, self.seed, self.ledger = scenario, seed, Ledger(scenario)
        self.recorder = _Recorder(self.ledger, candidates)
        super().__init__(
            config,
            scenario.cluster,
            seed=seed,
            observer=self.recorder,
            controllers=scenario.changes is None,
            objects=scenario.objects,
        )
        self._releases_claims = True  # a recording has only the recorded scheduler's devices
        self.placements: dict[str, str] = {}
        """By pod, the node that it was given, in the order of the bindings. A victim has none."""
        self.changed: list[Pod] = []
        """The pods that were created or bound since a protocol last cleared this."""
        for pod in self.cluster.pods.values():
            if pod.node_name in self.cluster.nodes.row_of:
                self.ledger.arrive(pod, "start", 0.0)
                self.ledger.start(pod, pod.node_name, 0.0)
        for daemon in self.unbound:
            self.submit(daemon, "start")

    def arrive(self, pod: Pod, origin: Origin = "arrival") -> None:
        """Creates a pod now, with no nomination. A copy's claims and PodGroup come with it."""
        for use in pod.claims:
            original = self.get(kinds.CLAIM, original_key(use))
            if original and self.get(kinds.CLAIM, use.key) is None:
                claim = structs.replace(original, key=use.key, uid=use.key, controller_uid=pod.uid)
                self.put(kinds.CLAIM, use.key, as_new(claim))
        if (gang := pod.spec.gang) and not self.cluster.gangs.group(gang):
            group = self.cluster.gangs.group(gang._replace(key=original_key(gang)))
            if group:
                self.put(kinds.BY_NAME[gang.kind], gang.key, structs.replace(group, key=gang.key))
        self.submit(structs.replace(pod, created=None, nominated_node=""), origin)

    def submit(self, pod: Pod, origin: Origin = "replacement") -> None:
        """The simulation itself submits only the replacements of victims."""
        record, gang = self.ledger.arrive(pod, origin, self.now), pod.spec.gang
        if origin == "arrival" and gang and self.cluster.gangs.group(gang):
            self.ledger.gangs[gang].append(record)
        self.changed.append(pod)
        super().submit(pod)
        if refusal := self.why_not_created(pod):
            record.reason = f"not created: {refusal}"

    def delete(self, uid: str) -> None:
        self.ledger.end(uid, self.now)
        self.put(kinds.POD, uid, None)

    def follow(self, change: Change) -> None:
        """What a recording says. The pods on a node that goes wait for another."""
        _, kind, key, record = change
        if kind is kinds.POD:
            self.delete(key)
            return
        stranded = list(self.cluster.pods_on(key)) if kind is kinds.NODE and not record else []
        for pod in stranded:
            self.ledger.end(pod.uid, self.now, evicted=True)
            self.put(kinds.POD, pod.uid, None)
        self.put(kind, key, record)
        if kind is kinds.NODE:
            self.ledger.occupancy.put_node(key, record)
        for pod in filter(is_replaced, stranded):
            self.submit(self.successors.of(pod).pod)

    def schedule(self) -> Choices:
        """Makes the attempts that are due now."""
        return self._recording(self.stages())

    def schedule_until_settled(self, *, permits: bool = True) -> Choices:
        return self._recording(self.settling(self.stages, permits=permits))

    def idle_scorers(self) -> list[str]:
        """The users' scorers that have skipped every pod."""
        active = self.recorder.scorers
        own = self.profile.users_steps("score")
        return [] if active is None else [step.hook.name for step in own if step not in active]

    def _returns(self, victim: Pod) -> bool:
        """A recorded pod is wanted until its recorded end: the cluster's victims may differ."""
        return super()._returns(victim) if self._controllers else is_replaced(victim)

    def _recording(self, stages: Iterable[Effect | Decision]) -> Choices:
        for each in stages:
            match each:
                case Decision():
                    yield each
                case Bind(pod, node):
                    self.ledger.start(pod, node, self.now)
                    self.placements[pod.full_name] = node
                    self.changed.append(pod)
                case Report(pod, _, message):
                    self.ledger.pending[pod.uid].reason = message
                case Evict(_, _, victims):
                    for victim in victims:
                        self.ledger.end(victim.uid, self.now, evicted=True)
                        self.placements.pop(victim.full_name, None)
        self.recorder.raise_failure()
