"""What a lint rule is given: one pod or template, and the cluster around it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec.structs import astuple

from scheduler.analysis.schedulers import confinement, schedulers_in
from scheduler.cluster.columns import MISSING
from scheduler.cluster.state import Cluster
from scheduler.cluster.vectors import Mask
from scheduler.framework.config import Config
from scheduler.loader.entries import Entry, Object
from scheduler.model import kinds
from scheduler.model.groupings import Namespace
from scheduler.model.node_rules import CORDON, HARD_EFFECTS, NODE_NAME, NodeSelector, tolerates
from scheduler.model.pod import Pod
from scheduler.model.pod_rules import AffinityTerm, spread_selector
from scheduler.model.selectors import PodSelector, Requirement, Selector
from scheduler.model.syntax import each
from scheduler.model.validation import node_terms, pod_terms
from scheduler.sim.controllers.replicas import Replicas
from scheduler.sim.objects import ObjectSet


class Clause(NamedTuple):
    """One requirement, as it is written."""

    requirement: Requirement
    path: str

    def __str__(self) -> str:
        key, operator, values = astuple(self.requirement)
        key = "metadata.name" if key == NODE_NAME else key
        return f"{key} {operator} [{', '.join(values)}]" if values else f"{key} {operator}"


class NodeTerm(NamedTuple):
    clauses: list[Clause]
    path: str
    required: bool


class PodRule(NamedTuple):
    """An affinity term or a spread constraint."""

    given: Object
    path: str
    required: bool
    pods: PodSelector
    term: AffinityTerm | None

    @property
    def topology_key(self) -> str:
        return str(self.given.get("topologyKey", ""))

    @property
    def clauses(self) -> list[Clause]:
        return _clauses(self.given.get("labelSelector", {}), f"{self.path}.labelSelector")

    @property
    def is_required_affinity(self) -> bool:
        return self.term is not None and self.required and not self.term.is_required_anti


@dataclass(frozen=True)
class Subject:
    entry: Entry
    spec: Object
    """The pod's spec as written, before defaulting."""
    path: str
    """The path of `spec` within the object."""
    pod: Pod
    replicas: Replicas | None

    @cached_property
    def node_selector(self) -> list[Clause]:
        return _label_clauses(self.spec.get("nodeSelector", {}), f"{self.path}.nodeSelector")

    @cached_property
    def node_terms(self) -> list[NodeTerm]:
        affinity = self.spec.get("affinity", {}).get("nodeAffinity", {})
        terms = node_terms(affinity, f"{self.path}.affinity.nodeAffinity")
        return [NodeTerm(_clauses(term, path), path, required) for term, path, required in terms]

    @property
    def node_clauses(self) -> list[Clause]:
        return self.node_selector + [each for term in self.node_terms for each in term.clauses]

    @cached_property
    def required_terms(self) -> list[NodeTerm]:
        return [term for term in self.node_terms if term.required]

    @cached_property
    def pod_rules(self) -> list[PodRule]:
        pod = self.pod
        terms = zip(pod_terms(self.spec, self.path), pod.spec.affinity.terms)
        rules = [PodRule(given, path, t.required, t.incoming_pods, t) for (given, path), t in terms]
        constraints = each(self.spec, "topologySpreadConstraints", self.path)
        for (given, path), constraint in zip(constraints, pod.spec.spread):
            pods = PodSelector(spread_selector(constraint, pod.labels), frozenset([pod.namespace]))
            required = constraint.when_unsatisfiable == "DoNotSchedule"
            rules.append(PodRule(given, path, required, pods, None))
        return rules


def _label_clauses(labels: dict[str, str], path: str) -> list[Clause]:
    return [Clause(Requirement(k, "In", (v,)), f"{path}.{k}") for k, v in labels.items()]


def _clauses(selector: Object, path: str) -> list[Clause]:
    clauses = _label_clauses(selector.get("matchLabels", {}), f"{path}.matchLabels")
    for field in ("matchExpressions", "matchFields"):
        for given, here in each(selector, field, path):
            key = NODE_NAME if field == "matchFields" else given.get("key", "")
            values = tuple(given.get("values", ()))
            clauses.append(Clause(Requirement(key, given.get("operator", ""), values), here))
    return clauses


class Surroundings:
    """The nodes, and every pod that runs or that the input would create."""

    def __init__(self, objects: ObjectSet, templates: Sequence[Pod], config: Config) -> None:
        self.cluster = cluster = Cluster()
        self.schedulers = schedulers_in(objects, config, templates)
        self.nodes = cluster.nodes
        pods = [pod for pod in (*objects.of(kinds.POD), *templates) if not pod.finished]
        for name in {pod.namespace for pod in pods}:
            cluster.put_object(kinds.NAMESPACE, name, Namespace.implied(name))
        for kind, record in objects.records:
            if kind in (kinds.NAMESPACE, kinds.BUDGET):
                cluster.put_object(kind, record.key, record)
        for node in objects.of(kinds.NODE):
            cluster.put_node(node)
        for pod in objects.of(kinds.POD):
            if pod.node_name and not pod.finished:
                cluster.put_pod(pod)
        self._pods = list({(pod.namespace, *pod.labels.items()): pod for pod in pods}.values())
        self.pods_by_label: defaultdict[str, dict[str, list[Pod]]] = defaultdict(dict)
        """One pod for each namespace and set of labels, by key and value."""
        for pod in self._pods:
            for key, value in pod.labels.items():
                self.pods_by_label[key].setdefault(value, []).append(pod)

    @cached_property
    def node_keys(self) -> set[str]:
        return {key for node in self.nodes.records for key in node.labels}

    def node_values(self, key: str) -> list[str]:
        values = self.nodes.label(key).code_of
        return self.nodes.derived(
            ("values", key), lambda: sorted(v for v in values if v is not None)
        )

    def satisfying(self, clauses: Iterable[Clause]) -> Mask:
        selector = Selector.of(clause.requirement for clause in clauses)
        return self.nodes.selected(NodeSelector((selector,)))

    def selected_by(self, pod: Pod) -> Mask:
        required = pod.spec.required_nodes
        return np.ones(len(self.nodes), bool) if required is None else self.nodes.selected(required)

    @cached_property
    def taint_values(self) -> dict[str, set[str]]:
        """The values of the nodes' taints, by key."""
        values: dict[str, set[str]] = {}
        for taint in (taint for node in self.nodes.records for taint in node.taints):
            values.setdefault(taint.key, set()).add(taint.value)
        return values

    def pool_of(self, pod: Pod) -> Mask:
        """The nodes that the pod's scheduler uses."""
        profiles = self.schedulers.config.profiles
        pool = confinement(profiles.get(pod.spec.scheduler_name) or next(iter(profiles.values())))
        return np.ones(len(self.nodes), bool) if pool is None else self.nodes.selected(pool)

    def open_to(self, pod: Pod) -> Mask:
        """The nodes that the pod's scheduler, node rules and tolerations allow."""
        taints = self.nodes.untolerated(pod.spec.tolerations, HARD_EFFECTS)
        allowed = (
            self.pool_of(pod) & self.selected_by(pod) & (True if taints is None else taints == 0)
        )
        if tolerates(pod.spec.tolerations, CORDON):
            return allowed
        return allowed & np.equal(self.nodes.cordons.codes, MISSING)

    def names(self, nodes: Mask) -> list[str]:
        return [self.nodes.records[row].name for row in nodes.nonzero()[0]]

    def matches(self, selector: PodSelector, pod: Pod) -> bool:
        namespace_labels = self.cluster.objects.namespace_labels(pod.namespace)
        return selector.matches(pod.labels, pod.namespace, namespace_labels)

    def matching(self, selector: PodSelector) -> Iterator[Pod]:
        return (pod for pod in self.labelled(selector.selector) if self.matches(selector, pod))

    def labelled(self, selector: Selector) -> Iterator[Pod]:
        """The pods of any namespace whose labels match, one for each set of labels."""
        candidates = self._pods
        for each_one in selector.requirements:
            if each_one.operator == "In":
                by_value = self.pods_by_label.get(each_one.key, {})
                found = [pod for value in each_one.values for pod in by_value.get(value, ())]
                candidates = min(candidates, found, key=len)
        return (pod for pod in candidates if selector.matches(pod.labels))
