"""Reserve and pre-bind: assumes volumes for a pod's unbound claims, and has them bound."""

from dataclasses import dataclass

from msgspec import structs

from scheduler.cluster.assume_cache import Assumed
from scheduler.framework.binding_cycle import BindError, Handle, PreBinding
from scheduler.framework.claims import claim_of
from scheduler.framework.config_schema import Natural
from scheduler.framework.one_node import NodeObject
from scheduler.framework.plugin import hook
from scheduler.model import kinds
from scheduler.model.pod import Pod
from scheduler.model.storage import BOUND_BY_CONTROLLER, SELECTED_NODE, Claim, Volume
from scheduler.plugins.volume_binding.matching import match_volumes
from scheduler.plugins.volume_binding.placement import NAME


@hook("reserve", NAME)
def assume_volumes(pod: Pod, node: NodeObject) -> list[Assumed]:
    """For each unbound claim, the volume that will refer to it, or itself with a selected node."""
    if not pod.mounts:
        return []
    row = node.cluster.nodes.row_of[node.name]
    claims = dict.fromkeys(claim_of(use, node) for use in pod.claims)
    return [
        Assumed(kinds.VOLUME, _referring_to(match.claim, volume))
        if (volume := match.volumes[match.chosen.item(row)])
        else Assumed(kinds.CLAIM, structs.replace(match.claim, selected_node=node.name))
        for match in match_volumes([each for each in claims if not each.bound], node.cluster)
    ]


@hook("preBind", NAME)
async def bind_volumes(pod: Pod, given: PreBinding, *, bind_timeout_seconds: Natural = 600) -> None:
    """Returns when the claims are bound, or the pod is bound or gone."""
    node, assumed, handle = given
    waiting = [_ClaimBinding(handle, node, each.record) for each in assumed]
    while (latest := handle.get(kinds.POD, pod.uid)) and not latest.node_name:
        if latest.terminating:
            raise BindError("the pod is being deleted")
        if handle.get(kinds.NODE, node) is None:
            raise BindError(f'node "{node}" not found')
        waiting = [each for each in waiting if not await each.advance()]
        if not waiting:
            return
        if await handle.pause() > bind_timeout_seconds:
            raise BindError("binding volumes: context deadline exceeded")


@dataclass
class _ClaimBinding:
    handle: Handle
    node: str
    assumed: Claim | Volume
    written_over: str | None = None
    """The version that our write replaced. Until the watch moves past it, it says nothing new."""

    async def advance(self) -> bool:
        """Does what the claim needs next. Returns whether it is bound."""
        assumed = self.assumed
        key, uid = (
            (assumed.key, assumed.uid)
            if isinstance(assumed, Claim)
            else (assumed.claim, assumed.claim_uid)
        )
        claim = self.handle.get(kinds.CLAIM, key)
        if claim is None or claim.uid != uid:
            raise BindError(f'binding volumes: PVC "{key}" was deleted')
        if claim.bound:
            return self._is_within_reach(self.handle.get(kinds.VOLUME, claim.volume))
        if isinstance(assumed, Claim):
            await self._select_node(claim)
            return False
        volume = self.handle.get(kinds.VOLUME, assumed.key)
        if volume is None or (volume.claim and not volume.belongs_to(claim)):
            raise BindError(f'binding volumes: pv "{assumed.key}" is no longer available')
        await self._set_claim_ref(volume, claim)
        return False

    def _is_within_reach(self, volume: Volume | None) -> bool:
        """False until the watch shows the volume."""
        node = self.handle.get(kinds.NODE, self.node)
        if volume is None or node is None:
            return False
        reach, csi_node = volume.reach, self.handle.get(kinds.CSI_NODE, node.name)
        migrated = csi_node is not None and reach.plugin in csi_node.migrated_plugins
        if migrated and reach.error:
            raise BindError(f"binding volumes: could not translate pv: {reach.error}")
        if not (reach.migrated_nodes if migrated else reach.nodes).matches(node.label):
            raise BindError(
                f'binding volumes: pv "{volume.key}" node affinity '
                f'doesn\'t match node "{node.name}"'
            )
        return True

    async def _select_node(self, claim: Claim) -> None:
        if claim.selected_node == self.node:
            self.written_over = ""
        elif claim.version != self.written_over:
            # A provisioner that cannot serve the node removes the annotation again.
            if claim.selected_node is not None or self.written_over is not None:
                name = claim.key.partition("/")[2]
                raise BindError(f'binding volumes: provisioning failed for PVC "{name}"')
            metadata = {"resourceVersion": claim.version, "annotations": {SELECTED_NODE: self.node}}
            selected = structs.replace(claim, selected_node=self.node)
            if await self.handle.patch(kinds.CLAIM, {"metadata": metadata}, selected) is not None:
                self.written_over = claim.version

    async def _set_claim_ref(self, volume: Volume, claim: Claim) -> None:
        if volume.claim_uid == claim.uid or volume.version == self.written_over:
            return
        if self.written_over is not None:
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
        if await self.handle.patch(kinds.VOLUME, patch, _referring_to(claim, volume)) is not None:
            self.written_over = volume.version


def _referring_to(claim: Claim, volume: Volume) -> Volume:
    return structs.replace(volume, claim=claim.key, claim_uid=claim.uid)
