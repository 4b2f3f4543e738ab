"""Evicts the victims of a preemption."""

from scheduler.engine.effects import Evict
from scheduler.kube.client import STRATEGIC_PATCH, path_of
from scheduler.kube.errors import ApiError
from scheduler.kube.timestamps import now_in_seconds
from scheduler.live.context import Context
from scheduler.model import kinds
from scheduler.model.pod import Pod

_WHY = "preempting to accommodate a higher priority pod"


async def evict(context: Context, eviction: Evict) -> None:
    for victim in eviction.victims:
        if context.engine.pending(eviction.preemptor.uid) is None:
            return
        if victim.terminating:
            continue
        try:
            await _delete(context, victim, eviction.preemptor)
        except ApiError as error:
            # It is gone, or its name belongs to a new pod.
            if error.status not in (404, 409) and "metadata.uid" not in str(error):
                raise
        else:
            note = f"Preempted by pod {eviction.preemptor.uid} on node {eviction.node}"
            context.events.record(victim, "Preempted", note, related=eviction.preemptor)


async def _delete(context: Context, victim: Pod, preemptor: Pod) -> None:
    path, guard = path_of(kinds.POD, victim.namespace, victim.name), context.require_leadership
    condition = {
        "type": "DisruptionTarget",
        "status": "True",
        "reason": "PreemptionByScheduler",
        "message": f"{preemptor.spec.scheduler_name}: {_WHY}",
        "lastTransitionTime": now_in_seconds(),
    }
    patch = {"metadata": {"uid": victim.uid}, "status": {"conditions": [condition]}}
    await context.client.request(
        "PATCH", f"{path}/status", patch, content_type=STRATEGIC_PATCH, guard=guard
    )
    await context.client.request(
        "DELETE", path, {"preconditions": {"uid": victim.uid}}, guard=guard
    )
