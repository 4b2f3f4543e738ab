"""The pods that workloads expand to. e2e/test_inputs.py compares them with real controllers'."""

import pytest

from scheduler import explain
from scheduler.loader.configuration import load_config
from scheduler.model import kinds
from scheduler.sim.controllers.expansion import Replicas, expand
from scheduler.sim.objects import ObjectSet
from scheduler.sim.simulation import Simulation
from tests.support.generate import ZONE, make
from tests.support.manifests import deployment, workload
from tests.support.objects import claim, local_volume, node, pod, waiting_class

HASH = "pod-template-hash"


def added(*objects, kind=kinds.POD):
    given = ObjectSet(objects)
    return expand(given).of(kind)[len(given.of(kind)) :]


def names(*objects):
    return [each.name for each in added(*objects)]


def owned(item, kind, name, **metadata):
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": name, "controller": True}
    item["metadata"] |= {"ownerReferences": [owner], **metadata}
    return item


def revision(hash_, replicas, **spec):
    labels = {"app": "web", HASH: hash_}
    replica_set = workload("ReplicaSet", f"web-{hash_}", replicas, labels=labels, **spec)
    return owned(replica_set, "Deployment", "web")


def replica(name, **metadata):
    made = pod(name, {"app": "web", HASH: "abc"}, nodeName="n")
    return owned(made, "ReplicaSet", "web-abc", **metadata)


def test_replicas_come_in_file_order():
    objects = deployment("web", 2), workload("ReplicationController", "api"), deployment("off", 0)
    assert names(*objects, workload("CronJob", "nightly")) == ["web-0", "web-1", "api-0"]


@pytest.mark.parametrize(
    ("fields", "status", "count"),
    [
        ({}, {}, 1),
        ({"parallelism": 5, "completions": 3}, {}, 3),
        ({"parallelism": 2, "completions": 9}, {"succeeded": 8}, 1),
        ({"parallelism": 2}, {"succeeded": 1}, 0),
        ({"suspend": True}, {}, 0),
        ({}, {"conditions": [{"type": "Failed", "status": "True"}]}, 0),
    ],
)
def test_a_job_runs_what_is_left(fields, status, count):
    assert len(added(workload("Job", "j", fields=fields) | {"status": status})) == count


@pytest.mark.parametrize("with_replica_sets", [True, False])
def test_only_missing_replicas_are_added_and_they_join_the_running_revision(with_replica_sets):
    revisions = [revision("abc", 4), revision("old", 0, nodeSelector={"a": "b"})]
    pods = replica("web-abc-x"), replica("web-abc-y", deletionTimestamp="2026-01-01T00:00:00Z")
    new = added(deployment("web", 4), *revisions[: 2 * with_replica_sets], *pods)
    assert [(each.labels[HASH], each.spec.controller.name) for each in new] == [
        ("abc", "web-abc")
    ] * 3


def test_a_changed_template_is_a_new_revision():
    objects = deployment("web", 2, nodeSelector={"a": "b"}), revision("abc", 1), replica("x")
    [new], [replica_set] = added(*objects), added(*objects, kind=kinds.REPLICA_SET)
    assert new.labels[HASH] != "abc"
    assert replica_set.key == f"default/{new.spec.controller.name}"
    assert replica_set.selector.matches(new.labels)


def test_a_replica_set_adopts_bare_pods_and_a_deployment_does_not():
    bare = pod("bare", {"app": "web"})
    assert [len(added(workload(k, "web", 2), bare)) for k in ("ReplicaSet", "Deployment")] == [1, 2]


def test_names_never_collide():
    objects = deployment("web", 2), workload("StatefulSet", "web", 3), pod("web-1"), pod("web-3")
    assert names(*objects) == ["web-4", "web-5", "web-0", "web-2"]


def test_a_daemon_set_skips_the_nodes_that_it_serves_or_cannot_use():
    taint = {"key": "k", "effect": "NoSchedule"}
    nodes = node("free"), node("served"), node("tainted", taints=[taint])
    running = owned(pod("x", nodeName="served"), "DaemonSet", "d")
    assert names(*nodes, running, workload("DaemonSet", "d")) == ["d-free"]


def stateful_set(storage_class):
    return workload(
        "StatefulSet", "db", 1, fields={"volumeClaimTemplates": [claim("data", storage_class)]}
    )


def test_a_claim_that_exists_is_used_again():
    objects = stateful_set("fast"), claim("data-db-0", "slow")
    assert added(*objects)[0].claims[0].key == "default/data-db-0"
    assert added(*objects, kind=kinds.CLAIM) == []


def test_an_immediate_class_provisions_within_its_topologies():
    zones = [{"matchLabelExpressions": [{"key": ZONE, "values": ["a"]}]}]
    fast = make(
        "storage.k8s.io/v1", "StorageClass", "fast", provisioner="p", allowedTopologies=zones
    )
    simulation = Simulation(load_config(), expand(ObjectSet([stateful_set("fast"), fast])).records)
    simulation.submit(*simulation.unbound)
    [made], [volume] = (simulation.cluster.objects[k].values() for k in (kinds.CLAIM, kinds.VOLUME))
    assert (made.bound, made.volume) == (True, volume.key)
    assert [volume.nodes.terms[0].matches({ZONE: zone}) for zone in "ab"] == [True, False]


def test_a_claim_in_a_file_is_bound_to_the_volume_that_it_names():
    named = claim("c", "local")
    named["spec"]["volumeName"] = "v"
    given = ObjectSet([named, local_volume("v", "local", "n"), waiting_class("local")])
    simulation = Simulation(load_config(), given.records)
    assert simulation.get(kinds.CLAIM, "default/c").bound
    assert simulation.get(kinds.VOLUME, "v").claim == "default/c"


def test_an_ephemeral_volume_gets_a_claim_that_its_pod_owns():
    volumes = [
        {"name": "v", "ephemeral": {"volumeClaimTemplate": {"spec": claim("", "s")["spec"]}}}
    ]
    expanded = expand(ObjectSet([deployment("web", 2, volumes=volumes), pod("p", volumes=volumes)]))
    owners = {each.key: each.controller_uid for each in expanded.of(kinds.CLAIM)}
    assert owners == {each.claims[0].key: each.uid for each in expanded.of(kinds.POD)}
    assert len(owners) == 3


def test_replicas_share_one_spec():
    objects = ObjectSet([deployment("web")])
    replicas = Replicas(objects, objects.workloads[0])
    first, second = replicas.mint(0).pod, replicas.mint(1).pod
    assert first.spec is second.spec
    assert first.uid != second.uid


def test_a_limit_range_gives_its_namespace_default_requests():
    limits = {"limits": [{"type": "Container", "default": {"cpu": "5"}}]}
    objects = [node("n"), make("v1", "LimitRange", "l", "small", spec=limits)]
    bare = [{"name": "c", "image": "i"}]
    answers = [
        explain(objects, pod("p", namespace=n, containers=bare)).node for n in ("small", "big")
    ]
    assert answers == [None, "n"]
