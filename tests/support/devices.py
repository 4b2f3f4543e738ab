"""Short ways to write device classes, resource slices, claims and gangs."""

from scheduler.model.gangs import COSCHEDULING_LABEL, TOPOLOGY_ANNOTATION
from tests.support.generate import make
from tests.support.objects import pod

API, DRIVER = "resource.k8s.io/v1", "gpu.example.com"
OURS = f'device.attributes["{DRIVER}"]'
_TYPES = {bool: "bool", int: "int", str: "string"}


def selectors(*expressions):
    return {"selectors": [{"cel": {"expression": each}} for each in expressions]}


def device_class(name="gpu", driver=DRIVER, **spec):
    return make(API, "DeviceClass", name, spec=selectors(f'device.driver == "{driver}"') | spec)


def device(name, memory=None, fields=None, **attributes):
    typed = {k: v if isinstance(v, dict) else {_TYPES[type(v)]: v} for k, v in attributes.items()}
    capacity = {"capacity": {"memory": {"value": memory}}} if memory else {}
    return {"name": name, "attributes": typed} | capacity | (fields or {})


def resource_slice(node, devices=2, driver=DRIVER, pool=None, name=None, **spec):
    """`devices` is a list, or how many plain ones. With no node, every node reaches them."""
    listed = [device(f"gpu-{i}") for i in range(devices)] if isinstance(devices, int) else devices
    where = {"nodeName": node} if node else {} if spec else {"allNodes": True}
    named = {"name": node or "network", "generation": 1, "resourceSliceCount": 1} | (pool or {})
    spec = {"driver": driver, "pool": named, "devices": listed} | where | spec
    return make(API, "ResourceSlice", name or f"{node or 'network'}-{driver}", spec=spec)


def exactly(count=1, *expressions, name="gpu", of="gpu", **fields):
    amount = {"allocationMode": "All"} if count == "All" else {"count": count}
    wanted = {"deviceClassName": of} | amount | selectors(*expressions) | fields
    return {"name": name, "exactly": wanted}


def resource_claim(name, *requests, namespace="default", **devices):
    spec = {"devices": {"requests": list(requests or [exactly()])} | devices}
    return make(API, "ResourceClaim", name, namespace, spec=spec)


def claim_template(name, *requests):
    spec = {"spec": resource_claim(name, *requests)["spec"]}
    return make(API, "ResourceClaimTemplate", name, "default", spec=spec)


def allocated(claim, node, *devices, reserved_for=(), driver=DRIVER):
    request = claim["spec"]["devices"]["requests"][0]["name"]
    results = [{"request": request, "driver": driver, "pool": node, "device": d} for d in devices]
    field = {"key": "metadata.name", "operator": "In", "values": [node]}
    allocation = {
        "devices": {"results": results},
        "nodeSelector": {"nodeSelectorTerms": [{"matchFields": [field]}]},
    }
    consumers = [{"resource": "pods", "name": each, "uid": each} for each in reserved_for]
    return claim | {"status": {"allocation": allocation, "reservedFor": consumers}}


def using(*claims):
    return [{"name": f"c{i}", "resourceClaimName": name} for i, name in enumerate(claims)]


def from_template(name):
    return [{"name": "gpu", "resourceClaimTemplateName": name}]


def claiming(name, *requests, **spec):
    """A pod, and before it a claim of the same name."""
    return resource_claim(name, *requests), pod(name, resourceClaims=using(name), **spec)


def pod_group(name, least, topology=None, **spec):
    group = make(
        "scheduling.x-k8s.io/v1alpha1",
        "PodGroup",
        name,
        "default",
        spec={"minMember": least} | spec,
    )
    group["metadata"]["annotations"] = {TOPOLOGY_ANNOTATION: topology} if topology else {}
    return group


def member(gang, name, **spec):
    return pod(name, {COSCHEDULING_LABEL: gang, "app": gang}, **spec)


def gang(name, size, least=None, topology=None, *, cpu="1", **spec):
    """A PodGroup and its pods, `<name>-0` and so on."""
    members = [member(name, f"{name}-{i}", cpu=cpu, **spec) for i in range(size)]
    return [pod_group(name, size if least is None else least, topology), *members]
