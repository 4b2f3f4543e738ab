"""What a plugin can read of nodes and pods."""

import json
from datetime import UTC, datetime

import pytest

from scheduler import Change, InputError, Stateful, explain, node_filter
from scheduler.cluster import view as cluster_view
from scheduler.cluster.state import Cluster
from scheduler.framework.nodes import Nodes
from scheduler.framework.one_node import Node, NodeObject
from scheduler.model import kinds
from scheduler.model.annotations import LAST_APPLIED
from scheduler.sim.controllers.expansion import Replicas
from scheduler.sim.objects import ObjectSet, read_objects
from scheduler.testing import make_node, make_pod, run_plugin
from tests.support.driver import Driver
from tests.support.files import invoke, write
from tests.support.indexes import check
from tests.support.manifests import workload

NEW_YEAR = 1767225600


def record(item):
    return ObjectSet([item]).records[0][1]


def view(*items):
    cluster = Cluster()
    for item in items:
        (cluster.put_node if item["kind"] == "Node" else cluster.put_pod)(record(item))
    return Nodes(cluster, record(make_pod("incoming")))


def each_node(nodes):
    vectors = {}
    return [Node(nodes, position, vectors) for position in range(len(nodes))]


def names(pods):
    return [pod.name for pod in pods]


def test_annotations_are_read_like_labels():
    nodes = view(make_node("a", annotations={"load": "7", LAST_APPLIED: "{}"}), make_node("b"))
    assert nodes.annotation("load").tolist() == ["7", ""]
    assert nodes.annotation("load", None).tolist() == ["7", None]
    assert nodes[nodes.names == "b"].annotation("load", "0").tolist() == ["0"]
    a, b = each_node(nodes)
    assert (a.annotations, b.annotations) == ({"load": "7"}, {})
    assert (a.annotation("load"), b.annotation("load"), b.annotation("load", "0")) == ("7", "", "0")
    with pytest.raises(TypeError):
        a.annotations["load"] = "0"
    for vector in (nodes.annotation("load"), nodes.has_taint("any"), nodes.pods):
        with pytest.raises(ValueError, match="read-only"):
            vector[0] = vector[1]


def test_annotations_follow_their_node():
    nodes = view(*(make_node(name, annotations={"load": name}) for name in "abc"))
    cluster, earlier = nodes.cluster, nodes.annotation("load")
    cluster.put_node(record(make_node("b")))
    assert nodes.annotation("load").tolist() == ["a", "", "c"]
    cluster.remove_node("a")
    assert nodes.annotation("load").tolist() == ["c", ""]
    cluster.put_node(record(make_node("b", cpu=1, annotations={"load": "new"})))
    assert nodes.annotation("load").tolist() == ["c", "new"]
    assert earlier.tolist() == ["a", "b", "c"]
    check(cluster)


def test_a_change_of_annotations_alone_keeps_the_caches(monkeypatch):
    nodes = view(make_node("a", labels={"rack": "1"}))
    cluster = nodes.cluster
    racks, capacity = nodes.number("rack"), cluster.nodes.capacity("cpu")
    monkeypatch.setattr(cluster.supply, "node_changed", pytest.fail)
    cluster.put_node(record(make_node("a", labels={"rack": "1"}, annotations={"load": "1"})))
    assert nodes.number("rack") is racks
    assert cluster.nodes.capacity("cpu") is capacity


def test_taints():
    nodes = view(
        make_node("a", taints=["spot=yes:PreferNoSchedule", "gpu:NoSchedule"]),
        make_node("b", taints=[{"key": "spot", "effect": "NoExecute"}]),
        make_node("c"),
    )
    for asked, expected in (
        (("spot",), [True, True, False]),
        (("spot", "NoExecute"), [False, True, False]),
        (("gpu", "NoExecute"), [False, False, False]),
    ):
        assert nodes.has_taint(*asked).tolist() == expected
        assert [node.has_taint(*asked) for node in each_node(nodes)] == expected
    spot, gpu = each_node(nodes)[0].taints
    assert (spot.key, spot.value, spot.effect) == ("spot", "yes", "PreferNoSchedule")
    assert gpu == ("gpu", "", "NoSchedule")
    with pytest.raises(ValueError, match="effect is one of"):
        nodes.has_taint("spot", "yes")
    nodes.cluster.put_node(record(make_node("a")))
    assert nodes.has_taint("spot").tolist() == [False, True, False]


def test_a_nodes_pods_are_current_and_in_order_of_name():
    pods = make_pod("z", on="a"), make_pod("y", on="a"), make_pod("z", on="a", namespace="apps")
    for order in (pods, pods[::-1]):
        nodes = view(make_node("a"), make_node("b"), *order)
        on_a, on_b = nodes.pods
        assert [pod.full_name for pod in on_a] == ["apps/z", "default/y", "default/z"]
        assert [node.pods for node in each_node(nodes)] == [on_a, on_b] == [on_a, ()]
    nodes.cluster.put_pod(record(make_pod("y", on="a", annotations={"new": "yes"})))
    assert nodes.pods[0][1].annotations == {"new": "yes"}
    nodes.cluster.put_pod(record(make_pod("y", on="b")))
    assert list(map(names, nodes.pods)) == [["z", "z"], ["y"]]
    assert list(map(names, nodes[nodes.names == "b"].pods)) == [["y"]]


@node_filter
def one_replica(pod, nodes):
    yield "had a replica", [any(p.owner == pod.owner for p in pods) for pods in nodes.pods]


@node_filter(per_node=True)
def one_replica_per_node(pod, node):
    return "had a replica" if any(p.owner == pod.owner for p in node.pods) else None


@pytest.mark.parametrize("plugin", [one_replica, one_replica_per_node])
def test_preemption_and_nominations_show_in_a_nodes_pods(plugin):
    web = {"owner": "ReplicaSet/web"}
    nominee = make_pod("nominee", priority=9, **web) | {"status": {"nominatedNodeName": "c"}}
    objects = [
        *map(make_node, "abc"),
        make_pod("important", on="a", priority=9, **web),
        make_pod("bystander", on="b", owner=("Job", "web")),
        make_pod("replica", on="b", **web),
        nominee,
    ]
    result = explain(objects, make_pod("new", priority=5, **web), plugins=[plugin])
    assert result.rejected == {name: ["had a replica"] for name in "abc"}
    assert (result.nominated_node, result.victims) == ("b", ["default/replica"])


def test_reserve_sees_its_pod_on_the_node_and_release_does_not():
    seen = []

    class Watcher(Stateful):
        def reserve(self, pod, node):
            seen.append((names(node.pods), node.requested["pods"]))

        release = reserve

    nodes, pod = view(make_node("a")), record(make_pod("p", on="a"))
    Watcher.of(nodes)
    nodes.cluster.put_pod(pod)
    nodes.cluster.remove_pod(pod.uid)
    assert seen == [(["p"], 1), ([], 0)]


def test_a_node_object_outlives_its_node():
    nodes = view(make_node("a", annotations={"load": "1"}, taints=["spot:NoSchedule"]))
    cluster = nodes.cluster
    node = NodeObject(cluster.node("a"), cluster)
    assert not nodes.simulated
    cluster.clock, cluster.simulated = lambda: 12.5, True
    assert (nodes.now, nodes.simulated) == (node.now, node.simulated) == (12.5, True)
    cluster.remove_node("a")
    assert (node.name, node.allocatable["cpu"], node.annotation("load")) == ("a", 4000, "1")
    assert node.has_taint("spot")


@pytest.mark.parametrize("given", [NEW_YEAR, "2026-01-01T00:00:00Z", "2026-01-01T01:00:00+01:00"])
def test_owner_and_creation_time(given):
    pod = record(make_pod("p", owner="StatefulSet/db", created=given))
    assert (pod.owner.kind, pod.owner.name, pod.created) == ("StatefulSet", "db", NEW_YEAR)
    assert {pod.owner} == {("StatefulSet", "db")}


def test_creation_times_that_are_missing_parsed_already_or_wrong():
    def created(value):
        pod = make_pod("p")
        pod["metadata"]["creationTimestamp"] = value
        return record(pod).created

    assert record(make_pod("p")).owner is created(None) is None
    assert created(datetime(2026, 1, 1, tzinfo=UTC)) == NEW_YEAR
    assert record(make_pod("p", created=0)).created == 0
    with pytest.raises(InputError, match=r"Pod default/p: metadata\.creationTimestamp: 'noon'"):
        created("noon")


def test_replicas_in_a_file_keep_their_own_creation_times(tmp_path):
    times = [1, 2, 2, None, 1]
    path = tmp_path / "pods.json"
    path.write_text(json.dumps([make_pod(f"p{i}", created=t) for i, t in enumerate(times)]))
    assert [pod.created for pod in read_objects([str(path)]).of(kinds.POD)] == times


def test_a_workloads_pods_inherit_no_creation_time():
    template = make_pod("p", labels={"app": "web"}, created=NEW_YEAR)
    spec = {
        "selector": {"matchLabels": {"app": "web"}},
        "template": {"metadata": template["metadata"], "spec": template["spec"]},
    }
    metadata = template["metadata"] | {"name": "web"}
    objects = ObjectSet([{"kind": "ReplicaSet", "metadata": metadata, "spec": spec}])
    pod = Replicas(objects, objects.workloads[0]).mint(0).pod
    assert (pod.created, pod.owner) == (None, ("ReplicaSet", "web"))


def test_run_plugin_takes_the_new_keywords():
    @node_filter
    def picky(pod, nodes):
        assert (pod.namespace, pod.priority, pod.node_name, pod.terminating) == ("x", 3, "", False)
        yield "tainted", nodes.has_taint("spot")

    objects = [make_node("a", taints=["spot:NoSchedule"]), make_node("b")]
    assert run_plugin(picky, make_pod(namespace="x", priority=3), objects).node == "b"
    with pytest.raises(InputError, match="ReplicaSet/web"):
        make_pod(owner="web")


def pending(name, **spec):
    item = make_pod(name, namespace="default")
    item["spec"] |= {"schedulerName": "tessera", **spec}
    return item


def loaded(load):
    node = make_node("a", annotations={"load": load})
    return node | {"status": {"allocatable": node["status"]["capacity"]}}


@pytest.mark.parametrize("options", [{}, {"local": True}, {"retry_on": Change.NODE_ANNOTATIONS}])
def test_a_change_of_annotations_wakes_the_pods_that_a_users_filter_holds_back(options):
    @node_filter(**options)
    def idle(pod, nodes):
        yield "busy", nodes.annotation("load") != "low"

    driver = Driver(loaded("high"), pending("p"), plugins=[idle])
    assert driver.binds() == {}
    driver.put(loaded("low"))
    assert driver.binds(11) == {"p": "a"}


def test_a_change_of_annotations_wakes_no_other_pod():
    field = {"key": "metadata.name", "operator": "In", "values": ["elsewhere"]}
    required = {"nodeSelectorTerms": [{"matchFields": [field]}]}
    pinned = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}
    driver = Driver(
        loaded("high"), pending("p", nodeSelector={"no": "such"}), pending("q", affinity=pinned)
    )
    assert driver.run()
    driver.put(loaded("low"))
    assert driver.run(11) == []


def test_a_node_copied_from_a_template_keeps_its_annotations(tmp_path):
    (tmp_path / "cheap.py").write_text(CHEAP)
    source = write(tmp_path, make_node("a", cpu=1, annotations=PRICE))
    (tmp_path / "p.json").write_text(json.dumps([make_pod(name, cpu=1) for name in "pq"]))
    options = "--plugin", tmp_path / "cheap.py", "--node-template", "a", "-o", "json"
    result = invoke("simulate", "-f", source, "-f", tmp_path / "p.json", *options)
    assert result.exit_code == 0
    assert "a-new-1" in result.stdout


PRICE = {"a.io/price": "low"}
CHEAP = """
from scheduler import node_filter

@node_filter
def cheap(pod, nodes):
    yield "dear", nodes.annotation("a.io/price") != "low"
"""


@pytest.mark.parametrize("keep", [(), ("--keep-annotation", "a.io/")])
def test_reading_an_annotation_that_a_snapshot_left_out_is_warned_about(tmp_path, keep):
    (tmp_path / "cheap.py").write_text(CHEAP)
    source = write(tmp_path, make_node("a", annotations=PRICE), make_node("b"), make_pod("p"))
    invoke("snapshot", "-f", source, *keep, tmp_path / "s")
    for path, complete in ((source, True), (tmp_path / "s", bool(keep))):
        result = invoke("explain", "p", "-f", path, "--plugin", tmp_path / "cheap.py")
        assert result.exit_code == (0 if complete else 1)
        assert result.stderr.count("--keep-annotation a.io/price") == (0 if complete else 1)


def test_every_look_up_in_a_snapshots_annotations_is_watched(tmp_path, caplog):
    source = write(tmp_path, make_node("a"), make_pod("p", created=7), workload("ReplicaSet", "w"))
    objects = ObjectSet([json.loads(invoke("snapshot", "-f", source).stdout)])
    node, [pod] = NodeObject(objects.of(kinds.NODE)[0], Cluster()), objects.of(kinds.POD)
    minted = Replicas(objects, objects.workloads[0]).mint(0).pod
    assert pod.created == 7
    assert node.annotation("one") == node.annotation("tessera.dev/always-kept") == ""
    assert "two" not in node.annotations
    assert minted.annotations.get("three") is None
    with pytest.raises(KeyError):
        pod.annotations["four"]
    assert [each.args[0] for each in caplog.records] == ["one", "two", "three", "four"]


def test_the_view_of_the_built_in_plugins_offers_no_mutator():
    mutators = ("add", "append", "put", "remove", "replace", "pop", "pad", "update", "nominate")
    protocols = [each for name, each in vars(cluster_view).items() if name.endswith("View")]
    members = {name for each in protocols for name in vars(each)}
    assert "pods_on" in members
    assert [name for name in members if name.split("_")[0] in mutators] == []
