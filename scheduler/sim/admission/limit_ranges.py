"""The bounds that a LimitRange sets on a new pod or claim."""

from collections.abc import Iterator, Sequence

from scheduler.loader.schema.wire_extras import Limit, LimitRange
from scheduler.model import wire, wire_storage
from scheduler.model.quantity import format_milli, parse_list
from scheduler.sim.admission.sizes import Size, container_sizes, pod_size


def pod_faults(pod: wire.Pod, ranges: Sequence[LimitRange]) -> Iterator[str]:
    containers = container_sizes(pod.spec)
    for name, size in containers if ranges else ():
        for resource, limit in size.limits.items():
            if size.requests.get(resource, 0) > limit:
                yield (
                    f"container {name} requests more {resource} than its limit of "
                    f"{format_milli(resource, limit)}, as a LimitRange's default can make it"
                )
    for each in ranges:
        for bounds in each.spec.limits:
            sizes = [size for _, size in containers] if bounds.type == "Container" else []
            for size in [pod_size(pod)] if bounds.type == "Pod" else sizes:
                yield from (f"LimitRange {each.metadata.name}: {f}" for f in _faults(size, bounds))


def claim_faults(claim: wire_storage.Claim, ranges: Sequence[LimitRange]) -> Iterator[str]:
    requests = parse_list(claim.spec.resources.requests)
    for each in ranges:
        for bounds in (b for b in each.spec.limits if b.type == "PersistentVolumeClaim"):
            faults = _faults(Size(requests, requests), bounds)
            yield from (f"LimitRange {each.metadata.name}: {fault}" for fault in faults)


def _faults(size: Size, bounds: Limit) -> Iterator[str]:
    for resource, least in parse_list(bounds.min).items():
        rule = f"minimum {resource} usage per {bounds.type} is {format_milli(resource, least)}"
        if size.requests.get(resource, -1) < least:
            yield f"{rule}, but {_found('request', resource, size.requests.get(resource))}"
        elif size.limits.get(resource, least) < least:
            yield f"{rule}, but {_found('limit', resource, size.limits[resource])}"
    for resource, most in parse_list(bounds.max).items():
        rule = f"maximum {resource} usage per {bounds.type} is {format_milli(resource, most)}"
        if size.requests.get(resource, 0) > most:
            yield f"{rule}, but {_found('request', resource, size.requests[resource])}"
        elif size.limits.get(resource, most + 1) > most:
            yield f"{rule}, but {_found('limit', resource, size.limits.get(resource))}"
    for resource, ratio in parse_list(bounds.max_limit_request_ratio).items():
        rule = f"maximum {resource} limit to request ratio per {bounds.type} is {ratio / 1000:g}"
        request, limit = size.requests.get(resource), size.limits.get(resource)
        if not request or not limit:
            yield f"{rule}, but {_found('limit' if request else 'request', resource, None)}"
        elif limit * 1000 > ratio * request:
            yield f"{rule}, but it is {limit / request:.4g}"


def _found(side: str, resource: str, amount: int | None) -> str:
    if amount is None:
        return f"there is no {side}"
    return f"the {side} is {format_milli(resource, amount)}"
