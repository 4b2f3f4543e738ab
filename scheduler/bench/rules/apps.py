"""The source's workloads, cut down to their namespace, labels, and inter-pod and spread rules."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from scheduler.analysis import phrases
from scheduler.bench.workloads import Object, container, new_object
from scheduler.errors import InputError
from scheduler.loader.templates import Workload
from scheduler.model import kinds
from scheduler.model.pod import Pod
from scheduler.model.pod_rules import spread_selector
from scheduler.model.selectors import NOTHING, PodSelector
from scheduler.model.validation import pod_terms
from scheduler.model.wire import REQUIRED
from scheduler.sim.controllers.replicas import Replicas
from scheduler.sim.objects import ObjectSet

_SPREAD = "topologySpreadConstraints"
_SPREAD_BY_DEFAULT = ("Deployment", "ReplicaSet", "ReplicationController", "StatefulSet")


@dataclass(frozen=True, eq=False)
class App:
    title: str
    namespace: str
    labels: dict[str, str]
    rules: Object
    """The fields of the pod's spec that hold its rules."""
    replicas: int = 1
    on_every_node: bool = False
    owner: str = ""
    """The name of a ReplicaSet for its pods, if default topology spreading applies to them."""
    left_out: tuple[str, ...] = ()
    """What else its pods have that scheduling reads."""

    def pod(self, name: str, replica: int = 0, *, with_rules: bool = True) -> Object:
        pod = new_object("v1", "Pod", name=name, namespace=self.namespace, labels=self.labels)
        spec = {"containers": [container()], **(self.rules if with_rules else {})}
        if self.owner:
            owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": self.owner}
            pod["metadata"]["ownerReferences"] = [owner | {"uid": self.owner, "controller": True}]
        if self.on_every_node:
            own = {"key": "metadata.name", "operator": "In", "values": [f"node-{replica + 1}"]}
            pinned = {REQUIRED: {"nodeSelectorTerms": [{"matchFields": [own]}]}}
            spec["affinity"] = {**self.rules.get("affinity", {})} if with_rules else {}
            spec["affinity"]["nodeAffinity"] = pinned
        return pod | {"spec": spec}

    def replica_set(self) -> Object:
        template = {"metadata": {"labels": self.labels}, "spec": {"containers": [container()]}}
        owner = new_object("apps/v1", "ReplicaSet", name=self.owner, namespace=self.namespace)
        return owner | {"spec": {"selector": {"matchLabels": self.labels}, "template": template}}

    @cached_property
    def record(self) -> Pod:
        return ObjectSet([]).read_pod(self.pod("pod"))

    @cached_property
    def selectors(self) -> list[PodSelector]:
        """The pods that each of its rules counts."""
        spec, here = self.record.spec, frozenset([self.namespace])
        spread = (spread_selector(each, self.labels) for each in spec.spread)
        return [term.existing_pods.selectors[0] for term in spec.affinity.terms] + [
            PodSelector(each if each.requirements else NOTHING, here) for each in spread
        ]

    @property
    def descriptions(self) -> list[str]:
        """Each rule in words, in the order of `selectors`."""
        spec = self.record.spec
        rules = [(t.required, phrases.term(t, self.namespace)) for t in spec.affinity.terms]
        rules += ((c.when_unsatisfiable == "DoNotSchedule", phrases.spread(c)) for c in spec.spread)
        return [f"{'required' if required else 'preferred'} {text}" for required, text in rules]

    @property
    def form(self) -> object:
        """Equal for workloads whose rules differ only in the pods that they select."""
        spec = self.record.spec
        terms = ((t.required, t.weight > 0, t.topology_key) for t in spec.affinity.terms)
        spread = ((c.when_unsatisfiable, c.topology_key) for c in spec.spread)
        return (self.on_every_node, *terms, *spread)


def read_apps(objects: ObjectSet, skipped: dict[str, str]) -> list[App]:
    """`skipped` receives, by title, why a workload of a cluster could not be read."""
    apps = []
    for i, (workload, title, replicas) in enumerate(_workloads(objects)):
        try:
            apps.append(_read(objects, workload, title, replicas, f"owner-{i}"))
        except InputError as error:
            if not workload.entry.trusted:
                raise
            skipped[title] = str(error)
    return apps


def _workloads(objects: ObjectSet) -> Iterator[tuple[Workload, str, int]]:
    """With its title and replicas. One pod stands for those of an owner that is not given."""
    described = set()
    for each in objects.workloads:
        if each.template["spec"]:
            described.add(each.entry.key)
            yield each, each.entry.title, max(each.replicas, 1)
    others: dict[str, list[Workload]] = {}
    for entry in objects.entries(kinds.POD.name):
        pod = objects.record(entry)
        owners = objects.ownership.owners_of(pod)
        if not pod.finished and described.isdisjoint(owners):
            title = "{} {}/{}".format(*owners[-1]) if owners else entry.title
            others.setdefault(title, []).append(Workload(entry))
    yield from ((pods[0], title, len(pods)) for title, pods in others.items())


def _read(objects: ObjectSet, workload: Workload, title: str, replicas: int, owner: str) -> App:
    pod, entry, *_ = Replicas(objects, workload).mint(0)
    spec, kind = entry.body["spec"], title.partition(" ")[0]
    by_default = kind in _SPREAD_BY_DEFAULT or any(
        each.pods.selector.requirements and each.pods.matches(pod.labels, pod.namespace, {})
        for each in objects.of(kinds.SERVICE)
    )
    app = App(
        title,
        pod.namespace,
        dict(pod.labels),
        _rules(spec),
        replicas,
        on_every_node=kind == "DaemonSet",
        owner=owner if by_default and pod.labels else "",
        left_out=tuple(_left_out(pod, spec, pinned=kind == "DaemonSet")),
    )
    with workload.entry.blamed():
        _ = app.record
    return app


def _rules(spec: Object) -> Object:
    # In a stored pod these keys are in the selector already, which a new pod's may not be.
    for rule in (*(term for term, _ in pod_terms(spec, "")), *spec.get(_SPREAD, ())):
        merged = {each["key"] for each in rule.get("labelSelector", {}).get("matchExpressions", ())}
        for field in {"matchLabelKeys", "mismatchLabelKeys"} & rule.keys():
            rule[field] = [key for key in rule[field] if key not in merged]
    affinity = {
        kind: rules
        for kind, rules in spec.get("affinity", {}).items()
        if kind != "nodeAffinity" and any(rules.values())
    }
    return {k: v for k, v in (("affinity", affinity), (_SPREAD, spec.get(_SPREAD))) if v}


def _left_out(pod: Pod, spec: Object, *, pinned: bool) -> Iterator[str]:
    own_tolerations = (
        each
        for each in pod.spec.tolerations
        if not each.key.startswith("node.kubernetes.io/")  # admission and controllers add those
    )
    found = {
        "node selectors and node affinity": pod.spec.preferred_nodes
        or (pod.spec.required_nodes and not (pinned and pod.spec.named_nodes)),
        "tolerations": any(own_tolerations),
        "volumes": pod.mounts,
        "host ports": pod.spec.host_ports,
        "priority classes": spec.get("priorityClassName"),
        "runtime classes": spec.get("runtimeClassName"),
        "resource claims, gangs and gates": pod.resource_claims or pod.spec.gang or pod.spec.gated,
    }
    return (name for name, present in found.items() if present)
