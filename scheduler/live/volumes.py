"""Gets a reserved pod's claims bound, which has to come before the pod."""

import time
from dataclasses import dataclass

from scheduler.engine.effects import Bind
from scheduler.kube.client import MERGE_PATCH, path_of
from scheduler.kube.errors import ApiError, RequestError
from scheduler.kube.pacing import Backoff
from scheduler.live.binding import BindError
from scheduler.live.context import Context
from scheduler.model import kinds
from scheduler.model.storage import BOUND_BY_CONTROLLER, SELECTED_NODE, Claim, Volume, VolumeChoice


@dataclass
class _Progress:
    choice: VolumeChoice
    written_over: str | None = None
    """The version that our write replaced. Until the watch moves past it, it says nothing new."""


async def bind_volumes(context: Context, bind: Bind) -> None:
    """Returns when the claims are bound, or the pod is gone."""
    profile = context.engine.config.profiles[bind.pod.spec.scheduler_name]
    deadline = time.monotonic() + profile.arguments["VolumeBinding"]["bind_timeout_seconds"]
    waiting, pause = [_Progress(choice) for choice in bind.volumes], Backoff(0.02, 0.5)
    while pod := context.store.pending(bind.pod.uid):
        if pod.terminating:
            raise BindError("the pod is being deleted")
        if context.store.get(kinds.NODE, bind.node) is None:
            raise BindError(f'node "{bind.node}" not found')
        failure = None
        try:
            waiting = [each for each in waiting if not await _advance(context, bind.node, each)]
        except RequestError as error:
            outdated = isinstance(error, ApiError) and error.status == 409
            if not error.transient and not outdated:
                raise BindError(str(error)) from None
            failure = error
        if not waiting:
            return
        if time.monotonic() > deadline:
            raise BindError("binding volumes: context deadline exceeded")
        await pause.wait(failure)


async def _advance(context: Context, node: str, progress: _Progress) -> bool:
    """Does what the claim needs next. Returns whether it is bound."""
    store, (chosen_claim, chosen_volume) = context.store, progress.choice
    claim = store.get(kinds.CLAIM, chosen_claim.key)
    if claim is None or claim.uid != chosen_claim.uid:
        raise BindError(f'binding volumes: PVC "{chosen_claim.key}" was deleted')
    if claim.bound:
        volume, host = store.get(kinds.VOLUME, claim.volume), store.get(kinds.NODE, node)
        if volume is None or host is None:
            return False
        reach, csi_node = volume.reach, store.get(kinds.CSI_NODE, node)
        migrated = csi_node is not None and reach.plugin in csi_node.migrated_plugins
        if migrated and reach.error:
            raise BindError(f"binding volumes: could not translate pv: {reach.error}")
        if not (reach.migrated_nodes if migrated else reach.nodes).matches(host.label):
            raise BindError(
                f'binding volumes: pv "{volume.key}" node affinity doesn\'t match node "{node}"'
            )
        return True
    if chosen_volume is None:
        await _select_node(context, claim, node, progress)
    else:
        volume = store.get(kinds.VOLUME, chosen_volume.key)
        if volume is None or (volume.claim and not volume.belongs_to(claim)):
            raise BindError(f'binding volumes: pv "{chosen_volume.key}" is no longer available')
        await _claim_volume(context, claim, volume, progress)
    return False


async def _select_node(context: Context, claim: Claim, node: str, progress: _Progress) -> None:
    namespace, _, name = claim.key.partition("/")
    if claim.selected_node == node:
        progress.written_over = ""
    elif claim.version != progress.written_over:
        # A provisioner that cannot serve the node removes the annotation again.
        if claim.selected_node is not None or progress.written_over is not None:
            raise BindError(f'binding volumes: provisioning failed for PVC "{name}"')
        metadata = {"resourceVersion": claim.version, "annotations": {SELECTED_NODE: node}}
        await _patch(context, path_of(kinds.CLAIM, namespace, name), {"metadata": metadata})
        progress.written_over = claim.version


async def _claim_volume(
    context: Context, claim: Claim, volume: Volume, progress: _Progress
) -> None:
    if volume.claim_uid == claim.uid or volume.version == progress.written_over:
        return
    if progress.written_over is not None:
        raise BindError(f'binding volumes: ClaimRef got reset for pv "{volume.key}"')
    namespace, _, name = claim.key.partition("/")
    reference = {
        "apiVersion": "v1",
        "kind": kinds.CLAIM.name,
        "namespace": namespace,
        "name": name,
        "uid": claim.uid,
    }
    # The version makes the write fail if anyone has taken the volume meanwhile.
    metadata = {
        "resourceVersion": volume.version,
        "annotations": {} if volume.claim else {BOUND_BY_CONTROLLER: "yes"},
    }
    patch = {"metadata": metadata, "spec": {"claimRef": reference}}
    await _patch(context, path_of(kinds.VOLUME, name=volume.key), patch)
    progress.written_over = volume.version


async def _patch(context: Context, path: str, patch: object) -> None:
    await context.client.request(
        "PATCH", path, patch, content_type=MERGE_PATCH, guard=context.require_leadership
    )
