"""One scenario in the simulation, with what the lab records of it."""

import time
from collections.abc import Iterable

from msgspec import structs

from scheduler.engine.effects import Bind, Effect, Evict
from scheduler.engine.observer import StrictObserver
from scheduler.framework.config import Config
from scheduler.framework.cycle import Decision
from scheduler.framework.profile import Step
from scheduler.lab.scenario import Scenario, original_key
from scheduler.model import kinds
from scheduler.model.pod import Pod
from scheduler.sim.provisioning import as_new
from scheduler.sim.simulation import Simulation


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
            self.scorers = {*decision.scores.steps, *(self.scorers or ())}


class ScenarioRun(Simulation):
    def __init__(self, config: Config, scenario: Scenario, seed: int) -> None:
        (self.profile,) = config.profiles.values()
        self.scenario, self.recorder = scenario, _Recorder()
        super().__init__(config, scenario.cluster, seed=seed, observer=self.recorder)
        self.placements: dict[str, str] = {}
        """By pod, the node that it was given, in the order of the bindings. A victim has none."""
        self.evicted = 0
        self._ever_bound: set[str] = set()
        for daemon in self.unbound:
            self.submit(daemon)

    def arrive(self, pod: Pod) -> None:
        """Creates a pod now, with no nomination. A copy's own claims are created with it."""
        for use in pod.claims:
            original = self.get(kinds.CLAIM, original_key(use))
            if original and self.get(kinds.CLAIM, use.key) is None:
                claim = structs.replace(original, key=use.key, uid=use.key, controller_uid=pod.uid)
                self.put(kinds.CLAIM, use.key, as_new(claim))
        self.submit(structs.replace(pod, created=None, nominated_node=""))

    def delete(self, pod: Pod) -> None:
        self.put(kinds.POD, pod.uid, None)

    def record(self, effects: Iterable[Effect]) -> list[Pod]:
        """Returns the pods that were bound."""
        bound = []
        for effect in effects:
            if isinstance(effect, Bind):
                bound.append(effect.pod)
                self._ever_bound.add(effect.pod.uid)
                self.placements[effect.pod.full_name] = effect.node
            elif isinstance(effect, Evict):
                self.evicted += len(effect.victims)
                for victim in effect.victims:
                    self.placements.pop(victim.full_name, None)
        self.recorder.raise_failure()
        return bound

    def never_bound(self, pods: Iterable[Pod]) -> int:
        return sum(pod.uid not in self._ever_bound for pod in pods)

    def idle_scorers(self) -> list[str]:
        """The users' scorers that have skipped every pod."""
        active = self.recorder.scorers
        own = self.profile.users_steps("score")
        return [] if active is None else [step.hook.name for step in own if step not in active]
