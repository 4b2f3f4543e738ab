"""Reads which gang, or pod group, a pod belongs to."""

from typing import NamedTuple

from scheduler.model import wire

COSCHEDULING_LABEL = "scheduling.x-k8s.io/pod-group"
VOLCANO_ANNOTATION = "scheduling.k8s.io/group-name"


class Gang(NamedTuple):
    name: str
    named_by: str
    native: bool
    """Named in the pod's spec. kube-scheduler ignores the other schedulers' conventions."""


def read_gang(pod: wire.Pod) -> Gang | None:
    if group := pod.spec.scheduling_group:
        return Gang(group.pod_group_name, "spec.schedulingGroup", native=True)
    if workload := pod.spec.workload_ref:
        return Gang(f"{workload.name}/{workload.pod_group}", "spec.workloadRef", native=True)
    if name := pod.metadata.labels.get(COSCHEDULING_LABEL):
        return Gang(name, f"the label {COSCHEDULING_LABEL}", native=False)
    if name := pod.metadata.annotations.get(VOLCANO_ANNOTATION):
        return Gang(name, f"the annotation {VOLCANO_ANNOTATION}", native=False)
    return None
