"""The pod record."""

import sys
from collections.abc import Hashable, Mapping
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct, structs

from scheduler.model import node_rules, wire
from scheduler.model.annotations import without_last_applied
from scheduler.model.device_uses import (
    ExtendedRequest,
    ResourceClaimUse,
    read_claim_uses,
    read_extended_requests,
)
from scheduler.model.features import required_features
from scheduler.model.gangs import Gang, read_gang
from scheduler.model.mounts import ClaimUse, Mount, read_mounts
from scheduler.model.node_rules import NodePreferences, NodeSelector
from scheduler.model.pod_rules import PodAffinity, read_pod_affinity
from scheduler.model.requests import Requests, Resize, is_sidecar, read_requests, read_resize
from scheduler.model.sharing import read_only, remembered, shared
from scheduler.model.timestamps import unix_seconds

ANY_ADDRESS = "0.0.0.0"
POD_ORDER = attrgetter("namespace", "name", "uid")
"""The sort key for pods."""


class HostPort(NamedTuple):
    protocol: str
    port: int
    address: str | None
    """The host IP. None in the key that counts a port's users on all addresses together."""


class Controller(NamedTuple):
    api_version: str
    kind: str
    name: str

    @property
    def is_built_in(self) -> bool:
        """A custom resource's group has a dot. It may reuse a kind such as Job or StatefulSet."""
        return "." not in self.api_version.rpartition("/")[0]


class Owner(NamedTuple):
    """A pod's controller as plugins see it. It is in the pod's namespace."""

    kind: str
    name: str


class PodSpec(Struct, frozen=True, weakref=True):
    """The scheduling fields of a pod's spec. Replicas share one instance."""

    scheduler_name: str
    priority: int
    may_preempt: bool
    gated: bool
    requests: Requests
    images: tuple[str, ...]
    volume_images: tuple[str, ...]
    host_ports: tuple[HostPort, ...]
    held_ports: tuple[HostPort, ...]
    """Each host port with its address and again with None, for pods that ask for 0.0.0.0."""
    required_nodes: NodeSelector | None
    named_nodes: frozenset[str] | None
    preferred_nodes: NodePreferences | None
    tolerations: tuple[wire.Toleration, ...]
    affinity: PodAffinity
    spread: tuple[wire.SpreadConstraint, ...]
    controller: Controller | None
    extended_requests: tuple[ExtendedRequest, ...]
    features: tuple[str, ...]
    """What a node must list in `status.declaredFeatures` to run the pod."""
    gang: Gang | None
    plain: bool
    """It has no gang, resource claim or extended resource."""


class Pod(Struct, frozen=True, gc=False):
    """A pod as plugins see it.

    Public: `name`, `namespace`, `uid`, `labels`, `annotations`, `requests`, `priority`, `owner`,
    `created`, `node_name` and `terminating`.
    """

    uid: str
    name: str
    namespace: str
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    spec: PodSpec
    mounts: tuple[Mount, ...]
    node_name: str
    nominated_node: str
    terminating: bool
    preempted: bool
    finished: bool
    created: float | None
    """Unix seconds. None if the manifest has no `creationTimestamp`."""
    start_time: float | None
    """Unix seconds."""
    generation: int
    version: str
    """The `resourceVersion`, kept only while the pod is pending."""
    condition: wire.Condition | None
    """`PodScheduled`, kept only while the pod is pending."""
    resource_claims: tuple[ResourceClaimUse, ...] = ()

    @property
    def key(self) -> str:
        return self.uid

    @property
    def full_name(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def requests(self) -> Mapping[str, int]:
        """Millicores of CPU and whole units of the rest; 0 for what is not requested."""
        return self.spec.requests.effective

    @property
    def priority(self) -> int:
        return self.spec.priority

    @property
    def owner(self) -> Owner | None:
        controller = self.spec.controller
        return Owner(controller.kind, controller.name) if controller else None

    @property
    def claims(self) -> list[ClaimUse]:
        return [mount for mount in self.mounts if isinstance(mount, ClaimUse)]

    @property
    def holds(self) -> tuple[Hashable, ...]:
        """The pod's host ports and volumes, as keys of `PodTable.holders`."""
        return self.spec.held_ports + self.mounts

    def placed_on(self, node_name: str) -> "Pod":
        return structs.replace(self, node_name=node_name)

    def annotated(self, more: Mapping[str, str]) -> "Pod":
        if not more:
            return self
        return structs.replace(self, annotations=read_only({**self.annotations, **more}))

    def schedules_like(self, other: "Pod") -> bool:
        """Whether the two differ in nothing that a built-in plugin reads."""
        return (
            self.spec == other.spec
            and self.labels == other.labels
            and self.mounts == other.mounts
            and self.resource_claims == other.resource_claims
            and self.terminating == other.terminating
        )


def read_pod(pod: wire.Pod) -> Pod:
    metadata, spec, status = pod.metadata, pod.spec, pod.status
    conditions = {condition.type: condition for condition in status.conditions}
    disruption = conditions.get("DisruptionTarget")
    created, started = metadata.creation_timestamp, status.start_time
    return Pod(
        uid=metadata.uid,
        name=metadata.name,
        namespace=sys.intern(metadata.namespace),
        labels=read_only(metadata.labels),
        annotations=read_only(without_last_applied(metadata.annotations)),
        spec=_read_spec(
            structs.replace(spec, node_name="", volumes=()),
            metadata.namespace,
            metadata.owner_references,
            read_resize(pod, conditions.get("PodResizePending")),
            [volume.image.reference for volume in spec.volumes if volume.image],
            read_gang(pod),
        ),
        mounts=tuple(read_mounts(pod)) if spec.volumes else (),
        node_name=sys.intern(spec.node_name),
        nominated_node=status.nominated_node_name,
        terminating=metadata.deletion_timestamp is not None,
        preempted=disruption is not None
        and (disruption.status, disruption.reason) == ("True", "PreemptionByScheduler"),
        finished=status.phase in ("Succeeded", "Failed"),
        created=unix_seconds(str(created), "metadata.creationTimestamp") if created else None,
        start_time=unix_seconds(started, "status.startTime") if started else None,
        generation=metadata.generation,
        version="" if spec.node_name else metadata.resource_version,
        condition=None if spec.node_name else conditions.get("PodScheduled"),
        resource_claims=tuple(read_claim_uses(pod)) if spec.resource_claims else (),
    )


@shared
def _read_spec(
    spec: wire.PodSpec,
    namespace: str,
    owners: tuple[wire.OwnerReference, ...],
    resize: Resize,
    volume_images: list[str],
    gang: Gang | None,
) -> PodSpec:
    node_affinity = spec.affinity.node_affinity
    host_ports = tuple(
        HostPort(port.protocol or "TCP", port.host_port, port.host_ip or ANY_ADDRESS)
        for container in (*filter(is_sidecar, spec.init_containers), *spec.containers)
        for port in container.ports
        if port.host_port > 0
    )
    controllers = (Controller(o.api_version, o.kind, o.name) for o in owners if o.controller)
    extended_requests = tuple(read_extended_requests(spec))
    return PodSpec(
        scheduler_name=spec.scheduler_name,
        priority=spec.priority,
        may_preempt=spec.preemption_policy != "Never",
        gated=bool(spec.scheduling_gates),
        requests=read_requests(spec, resize),
        images=tuple(_with_tag(each.image) for each in spec.init_containers + spec.containers),
        volume_images=tuple(map(_with_tag, volume_images)),
        host_ports=host_ports,
        held_ports=host_ports + tuple(port._replace(address=None) for port in host_ports),
        required_nodes=node_rules.read_required(node_affinity.required, spec.node_selector),
        named_nodes=node_rules.named_nodes(node_affinity.required),
        preferred_nodes=node_rules.read_preferred(node_affinity.preferred),
        tolerations=_same_tolerations(spec.tolerations),
        affinity=read_pod_affinity(spec.affinity, namespace),
        spread=spec.topology_spread_constraints,
        controller=next(controllers, None),
        extended_requests=extended_requests,
        features=tuple(required_features(spec)),
        gang=gang,
        plain=not (gang or spec.resource_claims or extended_requests),
    )


@remembered
def _same_tolerations(tolerations: tuple[wire.Toleration, ...]) -> tuple[wire.Toleration, ...]:
    """Interns tolerations. Each DaemonSet pod has its own spec, and would hold its own copy."""
    return tolerations


def _with_tag(image: str) -> str:
    return image if image.rfind(":") > image.rfind("/") else f"{image}:latest"
