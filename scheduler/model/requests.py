"""A pod's effective requests, in the three forms that kube-scheduler uses."""

from collections.abc import Mapping
from types import MappingProxyType

from msgspec import Struct

from scheduler.model import wire
from scheduler.model.quantity import MAX_REQUEST, parse_list, to_units
from scheduler.model.sharing import shared

Amounts = Mapping[str, int]

# What scoring assumes of a container that requests no CPU or no memory.
_SCORING_DEFAULTS = parse_list({"cpu": "100m", "memory": "200Mi"})


class Requests(Struct, frozen=True, weakref=True):
    effective: Amounts
    """What the pod needs, and holds once it is bound."""
    scored_incoming: Amounts
    """NodeResourcesFit's score of an incoming pod: with defaults, without pod-level requests."""
    scored_existing: Amounts
    """The CPU and memory that an existing pod adds to its node in that score."""


class Resize(Struct, frozen=True, gc=False):
    """What the kubelet has granted, which differs from the spec during an in-place resize."""

    granted: tuple[wire.ContainerStatus, ...] = ()
    infeasible: bool = False
    pod_level: wire.ContainerStatus | None = None
    """The pod-level resources that were granted, in the form of a container's status."""

    def held(self, wanted: Amounts, status: wire.ContainerStatus | None) -> Amounts:
        """The larger of what is wanted and granted, unless the kubelet has refused the resize."""
        if status is None or status.resources is None:
            return wanted
        granted = _larger(
            parse_list(status.resources.requests), parse_list(status.allocated_resources)
        )
        return granted if self.infeasible else _larger(wanted, granted)


class _ZeroIfAbsent(dict[str, int]):
    def __missing__(self, resource: str) -> int:
        return 0


def is_sidecar(init_container: wire.Container) -> bool:
    return init_container.restart_policy == "Always"


def read_resize(pod: wire.Pod, pending: wire.Condition | None) -> Resize:
    """`pending` is the pod's `PodResizePending` condition."""
    status = pod.status
    pod_level = None
    if pod.spec.resources.requests:
        pod_level = wire.ContainerStatus("", status.resources, status.allocated_resources)
    return Resize(
        status.container_statuses + status.init_container_statuses,
        pending is not None and pending.reason == "Infeasible",
        pod_level,
    )


def read_requests(spec: wire.PodSpec, resize: Resize) -> Requests:
    sizing = wire.PodSpec(
        containers=spec.containers,
        init_containers=spec.init_containers,
        resources=spec.resources,
        overhead=spec.overhead,
    )
    return _read_sizing(sizing, resize)


@shared
def _read_sizing(spec: wire.PodSpec, resize: Resize) -> Requests:
    wanted = parse_list(spec.resources.requests)
    held = resize.held(wanted, resize.pod_level)
    pod_level = {
        resource: held.get(resource, 0)
        for resource in wanted
        if resource in ("cpu", "memory") or resource.startswith("hugepages-")
    }
    overhead = parse_list(spec.overhead)

    def total(defaults: Amounts, overrides: Amounts) -> dict[str, int]:
        return _add({**container_total(spec, resize, defaults), **overrides}, overhead)

    effective = total({}, pod_level)
    # With pod-level requests, a default applies only to a resource that nothing requests.
    missing = {r: a for r, a in _SCORING_DEFAULTS.items() if not (pod_level and r in effective)}
    existing = total(missing, pod_level)
    return Requests(
        _freeze(effective),
        _freeze(total(_SCORING_DEFAULTS, {})),
        _freeze({resource: existing.get(resource, 0) for resource in _SCORING_DEFAULTS}),
    )


def container_total(spec: wire.PodSpec, resize: Resize, defaults: Amounts) -> dict[str, int]:
    """The containers' summed requests in thousandths, or an init container's peak if higher."""
    statuses = {status.name: status for status in resize.granted}

    def requests_of(container: wire.Container, *, resizable: bool = True) -> dict[str, int]:
        status = statuses.get(container.name) if resizable else None
        return {**defaults, **resize.held(parse_list(container.resources.requests), status)}

    running: dict[str, int] = {}
    peak: dict[str, int] = {}
    for container in spec.init_containers:
        if is_sidecar(container):
            running = _add(running, requests_of(container))
        else:
            peak = _larger(peak, _add(running, requests_of(container, resizable=False)))
    for container in spec.containers:
        running = _add(running, requests_of(container))
    return _larger(running, peak)


def _add(left: Amounts, right: Amounts) -> dict[str, int]:
    return {key: left.get(key, 0) + right.get(key, 0) for key in {**left, **right}}


def _larger(left: Amounts, right: Amounts) -> dict[str, int]:
    return {key: max(left.get(key, 0), right.get(key, 0)) for key in {**left, **right}}


def _freeze(milli: Amounts) -> Amounts:
    units = to_units(milli, MAX_REQUEST)
    return MappingProxyType(_ZeroIfAbsent({key: each for key, each in units.items() if each}))
