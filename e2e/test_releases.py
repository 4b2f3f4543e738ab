"""Following the server's release. The proxy adds what only a newer server would say."""

import json

import pytest
from aiohttp import web

from e2e.support.account import token
from e2e.support.api import Api, eventually
from e2e.support.oracle import first_decision, read_cluster
from e2e.support.proxy import reply
from scheduler import explain
from scheduler.sandbox.control_plane import ControlPlane
from tests.support.files import invoke
from tests.support.objects import node, pod
from tests.support.releases import LOPSIDED

ALWAYS = 10**6


def claim_version(proxy, version):
    return proxy.intercept(
        "GET", "/version", reply(200, json.dumps({"gitVersion": version})), ALWAYS
    )


def add_fields(proxy, resource, fields):
    """To the objects of a list, by name and then by `spec` or `status`."""

    def handle(request):
        if "watch" in request.url.query:
            return None
        listing = json.loads(proxy.forward(request).body)
        for item in listing["items"]:
            for part, added in fields.get(item["metadata"]["name"], {}).items():
                item[part] |= added
        return web.json_response(listing)

    proxy.intercept("GET", f"/api/v1/{resource}?", handle, ALWAYS)


def test_the_real_servers_release_is_logged_and_saved(plane, api, start):
    release = "{major}.{minor}".format(**api.get("/version"))
    incoming = api.create(*LOPSIDED)
    tessera = start()
    assert api.wait_bound(incoming) == "even"
    assert f"Kubernetes {release}" in tessera.log
    assert "supported range" not in tessera.log
    saved = json.loads(invoke("snapshot", "--kubeconfig", plane.kubeconfig).stdout)
    assert saved["metadata"]["tessera.dev/kubernetes-version"] == release


@pytest.mark.parametrize(
    ("version", "chosen", "warnings"),
    [("v1.29.9", "even", 1), ("v1.36.1-gke.7", "lopsided", 0), ("v1.40.0", "lopsided", 1)],
)
def test_scores_follow_the_server(plane, api, proxy, start, version, chosen, warnings):
    claim_version(proxy, version)
    incoming = api.create(*LOPSIDED)
    asker = plane.write_kubeconfig("asker", {"token": token(api)}, proxy.port)
    answer = json.loads(invoke("simulate", "--kubeconfig", asker, "-o", "json").stdout)
    of_the_range = [each for each in answer["warnings"] if "outside the supported range" in each]
    assert (answer["placed"], len(of_the_range)) == ({"default/p": chosen}, warnings)
    tessera = start(through=proxy)
    assert api.wait_bound(incoming) == chosen
    assert tessera.log.count("outside the supported range") == warnings


def test_a_version_that_cannot_be_read_is_warned_of_and_asked_for_again(plane, api, proxy, start):
    failing = proxy.intercept("GET", "/version", reply(403), ALWAYS)
    claim_version(proxy, "v1.36.0")
    api.create(*LOPSIDED[:-1])
    asker = plane.write_kubeconfig("asker", {"token": token(api)}, proxy.port)
    assert "without the server's version" in invoke("simulate", "--kubeconfig", asker).stderr
    tessera = start(through=proxy)
    assert "cannot read the server's version" in tessera.log
    failing["left"] = 0
    eventually(lambda: "Kubernetes 1.36" in tessera.log, what=lambda: tessera.log)
    assert api.wait_bound(api.create(LOPSIDED[-1])) == "lopsided"


def test_newer_fields_decide_live(api, proxy, start):
    sla = {"key": "sla", "value": "950", "effect": "NoSchedule"}
    api.create(
        node("old", {"pool": "mixed"}, cpu="64"),
        node("new", {"pool": "mixed"}, cpu="1"),
        node("graded", {"pool": "graded"}, taints=[sla]),
        node("busy", {"pool": "busy"}),
        pod("shrinking", nodeName="busy"),
    )
    needy = api.create(pod("needy", nodeSelector={"pool": "mixed"}))
    tolerant = api.create(pod("tolerant", nodeSelector={"pool": "graded"}))
    large = api.create(pod("large", cpu="3", nodeSelector={"pool": "busy"}))
    member = api.create(pod("member"))
    declared = {"declaredFeatures": ["UserNamespacesHostNetworkSupport"]}
    add_fields(proxy, "nodes", {"new": {"status": declared}})
    add_fields(
        proxy,
        "pods",
        {
            "needy": {"spec": {"hostNetwork": True, "hostUsers": False}},
            "tolerant": {"spec": {"tolerations": [sla | {"operator": "Gt", "value": "900"}]}},
            "member": {"spec": {"schedulingGroup": {"podGroupName": "g"}}},
            "shrinking": {
                "spec": {"resources": {"requests": {"cpu": "1"}}},
                "status": {"resources": {"requests": {"cpu": "3"}}},
            },
        },
    )
    start(through=proxy)
    assert (api.wait_bound(needy), api.wait_bound(tolerant)) == ("new", "graded")
    assert api.wait_pending(large, "1 Insufficient cpu")
    [event] = eventually(lambda: api.events(member, "FailedScheduling"))
    assert "gang default/g waits for its PodGroup" in event["note"]


def test_a_pod_of_a_gang_stays_pending_until_it_leaves(api, start):
    label = "scheduling.x-k8s.io/pod-group"
    member = api.create(node("n"), pod("p", {label: "g"}))
    start()
    message = api.wait_pending(member, "waits for its PodGroup")
    [event] = eventually(lambda: api.events(member, "FailedScheduling"))
    assert (event["note"], api.condition(member)["reason"]) == (message, "Unschedulable")
    api.patch(member, {"metadata": {"labels": {label: None}}})
    assert api.wait_bound(member) == "n"


def test_1_34_ignores_image_volumes_even_with_their_gate_on(binaries):
    having = node("having")
    having["status"]["images"] = [{"names": ["model:1"], "sizeBytes": 2**31}]
    volumes = [{"name": "v", "image": {"reference": "model:1"}}]
    config = {"profiles": [{"schedulerName": "tessera"}]}
    with ControlPlane(binaries, "--feature-gates=ImageVolume=true") as plane:
        api = Api(plane)
        incoming = api.create(having, node("lacking"), pod("p", volumes=volumes))
        cluster = read_cluster(api)
        theirs = first_decision(plane, config, incoming)
    assert explain(cluster, incoming).scores == theirs["scores"]
    newer = explain(cluster, incoming, kubernetes_version="1.36").scores
    assert newer["having"]["ImageLocality"] > theirs["scores"]["having"]["ImageLocality"] == 0


def test_an_emulated_version_leaves_the_binarys_scores(binaries):
    with ControlPlane(binaries, "--emulated-version=1.32") as plane:
        version = Api(plane).get("/version")
        saved = json.loads(invoke("snapshot", "--kubeconfig", plane.kubeconfig).stdout)
    assert version["emulationMinor"] == "32"
    assert saved["metadata"]["tessera.dev/kubernetes-version"] == f"1.{version['minor']}"
