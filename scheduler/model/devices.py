"""Records of what a cluster offers: device classes, resource slices and their devices."""

import sys
from typing import Any

from msgspec import Struct

from scheduler.model import wire, wire_devices
from scheduler.model.node_rules import HARD_EFFECTS, NodeSelector, read_required
from scheduler.model.sharing import shared
from scheduler.model.wire_devices import Attribute

PER_DEVICE_NODES = "perDeviceNodeSelection"


class DeviceClass(Struct, frozen=True, gc=False):
    key: str
    selectors: tuple[str, ...]
    config: tuple[Any, ...]
    """Opaque parameters for drivers, to be copied into each allocation."""
    extended_resource: str
    created: str


class Traits(Struct, frozen=True, cache_hash=True, weakref=True):
    """All that a selector can see of a device. Names have their domain, and are sorted."""

    driver: str
    attributes: tuple[tuple[str, Attribute], ...]
    capacity: tuple[tuple[str, str], ...]

    def attribute(self, name: str) -> Attribute | None:
        return next((value for each, value in self.attributes if each == name), None)

    def only(self, names: frozenset[str] | None) -> "Traits":
        """Without the attributes and capacities of other names. None keeps all."""
        if names is None:
            return self
        return Traits(
            self.driver,
            tuple(each for each in self.attributes if each[0] in names),
            tuple(each for each in self.capacity if each[0] in names),
        )


class Device(Struct, frozen=True, gc=False):
    name: str
    traits: Traits
    taints: tuple[wire.Taint, ...]
    unsupported: str
    """The field that keeps Tessera from allocating it, or ""."""


class ResourceSlice(Struct, frozen=True, gc=False):
    key: str
    driver: str
    pool: wire_devices.Pool
    node_name: str
    nodes: NodeSelector | None
    """For devices on the network: the nodes that reach them. None if all do."""
    node_terms: tuple[wire.NodeSelectorTerm, ...]
    """The same as it was written, to be copied into an allocation."""
    per_device_nodes: bool
    devices: tuple[Device, ...]


class DeviceTaintRule(Struct, frozen=True, gc=False):
    key: str
    selector: wire_devices.TaintSelector | None
    taint: wire.Taint

    def applies_to(self, driver: str, pool: str, device: str) -> bool:
        selector = self.selector
        return (
            selector is not None
            and self.taint.effect in HARD_EFFECTS
            and selector.driver in (None, driver)
            and selector.pool in (None, pool)
            and selector.device in (None, device)
        )


def expressions_of(selectors: tuple[wire_devices.DeviceSelector, ...]) -> tuple[str, ...]:
    return tuple(each.cel.expression for each in selectors)


def read_device_class(item: wire_devices.DeviceClass) -> DeviceClass:
    return DeviceClass(
        item.metadata.name,
        expressions_of(item.spec.selectors),
        tuple(each.opaque for each in item.spec.config),
        item.spec.extended_resource_name,
        str(item.metadata.creation_timestamp or "now"),
    )


def read_slice(item: wire_devices.ResourceSlice) -> ResourceSlice:
    spec = item.spec
    return ResourceSlice(
        key=item.metadata.name,
        driver=sys.intern(spec.driver),
        pool=spec.pool,
        node_name=sys.intern(spec.node_name),
        nodes=read_required(spec.node_selector, {}),
        node_terms=(spec.node_selector and spec.node_selector.node_selector_terms) or (),
        per_device_nodes=spec.per_device_node_selection,
        devices=tuple(_read_device(each, spec) for each in spec.devices),
    )


def read_taint_rule(item: wire_devices.DeviceTaintRule) -> DeviceTaintRule:
    return DeviceTaintRule(item.metadata.name, item.spec.device_selector, item.spec.taint)


def _read_device(device: wire_devices.Device, spec: wire_devices.SliceSpec) -> Device:
    features = (
        (PER_DEVICE_NODES, spec.per_device_node_selection),
        ("consumesCounters", device.consumes_counters),
        ("allowMultipleAllocations", device.allow_multiple_allocations),
        ("bindingConditions", device.binding_conditions),
        ("bindsToNode", device.binds_to_node),
    )
    return Device(
        sys.intern(device.name),
        _read_traits(spec.driver, device.attributes, device.capacity),
        tuple(each for each in device.taints if each.effect in HARD_EFFECTS),
        next((name for name, used in features if used), ""),
    )


@shared
def _read_traits(
    driver: str, attributes: dict[str, Attribute], capacity: dict[str, wire_devices.Capacity]
) -> Traits:
    def qualified(name: str) -> str:
        return sys.intern(name if "/" in name else f"{driver}/{name}")

    by_name = {qualified(name): value for name, value in attributes.items()}
    return Traits(
        sys.intern(driver),
        tuple((name, by_name[name]) for name in sorted(by_name)),
        tuple(sorted((qualified(name), str(each.value)) for name, each in capacity.items())),
    )
