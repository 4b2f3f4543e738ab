"""The generated cluster on which rules are measured."""

from collections.abc import Iterator, Sequence
from itertools import cycle

from scheduler.bench.rules.apps import App
from scheduler.bench.rules.results import ClusterSize
from scheduler.bench.rules.study import Study
from scheduler.bench.workloads import Object, container, new_object, on_node
from scheduler.errors import InputError
from scheduler.model import kinds
from scheduler.model.node_rules import HOSTNAME
from scheduler.model.selectors import Labels
from scheduler.model.wording import counted
from scheduler.sandbox.nodes import ZONES, simulated_node
from scheduler.sim.objects import ObjectSet

_MOST_NODES = 5000
"""What Kubernetes supports."""

_NODE_LIMIT = 50_000
_GROWTH, _LEAST_LARGER_NODES = 5, 1000
_MOST_PODS_PER_NODE = 100
_OTHERS_NAMESPACE = "tessera-bench"
_OTHERS_LABELS = {"tessera-bench/other": "true"}
_REGION = "topology.kubernetes.io/region"


class Layout:
    """What the cluster takes from the source: its size, its domains, and where its pods are."""

    def __init__(self, objects: ObjectSet, study: Study) -> None:
        self._study, self._nodes = study, objects.of(kinds.NODE)
        running = (pod for pod in objects.of(kinds.POD) if pod.node_name and not pod.finished)
        self._others = [pod.namespace for pod in running]
        self.warnings: list[str] = []
        self.namespaces: dict[str, Labels] = {_OTHERS_NAMESPACE: {}, **study.namespaces}
        least: dict[str, int] = {}
        for spec in (app.record.spec for app in study.subjects):
            wanted = [(each.topology_key, 1) for each in spec.affinity.terms]
            for key, domains in wanted + [(c.topology_key, c.min_domains) for c in spec.spread]:
                least[key] = max(least.get(key, 1), domains)
        self._domains = {key: self._domains_of(key, least[key]) for key in least}

    def sizes(
        self, usual: ClusterSize, nodes: int | None, running: int | None, more: Sequence[int] | None
    ) -> list[ClusterSize]:
        """The flags' size, or the source's, or `usual`. Then others, with as many pods a node."""
        own = usual.scaled_to(len(self._nodes) or usual.nodes)
        if self._nodes and self._others:
            own = ClusterSize(own.nodes, len(self._others))
        first = own.scaled_to(nodes or own.nodes)
        if running is not None:
            first = ClusterSize(first.nodes, running)
        if first.running > _MOST_PODS_PER_NODE * first.nodes:
            if running is not None:
                raise InputError(f"{running} pods are too many for {first.nodes} nodes")
            first = ClusterSize(first.nodes, _MOST_PODS_PER_NODE * first.nodes)
        if not all(1 <= each <= _NODE_LIMIT for each in (first.nodes, *(more or ()))):
            raise InputError(f"--nodes and --sweep-nodes must be from 1 to {_NODE_LIMIT:,}")
        if more is None:
            larger = max(_GROWTH * first.nodes, 0 if nodes else _LEAST_LARGER_NODES)
            more = [max(min(larger, _MOST_NODES), first.nodes)]
        return list(dict.fromkeys([first, *map(first.scaled_to, more)]))

    def fixtures(self, size: ClusterSize) -> list[Object]:
        """The namespaces, the owners and the nodes."""
        objects = [
            new_object("v1", "Namespace", name=name, labels=dict(labels))
            for name, labels in self.namespaces.items()
        ]
        objects += (app.replica_set() for app in self._study.subjects if app.owner)
        for i in range(size.nodes):
            labels = {
                key: f"domain-{i % domains}" if domains else f"node-{i + 1}"
                for key, domains in self._domains.items()
            }
            objects.append(node := simulated_node(i, 32, "128Gi"))
            node["metadata"]["labels"] |= labels
        return objects

    def other_pods(self, size: ClusterSize) -> Iterator[Object]:
        """Running pods with no rule, in the namespaces of the source's running pods, if any."""
        step = max(len(self._others) // max(size.running, 1), 1)
        for i, namespace in zip(
            range(size.running), cycle(self._others[::step] or [_OTHERS_NAMESPACE])
        ):
            name = f"tessera-other-{i}"
            pod = new_object("v1", "Pod", name=name, namespace=namespace, labels=_OTHERS_LABELS)
            pod["spec"] = {"containers": [container()]}
            yield on_node(pod, f"node-{i % size.nodes + 1}")

    def counts_other_pods(self, app: App) -> bool:
        return any(each.selector.matches(_OTHERS_LABELS) for each in app.selectors)

    def _domains_of(self, key: str, least: int) -> int | None:
        """How many values the label takes. None for one on each node."""
        values = [node.labels[key] for node in self._nodes if key in node.labels]
        # Three nodes in three zones do not make each new node a zone.
        if key == HOSTNAME or len(ZONES) < len(values) == len(set(values)):
            return None
        domains = len(set(values)) or max(1 if key == _REGION else len(ZONES), least)
        if not values:
            assumed = counted(domains, "value")
            self.warnings.append(f"No node in the input has {key}, so that label gets {assumed}.")
        return domains
