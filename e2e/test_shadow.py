"""`tessera shadow` beside the real kube-scheduler, under the overlay's role."""

import json
import signal
import subprocess
from contextlib import contextmanager
from copy import deepcopy
from random import Random

import numpy as np
import pytest

from e2e.support.account import token
from e2e.support.api import eventually
from e2e.support.manifests import render
from e2e.support.tessera import TESSERA
from scheduler.lab import compare
from scheduler.loader.recording import read_recording
from scheduler.model import kinds
from tests.support.asking import spread
from tests.support.generate import PREFERRED, ZONE, make
from tests.support.objects import beside, node, node_affinity, pod, term

NAME = "tessera-shadow"
PACKING = {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
RULES = [
    {},
    {
        "affinity": {
            "podAntiAffinity": {PREFERRED: [{"weight": 100, "podAffinityTerm": term("app1")}]}
        }
    },
    {"affinity": beside("app0", ZONE)},
    {"affinity": node_affinity(ZONE, "In", "a", "b")},
    {"topologySpreadConstraints": spread("app4", maxSkew=3)},
    {"topologySpreadConstraints": spread("app5", when="ScheduleAnyway")},
]


@pytest.fixture
def verbs():
    """By API group, those that the role has in place of the overlay's."""
    return {}


@pytest.fixture
def kubeconfig(plane, api, binaries, verbs):
    objects = [
        deepcopy(e) for e in render(binaries, "overlays/shadow") if e["kind"] != "Deployment"
    ]
    [role] = (each for each in objects if each["kind"] == "ClusterRole")
    assert {verb for rule in role["rules"] for verb in rule["verbs"]} == {"list", "watch"}
    for rule in role["rules"]:
        rule["verbs"] = verbs.get(rule["apiGroups"][0], rule["verbs"])
    api.create(*objects)
    yield plane.write_kubeconfig(NAME, {"token": token(api, account=NAME)})
    for each in objects:
        api.delete(each)


@pytest.fixture
def shadowing(plane, api, kubeconfig):
    @contextmanager
    def shadowing(profile, *flags):
        """Yields the report, which is filled in when the block ends."""
        api.create(*(a_node(i) for i in range(12)))
        connection = {"qps": 1000, "burst": 1000}
        plane.start_kube_scheduler(
            {"percentageOfNodesToScore": 100, "clientConnection": connection, "profiles": [profile]}
        )
        command, report = [*TESSERA, "shadow", "--kubeconfig", kubeconfig, "-o", "json", *flags], {}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, **pipes) as process:
            try:
                api.wait_bound(api.create(a_pod(Random(0), "first", 0)))
                assert "ready\n" in iter(process.stderr.readline, "")
                yield report
                process.send_signal(signal.SIGINT)
                report |= json.loads(process.stdout.read()) | {"exit": process.wait(30)}
            finally:
                process.kill()
                plane.stop("kube-scheduler")

    return shadowing


def a_node(i):
    return node(f"n{i}", {ZONE: "abc"[i % 3]}, cpu=str(16 + 4 * (i % 4)), memory="64Gi")


def a_pod(random, name, app):
    size = {"cpu": f"{random.randint(1, 4)}00m", "memory": f"{random.randint(1, 8)}00Mi"}
    return pod(name, {"app": f"app{app}"}, schedulerName="default-scheduler", **size, **RULES[app])


def stream(api, count):
    """Pods come as fast as they can be created. Some are deleted, and nodes come and change."""
    random, made = Random(1), []
    for i in range(count):
        made.append(api.create(a_pod(random, f"p{i}", random.randrange(len(RULES)))))
        if i % 10 == 9:
            leaving = made.pop(random.randrange(len(made) // 2))
            api.wait_bound(leaving)
            api.delete(leaving)
        if i % 50 == 25:
            api.patch(
                a_node(random.randrange(3)), {"spec": {"unschedulable": random.random() < 0.5}}
            )
        if i % 100 == 60:
            api.create(a_node(12 + i // 100))
    for each in made:
        api.wait_bound(each)
    # Once the watch has shown a last pod, it has shown all before it.
    return api.create(a_pod(random, "last", 0) | {"spec": pod("", schedulerName="none")["spec"]})


def recorded_allocation(path, moments):
    """The percentage of CPU that bound pods request at each moment, straight from the file."""
    recording, objects, steps = read_recording("", path.read_bytes()), {}, []
    for each in (*recording.start, *recording.changes):
        objects[each.kind, each.key] = each.record
        now = [(kind, record) for (kind, _), record in objects.items() if record]
        used = sum(r.requests["cpu"] for kind, r in now if kind is kinds.POD and r.node_name)
        total = sum(r.allocatable["cpu"] for kind, r in now if kind is kinds.NODE)
        steps.append((each.time, 100 * used / (total or 1)))
    times, shares = np.transpose(steps)
    return shares[np.searchsorted(times, moments * recording.seconds, "right") - 1]


def test_it_agrees_on_a_mixed_stream_and_the_recording_replays(api, shadowing, tmp_path):
    path = tmp_path / "recording.jsonl"
    with shadowing({}, "--record", path, "--policy", "most-allocated") as report:
        last = stream(api, 500)["metadata"]["uid"]
        eventually(lambda: last in path.read_text())
    assert report["disagreements"] == []
    assert (report["observed"], report["agreed"], report["exit"]) == (500, 500, 0)
    assert report["outcomes"]["best"] > report["outcomes"]["race"]
    assert report["policy"]["differed"] > report["policy"]["compared"] / 2
    assert len(report["workloads"]) == 500

    [run] = compare(["default"], recording=path, seeds=1, jobs=1).runs["default"]
    assert run.measures["unplaced"] == 0
    recorded = recorded_allocation(path, np.linspace(0, 1, 101))
    # The replay binds at once, where the cluster took a moment.
    assert (
        np.median(np.abs(run.curves["cpu_allocation_over_time"] - recorded)) < 0.03 * recorded.max()
    )


def test_it_reports_a_scheduler_that_is_configured_otherwise(api, shadowing, tmp_path):
    path = tmp_path / "recording.jsonl"
    with shadowing({"pluginConfig": [PACKING]}, "--record", path) as report:
        last = stream(api, 40)["metadata"]["uid"]
        eventually(lambda: last in path.read_text())
    assert report["exit"] == 1
    assert report["outcomes"]["score"] >= 5
    for each in report["disagreements"]:
        assert (
            sum(each["theirs"]["scores"].values())
            == each["theirs"]["total"]
            < each["ours"]["total"]
        )


@pytest.mark.parametrize("verbs", [{"apps": ["list"]}])
def test_a_role_that_cannot_watch_is_an_error(kubeconfig):
    command = [*TESSERA, "shadow", "--kubeconfig", kubeconfig, "--duration", "1"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=30, check=False)
    assert (done.returncode, done.stdout) == (3, "")
    assert "error: missing permission: watch " in done.stderr


@pytest.mark.parametrize("verbs", [{"resource.k8s.io": ["get"]}])
def test_a_pod_whose_claims_the_role_cannot_read_is_not_judged(api, shadowing, tmp_path):
    path, uses = tmp_path / "recording.jsonl", [{"name": "c", "resourceClaimName": "c"}]
    with shadowing({}, "--record", path) as report:
        api.create(make("resource.k8s.io/v1", "ResourceClaim", "c", "default", spec={}))
        api.wait_bound(api.create(pod("p", schedulerName="default-scheduler", resourceClaims=uses)))
        last = stream(api, 0)["metadata"]["uid"]
        eventually(lambda: last in path.read_text())
    assert (report["disagreements"], report["exit"]) == ([], 0)
    assert "1 binding could not be judged" in report["warnings"][-1]
