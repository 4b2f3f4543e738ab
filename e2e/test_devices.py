"""Resource claims on a real API server, under the shipped role."""

import time

import pytest

from e2e.support.account import RBAC, token
from e2e.support.api import PODS, Api, eventually, path_of
from e2e.support.proxy import reply
from e2e.support.tessera import ELECTED, Tessera, assert_sound
from scheduler.bench.verify import device_faults
from scheduler.sandbox.control_plane import ControlPlane
from tests.support.devices import (
    API,
    DRIVER,
    allocated,
    claim_template,
    claiming,
    device_class,
    from_template,
    resource_claim,
    resource_slice,
    using,
)
from tests.support.objects import node, pod

CLAIMS = f"/apis/{API}/namespaces/default/resourceclaims"
GPU = "example.com/gpu"


def cluster(*sizes):
    nodes = [(node(f"n{i}"), resource_slice(f"n{i}", n)) for i, n in enumerate(sizes)]
    return [device_class(), *(each for pair in nodes for each in pair)]


def bound(api):
    pods = api.items(PODS, fieldSelector="spec.nodeName!=")
    return {each["metadata"]["name"]: each["spec"]["nodeName"] for each in pods}


@pytest.mark.parametrize("config", [None, ELECTED], ids=["restart", "failover"])
def test_a_burst_never_shares_a_device_through_kill_9(api, start, proxy, config):
    api.create(*cluster(*[8] * 6), *(each for i in range(60) for each in claiming(f"p{i:02}")))
    proxy.intercept("PATCH", "/resourceclaims/", lambda request: time.sleep(0.1), times=10**6)
    first = start(through=proxy, config=config, wait=False)
    eventually(lambda: any(each["status"] for each in api.items(CLAIMS)))
    first.kill()
    assert len(bound(api)) < 48
    assert_sound(api, start(config=config), pending=12)
    assert device_faults(api.items(CLAIMS), bound(api)) == []


@pytest.mark.parametrize("fault", ["lost reply", "late write", "refused bind"])
def test_a_write_in_doubt_keeps_its_device(api, start, proxy, fault):
    first, second = claiming("a"), claiming("b")
    api.create(*cluster(1), *first, *second)

    def lose_the_reply(request):
        proxy.forward(request)
        return proxy.hang_up(request)

    def delete_and_write_late(request):
        api.delete(first[1])
        time.sleep(1)

    if fault == "refused bind":
        proxy.intercept("POST", "a/binding", reply(403), times=10**6)
    else:
        late = delete_and_write_late if fault == "late write" else lose_the_reply
        proxy.intercept("PATCH", "resourceclaims/a/status", late)
    tessera = start(through=proxy)
    winner = {"lost reply": {"a": "n0"}, "late write": {}, "refused bind": {"b": "n0"}}[fault]
    eventually(lambda: any(each["status"] for each in api.items(CLAIMS)))
    if fault != "refused bind":
        assert_sound(api, tessera, pending=1)
    eventually(lambda: bound(api) == winner)
    assert device_faults(api.items(CLAIMS), winner) == []


def test_an_idle_claim_moves_and_a_shared_one_is_joined_whatever_its_spacing(api, start):
    config = [{"opaque": {"driver": DRIVER, "parameters": {"z": 1, "a": "<b>"}}}]
    idle, shared = resource_claim("idle"), resource_claim("shared", config=config)
    api.create(*cluster(2, 1), idle, shared, pod("full", cpu="3", nodeName="n0"))
    api.patch(idle, {"status": allocated(idle, "n0", "gpu-0")["status"]}, "/status")
    status = allocated(shared, "n0", "gpu-1")["status"]
    status["allocation"]["devices"]["config"] = [config[0] | {"source": "FromClaim"}]
    # A patch would rewrite the parameters without their spaces.
    stored = api.read(shared) | {"status": status}
    api.call("PUT", f"{path_of(shared)}/status", stored)
    start()
    assert api.wait_bound(api.create(pod("big", cpu="2", resourceClaims=using("idle")))) == "n1"
    for name in "ab":
        assert api.wait_bound(api.create(pod(name, resourceClaims=using("shared")))) == "n0"
    assert [each["name"] for each in api.read(shared)["status"]["reservedFor"]] == ["a", "b"]


def test_a_role_from_before_devices_schedules_other_pods_and_names_what_it_lacks(api, start):
    [role] = [each for each in RBAC if each["kind"] == "ClusterRole"]
    optional = ("resource.k8s.io", "scheduling.k8s.io")
    api.patch(role, {"rules": [e for e in role["rules"] if e["apiGroups"][0] not in optional]})
    try:
        needy = api.create(*cluster(1), *claiming("needy"))
        tessera = start()
        assert api.wait_bound(api.create(pod("plain")))
        api.wait_pending(needy, "missing permission: list deviceclasses in resource.k8s.io/v1")
        assert "volcano" not in tessera.log
    finally:
        api.patch(role, {"rules": role["rules"]})
    assert api.wait_bound(needy)


def test_templates_and_extended_resources_with_the_real_controllers(binaries):
    with ControlPlane(binaries, "--feature-gates=DRAExtendedResource=true") as plane:
        api = Api(plane)
        api.create(*RBAC, node("n0"), device_class(extendedResourceName=GPU))
        api.create(resource_slice("n0", 3), claim_template("one"))
        plane.start_controllers()
        tessera = Tessera(plane, plane.write_kubeconfig("account", {"token": token(api)}))
        container = {"name": "main", "image": "i", "resources": {"limits": {GPU: 2}}}
        ordinary = api.create(pod("ordinary", containers=[container]))
        first = api.create(pod("first", resourceClaims=from_template("one")))
        assert api.wait_bound(ordinary) == api.wait_bound(first) == "n0"
        status = api.read(ordinary)["status"]["extendedResourceClaimStatus"]
        assert status["requestMappings"] == [
            {"containerName": "main", "resourceName": GPU, "requestName": "container-0-request-0"}
        ]
        made = api.get(f"{CLAIMS}/{status['resourceClaimName']}")
        assert len(made["status"]["allocation"]["devices"]["results"]) == 2
        second = api.create(pod("second", resourceClaims=from_template("one")))
        api.wait_pending(second, "cannot allocate all claims")
        api.delete(ordinary)
        assert api.wait_bound(second) == "n0"
        assert "Traceback" not in tessera.log
