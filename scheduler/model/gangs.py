"""Which gang a pod belongs to, and one record for the three kinds of PodGroup."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct

from scheduler.model import wire, wire_gangs
from scheduler.model.groupings import key_of
from scheduler.model.quantity import MAX_REQUEST, Quantity, parse_list, to_units

COSCHEDULING_LABEL = "scheduling.x-k8s.io/pod-group"
VOLCANO_ANNOTATION = "scheduling.k8s.io/group-name"
VOLCANO_TASK = "volcano.sh/task-spec"
TOPOLOGY_ANNOTATION = "tessera.dev/topology-key"

COSCHEDULING_KIND = "PodGroup.scheduling.x-k8s.io"
VOLCANO_KIND = "PodGroup.scheduling.volcano.sh"
NATIVE_KIND = "PodGroup.scheduling.k8s.io"
_NAMED_BY = {
    COSCHEDULING_KIND: f"the label {COSCHEDULING_LABEL}",
    VOLCANO_KIND: f"the annotation {VOLCANO_ANNOTATION}",
    NATIVE_KIND: "spec.schedulingGroup",
    "": "spec.workloadRef",
}


class Gang(NamedTuple):
    key: str
    """Its PodGroup's namespace and name."""
    kind: str
    """Of its PodGroup. Empty for `spec.workloadRef`, which names none."""

    @property
    def named_by(self) -> str:
        return _NAMED_BY[self.kind]

    @property
    def native(self) -> bool:
        """Named in the pod's spec. kube-scheduler ignores the other schedulers' conventions."""
        return self.kind in (NATIVE_KIND, "")


class GangSpec(Struct, frozen=True, gc=False):
    """What a PodGroup of any kind asks for."""

    key: str
    min_member: int
    min_resources: Mapping[str, int] = {}
    topology_key: str = ""
    min_by_task: Mapping[str, int] = {}
    succeeded: int = 0
    """The members that have done their work, as its controller counts them."""
    unsupported: str = ""
    """The field that keeps Tessera from scheduling it, or ""."""


def read_gang(pod: wire.Pod) -> Gang | None:
    namespace = pod.metadata.namespace
    if group := pod.spec.scheduling_group:
        return Gang(f"{namespace}/{group.pod_group_name}", NATIVE_KIND)
    if workload := pod.spec.workload_ref:
        return Gang(f"{namespace}/{workload.name}/{workload.pod_group}", "")
    if name := pod.metadata.labels.get(COSCHEDULING_LABEL):
        return Gang(f"{namespace}/{name}", COSCHEDULING_KIND)
    if name := pod.metadata.annotations.get(VOLCANO_ANNOTATION):
        return Gang(f"{namespace}/{name}", VOLCANO_KIND)
    return None


def read_coscheduling_group(group: wire_gangs.CoschedulingGroup) -> GangSpec:
    return GangSpec(
        key_of(group.metadata),
        group.spec.min_member,
        _read_min_resources(group.spec.min_resources),
        group.metadata.annotations.get(TOPOLOGY_ANNOTATION, ""),
        succeeded=group.status.succeeded,
    )


def read_volcano_group(group: wire_gangs.VolcanoGroup) -> GangSpec:
    spec, network = group.spec, group.spec.network_topology
    unsupported = (
        ("spec.networkTopology", network and network.mode == "hard"),
        ("spec.subGroupPolicy", spec.sub_group_policy),
    )
    return GangSpec(
        key_of(group.metadata),
        spec.min_member,
        _read_min_resources(spec.min_resources),
        group.metadata.annotations.get(TOPOLOGY_ANNOTATION, ""),
        # Volcano ignores the tasks' minimums if they add up to more than the group's.
        spec.min_task_member if sum(spec.min_task_member.values()) <= spec.min_member else {},
        group.status.succeeded,
        next((name for name, used in unsupported if used), ""),
    )


def read_native_group(group: wire_gangs.NativeGroup) -> GangSpec:
    spec = group.spec
    keys = [each.key for each in spec.scheduling_constraints.topology]
    unsupported = (
        ("more than one topology key", len(keys) > 1),
        ("spec.resourceClaims", spec.resource_claims),
    )
    return GangSpec(
        key_of(group.metadata),
        spec.scheduling_policy.gang.min_count,
        topology_key=keys[0] if keys else group.metadata.annotations.get(TOPOLOGY_ANNOTATION, ""),
        unsupported=next((name for name, used in unsupported if used), ""),
    )


def _read_min_resources(given: Mapping[str, Quantity]) -> dict[str, int]:
    """Volcano's job controller adds a quota's names, such as `limits.cpu`, which no node has."""
    amounts = to_units(parse_list(given), MAX_REQUEST)
    quota = ("requests.", "limits.", "count/")
    return {name: n for name, n in amounts.items() if n and not name.startswith(quota)}
