"""The writes to resource claims that are no plain patches of a pre-bind hook."""

from scheduler.engine.effects import ReleaseClaim
from scheduler.kube.client import MERGE_PATCH, PROTOBUF, path_of
from scheduler.kube.errors import ApiError, DamagedReplyError, RequestError
from scheduler.kube.pacing import Backoff
from scheduler.kube.protobuf import Message, with_fields
from scheduler.live.context import Context
from scheduler.model import kinds
from scheduler.model.resource_claims import FINALIZER, ResourceClaim

# Field numbers, from generated.proto in k8s.io/api and k8s.io/apimachinery.
_METADATA, _RESOURCE_VERSION, _FINALIZERS = 1, 6, 14
_STATUS, _RESERVED_FOR, _RESOURCE, _NAME, _UID = 3, 2, 3, 4, 5


async def append_to_claim(
    context: Context, claim: ResourceClaim, path: str, *, status: bool
) -> bytes:
    """Adds the record's last finalizer, or with `status` its last consumer, without a patch."""
    added: Message = {_METADATA: {_RESOURCE_VERSION: claim.version, _FINALIZERS: FINALIZER}}
    if status:
        last = claim.reserved_for[-1]
        consumer = {_RESOURCE: last.resource, _NAME: last.name, _UID: last.uid}
        added = {_METADATA: {_RESOURCE_VERSION: claim.version}, _STATUS: {_RESERVED_FOR: consumer}}
    request, guard = context.client.request, context.require_leadership
    stored = await request("GET", _path_of(claim), content_type=PROTOBUF)
    try:
        body = with_fields(stored, added)
    except ValueError as error:
        raise DamagedReplyError(error) from None
    return await request("PUT", path, body, content_type=PROTOBUF, guard=guard)


async def release_claim(context: Context, release: ReleaseClaim) -> None:
    """Outlasts transient errors. If the claim has changed or gone, the watch will say so."""
    backoff = Backoff()
    while True:
        try:
            return await _write(context, release)
        except RequestError as error:
            if isinstance(error, ApiError) and error.status in (404, 409):
                return None
            if not error.transient:
                raise
            await backoff.wait(error)


async def _write(context: Context, release: ReleaseClaim) -> None:
    claim, after = release.claim, release.after
    path = _path_of(claim)
    request, guard = context.client.request, context.require_leadership
    metadata: dict[str, object] = {"resourceVersion": claim.version}
    if after is None:
        metadata["finalizers"] = [each for each in claim.finalizers if each != FINALIZER]
        await request("PATCH", path, {"metadata": metadata}, content_type=MERGE_PATCH, guard=guard)
        await request("DELETE", path, {"preconditions": {"uid": claim.uid}}, guard=guard)
        return
    status: dict[str, object] = {"reservedFor": after.reserved_for or None}
    if after.allocation is None:
        status |= {"allocation": None, "devices": None}
    patch = {"metadata": metadata, "status": status}
    await request("PATCH", f"{path}/status", patch, content_type=MERGE_PATCH, guard=guard)


def _path_of(claim: ResourceClaim) -> str:
    return path_of(kinds.RESOURCE_CLAIM, claim.key.partition("/")[0], claim.name)
