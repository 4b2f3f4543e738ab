"""The simulation with a control plane that does nothing, so that a test plays that part."""

import msgspec

from scheduler.engine.effects import Bind
from scheduler.loader.configuration import load_config
from scheduler.loader.entries import read_as
from scheduler.model import kinds
from scheduler.sim.simulation import Simulation


def record_of(item):
    kind, metadata = kinds.BY_NAME[read_as(item["kind"], item.get("apiVersion"))], item["metadata"]
    with_uid = item | {"metadata": {"uid": metadata["name"]} | metadata}
    return kind, kind.read(msgspec.convert(with_uid, kind.wire_type))


class Unanswered(Simulation):
    def carry_out(self, effects):
        return iter(effects)


class Driver:
    """With `answered`, binds and evictions are carried out as in any simulation."""

    def __init__(self, *items, config=None, plugins=(), observer=None, answered=False, start=2e9):
        self.simulation = (Simulation if answered else Unanswered)(
            load_config(config, plugins),
            observer=observer,
            every_pod=False,
            start=start,
            controllers=answered,
        )
        self.engine = self.simulation.engine
        self.put(*items)

    @property
    def now(self):
        return self.simulation.now

    def put(self, *items):
        for kind, record in map(record_of, items):
            self.simulation.put(kind, record.key, record)

    def delete(self, item):
        kind, record = record_of(item)
        self.simulation.put(kind, record.key, None)

    def run(self, seconds=0.1):
        """Lets time pass, and returns the effects of every attempt that is then due."""
        self.simulation.now += seconds
        return list(self.simulation.run())

    def binds(self, seconds=0.1):
        return {each.pod.name: each.node for each in self.run(seconds) if isinstance(each, Bind)}

    def decide(self, pod):
        return self.engine.decide(record_of(pod)[1])
