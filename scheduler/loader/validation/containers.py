"""Validates a pod's containers: names, resources and ports."""

from scheduler.errors import InputError
from scheduler.loader.entries import Object
from scheduler.model import syntax, wire
from scheduler.model.quantity import parse_list, parse_milli
from scheduler.model.requests import Resize, container_total
from scheduler.model.spelling import suggestion
from scheduler.model.strict import convert
from scheduler.model.syntax import Faults, each, one_of

_POD_LEVEL = ("cpu", "memory")
_STANDARD = (*_POD_LEVEL, "ephemeral-storage")
_HUGE_PAGES = "hugepages-"


def is_extended(resource: str) -> bool:
    return "/" in resource and "kubernetes.io/" not in resource


def container_faults(spec: Object, path: str) -> Faults:
    main, init = (list(each(spec, field, path)) for field in ("containers", "initContainers"))
    if not main:
        yield f"{path}.containers: must hold at least one container"
    yield from syntax.unique(((c.get("name"), f"{at}.name") for c, at in main + init), "name")
    for container, here in main + init:
        yield from syntax.dns_label(container.get("name", ""), f"{here}.name")
        if not container.get("image"):
            yield f"{here}.image: must not be empty"
        yield from _resource_faults(container.get("resources", {}), f"{here}.resources", _STANDARD)
        for port, where in each(container, "ports", here):
            yield from _port_faults(port, where)
    for container, here in main if spec.get("hostNetwork") else ():
        for port, where in each(container, "ports", here):
            if port.get("hostPort", 0) not in (0, port.get("containerPort")):
                yield f"{where}.hostPort: must equal containerPort with hostNetwork"
    for together in (main, *([one] for one in init)):
        yield from _port_conflicts(together, spec.get("hostNetwork", False))
    if spec.get("resources"):
        yield from _pod_level_faults(spec, path)


def _resource_faults(resources: Object, path: str, standard: tuple[str, ...]) -> Faults:
    limits, requests = (parse_list(resources.get(side, {})) for side in ("limits", "requests"))
    for side, amounts in (("limits", limits), ("requests", requests)):
        for name, amount in amounts.items():
            yield from _amount_faults(name, amount, f"{path}.{side}.{name}", standard)
    for name, amount in requests.items():
        if is_extended(name) or name.startswith(_HUGE_PAGES):
            if limits.get(name) != amount:
                yield f"{path}.requests.{name}: needs an equal limit: it cannot be overcommitted"
        elif amount > limits.get(name, amount):
            yield f"{path}.requests.{name}: is above its limit of {resources['limits'][name]}"
    names = limits | requests
    if any(name.startswith(_HUGE_PAGES) for name in names) and names.keys().isdisjoint(_POD_LEVEL):
        yield f"{path}: huge pages need cpu or memory beside them"


def _amount_faults(name: str, amount: int, path: str, standard: tuple[str, ...]) -> Faults:
    yield from syntax.label_key(name, path)
    if name.startswith(_HUGE_PAGES):
        try:
            page = parse_milli(name.removeprefix(_HUGE_PAGES))
        except InputError:
            page = 0
        if not page or amount % page:
            yield f"{path}: must be a whole number of pages"
    elif name not in standard and ("/" not in name or standard is _POD_LEVEL):
        yield f"{path}: is no resource here{suggestion(name.lower(), standard)}"
    elif is_extended(name) and (amount % 1000 or name.startswith("requests.")):
        yield f"{path}: must be a whole number, of a resource that is no quota"


def _pod_level_faults(spec: Object, path: str) -> Faults:
    resources, here = spec["resources"], f"{path}.resources"
    yield from _resource_faults(resources, here, _POD_LEVEL)
    limits, requests = (parse_list(resources.get(side, {})) for side in ("limits", "requests"))
    defaulted = {
        field: [c | {"resources": {"requests": _requests(c)}} for c in spec.get(field, ())]
        for field in ("containers", "initContainers")
    }
    total = container_total(convert(defaulted, wire.PodSpec), Resize(), {})
    for name, amount in (limits | requests).items():
        if amount < total.get(name, 0):
            side = "requests" if name in requests else "limits"
            yield f"{here}.{side}.{name}: is below what the containers request together"
    for container, where in each(spec, "containers", path):
        for name, amount in parse_list(container.get("resources", {}).get("limits", {})).items():
            if amount > limits.get(name, amount):
                yield f"{where}.resources.limits.{name}: is above the pod's limit"


def _requests(container: Object) -> Object:
    resources = container.get("resources", {})
    return {**resources.get("limits", {}), **resources.get("requests", {})}


def _port_faults(port: Object, path: str) -> Faults:
    if port.get("name"):
        yield from syntax.port_name(port["name"], f"{path}.name")
    yield from syntax.in_range({"containerPort": 0} | port, "containerPort", path, 1, 65535)
    yield from syntax.in_range(port, "hostPort", path, 0, 65535)
    yield from one_of(port.get("protocol") or "TCP", ("TCP", "UDP", "SCTP"), f"{path}.protocol")


def _port_conflicts(containers: list[tuple[Object, str]], host_network: bool) -> Faults:
    held = (
        ((port.get("protocol") or "TCP", port.get("hostIP", ""), number), f"{where}.hostPort")
        for container, here in containers
        for port, where in each(container, "ports", here)
        if (number := port.get("hostPort") or (host_network and port.get("containerPort")))
    )
    yield from syntax.unique(held, "host port")
