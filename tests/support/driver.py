"""Drives an engine as a watch would, with a clock that the test owns."""

import msgspec

from scheduler.engine.core import Engine
from scheduler.engine.effects import Bind
from scheduler.loader.configuration import load_config
from scheduler.model import kinds


def record_of(item):
    kind, metadata = kinds.BY_NAME[item["kind"]], item["metadata"]
    with_uid = item | {"metadata": {"uid": metadata["name"]} | metadata}
    return kind, kind.read(msgspec.convert(with_uid, kind.wire_type))


class Driver:
    def __init__(self, *items, config=None, plugins=(), observer=None):
        self.engine = Engine(load_config(config, plugins), 0, observer)
        self.now = 0.0
        self.put(*items)

    def put(self, *items):
        for kind, record in map(record_of, items):
            self.engine.apply(kind, record.key, record, self.now)

    def delete(self, item):
        kind, record = record_of(item)
        self.engine.apply(kind, record.key, None, self.now)

    def run(self, seconds=0.1):
        """Lets time pass, and returns the effects of every attempt that is then due."""
        self.now += seconds
        effects = []
        while (more := self.engine.step(self.now)) is not None:
            effects += more
        return effects

    def binds(self, seconds=0.1):
        return {each.pod.name: each.node for each in self.run(seconds) if isinstance(each, Bind)}

    def decide(self, pod):
        return self.engine.decide(self.engine.config.profiles["tessera"], record_of(pod)[1])
