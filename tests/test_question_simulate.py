"""`tessera simulate` and `tessera capacity`."""

from collections import Counter

import pytest

from scheduler import InputError
from scheduler.analysis.capacity import capacity
from scheduler.analysis.inquiry import Inquiry
from scheduler.loader.configuration import load_config
from scheduler.loader.entries import Entry
from scheduler.loader.templates import Workload
from scheduler.sim.objects import ObjectSet
from tests.support.asking import ask, on_port, run, running, saved, spread, workload, zoned
from tests.support.generate import HOST, NODE_NAMES, PREFERRED, ZONE, Generator
from tests.support.objects import (
    apart_from,
    beside,
    claim,
    local_volume,
    mounting,
    node,
    node_affinity,
    pod,
    term,
    waiting_class,
)

SHY = {"podAntiAffinity": {PREFERRED: [{"weight": 50, "podAffinityTerm": term("web")}]}}


def with_claims(name, replicas, storage_class):
    templates = {"volumeClaimTemplates": [claim("data", storage_class)]}
    return workload(name, replicas, "StatefulSet", templates)


def test_every_kind_of_workload_is_placed():
    objects = [
        *zoned("aab"),
        workload("deployment", 2),
        workload("set", 2, "StatefulSet"),
        workload("replicas", 1, "ReplicaSet"),
        workload("job", None, "Job", {"parallelism": 2}),
        workload("daemon", None, "DaemonSet"),
        pod("bare-0", schedulerName="another"),
    ]
    answer = ask(objects, "simulate")
    counts = Counter(name.removeprefix("default/").partition("-")[0] for name in answer["placed"])
    assert counts == {"deployment": 2, "set": 2, "replicas": 1, "job": 2, "daemon": 3, "bare": 1}
    assert answer["by_node"] == Counter(answer["placed"].values())
    assert answer["by_zone"] == {"a": 11 - answer["by_node"]["n3"], "b": answer["by_node"]["n3"]}


def test_a_pod_is_tried_again_once_its_companion_is_there():
    objects = [*zoned(), workload("web", 1, affinity=beside("cache")), workload("cache", 1)]
    assert len(set(ask(objects, "simulate")["placed"].values())) == 1


def test_priority_goes_first_and_a_victim_is_placed_again():
    objects = [node("a"), node("b", cpu="2"), running("low", "a", cpu="2")]
    answer = ask(
        [*objects, pod("early", cpu="3"), pod("high", cpu="3", priority=9)], "simulate", code=1
    )
    assert answer["placed"] == {"default/high": "a", "default/low": "b"}
    assert answer["preempted"] == {"default/low": "default/high"}
    assert list(answer["pending"]) == ["default/early"]


def test_a_victim_that_nothing_would_replace_is_only_listed():
    ending = running("ending", "n", cpu="2")
    ending["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"
    victims = [ending, running("bare", "n", owner=None, cpu="2")]
    answer = ask([node("n"), *victims, pod("high", cpu="4", priority=9)], "simulate")
    assert sorted(answer["preempted"]) == ["default/bare", "default/ending"]


def test_a_nominated_pod_keeps_its_room_and_a_gated_one_waits():
    nominee = pod("z", cpu="3") | {"status": {"nominatedNodeName": "n"}}
    gated = pod("gated", schedulingGates=[{"name": "g"}])
    answer = ask([node("n"), pod("a", cpu="3"), nominee, gated], "simulate", code=1)
    assert answer["placed"] == {"default/z": "n"}
    assert "scheduling gates" in answer["pending"]["default/gated"]


@pytest.mark.parametrize("without", [["n1", "n2"], [f"{ZONE}=a"], [f"{ZONE} notin (b)"]])
def test_losing_nodes_places_their_pods_again(without):
    objects = [
        *zoned("aab"),
        running("x", "n1", cpu="3"),
        running("y", "n2", cpu="3"),
        running("agent", "n1", owner="DaemonSet"),
        workload("daemon", None, "DaemonSet"),
    ]
    answer = ask(objects, "simulate", *(f"--without={each}" for each in without), code=1)
    assert answer["placed"] == {"default/daemon-n3": "n3", "default/x": "n3"}
    assert answer["pending"]["default/y"].startswith("0/1 nodes are available: 1 Insufficient cpu.")
    assert answer["moved_from"] == {"default/x": "n1", "default/y": "n2"}


@pytest.mark.parametrize(
    ("without", "message"),
    [
        ("n11", "no node n11; did you mean n1"),
        (f"{ZONE}=d", "no node has"),
        ("a=b=c", "not a label"),
    ],
)
def test_losing_nothing_is_a_mistake(without, message):
    with pytest.raises(InputError, match=message):
        run(zoned(), "simulate", "--without", without)


def test_strict_preferences_cost_nodes_and_give_way_when_they_must():
    answer = ask(
        [*zoned(), workload("web", 4, affinity=SHY)], "simulate", "--preferences", "strict"
    )
    assert answer["preference_cost"] == {
        "nodes_with_preferences": 3,
        "nodes_without_preferences": 1,
    }
    assert list(answer["relaxed"]) == ["default/web-3"]


def test_the_lightest_preference_goes_first():
    affinity = SHY | node_affinity(ZONE, "In", "a", preferred=True)
    answer = ask(
        [*zoned("ab"), workload("web", 2, affinity=affinity)], "simulate", "--preferences=strict"
    )
    assert answer["placed"] == {"default/web-0": "n1", "default/web-1": "n2"}
    assert answer["relaxed"] == {"default/web-1": [f"node affinity {ZONE}=a (weight 1)"]}


def test_two_preferred_companions_need_not_be_one_pod():
    terms = [{"weight": 1, "podAffinityTerm": term(app)} for app in "xy"]
    subject = pod("p", affinity={"podAffinity": {PREFERRED: terms}})
    answer = ask(
        [*zoned(), running("x", "n2"), running("y", "n2"), subject],
        "simulate",
        "--preferences=strict",
    )
    assert (answer["placed"], answer["relaxed"]) == ({"default/p": "n2"}, {})


def test_a_new_node_comes_before_a_preference_goes():
    objects = [node("n"), workload("web", 3, affinity=SHY)]
    answer = ask(objects, "simulate", "--preferences=strict", "--node-template=n")
    assert (answer["new_nodes"], answer["relaxed"]) == ({"n": ["n-new-1", "n-new-2"]}, {})


def test_each_local_volume_serves_one_replica():
    volumes = [local_volume(f"v{i}", "manual", f"n{i}") for i in (1, 3)]
    objects = [*zoned(), waiting_class("manual"), *volumes, with_claims("db", 3, "manual")]
    answer = ask(objects, "simulate", code=1)
    assert sorted(answer["placed"].values()) == ["n1", "n3"]
    assert "didn't find available persistent volumes" in answer["pending"]["default/db-2"]


def test_claim_templates_with_no_class_are_assumed_aloud_but_a_wrong_class_is_not():
    assert (
        "no StorageClass"
        in ask([*zoned(), with_claims("db", 1, "fast")], "simulate")["warnings"][0]
    )
    ask([*zoned(), waiting_class("slow"), with_claims("db", 1, "fast")], "simulate", code=1)


@pytest.mark.parametrize(("mode", "zones"), [("ReadWriteOnce", 1), ("ReadWriteMany", 3)])
def test_a_new_volume_is_zonal_unless_it_is_shared(mode, zones):
    shared = claim("data", "csi")
    shared["spec"]["accessModes"] = [mode]
    objects = [
        waiting_class("csi", "example.com/csi"),
        shared,
        workload("web", 3, volumes=mounting("data")),
    ]
    assert len(ask([*zoned(), *objects], "simulate")["by_zone"]) == zones


def test_a_stateful_plugin_follows_the_placements(tmp_path):
    (tmp_path / "seats.py").write_text(
        "from scheduler import Stateful\n"
        "class Seats(Stateful):\n"
        "    def __init__(self): self.taken = set()\n"
        "    def reserve(self, pod, node): self.taken.add(node.name)\n"
        "    def release(self, pod, node): self.taken.discard(node.name)\n"
        "    def filter(self, pod, nodes): yield 'taken', [n in self.taken for n in nodes.names]\n"
    )
    arguments = "simulate", "--preferences=strict", "--plugin", tmp_path / "seats.py"
    assert len(ask([*zoned(), workload("web", 4)], *arguments, code=1)["placed"]) == 3


@pytest.mark.parametrize(
    ("spec", "fits", "limit"),
    [
        ({"cpu": "1"}, 9, "3 Insufficient cpu"),
        ({"cpu": "1m", "memory": "1"}, 329, "3 Too many pods"),
        ({"cpu": "5"}, 0, "3 Insufficient cpu"),
        ({"containers": on_port(80)}, 3, "free ports"),
        ({"affinity": apart_from("web")}, 3, "anti-affinity"),
        ({"affinity": apart_from("web", ZONE)}, 2, "anti-affinity"),
        ({"affinity": apart_from("r"), "cpu": "1"}, 8, "2 Insufficient cpu"),
        ({"topologySpreadConstraints": spread("web"), "cpu": "1"}, 3, "topology spread"),
    ],
)
def test_capacity_and_its_limit(tmp_path, spec, fits, limit):
    objects = [*zoned("aab"), running("r", "n3", cpu="3")]
    answer = ask(objects, "capacity", "--workload", saved(tmp_path, workload("web", 99, **spec)))
    assert answer["fits"] == sum(answer["by_node"].values()) == fits
    assert limit in answer["limit"]


def test_capacity_counts_on_top_of_the_replicas_in_the_input(tmp_path):
    web = workload("web", 2, affinity=apart_from("web"))
    assert ask([*zoned(), web], "capacity", "--workload", saved(tmp_path, web))["fits"] == 1


def test_a_count_that_stops_says_so(tmp_path):
    path = saved(tmp_path, workload("web", topologySpreadConstraints=spread("web")))
    answer = ask(zoned(), "capacity", "--workload", path, "--max", 5)
    assert (answer["fits"], answer["exact"]) == (5, False)


@pytest.mark.slow
def test_counting_side_by_side_equals_placing_one_by_one(monkeypatch):
    def count(seed):
        g = Generator(seed)
        nodes = [g.node(name) for name in NODE_NAMES[:5]]
        objects = ObjectSet([*nodes, *(g.pod(f"p{i}", g.choice(NODE_NAMES[:5])) for i in range(6))])
        subject = g.pod("new", rules=0.15)
        entry = Entry("Pod", subject["metadata"]["namespace"], "new", subject)
        found = capacity(objects, load_config(), Workload(entry))
        return found.by_node, found.limit

    quick = [count(seed) for seed in range(40)]
    monkeypatch.setattr(Inquiry, "is_local", lambda *_: False)
    assert quick == [count(seed) for seed in range(40)]
    assert sum(bool(by_node) for by_node, _ in quick) > 15


def test_pools_are_sized_after_their_daemons(tmp_path):
    pools = saved(tmp_path, node("small"), node("large", cpu="16"), node("tiny", cpu="1"))
    objects = [
        node("n"),
        workload("agent", None, "DaemonSet", cpu="1"),
        workload("web", 8, cpu="2"),
    ]
    answer = ask(objects, "capacity", "--node-template", pools)
    assert len(answer["waiting"]) == 7
    assert {name: each["nodes"] for name, each in answer["pools"].items()} == {
        "small": 7,
        "large": 1,
        "tiny": 0,
    }
    assert answer["pools"]["tiny"]["pending"]["default/web-1"].endswith(
        "A new node of tiny: Insufficient cpu."
    )


def test_zones_need_their_pools_together(tmp_path):
    pools = saved(tmp_path, node("b", {ZONE: "b"}), node("c", {ZONE: "c"}))
    path = saved(tmp_path, workload("db", 3, affinity=apart_from("db", ZONE)))
    arguments = zoned("a"), "capacity", "--workload", path, "--node-template", pools
    answer = ask(*arguments)
    assert (answer["fits"], answer["together"]["by_pool"]) == (1, {"b": 1, "c": 1})
    assert [len(each["pending"]) for each in answer["pools"].values()] == [1, 1]
    ask(*arguments, "--replicas", 4, code=1)


def test_new_nodes_have_their_own_host_names():
    objects = [node("n"), workload("web", 4, affinity=apart_from("web", HOST))]
    assert ask(objects, "capacity", "--node-template", "n")["pools"]["n"]["nodes"] == 3


def test_capacity_refuses_what_it_cannot_count(tmp_path):
    for arguments, message in [
        ([], "give --workload"),
        (["--workload", saved(tmp_path, workload("agent", None, "DaemonSet"))], "one pod on each"),
        (["--workload", saved(tmp_path, workload("pinned", nodeName="n1"))], "bypass scheduling"),
        (["--node-template", saved(tmp_path, pod("p"))], "holds no Node"),
        (["--node-template", saved(tmp_path, node("empty", pods="0"))], "how many pods fit"),
    ]:
        with pytest.raises(InputError, match=message):
            run(zoned(), "capacity", *arguments)
