"""Schedules a workload's running pods, where random nodes might break their rules."""

from collections.abc import Iterable

from scheduler.bench.workloads import BenchWorkload, Object
from scheduler.engine.effects import Bind, Report
from scheduler.errors import InputError
from scheduler.loader.configuration import load_config
from scheduler.sim.objects import ObjectSet
from scheduler.sim.simulation import Simulation


def existing_objects(workload: BenchWorkload) -> list[Object]:
    """Everything but the measured pods, with the running pods last."""
    cluster = [*workload.namespaces(), *workload.nodes()]
    running = settled_pods(workload, cluster) if workload.template else workload.running()
    return [*cluster, *workload.owners(), *running]


def settled_pods(workload: BenchWorkload, cluster: Iterable[Object]) -> list[Object]:
    """The workload's running pods, placed by the default profile."""
    pods = {pod["metadata"]["name"]: pod for pod in workload.running(placed=False)}
    objects = ObjectSet([*cluster, *workload.owners(), *pods.values()])
    simulation = Simulation(load_config(name=workload.scope), objects.records, controllers=False)
    own = {(pod["metadata"]["namespace"], name) for name, pod in pods.items()}
    for pod in simulation.unbound:
        if (pod.namespace, pod.name) in own:  # an existing cluster may have pending pods too
            simulation.submit(pod)
    for effect in simulation.run():
        match effect:
            case Bind(pod=pod, node=node):
                pods[pod.name]["spec"]["nodeName"] = node
            case Report(message=message):
                raise InputError(
                    f"{workload.name}: the running pods do not all fit. Put $(GROUP) in its labels "
                    f"and selectors, lower --running, or use -f instead. {message}"
                )
    return list(pods.values())
