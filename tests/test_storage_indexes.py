"""The indexes over storage: they stay right, and their cost does not grow with the cluster."""

import json
import tracemalloc
from uuid import uuid4

import msgspec
import pytest
from msgspec import structs

from scheduler.cluster import storage_table
from scheduler.cluster.assume_cache import Assumed
from scheduler.engine.events import ObjectChanged
from scheduler.framework.nodes import Nodes
from scheduler.framework.victims import WithoutLowerPriorities
from scheduler.model import kinds
from scheduler.model.release import Release
from scheduler.plugins.node_volume_limits import full_nodes
from scheduler.plugins.volume_binding.matching import match_volumes
from tests.support.driver import Driver, record_of
from tests.support.generate import HOST, NODE_NAMES, ZONE, Generator
from tests.support.generate_storage import DRIVER, Storage
from tests.support.indexes import check
from tests.support.objects import claim, local_volume, mounting, node, pod, waiting_class
from tests.support.storage import attachment, bound, capacity, csi_driver, csi_node, volume
from tests.support.work import lines_run


def naive_choices(claims, cluster, host):
    """kube-scheduler's loop, for claims that have no volume set aside."""
    chosen = []
    for each in sorted(claims, key=lambda each: each.size):
        suitable = [
            volume
            for volume in map(cluster.supply.as_assumed, cluster.objects[kinds.VOLUME].values())
            if volume.available and not volume.claim and volume not in chosen
            if (volume.storage_class, volume.modes.flavour) == (each.storage_class, each.flavour)
            if volume.size >= each.size and volume.modes.access >= each.access_modes
            if each.request.selector.matches(volume.labels)
            if any(term.matches(host.labels) for term in volume.nodes.terms)
        ]
        chosen.append(min(suitable, key=lambda volume: volume.size, default=None))
    return chosen


@pytest.mark.parametrize("seed", range(6))
def test_each_node_chooses_the_smallest_volumes_after_any_events(seed, monkeypatch):
    monkeypatch.setattr(storage_table, "MAX_REMEMBERED", 2 + seed)
    monkeypatch.setattr(storage_table, "_SPARE_SLOTS", 0)
    g, driver, names = Generator(seed), Driver(), NODE_NAMES[:6]
    cluster, storage = driver.engine.cluster, Storage(g, names, scored=True)
    items = [item for _ in range(8) for item in storage.objects()]
    claims = [claim(f"c{i}", g.choice(["manual", "manual", "csi"]), f"{i}Gi") for i in range(1, 5)]
    claims[0]["spec"]["selector"] = g.selector({"fast": ["yes", "no"]})
    claims = [record_of(each)[1] for each in claims]
    askers = [g.subset(claims) for _ in range(4)]
    rival, met = record_of(claim("rival", "manual"))[1], 0
    for step in range(150):
        item = g.node(g.choice(names))
        item["metadata"]["labels"] |= storage.node_labels()
        for each in [item] if g.chance(0.3) else g.sample(items, 3):
            (driver.put if g.chance(0.75) else driver.delete)(each)
        if g.chance(0.2) and not cluster.assume_cache.forget("rival"):
            for stored in g.sample([*cluster.objects[kinds.VOLUME].values(), None], 1):
                assumed = Assumed(kinds.CLAIM, structs.replace(rival, selected_node=names[0]))
                if stored:
                    taken = structs.replace(stored, claim=rival.key, claim_uid=rival.uid)
                    assumed = Assumed(kinds.VOLUME, taken)
                cluster.assume_cache.assume("rival", [assumed])
        asking = g.choice(askers)
        matches = match_volumes(asking, cluster)
        for row, host in enumerate(cluster.nodes.records):
            chosen = [match.volumes[match.chosen[row]] for match in matches]
            assert chosen == naive_choices(asking, cluster, host)
            met += any(chosen)
        if step % 10 == 0:
            check(cluster)
    assert met > 50


def test_check_notices_a_drifted_choice():
    driver = Driver(node("a"), waiting_class("local"), local_volume("v", "local", "a"))
    driver.put(claim("data", "local"))
    assert driver.decide(pod("p", volumes=mounting("data"))).node == "a"
    [(_, [chosen])] = driver.engine.cluster.supply.free["local"].remembered.values()
    chosen[0] = storage_table.NONE
    with pytest.raises(AssertionError, match="free volumes"):
        check(driver.engine.cluster)


class Workload:
    """A StatefulSet whose pods are placed one by one, with what the controllers do in between."""

    def __init__(self, size):
        self.hosts = [f"n{i}" for i in range(size)]
        self.driver = Driver(*(node(host, {ZONE: "a"}) for host in self.hosts))
        self.driver.engine.cluster.release = Release(1, 37)
        self.set_up()

    def place(self, name, *claims):
        self.driver.put(pod(name, volumes=mounting(*claims)))
        [bind] = self.driver.run()
        return bind


class LocalVolumes(Workload):
    claims_a_pod = 1

    def set_up(self):
        self.volumes = {}
        self.driver.put(waiting_class("local"))
        for host in self.hosts:
            self.offer(host)

    def offer(self, host):
        for _ in range(6):
            i = len(self.volumes)
            made = self.volumes[f"v{i}"] = local_volume(f"v{i}", "local", host, f"{2000 + i}Mi")
            made["metadata"]["labels"] = {"fast": "yes", "disk": f"d{i}"}
            self.driver.put(made)

    def claim(self, name, turn):
        return claim(name, "local")

    def step(self, turn):
        names = [f"data-{turn}-{i}" for i in range(self.claims_a_pod)]
        self.driver.put(*(self.claim(name, turn) for name in names))
        bind = self.place(f"p{turn}", *names)
        for _, chosen in bind.hooks.assumed["VolumeBinding"]:
            self.driver.put(*bound(self.volumes[chosen.key], self.claim(chosen.claim_uid, turn)))
        self.driver.put(pod(f"p{turn}", nodeName=bind.node, volumes=mounting(*names)))


class TwoClaimsWithSelectors(LocalVolumes):
    claims_a_pod = 2

    def claim(self, name, turn):
        made = claim(name, "local")
        made["spec"]["selector"] = {"matchLabels": {"fast": "yes"}}
        return made


class ClaimsThatAllDiffer(LocalVolumes):
    def claim(self, name, turn):
        made = claim(name, "local", f"{1000 + turn}Mi")
        made["spec"]["selector"] = {"matchLabels": {"disk": f"d{turn}"}}
        return made


class NodesThatKeepComing(LocalVolumes):
    def step(self, turn):
        self.driver.put(node(f"new-{turn}", {ZONE: "a"}))
        self.offer(f"new-{turn}")
        super().step(turn)


class CapacityOnEachNode(Workload):
    def set_up(self):
        self.driver.put(waiting_class("lvm", DRIVER), csi_driver(storageCapacity=True))
        self.driver.put(*(capacity(h, "lvm", f"{100 + i}Gi") for i, h in enumerate(self.hosts)))

    def step(self, turn):
        self.driver.put(claim(f"data-{turn}", "lvm"))
        self.driver.put(capacity(self.place(f"p{turn}", f"data-{turn}").node, "lvm", "50Gi"))


class BoundLocalVolumes(Workload):
    def set_up(self):
        for host in self.hosts:
            self.driver.put(*bound(volume(host, key=HOST, values=[host])))

    def step(self, turn):
        assert self.place(f"p{turn}", self.hosts[turn]).node == self.hosts[turn]


class AttachLimits(Workload):
    def set_up(self):
        for host in self.hosts:
            self.driver.put(csi_node(host, {DRIVER: 9}), *bound(volume(host)))
            self.driver.put(pod(host, nodeName=host, volumes=mounting(host)))

    def step(self, turn):
        self.driver.put(*bound(volume(f"data-{turn}")))
        self.driver.put(attachment(f"data-{turn}", self.place(f"p{turn}", f"data-{turn}").node))


@pytest.mark.parametrize(
    "workload",
    [
        *(LocalVolumes, TwoClaimsWithSelectors, ClaimsThatAllDiffer, NodesThatKeepComing),
        *(CapacityOnEachNode, BoundLocalVolumes, AttachLimits),
    ],
)
def test_a_pod_with_volumes_runs_as_much_python_in_ten_times_the_cluster(workload):
    def work(size):
        running = workload(size)
        running.step(0)
        return lines_run(lambda: [running.step(turn) for turn in range(1, 6)])

    assert work(200) < 1.05 * work(20)


@pytest.mark.parametrize("attached", [True, False], ids=["hopeless", "successful"])
def test_preempting_at_the_attach_limit_counts_no_node_again(attached):
    def work(size):
        driver = Driver(*bound(volume("data")))
        for host in (f"n{i}" for i in range(size)):
            driver.put(node(host), csi_node(host, {DRIVER: 1}), *bound(volume(host)))
            driver.put(pod(host, nodeName=host, volumes=mounting(host)))
            driver.put(*[attachment(host, host)] * attached)
        urgent = pod("urgent", priority=9, volumes=mounting("data"))
        assert len(driver.decide(urgent).post_filter.victims) == (not attached)
        return lines_run(lambda: driver.decide(urgent))

    assert work(600) < 1.05 * work(150)


def test_a_pod_is_woken_when_another_attaches_its_volume_beyond_the_limit():
    driver = Driver(node("n"), csi_node("n", {DRIVER: 1}), *bound(volume("a")), *bound(volume("b")))
    driver.put(pod("first", nodeName="n", volumes=mounting("a")), pod("p", volumes=mounting("b")))
    assert driver.binds() == {}
    driver.put(pod("forced", nodeName="n", volumes=mounting("b")))
    assert driver.binds() == {"p": "n"}


@pytest.mark.parametrize("seed", range(8))
def test_the_attach_limit_without_some_pods_is_the_same_as_once_they_are_gone(seed):
    g, names = Generator(seed), NODE_NAMES
    storage = Storage(g, names)
    driver = Driver(*map(node, names), *storage.objects())
    running = [pod(f"r{i}", nodeName=g.choice(names), priority=i % 2) for i in range(40)]
    askers = [pod(f"a{i}", priority=1) for i in range(15)]
    for each in running + askers:
        storage.mount(each)
    driver.put(*running)
    cluster = driver.engine.cluster

    def rejected(asker):
        nodes = Nodes(cluster, record_of(asker)[1])
        nodes = nodes.narrowed(None, (WithoutLowerPriorities(nodes),))
        return [(reason, mask.tolist()) for reason, mask in full_nodes(nodes.pod, nodes)]

    imagined = list(map(rejected, askers))
    for each in running[::2]:
        driver.delete(each)
    assert imagined == list(map(rejected, askers))
    check(cluster)


def test_a_bound_claim_and_its_volume_take_little_memory():
    def stored(i):
        name, uid = f"pvc-{uuid4()}", str(uuid4())
        data = claim(f"data-postgres-cluster-{i}", "gp3")
        disk, data = bound(volume(name, None, {ZONE: "a"}, key=ZONE, values=["a"]), data)
        data["metadata"]["uid"] = disk["spec"]["claimRef"]["uid"] = uid
        return [(kinds.BY_NAME[each["kind"]], json.dumps(each)) for each in (disk, data)]

    count, driver = 1000, Driver(node("a"), csi_node("a", {DRIVER: 25}))
    texts = [each for i in range(count) for each in stored(i)]
    for i in range(count):
        driver.put(pod(f"p{i}", nodeName="a", volumes=mounting(f"data-postgres-cluster-{i}")))
    tracemalloc.start()
    try:
        for kind, text in texts:
            record = kind.read(msgspec.json.decode(text, type=kind.wire_type))
            driver.engine.handle(ObjectChanged(0, kind, record.key, record))
        driver.engine.cluster.attachments.refresh()
        used, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert used / count < 1300
