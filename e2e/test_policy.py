"""SchedulingPolicies in a running scheduler."""

import asyncio
import subprocess
from itertools import count
from pathlib import Path

import pytest
import yaml

from e2e.support.account import token
from e2e.support.api import eventually, path_of
from e2e.support.tessera import ELECTED
from scheduler.framework.policy_resource import SchedulingPolicy
from scheduler.kube import custom_resource
from scheduler.kube.client import Client
from scheduler.kube.credentials import CredentialSource
from scheduler.kube.login import Login
from scheduler.kube.tasks import until_first_ends
from scheduler.live.policies import RESOURCE
from tests.support.generate import make
from tests.support.objects import node, pod

ROOT = Path(__file__).parents[1]
CRD, PACK = ROOT / "manifests" / "crd.yaml", ROOT / "examples" / "policies" / "pack.yaml"
POLICIES = "/apis/tessera.dev/v1alpha1/schedulingpolicies"
PACKING = yaml.safe_load(PACK.read_text())
BROKEN = {"spec": {"scorers": [{"name": "NodeResourcesFitt"}]}}

_numbers = count()


def policy(name, *scorers, **spec):
    spec["scorers"] = [{"name": each} for each in scorers]
    return make("tessera.dev/v1alpha1", "SchedulingPolicy", name, spec=spec)


@pytest.fixture
def kubectl(plane):
    def run(*arguments):
        flags = ["--kubeconfig", plane.kubeconfig, "--cache-dir", plane.folder / "kubectl"]
        command = [plane.binaries / "kubectl", *flags, *arguments]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


@pytest.fixture
def install(api, kubectl):
    def install():
        kubectl("apply", "-f", CRD)
        eventually(lambda: api.call("GET", POLICIES, allow=[404]))

    yield install
    api.call("DELETE", POLICIES, allow=[404])


@pytest.fixture
def place(api):
    """Places three pods on three empty nodes, and returns how many nodes and whose policy."""
    api.create(*(node(f"n{i}") for i in range(3)))

    def place():
        pods = [pod(f"p{next(_numbers)}", cpu="1", memory="2Gi") for _ in range(3)]
        api.create(*pods)
        nodes = {api.wait_bound(each) for each in pods}
        [signature] = {tuple(api.read(p)["metadata"].get("annotations", {}).values()) for p in pods}
        for each in pods:
            api.delete(each)
        return len(nodes), *signature

    return place


def wait_status(api, subject, reason, in_force):
    def seen():
        item = api.read(subject)
        status = item["status"]
        if status.get("observedGeneration") == item["metadata"]["generation"]:
            return status["conditions"][0]["reason"], status.get("inForce", {}).get("generation")
        return None

    eventually(lambda: seen() == (reason, in_force), what=lambda: api.read(subject))
    return api.condition(subject, "Accepted")


def test_two_replicas_two_policies_and_a_failover(api, start, install, place):
    install()
    spread, foreign = policy("a-spread", "NodeResourcesFit"), policy("x", schedulerName="other")
    api.create(PACKING, foreign)
    leader, standby = start(config=ELECTED), start(config=ELECTED)
    api.create(spread)
    assert "policy pack is in force" in wait_status(api, spread, "Conflict", None)["message"]
    api.patch(PACKING, BROKEN)
    wait_status(api, PACKING, "Invalid", 1)

    leader.process.terminate()
    assert leader.process.wait(60) == 0
    assert place() == (1, "pack", "1")
    api.delete(PACKING)
    wait_status(api, spread, "InForce", 1)
    assert place() == (3, "a-spread", "1")
    assert api.condition(foreign, "Accepted")["reason"] == "Pending"
    assert api.call("PATCH", path_of(spread), {"spec": foreign["spec"]}, allow=[422]) is None
    assert " error " not in leader.log + standby.log and "Traceback" not in leader.log + standby.log


def test_missing_permissions_stop_nothing_else(api, start, install, place):
    install()
    api.create(PACKING)
    role = api.get("/apis/rbac.authorization.k8s.io/v1/clusterroles/tessera")
    older = [rule for rule in role["rules"] if rule["apiGroups"] != ["tessera.dev"]]
    api.patch(role, {"rules": older})
    try:
        tessera = start()
        assert place() == (3,)
        assert tessera.log.count("cannot sync schedulingpolicies: missing permission") == 1

        reading = {"apiGroups": ["tessera.dev"], "resources": ["*"], "verbs": ["list", "watch"]}
        api.patch(role, {"rules": [*older, reading]})
        eventually(lambda: "cannot patch" in tessera.log)
        assert place() == (1, "pack", "1") and tessera.get("/readyz")[0] == 200
        assert api.condition(PACKING, "Accepted")["reason"] == "Pending"
    finally:
        api.patch(role, {"rules": role["rules"]})


def test_kopf_brings_changes_and_the_timer_what_it_missed(plane, api, install, proxy, monkeypatch):
    install()
    monkeypatch.setattr(custom_resource, "RESYNC_SECONDS", 3600)
    kubeconfig = plane.write_kubeconfig("policies", {"token": token(api)}, proxy.port)
    lists = []

    async def note(policies):
        lists.append([each.metadata.name for each in policies])

    def story():
        eventually(lambda: proxy.count("GET", "schedulingpolicies?watch"))
        api.create(policy("a"))
        eventually(lambda: lists[-1] == ["a"])
        monkeypatch.setattr(custom_resource, "RESYNC_SECONDS", 0.1)
        api.create(policy("b"))
        eventually(lambda: lists[-1] == ["a", "b"])
        proxy.disturb_watches("/schedulingpolicies", "silent")
        api.delete(policy("a"))
        eventually(lambda: lists[-1] == ["b"])

    async def main():
        login = Login(CredentialSource(kubeconfig))
        async with Client(login) as client:
            source = custom_resource.CustomResource(client, login, RESOURCE, SchedulingPolicy)
            await until_first_ends(source.follow(note), asyncio.to_thread(story))

    asyncio.run(main())
    assert lists[0] == []


def test_kubectl_apply_turns_spreading_into_packing(api, start, kubectl, install, place):
    """From before the CRD is installed until after it is removed, so it runs last."""
    kubectl("delete", "-f", CRD, "--ignore-not-found")
    tessera = start()
    assert place() == (3,)

    install()
    kubectl("apply", "-f", PACK)
    kubectl("wait", "--for=condition=Accepted", "schedulingpolicy/pack")
    assert place() == (1, "pack", "1")
    row = kubectl("get", "schedulingpolicies", "--no-headers").split()
    assert row[:5] == ["pack", "tessera", "1", "1", "InForce"]
    for name in ("", "pack"):
        eventually(lambda n=name: tessera.metric("tessera_policy_pods_bound_total", policy=n) == 3)

    api.patch(PACKING, BROKEN)
    assert "did you mean NodeResourcesFit?" in wait_status(api, PACKING, "Invalid", 1)["message"]
    assert place() == (1, "pack", "1")
    assert tessera.metric("tessera_policy_refused", policy="pack") == 1

    # The pod waits from before the start, and must not be placed before the policy is read.
    tessera.kill()
    early = api.create(pod("early", cpu="0", memory="0"))
    tessera = start()
    api.wait_bound(early)
    assert api.read(early)["metadata"]["annotations"]["tessera.dev/policy"] == "pack"
    api.delete(early)
    assert place() == (1, "pack", "1")
    assert tessera.metric("tessera_policy_generation", policy="pack") == 1

    kubectl("delete", "-f", CRD)
    eventually(lambda: "follows its configuration again" in tessera.log)
    assert place() == (3,)
    assert "cannot" not in tessera.log and "Traceback" not in tessera.log, tessera.log
