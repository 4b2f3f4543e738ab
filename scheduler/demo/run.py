"""Runs the examples, on the sandbox or on the engine alone."""

import asyncio
import time
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scheduler.analysis.explain import Explanation, explanation_of
from scheduler.engine.core import Engine
from scheduler.engine.observer import RULE_CLASSES
from scheduler.errors import ClusterError
from scheduler.kube.bulk import create_all
from scheduler.kube.client import Client, path_of
from scheduler.kube.credentials import CredentialSource
from scheduler.kube.tasks import until_first_ends
from scheduler.live.service import Service
from scheduler.loader.configuration import load_config
from scheduler.loader.formats.documents import read_documents
from scheduler.model import kinds
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.sandbox.cluster import simulated_cluster
from scheduler.sandbox.control_plane import ControlPlane
from scheduler.sim.controllers.expansion import expand
from scheduler.sim.objects import ObjectSet
from scheduler.sim.simulation import Simulation
from scheduler.telemetry.metrics import Metrics

EXAMPLES = Path(__file__).parent / "examples"
_SETTLE_SECONDS = 60


@dataclass(frozen=True)
class Example:
    title: str
    deployments: list[dict[str, Any]]

    def owns(self, pod: Pod) -> bool:
        return any(pod.labels["app"] == each["metadata"]["name"] for each in self.deployments)


@dataclass(frozen=True)
class Outcome:
    examples: list[Example]
    placed: list[tuple[Pod, Node]]
    pending: list[tuple[Pod, Explanation]]
    costs: dict[str, tuple[int, float]]
    """By rule class, the number of decisions and their mean seconds."""


def run_on_sandbox(binaries: Path) -> Outcome:
    with ControlPlane(binaries) as plane:
        return asyncio.run(_run_live(plane))


def run_on_engine() -> Outcome:
    metrics, examples = Metrics(), _examples()
    workloads = [deployment for each in examples for deployment in each.deployments]
    objects = expand(ObjectSet([*_nodes(), *workloads]))
    simulation = Simulation(load_config(), objects.records, observer=metrics)
    for pod in simulation.unbound:
        simulation.submit(pod)
    deque(simulation.run(), maxlen=0)
    return _outcome(examples, simulation.engine, metrics)


async def _run_live(plane: ControlPlane) -> Outcome:
    metrics, examples = Metrics(), _examples()
    service = Service(load_config(), CredentialSource(plane.kubeconfig), metrics)
    deployments = [deployment for each in examples for deployment in each.deployments]
    async with simulated_cluster(plane, _nodes()) as client:
        await create_all(
            client,
            (
                each | {"metadata": each["metadata"] | {"namespace": "default"}}
                for each in deployments
            ),
        )
        replicas = sum(each["spec"]["replicas"] for each in deployments)
        await until_first_ends(service.run(), _settled(client, service.engine, replicas))
    return _outcome(examples, service.engine, metrics)


async def _settled(client: Client, engine: Engine, replicas: int) -> None:
    """Waits until every pod is running or has been told why not, and nothing is left to try."""
    deadline = time.monotonic() + _SETTLE_SECONDS
    while time.monotonic() < deadline:
        await asyncio.sleep(0.2)
        pods = (await client.get(path_of(kinds.POD)))["items"]
        running = sum(pod["status"]["phase"] == "Running" for pod in pods)
        told = sum(entry.pod.condition is not None for entry in engine.queue.entries.values())
        idle = engine.next_due() > time.monotonic() and running == len(engine.cluster.pods)
        if idle and running + told == replicas:
            return
    raise ClusterError(f"the examples did not settle in {_SETTLE_SECONDS} s")


def _outcome(examples: list[Example], engine: Engine, metrics: Metrics) -> Outcome:
    [profile] = engine.config.profiles.values()
    costs = {}
    for name in RULE_CLASSES:
        labels = {"rule_class": name, "profile": profile.name}
        count, total = (
            metrics.registry.get_sample_value(f"tessera_decision_duration_seconds_{part}", labels)
            for part in ("count", "sum")
        )
        if count and total:
            costs[name] = int(count), total / count
    cluster = engine.cluster
    waiting = [entry.pod for entry in engine.queue.entries.values()]
    return Outcome(
        examples,
        [(pod, node) for node in cluster.nodes.records for pod in cluster.pods_on(node.name)],
        [(pod, explanation_of(engine.decide(pod))) for pod in waiting],
        costs,
    )


def _nodes() -> list[dict[str, Any]]:
    return read_documents(EXAMPLES / "nodes.yaml")


def _examples() -> list[Example]:
    """The example files, each titled by its first line."""
    return [
        Example(path.read_text().splitlines()[0].lstrip("# "), read_documents(path))
        for path in sorted(EXAMPLES.glob("[0-9]*.yaml"))
    ]
