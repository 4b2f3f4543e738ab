"""Devices as users' plugins see them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from scheduler.cluster.devices import DeviceCounts
from scheduler.cluster.view import ClusterView
from scheduler.model import kinds
from scheduler.model.cel import compile_selector
from scheduler.model.pod import Pod
from scheduler.model.quantity import parse_exactly
from scheduler.model.resource_claims import DeviceId


class Device(NamedTuple):
    """Attributes and capacities of its own driver's domain go by their bare names."""

    driver: str
    pool: str
    name: str
    attributes: Mapping[str, int | bool | str | None]
    capacity: Mapping[str, float]
    free: bool
    """No claim has it."""


def devices_on(cluster: ClusterView, row: int) -> tuple[Device, ...]:
    inventory = cluster.devices.inventory
    inventory.refresh()
    return tuple(
        Device(
            pool.driver,
            pool.name,
            device.name,
            {name.removeprefix(own): each.value for name, each in device.traits.attributes},
            {name.removeprefix(own): float(parse_exactly(n)) for name, n in device.traits.capacity},
            not pool.taken >> i & 1,
        )
        for pool in inventory.by_row[row]
        for own in [f"{pool.driver}/"]
        for i, device in enumerate(pool.devices)
    )


def count_devices(cluster: ClusterView, device_class: str, selector: str) -> DeviceCounts | None:
    """None if there is no such class."""
    if selector and (error := compile_selector(selector).error):
        raise ValueError(f"the selector does not compile: {error}")
    found = cluster.objects[kinds.DEVICE_CLASS].get(device_class)
    if found is None:
        return None
    expressions = (*found.selectors, selector) if selector else found.selectors
    return cluster.devices.counts(cluster.devices.selection(expressions))


def devices_wanted_by(pod: Pod, cluster: ClusterView) -> dict[str, int]:
    """`firstAvailable` counts as its first option, and `All` as one device."""
    wanted: Counter[str] = Counter()
    for key in dict.fromkeys(use.key for use in pod.resource_claims):
        claim = cluster.objects[kinds.RESOURCE_CLAIM].get(key)
        if claim and not cluster.devices.as_assumed(claim).allocation:
            for option in (options[0] for options in claim.needs.requests if options):
                wanted[option.device_class] += option.devices or 1
    for resource in dict.fromkeys(each.resource for each in pod.spec.extended_requests):
        if name := cluster.devices.class_serving(resource, cluster.release):
            wanted[name] += pod.requests[resource]
    return dict(wanted)


def ids_of(devices: Iterable[Any] | None) -> tuple[DeviceId, ...]:
    """Checks what a `device_order` hook has returned."""
    listed = list(devices or ())
    if wrong := [each for each in listed if not isinstance(each, Device)]:
        raise TypeError(f"must return devices from node.devices, or None, not {wrong[0]!r:.80}")
    return tuple((each.driver, each.pool, each.name) for each in listed)
