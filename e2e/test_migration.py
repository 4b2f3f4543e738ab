"""The recipes of docs/migration.md as they are written: to Tessera, and back while it is down."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from threading import Event

import pytest

from e2e.support.api import Api, eventually
from e2e.support.shell import Shell, block
from e2e.support.tessera import Tessera
from scheduler.sandbox.cluster import simulated_cluster
from scheduler.sandbox.control_plane import ControlPlane
from tests.support.generate import make
from tests.support.objects import node, pod

DEFAULT = "default-scheduler"
PODS = "/api/v1/namespaces/shop/pods"
recipe = partial(block, "migration.md")


def workload(api_version, kind, name, **spec):
    labels = {"app": name}
    template = {
        "metadata": {"labels": labels},
        "spec": {"containers": [{"name": "c", "image": "i"}]},
    }
    if kind == "CronJob":
        template["spec"]["restartPolicy"] = "Never"
        spec["jobTemplate"] = {"spec": {"template": template}}
    else:
        spec |= {"selector": {"matchLabels": labels}, "template": template}
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}


SHOP = [
    workload("apps/v1", "Deployment", "web"),
    workload("apps/v1", "StatefulSet", "db"),
    workload("apps/v1", "DaemonSet", "agent"),
    workload("batch/v1", "CronJob", "report", schedule="@yearly", suspend=True),
]


@pytest.fixture(scope="module")
def plane(binaries):
    flags = (
        "--feature-gates=MutatingAdmissionPolicy=true",
        "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
    )
    over = Event()

    async def simulate():
        async with simulated_cluster(plane, [node("n")]):
            await asyncio.to_thread(over.wait)

    with ControlPlane(binaries, *flags) as plane, ThreadPoolExecutor() as threads:
        Api(plane).create(make("v1", "Namespace", "shop"))
        plane.start_kube_scheduler({})
        simulation = threads.submit(asyncio.run, simulate())
        yield plane
        over.set()
        simulation.result()


@pytest.fixture(autouse=True)
def shop(plane, api, tmp_path):
    """The workloads as a kustomization and as a chart."""
    text = "\n---\n".join(map(json.dumps, SHOP))
    for path, contents in {
        "shop/all.yaml": text,
        "shop/kustomization.yaml": "resources: [all.yaml]\n",
        "chart/templates/all.yaml": text,
        "chart/Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0}",
    }.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(contents)
    yield
    for each in (
        "apps/v1/deployments",
        "apps/v1/statefulsets",
        "apps/v1/daemonsets",
        "batch/v1/cronjobs",
    ):
        group, resource = each.rsplit("/", 1)
        api.call("DELETE", f"/apis/{group}/namespaces/shop/{resource}")
    api.call("DELETE", "/api/v1/namespaces/shop/secrets")  # Helm's records
    eventually(lambda: not api.items(PODS))


@contextmanager
def tessera_running(plane):
    tessera = Tessera(plane, plane.kubeconfig)
    try:
        yield
    finally:
        tessera.kill()


def wait_for(api, *more, web, db):
    """Until these are all the pods, each given by its scheduler, and they run."""

    def found():
        return sorted(
            (p["metadata"]["labels"]["app"], p["spec"]["schedulerName"], p["status"]["phase"])
            for p in api.items(PODS)
        )

    running = [("agent", DEFAULT), ("db", db), ("web", web)]
    wanted = sorted([*((*each, "Running") for each in running if each[1]), *more])
    eventually(lambda: found() == wanted, 60, found)


def move_and_return(plane, api, shell, move, undo):
    wait_for(api, web=DEFAULT, db=DEFAULT)
    with tessera_running(plane):
        move()
        wait_for(api, web="tessera", db="tessera")
        assert shell(recipe("SchedulingConflict")).count(" tessera ") == 2
    shell("kubectl -n shop delete pod db-0 --wait=false")
    wait_for(api, ("db", "tessera", "Pending"), web="tessera", db=None)
    undo()
    shell(recipe("delete pods"))
    assert shell(recipe("awk")) == ""


def assert_templates_moved(shell):
    assert sorted(shell(recipe("awk")).split()[::4]) == ["CronJob", "Deployment", "StatefulSet"]


def test_a_kustomize_patch(plane, api, tmp_path):
    shell = Shell(plane, tmp_path)
    shell("kubectl apply -n shop -k shop")

    def move():
        shell(recipe("components:"))
        assert_templates_moved(shell)

    def undo():
        shell(f"sed -i /use-tessera/d shop/kustomization.yaml; {recipe('-k shop')}")

    move_and_return(plane, api, shell, move, undo)
    wait_for(api, web=DEFAULT, db=DEFAULT)


@pytest.mark.parametrize(("helm", "words"), [(3, "/post-render"), (4, "plugin install")])
def test_a_helm_post_renderer(plane, api, tmp_path, helm, words):
    shell = Shell(plane, tmp_path, helm)
    shell("helm install shop ./chart -n shop")

    def move():
        shell(recipe(words))
        assert_templates_moved(shell)

    move_and_return(plane, api, shell, move, lambda: shell(recipe("--reuse-values\n")))
    wait_for(api, web=DEFAULT, db=DEFAULT)


def test_an_admission_policy(plane, api, tmp_path):
    shell = Shell(plane, tmp_path)
    shell("kubectl apply -n shop -k shop")

    def admitted(labels=None, namespace="shop", **spec):
        item = pod("p", labels, namespace=namespace, **{"schedulerName": DEFAULT} | spec)
        return api.call("POST", f"/api/v1/namespaces/{namespace}/pods", item, dryRun="All")["spec"]

    def move():
        shell(recipe("admission-policy.yaml"))
        eventually(lambda: admitted()["schedulerName"] == "tessera")
        own = {"key": "gpu", "operator": "Exists"}
        tolerations = admitted(tolerations=[own])["tolerations"]
        assert own in tolerations
        assert {"key": "scheduler", "value": "tessera", "effect": "NoSchedule"} in tolerations
        assert admitted(schedulerName="volcano")["schedulerName"] == "volcano"
        assert admitted(namespace="default")["schedulerName"] == DEFAULT
        assert admitted({"app.kubernetes.io/name": "tessera"})["schedulerName"] == DEFAULT
        shell(recipe("rollout restart") + "kubectl -n shop rollout restart statefulset,daemonset")

    def undo():
        shell(recipe("scheduler-"))
        eventually(lambda: admitted()["schedulerName"] == DEFAULT)

    move_and_return(plane, api, shell, move, undo)
    wait_for(api, web="tessera", db=DEFAULT)
