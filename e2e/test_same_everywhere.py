"""The same manifests and plugin files place pods alike live, in the lab and in `simulate`.

Live, pods are all pending before the scheduler starts. What then happens at a time of its own, such
as a victim's end, comes last or has nodes to itself, so that no race can change a placement.
A pod that stays pending is kept away from those nodes too, as its message would show the moment.
"""

import csv
import json
import subprocess
from pathlib import Path

import pytest

from e2e.support.api import eventually
from e2e.support.kubectl import Kubectl
from e2e.support.tessera import TESSERA, running
from scheduler.sandbox.stand_ins import STORAGE_CLASS
from tests.support.asking import workload
from tests.support.files import invoke, write
from tests.support.generate import ZONE, make
from tests.support.objects import (
    claim,
    configuration,
    local_volume,
    mounting,
    node,
    pod,
    waiting_class,
)

PLUGINS = {
    "short_first": """
from scheduler import queue_sort

@queue_sort
def short_first(pod):
    return int(pod.annotations.get("minutes", 50))
""",
    "one_per_team": """
from collections import Counter
from scheduler import Stateful

class OnePerTeam(Stateful):
    def __init__(self):
        self.members = Counter()

    def reserve(self, pod, node):
        self.members[pod.labels.get("team"), node.name] += 1

    def release(self, pod, node):
        self.members[pod.labels.get("team"), node.name] -= 1

    def filter(self, pod, nodes):
        if team := pod.labels.get("team"):
            yield "the team is there", [self.members[team, name] > 0 for name in nodes.names]
""",
    "after": """
from scheduler import pre_enqueue

@pre_enqueue
def after(pod, nodes):
    app = pod.annotations.get("after")
    return f"no {app} runs" if app and not nodes.matching({"app": app}).any() else None
""",
    "pinned": """
from scheduler import pre_filter

@pre_filter
def pinned(pod, nodes):
    return pod.annotations["only"].split(",") if "only" in pod.annotations else None
""",
    "evict_spot": """
from scheduler import post_filter

@post_filter
def evict_spot(pod, nodes):
    return [other for pods in nodes.pods for other in pods if "spot" in other.labels]
""",
    "licence": """
from scheduler import try_reserve

holders = set()

@try_reserve(roll_back=lambda pod, node: holders.discard(pod.uid))
def licence(pod, node):
    if "licence" in pod.annotations:
        if holders:
            return "no licence is free"
        holders.add(pod.uid)
""",
    "gang": """
from scheduler import Wait, permit

@permit
def gang(pod, node):
    if (name := pod.labels.get("gang")) and node.matching({"gang": name}, per="pool") < 3:
        return Wait("the gang is incomplete", seconds=int(pod.annotations["patience"]))
""",
    "signed": """
import asyncio
from scheduler import pre_bind

@pre_bind(timeout=600)
async def signed(pod, node):
    await asyncio.sleep(0.01)
    return "the image is not signed" if "unsigned" in pod.annotations else None
""",
}


@pytest.fixture(scope="module")
def sandbox(binaries, tmp_path_factory):
    with running("sandbox", "--nodes", "0") as process:
        kubeconfig = Path(process.stdout.readline().strip())
        yield Kubectl(binaries / "kubectl", kubeconfig, tmp_path_factory.mktemp("kubectl"))


class Case:
    def __init__(self, folder, objects, *plugins):
        self.folder, self.manifests, self.plugins = folder, write(folder, *objects), plugins
        self.running = {
            f"default/{each['metadata']['name']}"
            for each in objects
            if "nodeName" in each.get("spec", {})
        }
        for name in plugins:
            (folder / f"{name}.py").write_text(PLUGINS[name])

    def flags(self, without=None):
        return [f"--plugin={self.folder / name}.py" for name in self.plugins if name != without]

    def tessera(self, *arguments):
        command = [*TESSERA, *arguments, "-f", self.manifests, *self.flags(), "-o", "json"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    def simulate(self):
        return self.tessera("simulate")

    def placed_without(self, plugin):
        """What `simulate` places without one of the case's plugins, or a built-in one."""
        flags = self.flags(plugin)
        if plugin not in self.plugins:
            profile = {"plugins": {"multiPoint": {"disabled": [{"name": plugin}]}}}
            (config := self.folder / "config.json").write_text(json.dumps(configuration(profile)))
            flags.append(f"--config={config}")
        answer = invoke("simulate", "-f", self.manifests, *flags, "-o", "json")
        return short(json.loads(answer.stdout)["placed"])

    def lab(self):
        """The placements of seeds 0 and 1."""
        options = ["--policy=default", "--seeds=2", "--jobs=1", f"--out={self.folder / 'lab'}"]
        self.tessera("lab", "compare", "--placements", *options)
        rows = list(csv.DictReader((self.folder / "lab/placements.csv").read_text().splitlines()))
        return [{r["pod"]: r["node"] for r in rows if r["seed"] == seed} for seed in "01"]

    def assert_live_agrees(self, kubectl, simulated):
        def pods():
            return {f"default/{each['metadata']['name']}": each for each in kubectl.items("pods")}

        def outcome():
            """Of each pod, its node or why it has none."""
            return {
                name: each["spec"].get("nodeName")
                or next((c.get("message") for c in each["status"].get("conditions", ())), None)
                for name, each in pods().items()
                if name not in self.running or name in simulated["preempted"]
            }

        def differences():
            live = outcome()
            return {
                name: {"live": live.get(name), "simulated": expected.get(name)}
                for name, _ in live.items() ^ expected.items()
            }

        expected = simulated["placed"] | simulated["pending"]
        kubectl("apply", "-f", self.manifests)
        try:
            eventually(lambda: pods().keys() >= expected.keys(), 120)
            eventually(lambda: all(v["status"]["phase"] != "Pending" for v in kubectl.items("pv")))
            flags = ["--kubeconfig", kubectl.kubeconfig, "--listen=127.0.0.1:0", *self.flags()]
            with running("run", "--seed=0", *flags):
                eventually(lambda: not differences(), 120, lambda: f"{differences()}")
        finally:
            kubectl("delete", "statefulsets,pods,nodes", "--all", "--force", "--grace-period=0")


def short(by_pod):
    return {name.removeprefix("default/"): value for name, value in by_pod.items()}


def noted(item, **annotations):
    item["metadata"]["annotations"] = {key: str(value) for key, value in annotations.items()}
    return item


def test_volumes_preemption_a_queue_sort_and_a_stateful_plugin(sandbox, tmp_path):
    template = {"metadata": {"name": "data"}, "spec": claim("", "standard")["spec"]}
    fields = {"podManagementPolicy": "Parallel", "volumeClaimTemplates": [template]}
    database = workload("db", 3, "StatefulSet", fields | {"serviceName": "db"})
    database["spec"]["template"]["spec"]["schedulerName"] = "tessera"
    on = {name: {"nodeSelector": {"role": name}} for name in ("full", "one", "team")}
    objects = [
        *(node(f"n{i}", {ZONE: f"z{i % 2}"}) for i in range(4)),
        node("n4", {"role": "full"}),
        node("n5", {"role": "one"}),
        node("n6", {"role": "team"}, cpu="2"),
        node("n7", {"role": "team"}, cpu="200m"),
        make("scheduling.k8s.io/v1", "PriorityClass", "low", value=-1),
        STORAGE_CLASS,
        waiting_class("manual"),
        local_volume("small", "manual", "n1"),
        local_volume("large", "manual", "n2", "5Gi"),
        claim("local-a", "manual", "2Gi"),
        claim("local-b", "manual"),
        claim("local-c", "manual"),
        claim("shared", "standard"),
        pod("filler", cpu="4", nodeName="n4", priorityClassName="low"),
        noted(pod("local-a", volumes=mounting("local-a")), minutes=10),
        noted(pod("local-b", volumes=mounting("local-b")), minutes=11),
        noted(pod("local-c", volumes=mounting("local-c"), nodeSelector={ZONE: "z1"}), minutes=60),
        noted(pod("long", cpu="3", **on["one"]), minutes=61),
        noted(pod("short", cpu="3", **on["one"]), minutes=1),
        noted(pod("shared-a", cpu="2", volumes=mounting("shared")), minutes=20),
        noted(pod("shared-b", volumes=mounting("shared")), minutes=21),
        *(noted(pod(f"team-{i}", {"team": "x"}, **on["team"]), minutes=2 + i) for i in range(2)),
        noted(pod("urgent", cpu="4", **on["full"]), minutes=99),
        *(noted(pod(f"web-{i}", cpu="500m"), minutes=49 - i) for i in range(6)),
        database,
    ]
    case = Case(tmp_path, objects, "short_first", "one_per_team")
    simulated, (lab, other_seed) = case.simulate(), case.lab()
    assert lab == simulated["placed"] != other_seed
    case.assert_live_agrees(sandbox, simulated)

    placed = short(lab)
    assert (placed["local-a"], placed["local-b"]) == ("n2", "n1")
    assert placed["shared-a"] == placed["shared-b"]
    provisioned = {
        each["spec"]["claimRef"]["name"]: each["spec"]["nodeAffinity"]["required"]
        for each in sandbox.items("pv")
    }
    for name, user in [("shared", "shared-a"), *((f"data-db-{i}", f"db-{i}") for i in range(3))]:
        (term,) = provisioned[name]["nodeSelectorTerms"]
        assert term["matchExpressions"][0]["values"] == [placed[user]]
    assert simulated["preempted"] == {"default/filler": "default/urgent"}
    assert simulated["pending"].keys() == {"default/local-c", "default/long"}
    unbound = case.placed_without("VolumeBinding")
    assert "local-c" in unbound
    assert unbound["shared-a"] != unbound["shared-b"]
    assert "urgent" in placed.keys() - case.placed_without("DefaultPreemption").keys()
    assert "long" in case.placed_without("short_first")
    assert (placed["team-1"], case.placed_without("one_per_team")["team-1"]) == ("n7", "n6")


def test_the_other_hooks_from_pre_enqueue_to_pre_bind(sandbox, tmp_path):
    def pool(name, *sizes):
        """No two nodes tie, as the pools' decisions interleave by chance."""
        return [node(f"{name}-{cpu}", {"pool": name}, cpu=str(cpu)) for cpu in sizes]

    def job(name, pool, labels=None, cpu="3", **annotations):
        return noted(pod(name, labels, cpu=cpu, nodeSelector={"pool": pool}), **annotations)

    objects = [
        *pool("gate", 4, 5),
        job("follower", "gate", after="leader"),
        job("leader", "gate", {"app": "leader"}),
        job("orphan", "gate", cpu="1", after="nothing"),
        *pool("pin", 4, 8),
        job("pinned", "pin", only="pin-4"),
        *pool("spot", 6),
        pod("cheap", {"spot": "yes"}, cpu="3", nodeName="spot-6"),
        pod("dear", cpu="3", nodeName="spot-6"),
        job("newcomer", "spot"),
        *pool("licence", 8),
        *(job(f"licensed-{i}", "licence", licence="yes") for i in range(2)),
        *pool("roomy", 3, 4, 5),
        *(job(f"whole-{i}", "roomy", {"gang": "whole"}, patience=600) for i in range(3)),
        *pool("tight", 8),
        *(job(f"short-{i}", "tight", {"gang": "short"}, patience=1) for i in range(2)),
        *pool("signed", 4),
        job("unsigned", "signed", unsigned="yes"),
    ]
    case = Case(tmp_path, objects, "after", "pinned", "evict_spot", "licence", "gang", "signed")
    simulated = case.simulate()
    assert case.lab() == [simulated["placed"]] * 2
    case.assert_live_agrees(sandbox, simulated)

    placed = short(simulated["placed"])
    assert placed == {
        "leader": "gate-5",
        "follower": "gate-4",
        "pinned": "pin-4",
        "newcomer": "spot-6",
        "licensed-0": "licence-8",
        "whole-0": "roomy-5",
        "whole-1": "roomy-4",
        "whole-2": "roomy-3",
    }
    assert simulated["preempted"] == {"default/cheap": "default/newcomer"}
    for plugin, name in {
        "after": "orphan",
        "pinned": "pinned",
        "evict_spot": "newcomer",
        "licence": "licensed-1",
        "gang": "short-0",
        "signed": "unsigned",
    }.items():
        assert case.placed_without(plugin).get(name) != placed.get(name), plugin
