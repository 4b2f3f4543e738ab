"""`tessera drain-check`. e2e/test_drain.py compares it with real drains."""

import pytest

from scheduler import InputError
from scheduler.analysis.drain.annotations import DO_NOT_DISRUPT, SAFE_TO_EVICT
from scheduler.analysis.drain.check import drain_check
from scheduler.analysis.drain.guards import DrainOptions
from scheduler.analysis.drain.moving import Mover
from scheduler.analysis.inquiry import Inquiry
from scheduler.loader.configuration import load_config
from scheduler.model.kinds import KINDS
from scheduler.sim.objects import ObjectSet
from tests.support.asking import ask, budget, on_port, run, running, spread, workload, zoned
from tests.support.generate import HOST, NODE_NAMES, ZONE, Generator
from tests.support.generate_storage import mount_volumes, storage_objects
from tests.support.indexes import check
from tests.support.objects import apart_from, beside, claim, node, pod, waiting_class

TAINT = {"key": "k", "effect": "NoSchedule"}
UNREADY = {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]}}
P, Q = running("p", "n1", "web"), running("q", "n2", "web")


def reasons(objects, *options, held=True):
    verdict = ask(objects, "drain-check", "n1", *options, code=int(held))["nodes"]["n1"]
    assert verdict["drainable"] is not held
    return "; ".join(f"{each['pod']}: {each['reason']}" for each in verdict["blockers"])


def pair(**spec):
    return [running("p", "n1", "web", **spec), running("q", "n2", "web", **spec)]


@pytest.mark.parametrize(
    ("objects", "reason"),
    [
        (pair(cpu="3"), "default/p: it fits nowhere else: 0/2 nodes are available: 1 Insufficient"),
        ([running(x, "n1", cpu="1") for x in "xy"] + [running("q", "n2", cpu="3")], "y: it fits"),
        (pair(containers=on_port(80)), "free ports"),
        (pair(topologySpreadConstraints=spread("web", HOST)), "topology spread"),
        ([P, running("q", "n2", affinity=apart_from("web"))], "existing pods anti-affinity"),
        (pair(cpu="3", tolerations=[{"operator": "Exists"}]), "1 node(s) were being drained"),
        ([running("p", "n1", cpu="3", priority=9), running("q", "n2", cpu="3")], "Insufficient"),
        ([running("p", "n1", owner=None)], "unowned"),
        ([running("p", "n1", annotations={SAFE_TO_EVICT: "false"})], "safe-to-evict=false"),
        ([running("p", "n1", annotations={DO_NOT_DISRUPT: "true"})], "do-not-disrupt=true"),
        ([workload("pinned", 1, "ReplicaSet", nodeName="n1")], "template sets nodeName"),
        ([P, budget("web", {"disruptionsAllowed": 0}, minAvailable=0)], "allows no disruption"),
        ([P, Q, budget("web", minAvailable=2)], "2 healthy, 2 required"),
        ([P, Q, budget("web", minAvailable="51%")], "2 healthy, 2 required"),
        ([P, Q | UNREADY, budget("web", maxUnavailable=1)], "1 healthy, 1 required"),
        ([P | UNREADY, Q, budget("web", minAvailable=2)], "1 healthy, 2 required"),
        ([P, budget("all", maxUnavailable=0, selector={})], "default/all allows no"),
        ([P, budget("web", minAvailable=0), budget("web", name="b", minAvailable=0)], "than one"),
    ],
)  # fmt: skip
def test_what_holds_a_node(objects, reason):
    assert reason in reasons([*zoned("ab"), *objects])


@pytest.mark.parametrize(
    "objects",
    [
        [],
        pair(cpu="2"),
        pair(topologySpreadConstraints=spread("web", HOST, nodeTaintsPolicy="Honor")),
        [running("a", "n1", cpu="1", affinity=beside("b")), running("b", "n1")],
        pair(cpu="3", owner="DaemonSet", annotations={SAFE_TO_EVICT: "false"}),
        pair(cpu="3", owner=None, annotations={"kubernetes.io/config.mirror": "x"}),
        [running("p", "n1", owner=None) | {"status": {"phase": "Succeeded"}}],
        [running("p", "n1", owner=None, annotations={SAFE_TO_EVICT: "true"})],
        [running("p", "n1", annotations={DO_NOT_DISRUPT: "false"})],
        [pod("waiting", nodeSelector={HOST: "n1"})],
        [P, Q, budget("web", minAvailable="50%")],
        [P, Q, budget("web", {"disruptionsAllowed": 0, "expectedPods": 0}, maxUnavailable="1%")],
        [P | UNREADY, Q, budget("web", minAvailable=1)],
        [P | UNREADY, budget("web", minAvailable=1, unhealthyPodEvictionPolicy="AlwaysAllow")],
        [P | {"status": {"phase": "Pending"}}, budget("web", minAvailable=1)],
        [P, budget("other", maxUnavailable=0)],
    ],
)
def test_what_does_not(objects):
    assert reasons([*zoned("ab"), *objects], held=False) == ""


def test_three_bound_replicas_hold_three_nodes_and_a_spare_frees_each():
    replicas = [running(f"p{i}", f"n{i}", "web", affinity=apart_from("web")) for i in (1, 2, 3)]
    held = ask([*zoned(), *replicas], "drain-check")["nodes"]
    assert [each["drainable"] for each in held.values()] == [False] * 3
    freed = ask([*zoned(), node("spare"), *replicas], "drain-check", *held)["nodes"]
    assert [list(each["moves"].values()) for each in freed.values()] == [["spare"]] * 3


def test_the_other_nodes_taints_and_cordons_count():
    assert "untolerated" in reasons([node("n1"), node("n2", taints=[TAINT]), P])
    assert "2 node(s) were unschedulable" in reasons(
        [node("n1"), node("n2", unschedulable=True), P]
    )


def test_force_and_the_nodes_own_annotation():
    nodes = zoned("ab")
    reasons([*nodes, running("p", "n1", owner=None)], "--force", held=False)
    nodes[0]["metadata"]["annotations"] = {DO_NOT_DISRUPT: "true"}
    assert reasons(nodes, "--force").startswith("None: the node is annotated")


def test_a_tight_budget_slows_a_drain_but_does_not_stop_it():
    objects = [*zoned("ab"), P, running("r", "n1", "web"), budget("web", maxUnavailable=1)]
    assert "1 at a time" in ask(objects, "drain-check", "n1")["nodes"]["n1"]["notes"][0]


def test_another_order_is_tried_and_mentioned():
    choosy = running("small", "n1", cpu="2", nodeSelector={"disk": "ssd"})
    nodes = [node("n1", cpu="8"), node("n2", {"disk": "ssd"}), node("n3", cpu="3")]
    verdict = ask([*nodes, running("big", "n1", cpu="3"), choosy], "drain-check", "n1")["nodes"][
        "n1"
    ]
    assert verdict["moves"] == {"default/big": "n3", "default/small": "n2"}
    assert "only in some orders" in verdict["notes"][0]


def test_a_new_volume_pins_its_pod_but_an_ephemeral_one_does_not():
    data, csi = claim("data", "csi"), waiting_class("csi", "example.com/csi")
    fields = {"volumeClaimTemplates": [data]}
    scratch = [{"name": "s", "ephemeral": {"volumeClaimTemplate": {"spec": data["spec"]}}}]
    assert "node affinity" in reasons([*zoned(), csi, workload("db", 3, "StatefulSet", fields)])
    reasons([*zoned("aab"), csi, workload("db", 3, "StatefulSet", fields)], held=False)
    reasons([*zoned(), csi, workload("web", 3, volumes=scratch)], held=False)


def test_minimum_pool_sizes():
    nodes = [node(f"n{i}", {"pool": pool}) for i, pool in enumerate("xxyyy", 1)]
    assert "pool x would be left with 1" in reasons(nodes, "--min-pool-size", 2)
    reasons(nodes, "--min-pool-size", 2, "--min-pool-size", "x=1", held=False)
    assert ask(nodes, "drain-check", "--plan", "--min-pool-size", 2)["plan"]["nodes_left"] == 4
    assert list(ask(nodes, "drain-check", "-l", "pool=x")["nodes"]) == ["n1", "n2"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["n11"], "no node n11; did you mean n1"),
        (["--min-pool-size", "x=1"], "no pool x"),
        (["--min-pool-size", "-1"], "neither N nor"),
        (["--pool-label", "poool"], "no node has the label"),
    ],
)
def test_mistakes(arguments, message):
    with pytest.raises(InputError, match=message):
        run(zoned(), "drain-check", *arguments)


def test_nodes_that_can_each_go_may_not_go_together():
    objects = [*zoned(), *(running(f"p{i}", f"n{i}", cpu="2") for i in (1, 2, 3))]
    ask(objects, "drain-check", "n1", "n2")
    plan = ask(objects, "drain-check", "n1", "n2", "--plan", code=1)["plan"]
    assert ([each["node"] for each in plan["order"]], list(plan["kept"])) == (["n1"], ["n2"])


@pytest.mark.parametrize(
    ("workloads", "floor"),
    [
        ([workload("a", 5)], 0),
        ([workload(name, n, affinity=apart_from(name)) for name, n in (("a", 2), ("b", 3))], 3),
        ([workload("a", 2, "StatefulSet", affinity=apart_from("a", ZONE))], 2),
        ([workload("a", 2, affinity=apart_from("a", "absent"))], 0),
        (
            [
                workload("a", 3, affinity=apart_from("a")),
                workload("b", 2, affinity=apart_from("a")),
            ],
            4,
        ),
    ],
)
def test_a_plan_reaches_the_floor(workloads, floor):
    plan = ask([*zoned("aabbcc"), *workloads], "drain-check", "--plan")["plan"]
    assert (plan["floor"]["nodes"], plan["nodes_left"]) == (floor, max(floor, 1))


def test_a_plan_for_many_nodes_stops_when_the_rest_are_full():
    nodes = [node(f"n{i}") for i in range(104)]
    pods = [running(f"p{i}", f"n{i // 3}", "web", cpu="1") for i in range(312)]
    report = drain_check(ObjectSet([*nodes, *pods]), load_config(), plan=True)
    assert all(each.drainable for each in report.nodes.values())
    assert (report.plan.nodes_left, len(report.plan.kept)) == (78, 78)


def generated(seed):
    g = Generator(seed)
    pods = [g.pod(f"p{i}", g.choice(NODE_NAMES), rules=0.15) for i in range(20)]
    for each in pods[:3]:
        mount_volumes(g, each)
    return ObjectSet([*map(g.node, NODE_NAMES), *storage_objects(g, NODE_NAMES), *pods])


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.slow
def test_an_answer_depends_on_no_other_and_on_no_shortcut(monkeypatch, seed):
    def verdicts(*names):
        report = drain_check(objects, load_config(), names, options=DrainOptions(force=True))
        return {name: each.drainable for name, each in report.nodes.items()}

    objects = generated(seed)
    every = verdicts()
    assert every == verdicts(*reversed(NODE_NAMES))
    monkeypatch.setattr("scheduler.analysis.drain.moving._MANY_NODES", 0)
    assert every == verdicts() == verdicts(*NODE_NAMES)


@pytest.mark.parametrize("seed", range(6))
def test_a_check_leaves_the_cluster_as_it_was(seed):
    def state():
        return (
            dict(cluster.pods),
            list(cluster.nodes.records),
            [dict(cluster.objects[k]) for k in KINDS],
        )

    simulation = Inquiry(load_config(), generated(seed).records)
    cluster = simulation.cluster
    before = state()
    for each in before[1]:
        Mover(simulation).check(each, list(cluster.pods_on(each.name)), every_move=True)
    assert state() == before
    check(cluster)
