"""A pod's requests and limits in thousandths, as admission adds them up."""

from collections import Counter
from typing import NamedTuple

from msgspec import structs

from scheduler.model import wire
from scheduler.model.quantity import parse_list
from scheduler.model.requests import Amounts, Resize, container_total, read_resize


class Size(NamedTuple):
    requests: Amounts
    limits: Amounts


def container_sizes(spec: wire.PodSpec) -> list[tuple[str, Size]]:
    return [(each.name, _read(each.resources)) for each in spec.containers + spec.init_containers]


def pod_size(pod: wire.Pod) -> Size:
    """Without the overhead."""
    spec, own = pod.spec, _read(pod.spec.resources)
    at_their_limits = wire.PodSpec(
        containers=tuple(map(_at_its_limits, spec.containers)),
        init_containers=tuple(map(_at_its_limits, spec.init_containers)),
    )
    return Size(
        {**container_total(spec, read_resize(pod, None), {}), **own.requests},
        {**container_total(at_their_limits, Resize(), {}), **own.limits},
    )


def with_overhead(size: Size, spec: wire.PodSpec) -> Size:
    """A pod with no limit for a resource has none with its overhead either."""
    overhead = Counter(parse_list(spec.overhead))
    limits = {name: amount + overhead[name] for name, amount in size.limits.items() if amount}
    return Size(Counter(size.requests) + overhead, limits)


def _read(resources: wire.Resources) -> Size:
    return Size(parse_list(resources.requests), parse_list(resources.limits))


def _at_its_limits(container: wire.Container) -> wire.Container:
    return structs.replace(container, resources=wire.Resources(container.resources.limits))
