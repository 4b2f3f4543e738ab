"""Objects as a watch would show them."""

import msgspec

from scheduler.model import kinds
from tests.support.generate import make
from tests.support.objects import claim, local_volume

DRA = "resource.k8s.io/v1"


def seen(item):
    """Its kind, key, record and text."""
    kind, metadata = kinds.BY_NAME[item["kind"]], item["metadata"]
    text = msgspec.json.encode(item | {"metadata": {"uid": metadata["name"]} | metadata})
    record = kind.read(msgspec.json.decode(text, type=kind.wire_type))
    return kind, record.key, record, msgspec.Raw(text)


def selecting(on):
    item = claim("data", "disks")
    item["metadata"]["annotations"] = {"volume.kubernetes.io/selected-node": on}
    return item


def taken_by(name, on):
    item = local_volume(f"on-{on}", "disks", on) | {"status": {"phase": "Bound"}}
    item["spec"]["claimRef"] = {"namespace": "default", "name": name, "uid": name}
    return item


def bound_to(on):
    item = claim("data", "disks")
    item["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
    item["spec"]["volumeName"] = f"on-{on}"
    return item


def gpus(*nodes):
    yield make(DRA, "DeviceClass", "gpu", spec={})
    for name in nodes:
        pool = {"name": name, "generation": 1, "resourceSliceCount": 1}
        spec = {"driver": "gpu", "nodeName": name, "pool": pool, "devices": [{"name": "gpu-0"}]}
        yield make(DRA, "ResourceSlice", name, spec=spec)


def gpu_claim(name, on="", user=""):
    spec = {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]}}
    result = {"request": "gpu", "driver": "gpu", "pool": on, "device": "gpu-0"}
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [on]}]}
    status = {
        "allocation": {
            "devices": {"results": [result]},
            "nodeSelector": {"nodeSelectorTerms": [term]},
        },
        "reservedFor": [{"resource": "pods", "name": user, "uid": user}],
    }
    return make(DRA, "ResourceClaim", name, "default", spec=spec, status=status if on else {})


def using(name):
    return {"resourceClaims": [{"name": "gpu", "resourceClaimName": name}]}
