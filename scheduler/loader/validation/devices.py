"""Validates device classes, resource slices and resource claims."""

from contextlib import suppress

from scheduler.loader.entries import Object
from scheduler.loader.templates import mapping_at
from scheduler.model import validation
from scheduler.model.cel import CelMissingError, compile_selector
from scheduler.model.syntax import Faults, each, one_of

_WHERE = ("nodeName", "nodeSelector", "allNodes", "perDeviceNodeSelection")


def device_faults(item: Object) -> Faults:
    spec = item.get("spec", {})
    match item["kind"]:
        case "DeviceClass":
            yield from _selector_faults(spec, "spec")
        case "ResourceSlice":
            yield from _slice_faults(spec)
        case "ResourceClaim":
            yield from _claim_faults(mapping_at(spec, "devices"), "spec.devices")
        case "ResourceClaimTemplate":
            yield from _claim_faults(mapping_at(spec, "spec.devices"), "spec.spec.devices")


def claim_use_faults(pod_spec: Object, path: str) -> Faults:
    for use, here in each(pod_spec, "resourceClaims", path):
        yield from _exactly_one(use, ("resourceClaimName", "resourceClaimTemplateName"), here)


def _slice_faults(spec: Object) -> Faults:
    yield from _exactly_one(spec, _WHERE, "spec")
    for field in ("driver", "pool.name", "pool.resourceSliceCount"):
        parent, _, name = field.rpartition(".")
        if not mapping_at(spec, parent).get(name):
            yield f"spec.{field}: required"
    if selector := spec.get("nodeSelector"):
        yield from validation.node_selector_faults(selector, "spec.nodeSelector", True)
        if len(selector.get("nodeSelectorTerms", ())) > 1:
            yield "spec.nodeSelector.nodeSelectorTerms: must have exactly one term"
    for device, here in each(spec, "devices", "spec"):
        for name, value in device.get("attributes", {}).items():
            if len(value) != 1:
                yield f"{here}.attributes.{name}: needs one of int, bool, string and version"


def _claim_faults(devices: Object, path: str) -> Faults:
    names = set()
    for request, here in each(devices, "requests", path):
        yield from _exactly_one(request, ("exactly", "firstAvailable"), here)
        options = [*each(request, "firstAvailable", here)]
        name = request.get("name", "")
        names |= {name, *(f"{name}/{option.get('name')}" for option, _ in options)}
        options += [(request["exactly"], f"{here}.exactly")] if "exactly" in request else []
        for option, there in options:
            yield from _option_faults(option, there)
    for constraint, here in each(devices, "constraints", path):
        yield from _exactly_one(constraint, ("matchAttribute", "distinctAttribute"), here)
        if "/" not in constraint.get("matchAttribute", "/"):
            yield f"{here}.matchAttribute: must have a domain, as in gpu.example.com/numa"
        for name, there in each(constraint, "requests", here):
            if name not in names:
                yield f"{there}: there is no request {name}"


def _option_faults(option: Object, path: str) -> Faults:
    if not option.get("deviceClassName"):
        yield f"{path}.deviceClassName: required"
    mode = option.get("allocationMode") or "ExactCount"
    yield from one_of(mode, ("ExactCount", "All"), f"{path}.allocationMode")
    if option.get("count", 0) < 0 or (mode == "All" and option.get("count")):
        yield f"{path}.count: must be more than 0, and absent if allocationMode is All"
    yield from _selector_faults(option, path)


def _selector_faults(parent: Object, path: str) -> Faults:
    for selector, here in each(parent, "selectors", path):
        with suppress(CelMissingError):  # the pods that need it will say so
            if error := compile_selector(selector.get("cel", {}).get("expression", "")).error:
                yield f"{here}.cel.expression: {error}"


def _exactly_one(parent: Object, fields: tuple[str, ...], path: str) -> Faults:
    if sum(bool(parent.get(field)) for field in fields) != 1:
        yield f"{path}: needs exactly one of {', '.join(fields[:-1])} and {fields[-1]}"
