"""Records of resource claims: what they ask for, and what they have been given."""

from typing import Any, NamedTuple

from msgspec import Struct, structs

from scheduler.model import wire, wire_devices
from scheduler.model.device_uses import ExtendedRequest
from scheduler.model.devices import expressions_of
from scheduler.model.groupings import key_of
from scheduler.model.node_rules import NodeSelector, read_required
from scheduler.model.sharing import shared
from scheduler.model.wire_devices import AllocatedDevice, Constraint, Consumer, DeviceConfig

FINALIZER = "resource.kubernetes.io/delete-protection"
EXTENDED_RESOURCE_CLAIM = "resource.kubernetes.io/extended-resource-claim"
MAX_DEVICES = 32
MAX_CONSUMERS = 256

DeviceId = tuple[str, str, str]
"""Driver, pool and name."""


class Option(NamedTuple):
    """A request's `exactly`, or one entry of its `firstAvailable`."""

    name: str
    """As in an allocation: the request's, and after a slash the entry's."""
    device_class: str
    selectors: tuple[str, ...] = ()
    devices: int | None = 1
    """None for all."""
    admin_access: bool = False
    tolerations: tuple[wire.Toleration, ...] = ()

    def is_among(self, requests: tuple[str, ...]) -> bool:
        """For the list of a constraint or a configuration, where none means every request."""
        return not requests or self.name in requests or self.name.partition("/")[0] in requests


class Needs(Struct, frozen=True, cache_hash=True, weakref=True):
    """The part of a claim's spec that decides which devices will do."""

    requests: tuple[tuple[Option, ...], ...]
    constraints: tuple[Constraint, ...] = ()
    unsupported: str = ""
    """The field that keeps Tessera from allocating the claim, or ""."""


class Allocation(Struct, frozen=True, gc=False):
    devices: tuple[AllocatedDevice, ...]
    nodes: NodeSelector | None
    """None if every node reaches the devices."""
    unwritten: Any = None
    """The JSON for `status.allocation`, while the API server does not have it."""

    @property
    def taken(self) -> list[DeviceId]:
        """Admin access leaves a device free for others."""
        return [(d.driver, d.pool, d.device) for d in self.devices if not d.admin_access]


class ResourceClaim(Struct, frozen=True, gc=False):
    key: str
    uid: str
    needs: Needs
    config: tuple[DeviceConfig, ...] = ()
    version: str = ""
    owner_uid: str = ""
    for_extended_resources: bool = False
    finalizers: tuple[str, ...] = ()
    terminating: bool = False
    allocation: Allocation | None = None
    reserved_for: tuple[Consumer, ...] = ()
    serves: tuple[tuple[ExtendedRequest, str], ...] = ()
    """Of one that we make: each container's request, with each request here that serves it."""

    @property
    def name(self) -> str:
        return self.key.partition("/")[2]

    def is_reserved_for(self, uid: str) -> bool:
        return any(each.uid == uid for each in self.reserved_for)

    def without_consumer(self, uid: str) -> "ResourceClaim":
        """The claim once this pod no longer uses it. With its last consumer, the devices go."""
        others = tuple(each for each in self.reserved_for if each.uid != uid)
        return structs.replace(
            self, reserved_for=others, allocation=self.allocation if others else None
        )


class ResourceClaimTemplate(Struct, frozen=True, gc=False):
    key: str
    needs: Needs
    config: tuple[DeviceConfig, ...]


def read_resource_claim(item: wire_devices.ResourceClaim) -> ResourceClaim:
    metadata, allocation = item.metadata, item.status.allocation
    return ResourceClaim(
        key=key_of(metadata),
        uid=metadata.uid,
        needs=_read_needs(item.spec.devices.requests, item.spec.devices.constraints),
        config=item.spec.devices.config,
        version=metadata.resource_version,
        owner_uid=next((each.uid for each in metadata.owner_references if each.controller), ""),
        for_extended_resources=metadata.annotations.get(EXTENDED_RESOURCE_CLAIM) == "true",
        finalizers=metadata.finalizers,
        terminating=metadata.deletion_timestamp is not None,
        allocation=None
        if allocation is None
        else Allocation(allocation.devices.results, read_required(allocation.node_selector, {})),
        reserved_for=item.status.reserved_for,
    )


def read_template(item: wire_devices.ResourceClaimTemplate) -> ResourceClaimTemplate:
    devices = item.spec.spec.devices
    needs = _read_needs(devices.requests, devices.constraints)
    return ResourceClaimTemplate(key_of(item.metadata), needs, devices.config)


@shared
def _read_needs(
    requests: tuple[wire_devices.DeviceRequest, ...], constraints: tuple[Constraint, ...]
) -> Needs:
    wanted = [_wanted_by(request) for request in requests]
    every = [each for options in wanted for each in options.values()]
    unsupported = (
        ("a request with neither exactly nor firstAvailable", not all(wanted)),
        ("capacity", any(each.capacity is not None for each in every)),
        ("distinctAttribute", any(each.distinct_attribute for each in constraints)),
        ("a constraint without matchAttribute", not all(c.match_attribute for c in constraints)),
        *(
            (f"allocationMode {each.allocation_mode}", True)
            for each in every
            if each.allocation_mode not in ("", "ExactCount", "All")
        ),
    )
    return Needs(
        tuple(tuple(_read_option(*each) for each in options.items()) for options in wanted),
        constraints,
        next((name for name, used in unsupported if used), ""),
    )


def _wanted_by(request: wire_devices.DeviceRequest) -> dict[str, wire_devices.DevicesWanted]:
    if request.exactly:
        return {request.name: request.exactly}
    return {f"{request.name}/{each.name}": each for each in request.first_available}


def _read_option(name: str, wanted: wire_devices.DevicesWanted) -> Option:
    return Option(
        name,
        wanted.device_class_name,
        expressions_of(wanted.selectors),
        None if wanted.allocation_mode == "All" else wanted.count or 1,
        isinstance(wanted, wire_devices.ExactRequest) and wanted.admin_access,
        wanted.tolerations,
    )
