"""Pods that ask for what Tessera cannot give."""

from scheduler.model.pod import Pod


def refusal(pod: Pod, scheduler_name: str) -> str:
    """Why the profile of this name leaves the pod pending in any cluster, or ""."""
    if pod.spec.resource_claims:
        return (
            "Tessera does not support resource claims, and this pod uses "
            f"{', '.join(pod.spec.resource_claims)}. Leave it to the default scheduler."
        )
    gang = pod.spec.gang
    if gang and (gang.native or pod.spec.scheduler_name == scheduler_name):
        return (
            f"Tessera does not support gang scheduling, and {gang.named_by} puts this pod in the "
            f"group {gang.name}. Leave it to a scheduler that does, or take it out of the group."
        )
    return ""


def caveat(pod: Pod, scheduler_name: str) -> str:
    """What is assumed when the profile stands in for the pod's own scheduler, or ""."""
    gang = pod.spec.gang
    if gang is None or refusal(pod, scheduler_name):
        return ""
    return (
        f"Pods with {gang.named_by} are placed one by one, as kube-scheduler would. "
        "A gang scheduler places all of a group or none."
    )
