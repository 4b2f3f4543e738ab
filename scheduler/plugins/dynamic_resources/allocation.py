"""Turns the devices that a search has picked into a claim's `status.allocation`."""

from collections.abc import Iterator, Sequence
from typing import Any

from scheduler.cluster.view import ClusterView
from scheduler.model import kinds, wire
from scheduler.model.node_rules import read_required
from scheduler.model.resource_claims import Allocation, ResourceClaim
from scheduler.model.wire_devices import AllocatedDevice
from scheduler.plugins.dynamic_resources.allocator import Pick


def allocation_of(claim: ResourceClaim, picks: Sequence[Pick], cluster: ClusterView) -> Allocation:
    devices = tuple(
        AllocatedDevice(
            choice.option.name,
            pool.driver,
            pool.name,
            pool.devices[position].name,
            choice.option.admin_access,
            choice.option.tolerations,
        )
        for choice, pool, position in picks
    )
    written: dict[str, Any] = {"devices": {"results": devices}}
    if config := list(_config(claim, picks, cluster)):
        written["devices"]["config"] = config
    term = _node_term(picks)
    selector = wire.NodeSelector((term,)) if term.match_expressions or term.match_fields else None
    if selector:
        written["nodeSelector"] = selector
    return Allocation(devices, read_required(selector, {}), written)


def _config(claim: ResourceClaim, picks: Sequence[Pick], cluster: ClusterView) -> Iterator[object]:
    """Each class's for its requests, and then the claim's own unless its option was not chosen."""
    options = list(dict.fromkeys(each.choice.option for each in picks))
    for name in dict.fromkeys(each.device_class for each in options):
        requests = [each.name for each in options if each.device_class == name]
        for opaque in cluster.objects[kinds.DEVICE_CLASS][name].config:
            yield {"source": "FromClass", "requests": requests, "opaque": opaque}
    for config in claim.config:
        if not config.requests or any(each.is_among(config.requests) for each in options):
            yield {"source": "FromClaim", "requests": config.requests, "opaque": config.opaque}


def _node_term(picks: Sequence[Pick]) -> wire.NodeSelectorTerm:
    """The node of a local device, or else the nodes that reach every device."""
    slices = [pool.slice_of[position] for _, pool, position in picks]
    if name := next((each.node_name for each in slices if each.node_name), ""):
        return wire.NodeSelectorTerm(
            match_fields=(wire.Expression("metadata.name", "In", (name,)),)
        )
    terms = [term for each in slices for term in each.node_terms]
    return wire.NodeSelectorTerm(
        tuple(dict.fromkeys(each for term in terms for each in term.match_expressions)),
        tuple(dict.fromkeys(each for term in terms for each in term.match_fields)),
    )
