"""Arranges the pods that run while one workload is measured."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from scheduler.bench.rules.apps import App
from scheduler.bench.rules.study import Study
from scheduler.bench.workloads import Object, on_node
from scheduler.engine.effects import Bind, Report
from scheduler.model import kinds
from scheduler.model.pod import Pod
from scheduler.sim.objects import ObjectSet
from scheduler.sim.simulation import Simulation

MOST_REPLICAS = 100
"""Of the workload, and of those that it selects. Its own are replaced in every round."""
RUNNING, INCOMING = "tessera-running-", "tessera-incoming-"


class DoesNotFitError(Exception):
    """No replica of the workload fits. The text is the scheduler's."""


@dataclass
class Scene:
    """All but one of a workload's replicas, and the pods that its rules select."""

    subject: App
    replicas: list[str] = field(default_factory=list)
    """The node of each."""
    peers: list[Object] = field(default_factory=list)

    def running(self, *, with_rules: bool) -> list[Object]:
        return self.peers + [
            on_node(self.subject.pod(f"{RUNNING}{i}", i, with_rules=with_rules), node)
            for i, node in enumerate(self.replicas)
        ]

    def incoming(self, number: int, *, with_rules: bool) -> Object:
        return self.subject.pod(f"{INCOMING}{number}", len(self.replicas), with_rules=with_rules)


def wanted_replicas(app: App, nodes: int) -> int:
    return nodes if app.on_every_node else app.replicas


def arrange(study: Study, subject: App, simulation: Simulation) -> Scene:
    """Places the pods on the engine, which is left as it was."""
    scene, nodes = Scene(subject), len(simulation.cluster.nodes)

    def add_peers(apps: Iterable[App], *, one_per_node: bool) -> None:
        wanted = [
            (i, app) for app in apps for i in range(min(wanted_replicas(app, nodes), MOST_REPLICAS))
        ]
        for i, app in sorted(wanted, key=lambda each: each[0])[:MOST_REPLICAS]:
            peer = replace(app, on_every_node=True) if one_per_node else app
            pod = peer.pod(f"{RUNNING}peer-{len(scene.peers)}", i % nodes, with_rules=False)
            pod["metadata"].pop("ownerReferences", None)
            with suppress(DoesNotFitError):
                scene.peers.append(on_node(pod, place(simulation, record_of(pod))))

    with simulation.trial():
        # Without their own rules they might pile up, and leave the workload too few nodes.
        add_peers(study.needed_by(subject), one_per_node=True)
        for i in range(min(wanted_replicas(subject, nodes), MOST_REPLICAS)):
            try:
                scene.replicas.append(place(simulation, record_of(subject.pod(f"{RUNNING}{i}", i))))
            except DoesNotFitError:
                if not scene.replicas:
                    raise
                break
        # These come second, so that the workload's anti-affinity keeps them out of its way.
        add_peers(study.counted_by(subject), one_per_node=False)
        scene.replicas.pop()
        last = record_of(subject.pod(f"{RUNNING}{len(scene.replicas)}"))
        simulation.put(kinds.POD, last.uid, None)
        place(simulation, record_of(scene.incoming(0, with_rules=True)))
    return scene


def place(simulation: Simulation, pod: Pod) -> str:
    """Returns the pod's node."""
    for effect in simulation.place(pod):
        match effect:
            case Bind(node=node):
                return node
            case Report(message=message):
                raise DoesNotFitError(message)
    raise DoesNotFitError("a plugin holds the pod back")


def record_of(pod: Object) -> Pod:
    return ObjectSet([]).read_pod(pod)
