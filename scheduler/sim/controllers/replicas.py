"""The pods that one workload's controller would create."""

from collections.abc import Container, Iterator
from functools import cached_property
from hashlib import blake2b
from itertools import count
from typing import Any, NamedTuple

import msgspec
from msgspec import structs

from scheduler.errors import InputError
from scheduler.loader.entries import Entry, Object
from scheduler.loader.schema.input_kinds import READ_KINDS
from scheduler.loader.templates import Workload, template_path
from scheduler.loader.validation.checking import refuse_faults
from scheduler.model import kinds
from scheduler.model.node import Node
from scheduler.model.node_rules import HARD_EFFECTS, NODE_NAME, tolerates
from scheduler.model.pod import Pod
from scheduler.model.wire import REQUIRED
from scheduler.sim.admission.bounds import Request
from scheduler.sim.controllers.claims import ephemeral_claims
from scheduler.sim.controllers.injection import with_injected_containers
from scheduler.sim.controllers.ownership import TEMPLATE_HASH
from scheduler.sim.objects import ObjectSet, Pair

REVISION_HASH = "controller-revision-hash"
_COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"
_HASH_LETTERS = "bcdfghjklmnpqrstvwxz2456789"
_DAEMON_TOLERATIONS = {
    "not-ready": "NoExecute",
    "unreachable": "NoExecute",
    "disk-pressure": "NoSchedule",
    "memory-pressure": "NoSchedule",
    "pid-pressure": "NoSchedule",
    "unschedulable": "NoSchedule",
}


class Replica(NamedTuple):
    pod: Pod
    entry: Entry
    needed: list[tuple[Entry, Any]]
    workload: Workload

    @property
    def request(self) -> Request:
        return Request(self.entry, self.workload)

    @property
    def claim_requests(self) -> list[Request]:
        claims = ((entry, each) for entry, each in self.needed if entry.kind == kinds.CLAIM.name)
        return [Request(entry, (self.workload, claim.request)) for entry, claim in claims]

    @property
    def records(self) -> list[Pair]:
        """What the engine needs before the pod, and the set lacks: its ReplicaSet and claims."""
        return [(kinds.BY_NAME[entry.kind], record) for entry, record in self.needed]


class Replicas:
    """Creates a workload's pods, admitted by `objects`. The workload need not be among those."""

    def __init__(self, objects: ObjectSet, workload: Workload, *, checked: bool = False) -> None:
        if not checked:
            refuse_faults(workload.entry)
        self._objects, self.workload = objects, workload
        self._template = workload.template
        self._spec = workload.entry.body.get("spec", {})
        if workload.kind == "Pod":
            self._template["spec"].pop("nodeName", None)
        elif workload.kind == "DaemonSet":
            _add_daemon_tolerations(self._template["spec"])
        self.node_name: str = self._template["spec"].get("nodeName", "")
        self._prototype: Pod | None = None

    def mint(self, i: int) -> Replica:
        """The replica `<name>-<i>`."""
        name = f"{self.workload.name}-{i}"
        return self._replica(name, self._own_labels(name, i), self._pod_spec)

    def in_place_of(self, pod: Pod) -> Replica:
        """A new replica with this one's name, and its ordinal or index."""
        index = pod.labels.get(_COMPLETION_INDEX, "")
        number = int(index[:18]) if index.isdecimal() else self.workload.ordinal_of(pod.name)
        return self._replica(pod.name, self._own_labels(pod.name, number or 0), self._pod_spec)

    def more(self, taken: Container[str] = ()) -> Iterator[Replica]:
        """Replicas without end, under names that neither the set nor `taken` holds."""
        for i in count(self.workload.fields.spec.ordinals.start):
            if self._is_free(f"{self.workload.name}-{i}", taken):
                yield self.mint(i)

    def runs_on(self, node: Node) -> bool:
        """Whether a DaemonSet wants a pod on the node."""
        pod = self._unpinned
        nodes, labels = pod.spec.required_nodes, {**node.labels, NODE_NAME: node.name}
        return (
            pod.node_name in ("", node.name)
            and (nodes is None or any(term.matches(labels) for term in nodes.terms))
            and all(
                tolerates(pod.spec.tolerations, taint)
                for taint in node.taints
                if taint.effect in HARD_EFFECTS
            )
        )

    def on_node(self, node: Node, taken: Container[str] = ()) -> Replica:
        """A DaemonSet's pod `<name>-<node>`: pending, and tied to the node by affinity."""
        spec = self._pod_spec
        field = {"key": "metadata.name", "operator": "In", "values": [node.name]}
        affinity = spec.get("affinity", {})
        pinned = affinity.get("nodeAffinity", {}) | {
            REQUIRED: {"nodeSelectorTerms": [{"matchFields": [field]}]}
        }
        spec = spec | {"affinity": affinity | {"nodeAffinity": pinned}}
        name = f"{self.workload.name}-{node.name}"
        while not self._is_free(name, taken):
            name += "-new"
        return self._replica(name, {}, spec)

    def _is_free(self, name: str, taken: Container[str]) -> bool:
        return name not in taken and not self._objects.entry("Pod", self.workload.namespace, name)

    @cached_property
    def _pod_spec(self) -> Object:
        return with_injected_containers(self._objects, self.workload, self._template["spec"])

    @cached_property
    def _unpinned(self) -> Pod:
        return self.mint(0).pod

    def _replica(self, name: str, own_labels: dict[str, str], spec: Object) -> Replica:
        claims = self._claim_templates(name, spec)
        if self.workload.kind == "StatefulSet":
            spec = _with_claims(spec, self._spec.get("volumeClaimTemplates", ()), name)
        metadata = self._metadata
        if own_labels:
            metadata = metadata | {"labels": metadata["labels"] | own_labels}
        body, from_snapshot = (
            {"metadata": metadata, "spec": spec},
            self.workload.entry.from_snapshot,
        )
        entry = Entry("Pod", self.workload.namespace, name, body, from_snapshot=from_snapshot)
        alike = not own_labels and not claims and spec is self._pod_spec
        if alike and self._prototype:
            pod = structs.replace(self._prototype, name=name, uid=entry.title)
        else:
            pod = self._read(entry, template_path(self.workload.kind))
            self._prototype = pod if alike else self._prototype
        needed = [
            (claim, self._read(claim, ""))
            for claim in claims
            if not self._objects.entry(*claim.key)
        ]
        return Replica(pod, entry, self._owner_records + needed, self.workload)

    def _read(self, entry: Entry, path: str) -> Any:
        with self.workload.entry.blamed():
            try:
                return self._objects.decode(entry)
            except InputError as error:
                raise InputError(f"{path}.{error}".lstrip(".")) from None

    @cached_property
    def _metadata(self) -> Object:
        given, workload = self._template["metadata"], self.workload
        labels = dict(given.get("labels", {}))
        owners = given.get("ownerReferences", [])
        if workload.kind != "Pod":
            kind = {"Deployment": "ReplicaSet", "CronJob": "Job"}.get(workload.kind, workload.kind)
            name = self._replica_set_name if workload.kind == "Deployment" else workload.name
            version = READ_KINDS[kind].api_version
            owners = [{"apiVersion": version, "kind": kind, "name": name, "controller": True}]
        match workload.kind:
            case "Deployment":
                labels[TEMPLATE_HASH] = self._hash
            case "StatefulSet":
                revision = workload.fields.status.update_revision
                labels[REVISION_HASH] = revision or f"{workload.name}-{self._hash}"
            case "DaemonSet":
                labels |= {REVISION_HASH: self._hash, "pod-template-generation": "1"}
            case "Job" | "CronJob" if not workload.fields.spec.manual_selector:
                for prefix in ("", "batch.kubernetes.io/"):
                    labels.setdefault(f"{prefix}job-name", workload.name)
                    labels.setdefault(
                        f"{prefix}controller-uid", workload.fields.metadata.uid or self._hash
                    )
        annotations = given.get("annotations", {})
        return {"labels": labels, "annotations": annotations, "ownerReferences": owners}

    def _own_labels(self, name: str, i: int) -> dict[str, str]:
        if self.workload.kind == "StatefulSet":
            return {
                "statefulset.kubernetes.io/pod-name": name,
                "apps.kubernetes.io/pod-index": str(i),
            }
        if self.workload.fields.spec.completion_mode == "Indexed":
            return {_COMPLETION_INDEX: str(i)}
        return {}

    @cached_property
    def _hash(self) -> str:
        """The template's hash: the running revision's, unless the template differs from it."""
        ownership, key = self._objects.ownership, self.workload.entry.key
        label = TEMPLATE_HASH if self.workload.kind == "Deployment" else REVISION_HASH
        if revisions := ownership.replica_sets.get(key):
            same = (each for each in revisions if self._has_own_template(each))
            current = max(same, key=lambda each: (each.replicas, each.name), default=None)
            labels = current.template["metadata"].get("labels", {}) if current else {}
        else:
            labels = next((pod.labels for pod in ownership.pods.get(key, ())), {})
        if label in labels:
            return str(labels[label]).removeprefix(f"{self.workload.name}-")
        identity = msgspec.json.encode(key)
        digest = blake2b(identity, digest_size=10).digest()
        return "".join(_HASH_LETTERS[byte % len(_HASH_LETTERS)] for byte in digest)

    def _has_own_template(self, replica_set: Workload) -> bool:
        """Whether it has this template. As records, since a file lacks the server's defaults."""

        def read(template: Object) -> Pod:
            labels = template["metadata"].get("labels", {}) | {TEMPLATE_HASH: ""}
            body = {"metadata": {"labels": labels}, "spec": template["spec"]}
            pod: Pod = self._objects.read(Entry("Pod", self.workload.namespace, "", body))
            return pod

        try:
            return read(replica_set.template).schedules_like(read(self._template))
        except InputError:  # such as an old revision whose PriorityClass is gone
            return False

    @property
    def _replica_set_name(self) -> str:
        return f"{self.workload.name}-{self._hash}"

    @cached_property
    def _owner_records(self) -> list[tuple[Entry, Any]]:
        """The pods' controller, if it is not given. Default spreading reads its selector."""
        entry = self.workload.entry
        if entry.kind == "Deployment":
            selector = self._spec.get("selector", {})
            labels = selector.get("matchLabels", {}) | {TEMPLATE_HASH: self._hash}
            owner = {"kind": entry.kind, "name": entry.name, "controller": True}
            body = {
                "metadata": {"ownerReferences": [owner]},
                "spec": {"selector": selector | {"matchLabels": labels}},
            }
            entry = Entry("ReplicaSet", entry.namespace, self._replica_set_name, body)
        if (
            entry.kind == "Pod"
            or entry.kind not in kinds.BY_NAME
            or self._objects.entry(*entry.key)
        ):
            return []
        return [(entry, self._read(entry, ""))]

    def _claim_templates(self, pod: str, spec: Object) -> list[Entry]:
        namespace, claims = self.workload.namespace, []
        for template in self._spec.get("volumeClaimTemplates", ()):
            claims.append(Entry(kinds.CLAIM.name, namespace, _claim_name(template, pod), template))
        return [*claims, *ephemeral_claims(namespace, pod, f"Pod {namespace}/{pod}", spec)]


def _claim_name(template: Object, pod: str) -> str:
    return f"{template.get('metadata', {}).get('name', '')}-{pod}"


def _with_claims(spec: Object, templates: list[Object], pod: str) -> Object:
    """The spec with a volume for each claim template, in place of any of the same name."""
    claims = {
        each.get("metadata", {}).get("name", ""): _claim_name(each, pod) for each in templates
    }
    volumes = [{"name": n, "persistentVolumeClaim": {"claimName": c}} for n, c in claims.items()]
    kept = [each for each in spec.get("volumes", ()) if each.get("name") not in claims]
    return spec | {"volumes": volumes + kept}


def _add_daemon_tolerations(spec: Object) -> None:
    wanted = _DAEMON_TOLERATIONS | (
        {"network-unavailable": "NoSchedule"} if spec.get("hostNetwork") else {}
    )
    tolerations = spec.setdefault("tolerations", [])
    for name, effect in wanted.items():
        toleration = {"key": f"node.kubernetes.io/{name}", "operator": "Exists", "effect": effect}
        if not any(toleration.items() <= each.items() for each in tolerations):
            tolerations.append(toleration)
