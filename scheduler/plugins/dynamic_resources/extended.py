"""Extended resources that a DeviceClass serves: the scheduler makes a claim for them."""

from collections.abc import Collection, Iterator, Mapping
from hashlib import blake2b
from typing import Any

import numpy as np

from scheduler.cluster.vectors import Mask
from scheduler.cluster.view import ClusterView
from scheduler.framework.nodes import Nodes
from scheduler.model.device_uses import ExtendedRequest
from scheduler.model.pod import Pod
from scheduler.model.release import Release
from scheduler.model.resource_claims import (
    EXTENDED_RESOURCE_CLAIM,
    FINALIZER,
    Needs,
    Option,
    ResourceClaim,
)

_INIT_CONTAINERS_SHARE_FROM = Release(1, 35)


def served_resources(pod: Pod, cluster: ClusterView) -> dict[str, str]:
    """By each of the pod's resources that devices can serve, their class."""
    serving = (
        (each.resource, cluster.devices.class_serving(each.resource, cluster.release))
        for each in pod.spec.extended_requests
    )
    return {resource: name for resource, name in serving if name}


def by_lacking(served: Mapping[str, str], nodes: Nodes) -> Iterator[tuple[list[str], Mask]]:
    """Groups the candidates by which of these resources no device plugin gives them."""
    groups: list[tuple[list[str], Mask]] = [([], np.ones(len(nodes), bool))]
    for resource in served:
        lacks = nodes.allocatable[resource] == 0
        split = (([*names, resource], mask & lacks) for names, mask in groups)
        groups = [*split, *((names, mask & ~lacks) for names, mask in groups)]
        groups = [each for each in groups if np.count_nonzero(each[1])]
    return iter(groups)


def key_for(pod: Pod) -> str:
    """The same at each try, so that a request whose reply is lost cannot make a second claim."""
    suffix = blake2b(pod.uid.encode(), digest_size=4).hexdigest()
    return f"{pod.namespace}/{pod.name[:200].rstrip('.-')}-extended-resources-{suffix}"


def left_over(pod: Pod, cluster: ClusterView) -> ResourceClaim | None:
    """The claim of an earlier attempt. It was made for another node's resources."""
    if not pod.spec.extended_requests or cluster.devices.assumed(key_for(pod)):
        return None
    return next((e for e in cluster.devices.claims_of(pod.uid) if e.for_extended_resources), None)


def extended_claim(pod: Pod, resources: Collection[str], cluster: ClusterView) -> ResourceClaim:
    served, options, uses = served_resources(pod, cluster), list[Option](), []
    sharing = cluster.release >= _INIT_CONTAINERS_SHARE_FROM
    for resource in sorted(resources):
        wanted = [each for each in pod.spec.extended_requests if each.resource == resource]
        counts, serving = _shared_out(wanted) if sharing else _one_each(wanted)
        options += (Option(name, served[resource], devices=n) for name, n in counts.items())
        uses += serving
    return ResourceClaim(
        key_for(pod),
        "",
        Needs(tuple((each,) for each in options)),
        owner_uid=pod.uid,
        for_extended_resources=True,
        serves=tuple(uses),
    )


_Requests = tuple[dict[str, int], list[tuple[ExtendedRequest, str]]]


def _one_each(wanted: list[ExtendedRequest]) -> _Requests:
    return {each.request: each.devices for each in wanted}, [(e, e.request) for e in wanted]


def _shared_out(wanted: list[ExtendedRequest]) -> _Requests:
    """An init container borrows from the containers that start after it has ended."""
    counts, uses = _one_each([each for each in wanted if each.long_lived])
    lacking: dict[ExtendedRequest, int] = {}
    for i, init in ((i, each) for i, each in enumerate(wanted) if not each.long_lived):
        lacking[init] = init.devices
        for later in wanted[i + 1 :]:
            if later.long_lived and lacking[init] > 0:
                lacking[init] -= later.devices
                uses.append((init, later.request))
    if short := [each for each, count in lacking.items() if count > 0]:
        neediest = max(short, key=lacking.__getitem__)
        counts[neediest.request] = lacking[neediest]
        uses += ((each, neediest.request) for each in short)
    return counts, uses


def manifest_of(claim: ResourceClaim, pod: Pod) -> dict[str, Any]:
    owner = {"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid}
    requests = [
        {
            "name": each.name,
            "exactly": {"deviceClassName": each.device_class, "count": each.devices},
        }
        for (each,) in claim.needs.requests
    ]
    return {
        "metadata": {
            "name": claim.name,
            "annotations": {EXTENDED_RESOURCE_CLAIM: "true"},
            "ownerReferences": [owner | {"controller": True}],
            "finalizers": [FINALIZER],
        },
        "spec": {"devices": {"requests": requests}},
    }


def pod_status_for(claim: ResourceClaim) -> dict[str, Any]:
    """Tells the kubelet which container gets which devices."""
    mappings = [
        {"containerName": each.container, "resourceName": each.resource, "requestName": request}
        for each, request in claim.serves
    ]
    status = {"resourceClaimName": claim.name, "requestMappings": mappings}
    return {"extendedResourceClaimStatus": status}
