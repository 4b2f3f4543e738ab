"""Pods that ask for what a profile cannot give."""

from scheduler.cluster.view import ClusterView
from scheduler.framework.profile import Profile
from scheduler.model.pod import Pod


def refusal(pod: Pod, profile: Profile, cluster: ClusterView) -> str:
    """Why the profile leaves the pod pending on any node, or ""."""
    if pod.spec.plain:
        return ""
    served = (
        cluster.devices.class_serving(each.resource, cluster.release)
        for each in pod.spec.extended_requests
    )
    allocates = any(step.hook.name == "DynamicResources" for step in profile.reservers)
    if not allocates and (pod.resource_claims or any(served)):
        return f"The pod needs devices, and the profile {profile.name} disables DynamicResources."
    gang = pod.spec.gang
    if gang is None or not is_gang_member(pod, profile, cluster):
        return ""
    if not gang.kind:
        return (
            f"Tessera does not support {gang.named_by}. "
            "Name a PodGroup with spec.schedulingGroup, or leave the pod to another scheduler."
        )
    if not profile.gang_planners:
        return (
            f"The pod is in the gang {gang.key} by {gang.named_by}, "
            f"and the profile {profile.name} disables GangScheduling."
        )
    return ""


def is_gang_member(pod: Pod, profile: Profile, cluster: ClusterView) -> bool:
    """Another scheduler's pod with a gang's label counts only if its PodGroup is known."""
    gang = pod.spec.gang
    return gang is not None and bool(
        gang.native or pod.spec.scheduler_name == profile.name or cluster.gangs.group(gang)
    )


def caveat(pod: Pod, profile: Profile, cluster: ClusterView) -> str:
    """What is assumed when the profile stands in for the pod's own scheduler, or ""."""
    gang = pod.spec.gang
    if gang is None or gang.native or pod.spec.scheduler_name == profile.name:
        return ""
    if not is_gang_member(pod, profile, cluster):
        return (
            f"Pods with {gang.named_by} and no PodGroup are placed one by one, as kube-scheduler "
            "would. A gang scheduler would make them wait for it."
        )
    if pod.spec.scheduler_name == "default-scheduler":
        return (
            f"Pods with {gang.named_by} are placed as gangs. kube-scheduler ignores that, so give "
            "them the schedulerName of Tessera or of another gang scheduler."
        )
    return ""
