"""All that is measured of a cluster at one moment."""

from typing import NamedTuple

from scheduler.framework.nodes import Nodes
from scheduler.lab.own_measures import OwnMeasures
from scheduler.lab.probes import Probes
from scheduler.lab.scenario_run import ScenarioRun

Measures = dict[str, float]
Curves = dict[str, list[float]]
"""A value for each percent, from 0: of capacity arrived, or of a replay's time."""


class Observed(NamedTuple):
    """What a protocol saw of the cluster: at the end of a fill, or on average in a replay."""

    measures: Measures
    curves: Curves
    window: tuple[float, float] | None = None
    """The simulated seconds between which a replay's means are taken."""


class Gauges:
    def __init__(self, run: ScenarioRun, own: OwnMeasures) -> None:
        self._run, self.own, self.probes = run, own, Probes(run)

    def read(self) -> Measures:
        """The measures that are cheap enough for every event."""
        run = self._run
        measures = run.ledger.occupancy.measures()
        if self.own.of_nodes:
            measures |= self.own.measure_nodes(Nodes(run.cluster, run.scenario.pods[0]))
        return measures

    def read_all(self) -> Measures:
        return self.read() | self.probes.measures()
