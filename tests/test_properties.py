"""Random events in any order, against the naive reference and rebuilt indexes."""

from copy import deepcopy

import pytest

from scheduler.analysis.explain import explanation_of
from scheduler.cluster import group_counts, node_table
from scheduler.engine import wakeups
from scheduler.engine.effects import Evict, Report
from scheduler.engine.events import BindFailed
from scheduler.engine.queue import State
from tests.support.driver import Driver
from tests.support.generate import NAMESPACES, NODE_NAMES, POD_LABELS, Generator
from tests.support.generate_storage import mount_volumes, storage_objects
from tests.support.indexes import check
from tests.support.objects import preempted
from tests.support.reference import Reference

NODES = NODE_NAMES[:7]


class World:
    """The objects as the API server would hold them, changed at random."""

    def __init__(self, seed, *, storage=False):
        self.g, self.driver, self.objects = Generator(seed), Driver(), {}
        self.storage = storage
        self.count = 0

    def put(self, item):
        self.objects[item["kind"], item["metadata"]["name"]] = item
        self.driver.put(item)

    def delete(self, item):
        del self.objects[item["kind"], item["metadata"]["name"]]
        self.driver.delete(item)

    def new_pod(self, node, rules):
        self.count += 1
        pod = self.g.pod(f"p{self.count}", node, rules=rules)
        if self.storage and self.g.chance(0.3):
            mount_volumes(self.g, pod)
        return pod

    def change(self):
        g, roll = self.g, self.g.random()
        pods = [each for each in self.objects.values() if each["kind"] == "Pod"]
        if self.storage and g.chance(0.4):
            for item in g.sample(list(storage_objects(g, NODES)), 4):
                self.put(item)
        elif roll < 0.25:
            self.put(g.node(g.choice(NODES)))
        elif roll < 0.33:
            self.put(g.namespace(g.choice(NAMESPACES)))
        elif roll < 0.65 or not pods:
            self.put(self.new_pod(g.choice(NODES), 0.25))
        elif roll < 0.8:
            self.delete(g.choice(list(self.objects.values())))
        else:
            self.put(self.updated(deepcopy(g.choice(pods))))

    def updated(self, pod):
        match self.g.choice(["relabel", "relabel", "replace", "resize", "terminate", "finish"]):
            case "relabel":
                pod["metadata"]["labels"] = self.g.labels(POD_LABELS, 0.8)
            case "replace":
                pod["spec"]["nodeName"] = self.g.choice(NODES)
            case "resize":
                pod["spec"]["containers"][0]["resources"] = {"requests": {"cpu": "10m"}}
            case "terminate":
                pod["metadata"]["deletionTimestamp"] = "2020-01-01T00:00:00Z"
            case "finish":
                pod["status"] = {"phase": "Succeeded"}
        return pod


@pytest.mark.parametrize("seed", range(40))
def test_decisions_equal_the_references_after_any_events(seed, monkeypatch):
    if seed % 4 == 0:
        monkeypatch.setattr(group_counts, "MAX_GROUPS", 3)
        monkeypatch.setattr(node_table, "MAX_LABEL_COLUMNS", 2)
    world = World(seed)
    # The same few pods ask again and again, so that their counts are kept rather than built.
    askers = [world.new_pod(None, rules) for rules in (0.1, 0.3, 0.5, 0.5)]
    for step in range(120):
        world.change()
        pod = askers[step % len(askers)]
        ours = explanation_of(world.driver.decide(pod))
        assert (ours.feasible, ours.scores) == Reference(world.objects.values(), pod).decide()
        if step % 5 == 0:
            check(world.driver.engine.cluster)


class BusyWorld(World):
    """Pods arrive, often as twins. Binds and evictions show late, and victims take time to end."""

    def __init__(self, seed):
        super().__init__(seed, storage=seed % 2 == 1)
        self.priorities, self.rules = [0, 0, 1, 2][: 1 + seed % 5], [0.05, 0.3, 0.15][seed % 3]
        self.arrived, self.unseen, self.ending = [], [], []

    def arrive(self):
        g = self.g
        if self.arrived and g.chance(0.5):
            pod, self.count = deepcopy(g.choice(self.arrived[-3:])), self.count + 1
            pod["metadata"]["name"] = f"p{self.count}"
            if g.chance(0.5):  # alike to most filters, but no replica
                labels = pod["metadata"].get("labels") or {}
                pod["metadata"]["labels"] = labels | {"ordinal": str(self.count)}
        else:
            pod = self.new_pod(None, self.rules)
            pod["spec"]["priority"] = g.choice(self.priorities)
        self.arrived.append(pod)
        self.put(pod)

    def pass_time(self):
        g, unseen, self.unseen = self.g, self.unseen, []
        for effect in unseen:
            self.show(effect)
        for name in [each for each in self.ending if g.chance(0.2)]:
            self.ending.remove(name)
            if victim := self.objects.get(("Pod", name)):
                self.delete(victim)
        seconds = g.choice([0, 0, 0.1, 0.1, 0.6, 3, 11])
        while effects := self.driver.run(seconds):
            seconds = 0
            for effect in effects:
                (self.unseen.append if g.chance(0.3) else self.show)(effect)

    def show(self, effect):
        engine, now = self.driver.engine, self.driver.now
        if isinstance(effect, Evict):
            for victim in effect.victims:
                if pod := self.objects.get(("Pod", victim.name)):
                    self.put(preempted(deepcopy(pod)))
                    self.ending.append(victim.name)
        elif pod := deepcopy(self.objects.get(("Pod", effect.pod.name))):
            if isinstance(effect, Report):
                pod["status"] = pod.get("status", {}) | {"nominatedNodeName": effect.nominated_node}
            elif self.g.chance(0.2):
                engine.handle(BindFailed(now, effect.pod.uid, "refused"))
            else:
                pod["spec"]["nodeName"] = effect.node
            self.put(pod)


@pytest.mark.parametrize("seed", range(60))
def test_no_pod_that_fits_is_left_asleep_and_nothing_leaks(seed, monkeypatch):
    if seed % 7 == 0:
        monkeypatch.setattr(wakeups, "_MAX_OPENED_NODES", 1)
        monkeypatch.setattr(wakeups, "_MAX_POD_CHANGES", 2)
    world = BusyWorld(seed)
    engine, profile = world.driver.engine, world.driver.engine.config.profiles["tessera"]
    for step in range(80):
        world.change()
        while world.g.chance(0.35):
            world.arrive()
        world.pass_time()
        for entry in engine.queue.entries.values():
            if entry.state is State.UNSCHEDULABLE:
                decision = engine.decide(engine.cluster.with_nomination(entry.pod), profile)
                assert decision.node is None, entry.pod.name
            elif entry.state is State.GATED:
                assert any(isinstance(each, Evict) for each in world.unseen), entry.pod.name
        if step % 4 == 0:
            check(engine.cluster)

    for item in list(world.objects.values()):
        world.delete(item)
    check(engine.cluster)
    cluster = engine.cluster
    assert not (engine.queue.entries or cluster.pods or cluster.nominated or cluster.assume_cache)
    assert not (
        cluster.requested.resources() or cluster.pod_table.holders or cluster.carried.tallies
    )
    assert set(engine.queue.sizes().values()) == {0}


def test_check_notices_a_drifted_count():
    world = World(0)
    for _ in range(40):
        world.change()
    world.driver.engine.cluster.requested.add({"cpu": 1}, 0, 1)
    with pytest.raises(AssertionError, match="requested"):
        check(world.driver.engine.cluster)
