"""Places the running pods where chance cannot: for a user's template, or on real nodes."""

from collections.abc import Iterable

from scheduler.bench.workloads import BenchWorkload, Object
from scheduler.engine.core import Engine
from scheduler.engine.effects import Bind, Report
from scheduler.errors import InputError
from scheduler.loader.configuration import load_config
from scheduler.model import kinds
from scheduler.sim.objects import ObjectSet


def settled_pods(workload: BenchWorkload, cluster: Iterable[Object]) -> list[Object]:
    """The workload's running pods, placed by the default profile."""
    pods = {pod["metadata"]["name"]: pod for pod in workload.running(placed=False)}
    engine = Engine(load_config(name=workload.scope), 0)
    for kind, record in ObjectSet([*cluster, *workload.owners(), *pods.values()]).records:
        engine.apply(kind, record.key, record, 0)
    while effects := engine.step(0):
        match effects[0]:
            case Bind(pod=pod, node=node):
                pods[pod.name]["spec"]["nodeName"] = node
                engine.apply(kinds.POD, pod.uid, pod.placed_on(node), 0)
            case Report(message=message):
                raise InputError(f"{workload.name}: the running pods do not all fit: {message}")
    return list(pods.values())
