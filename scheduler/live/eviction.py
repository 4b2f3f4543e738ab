"""Evicts the victims of a preemption."""

from scheduler.engine.effects import Evict
from scheduler.kube.client import STRATEGIC_PATCH, path_of
from scheduler.kube.errors import ApiError, RequestError
from scheduler.kube.pacing import Backoff
from scheduler.kube.timestamps import now_in_seconds
from scheduler.live.context import Context
from scheduler.model import kinds
from scheduler.model.pod import Pod

_WHY = "preempting to accommodate a higher priority pod"


async def evict(context: Context, eviction: Evict) -> None:
    """Deletes each victim. It outlasts transient errors, so as not to waste the earlier ones."""
    for victim in eviction.victims:
        backoff = Backoff()
        while _still_needed(context, eviction, victim):
            try:
                await _delete(context, victim, eviction.preemptor)
            except RequestError as error:
                if _is_gone(error):
                    break
                if not error.transient:
                    raise
                await backoff.wait(error)
            else:
                note = f"Preempted by pod {eviction.preemptor.uid} on node {eviction.node}"
                context.events.record(victim, "Preempted", note, related=eviction.preemptor)
                break


def _still_needed(context: Context, eviction: Evict, victim: Pod) -> bool:
    current = context.store.placed(victim.uid)
    waiting = context.store.pending(eviction.preemptor.uid) is not None
    return waiting and current is not None and not current.terminating


def _is_gone(error: RequestError) -> bool:
    """Whether the victim has been deleted, even if a new pod has its name by now."""
    return isinstance(error, ApiError) and (
        error.status in (404, 409) or "metadata.uid" in str(error)
    )


async def _delete(context: Context, victim: Pod, preemptor: Pod) -> None:
    path, guard = path_of(kinds.POD, victim.namespace, victim.name), context.require_leadership
    condition = {
        "type": "DisruptionTarget",
        "status": "True",
        "reason": "PreemptionByScheduler",
        "message": f"{preemptor.spec.scheduler_name}: {_WHY}",
        "lastTransitionTime": now_in_seconds(),
        "observedGeneration": victim.generation,
    }
    patch = {"metadata": {"uid": victim.uid}, "status": {"conditions": [condition]}}
    await context.client.request(
        "PATCH", f"{path}/status", patch, content_type=STRATEGIC_PATCH, guard=guard
    )
    await context.client.request(
        "DELETE", path, {"preconditions": {"uid": victim.uid}}, guard=guard
    )
