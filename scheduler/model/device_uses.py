"""How a pod asks for devices: by resource claims, or by extended resources."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from scheduler.model import wire
from scheduler.model.quantity import parse_milli
from scheduler.model.requests import is_sidecar

DEVICE_CLASS_PREFIX = "deviceclass.resource.kubernetes.io/"


class ResourceClaimUse(Struct, frozen=True, gc=False):
    name: str
    """In the pod's spec."""
    key: str
    """The claim's. Empty until the claim of a template has been made."""
    template: str = ""
    """The key of the template, whose claim the pod must own."""


class ExtendedRequest(NamedTuple):
    """One container's request for a resource that a DeviceClass may serve."""

    resource: str
    devices: int
    container: str
    request: str
    """The name that kube-scheduler would give its request in a claim."""
    long_lived: bool


def read_claim_uses(pod: wire.Pod) -> Iterator[ResourceClaimUse]:
    namespace = pod.metadata.namespace
    made = {each.name: each.resource_claim_name for each in pod.status.resource_claim_statuses}
    for use in pod.spec.resource_claims:
        if use.resource_claim_name:
            yield ResourceClaimUse(use.name, f"{namespace}/{use.resource_claim_name}")
        elif (name := made.get(use.name)) != "":  # a status without a name says that none is needed
            template = f"{namespace}/{use.resource_claim_template_name}"
            yield ResourceClaimUse(use.name, f"{namespace}/{name}" if name else "", template)


def read_extended_requests(spec: wire.PodSpec) -> Iterator[ExtendedRequest]:
    for i, container in enumerate(spec.init_containers + spec.containers):
        requests = container.resources.requests
        long_lived = i >= len(spec.init_containers) or is_sidecar(container)
        for j, resource in enumerate(sorted(requests)):
            if "/" in resource and (devices := -(-parse_milli(requests[resource]) // 1000)):
                request = f"container-{i}-request-{j}"
                yield ExtendedRequest(resource, devices, container.name, request, long_lived)
