"""The engine in simulated time, with every bind and eviction taking effect at once."""

import time
from dataclasses import replace

from scheduler.engine.core import Engine
from scheduler.engine.effects import Bind, Evict
from scheduler.engine.observer import StrictObserver
from scheduler.framework.config import Config
from scheduler.framework.cycle import Decision
from scheduler.framework.profile import Step
from scheduler.lab.scenario import Scenario
from scheduler.model import kinds
from scheduler.model.pod import Pod

# Shorter than the retry after an error, which would otherwise never let a run settle.
_INSTANT_SECONDS = 0.5


class _Recorder(StrictObserver):
    now = staticmethod(time.perf_counter)

    def __init__(self) -> None:
        super().__init__()
        self.seconds: list[float] = []
        self.scorers: set[Step] | None = None
        """Those that have given a score. None until there has been a choice of nodes."""

    def decided(self, decision: Decision) -> None:
        super().decided(decision)
        self.seconds.append(decision.seconds)
        if decision.scores:
            self.scorers = {*decision.scores.by_step, *(self.scorers or ())}


class Simulation:
    """Pods stay reserved and are never confirmed, which keeps the volumes promised to them."""

    def __init__(self, config: Config, scenario: Scenario, seed: int) -> None:
        (self.profile,) = config.profiles.values()
        self.scenario = scenario
        given = [record for kind, record in scenario.cluster if kind is kinds.POD]
        names = {pod.spec.scheduler_name for pod in (*given, *scenario.pods)}
        self.recorder = _Recorder()
        self._engine = Engine(
            replace(config, profiles=dict.fromkeys(names, self.profile)), seed, self.recorder
        )
        self.cluster = self._engine.cluster
        self.placements: dict[str, str] = {}
        """By pod, the node that it was given, in the order of the decisions."""
        self.evicted = 0
        self._clock = 0.0
        for kind, record in scenario.cluster:
            self._engine.apply(kind, record.key, record, 0)

    def arrive(self, pod: Pod) -> None:
        self._engine.apply(kinds.POD, pod.uid, pod, self._clock)

    def leave(self, pod: Pod) -> None:
        self._engine.apply(kinds.POD, pod.uid, None, self._clock)

    def is_running(self, pod: Pod) -> bool:
        return pod.uid in self.cluster.pods

    def idle_scorers(self) -> list[str]:
        """The users' scorers that have skipped every pod."""
        active = self.recorder.scorers
        own = (step for step in self.profile.scorers if not step.builtin)
        return [] if active is None else [step.hook.name for step in own if step not in active]

    def settle(self, now: float = 0) -> list[Pod]:
        """Decides until nothing more is due, and returns the pods that were placed."""
        placed = []
        self._clock = max(self._clock, now)
        while (due := self._engine.next_due()) < self._clock + _INSTANT_SECONDS:
            self._clock = max(self._clock, due)
            for effect in self._engine.step(self._clock) or ():
                if isinstance(effect, Bind):
                    placed.append(effect.pod)
                    self.placements[effect.pod.full_name] = effect.node
                elif isinstance(effect, Evict):
                    self.evicted += len(effect.victims)
                    for victim in effect.victims:
                        self.leave(victim)
        self.recorder.raise_failure()
        return placed
