"""How many members the nodes' free devices could serve. It bounds what the filters will allow."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scheduler.cluster.vectors import Numbers
from scheduler.cluster.view import ClusterView
from scheduler.model import kinds
from scheduler.model.cel import CelMissingError
from scheduler.model.pod import Pod
from scheduler.model.resource_claims import Option, ResourceClaim


class Want(NamedTuple):
    """Devices that a member has yet to be given."""

    option: Option
    shared: bool = False
    """With other members, so that a node needs them only once."""
    resource: str = ""
    """The extended resource that stands for them, on the nodes that do not list it."""


def wants_of(members: Sequence[Pod], cluster: ClusterView) -> list[tuple[Want, ...]]:
    """For each member. Requests with a choice, for `All` or for admin access are left out."""
    users = Counter(key for each in members for key in {use.key for use in each.resource_claims})
    wants = []
    for member in members:
        own = [
            Want(option, users[claim.key] > 1)
            for claim in _unallocated(member, cluster)
            for option, *others in claim.needs.requests
            if option.devices and not (others or option.admin_access)
        ]
        for each in member.spec.extended_requests:
            if name := cluster.devices.class_serving(each.resource, cluster.release):
                own.append(Want(Option("", name, devices=each.devices), resource=each.resource))
        wants.append(tuple(own))
    return wants


def device_room(wants: Sequence[Want], cluster: ClusterView) -> Numbers:
    """By node, how many members with these wants it could serve."""
    size = len(cluster.nodes)
    copies = np.full(size, 2.0**31)
    for option, shared, resource in wants:
        if (free := _free(option, cluster)) is None or not option.devices:
            continue
        unbounded = free >= option.devices if shared else np.zeros(size, bool)
        if resource:
            unbounded |= cluster.nodes.allocatable.vector(resource, size) > 0
        np.minimum(copies, free // option.devices, out=copies, where=~unbounded)
    return copies


def _unallocated(pod: Pod, cluster: ClusterView) -> list[ResourceClaim]:
    keys = dict.fromkeys(use.key for use in pod.resource_claims)
    claims = filter(None, map(cluster.objects[kinds.RESOURCE_CLAIM].get, keys))
    return [each for each in claims if not cluster.devices.as_assumed(each).allocation]


def _free(option: Option, cluster: ClusterView) -> Numbers | None:
    """None if an attempt may have a fault to report, which counting would hide."""
    device_class = cluster.objects[kinds.DEVICE_CLASS].get(option.device_class)
    if device_class is None:
        return None
    expressions = device_class.selectors + option.selectors
    try:
        counts = cluster.devices.counts(cluster.devices.selection(expressions, option.tolerations))
    except CelMissingError:
        return None
    return None if counts.irregular else counts.free
