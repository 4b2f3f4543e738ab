"""How pods arrive in a run: filling the cluster, or coming and going in time."""

from collections.abc import Generator, Sequence
from random import Random
from typing import Literal

from msgspec import Struct

from scheduler.framework.cycle import Decision
from scheduler.lab.fill import fill, place_as_given
from scheduler.lab.gauges import Gauges, Observed
from scheduler.lab.replay import PRESENCE, Replay, coming_and_going, traced
from scheduler.lab.resampling import resampled
from scheduler.lab.scenario import Scenario
from scheduler.lab.scenario_run import ScenarioRun
from scheduler.model.pod import Pod


class Protocol(Struct, frozen=True):
    name: Literal["fill", "replay"]
    arrive: int | None
    """A percentage of capacity. None takes the workload as it is."""
    speedup: float
    patience: float

    @property
    def drawn(self) -> float:
        """The percentage of capacity that the workload's pods should add up to."""
        return (self.arrive or 100) / (PRESENCE if self.name == "replay" else 1)

    def describe(self, loads: Sequence[tuple[str, float]] = ()) -> str:
        """`loads` are the values of `arrive` or `speedup` that a grid has in place of ours."""
        own = ("arrive", self.arrive) if self.arrive else ("speedup", self.speedup)
        axis = (loads or [own])[0][0]
        load = ", ".join(f"{value:g}" for _, value in dict.fromkeys(loads or [own]))
        if self.name == "fill":
            return f"Filled to {load}% of capacity" if axis == "arrive" else "Placed as given"
        pace = f"a load of {load}%" if axis == "arrive" else f"{load} times its speed"
        return f"Replayed at {pace}; a pod waits up to {self.patience:g} s"

    def filling(self, scenario: Scenario, seed: int) -> list[Pod]:
        """The pods of a fill, in the order of their arrival."""
        if not self.arrive:
            return list(scenario.pods)
        return scenario.filling(self.arrive, _arrivals(seed))

    def perform(self, run: ScenarioRun, gauges: Gauges) -> Generator[Decision, None, Observed]:
        """Yields each decision that has found a node, for a caller that may choose another."""
        scenario, random = run.scenario, _arrivals(run.seed)
        if self.name == "fill":
            pods = self.filling(scenario, run.seed)
            if self.arrive:
                return fill(run, gauges, pods, self.arrive)
            return place_as_given(run, gauges, pods)
        if self.arrive:
            timed = list(coming_and_going(scenario.filling(self.drawn, random), random))
        else:
            timed = list(zip(scenario.pods, scenario.times or (), strict=True))
            varies = run.seed and scenario.changes is None
            timed = traced(resampled(timed, random) if varies else timed, self.speedup)
        return Replay(run, gauges, timed, self.patience).perform()


def _arrivals(seed: int) -> Random:
    return Random(f"arrivals {seed}")
