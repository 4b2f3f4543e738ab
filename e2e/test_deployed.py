"""Scenarios that need only kubectl, so that `--cluster` can run them on a real cluster.

They assume three or more workers in two or more zones, and nothing about their names or sizes.
"""

from dataclasses import replace
from uuid import uuid4

import pytest

from e2e.support.api import eventually
from tests.support.generate import HOST, ZONE, make
from tests.support.objects import apart_from, beside, claim

PATIENCE = 120  # a real kubelet may have to pull the image


@pytest.fixture
def kubectl(deployed):
    """In a namespace of the test's own."""
    name = f"tessera-e2e-{uuid4().hex[:8]}"
    deployed("create", "namespace", name)
    kubectl = replace(deployed, namespace=name)
    eventually(lambda: kubectl.items("serviceaccounts"))
    yield kubectl
    deployed("delete", "namespace", name, "--wait=false")


@pytest.fixture(scope="module")
def workers(deployed):
    """Each worker's zone."""
    zones = {
        node["metadata"]["name"]: node["metadata"]["labels"].get(ZONE)
        for node in deployed.items("nodes")
        if not node["spec"].get("taints") and not node["spec"].get("unschedulable")
    }
    usable = len(zones) >= 3 and all(zones.values()) and len(set(zones.values())) >= 2
    assert usable, f"needs three untainted nodes, each with a zone label, in two zones: {zones}"
    return zones


def pod(name, app=None, **spec):
    container = {
        "name": "main",
        "image": "registry.k8s.io/pause:3.10",
        "resources": {"requests": {"cpu": "10m", "memory": "16Mi"}},
    }
    common = {"schedulerName": "tessera", "terminationGracePeriodSeconds": 1}
    spec = common | {"containers": [container]} | spec
    return make("v1", "Pod", name, labels={"app": app or name}, spec=spec)


def workload(kind, name, replicas, pod_spec=None, **spec):
    template = {"metadata": {"labels": {"app": name}}, "spec": pod(name, **pod_spec or {})["spec"]}
    common = {
        "replicas": replicas,
        "selector": {"matchLabels": {"app": name}},
        "template": template,
    }
    return make("apps/v1", kind, name, spec=common | spec)


def nodes_of(kubectl, app):
    pods = kubectl.items("pods", "-l", f"app={app}")
    staying = [each for each in pods if "deletionTimestamp" not in each["metadata"]]
    return sorted(each["spec"].get("nodeName", "") for each in staying)


def wait_bound(kubectl, name):
    return eventually(lambda: kubectl.get("pod", name)["spec"].get("nodeName"), PATIENCE)


def wait_event(kubectl, name, reason):
    """The note of an Event that Tessera wrote."""
    selector = f"regarding.name={name},reason={reason},reportingController=tessera"
    events = eventually(lambda: kubectl.items("events.events.k8s.io", "--field-selector", selector))
    return events[0]["note"]


def test_anti_affine_replicas_take_a_node_each_and_the_rest_wait(kubectl, workers):
    replicas = len(workers) + 5
    kubectl.apply(workload("Deployment", "shy", replicas, {"affinity": apart_from("shy")}))
    eventually(
        lambda: sum("conditions" in each["status"] for each in kubectl.items("pods")) == replicas
    )
    assert nodes_of(kubectl, "shy") == [""] * 5 + sorted(workers)


def test_a_deployment_rolls_out_and_a_node_drains(kubectl, workers):
    kubectl.apply(workload("Deployment", "tessera-e2e", 2 * len(workers)))
    kubectl("rollout", "status", "deployment/tessera-e2e")
    kubectl("set", "env", "deployment/tessera-e2e", "VERSION=2")
    kubectl("rollout", "status", "deployment/tessera-e2e")
    drained = nodes_of(kubectl, "tessera-e2e")[0]
    try:
        kubectl("drain", drained, "--pod-selector=app=tessera-e2e")
        kubectl("rollout", "status", "deployment/tessera-e2e")
        eventually(lambda: set(nodes_of(kubectl, "tessera-e2e")) == set(workers) - {drained})
    finally:
        kubectl("uncordon", drained)


def test_a_statefulset_with_waiting_claims_and_zone_anti_affinity_comes_up(kubectl, workers):
    zones = sorted(set(workers.values()))
    data = {"metadata": {"name": "data"}, "spec": claim("data", None)["spec"]}  # the default class
    rules = {"affinity": apart_from("db", ZONE)}
    fields = {"serviceName": "db", "volumeClaimTemplates": [data]}
    kubectl.apply(workload("StatefulSet", "db", len(zones), rules, **fields))
    kubectl("rollout", "status", "statefulset/db")
    assert sorted(workers[node] for node in nodes_of(kubectl, "db")) == zones
    assert {each["status"]["phase"] for each in kubectl.items("pvc")} == {"Bound"}


def test_replicas_spread_over_the_zones(kubectl, workers):
    zones = sorted(set(workers.values()))
    constraint = {
        "maxSkew": 1,
        "topologyKey": ZONE,
        "whenUnsatisfiable": "DoNotSchedule",
        "nodeTaintsPolicy": "Honor",
        "labelSelector": {"matchLabels": {"app": "web"}},
    }
    rules = {"topologySpreadConstraints": [constraint]}
    kubectl.apply(workload("Deployment", "web", 2 * len(zones), rules))
    kubectl("rollout", "status", "deployment/web")
    assert sorted(workers[node] for node in nodes_of(kubectl, "web")) == sorted(zones * 2)


def test_a_pod_waits_for_its_companion_and_says_why(kubectl):
    kubectl.apply(pod("web", affinity=beside("cache")))
    assert "didn't match pod affinity rules" in wait_event(kubectl, "web", "FailedScheduling")
    kubectl.apply(pod("cache"))
    node = wait_bound(kubectl, "cache")
    assert wait_bound(kubectl, "web") == node
    assert wait_event(kubectl, "web", "Scheduled").endswith(f"/web to {node}")


def test_a_pod_wakes_when_a_node_gains_its_label(kubectl, workers):
    key, chosen = f"tessera.dev/{kubectl.namespace}", max(workers)
    kubectl.apply(pod("picky", nodeSelector={key: "yes"}))
    assert "node affinity/selector" in wait_event(kubectl, "picky", "FailedScheduling")
    kubectl("label", "node", chosen, f"{key}=yes")
    try:
        assert wait_bound(kubectl, "picky") == chosen
    finally:
        kubectl("label", "node", chosen, f"{key}-")


def test_gated_pods_and_other_schedulers_pods_are_left_alone(kubectl):
    gated = pod("gated", schedulingGates=[{"name": "example.com/gate"}])
    kubectl.apply(gated, pod("theirs", schedulerName="nobody"), pod("ours"))
    wait_bound(kubectl, "ours")
    assert nodes_of(kubectl, "gated") == nodes_of(kubectl, "theirs") == [""]
    kubectl("patch", "pod", "gated", "--type=merge", "-p", '{"spec": {"schedulingGates": null}}')
    assert wait_bound(kubectl, "gated")


def test_an_urgent_pod_evicts_only_what_is_in_its_way(kubectl, workers):
    there, priority = {HOST: min(workers)}, kubectl.namespace
    kubectl.apply(
        make("scheduling.k8s.io/v1", "PriorityClass", priority, value=1000),
        pod("victim", nodeSelector=there),
        pod("spared", nodeSelector=there),
    )
    try:
        node = wait_bound(kubectl, "victim")
        assert wait_bound(kubectl, "spared") == node
        rules = {"nodeSelector": there, "affinity": apart_from("victim")}
        kubectl.apply(pod("urgent", priorityClassName=priority, **rules))
        assert wait_bound(kubectl, "urgent") == node
    finally:
        kubectl("delete", "priorityclass", priority)
    assert wait_event(kubectl, "victim", "Preempted").endswith(f"on node {node}")
    assert (nodes_of(kubectl, "victim"), nodes_of(kubectl, "spared")) == ([], [node])
