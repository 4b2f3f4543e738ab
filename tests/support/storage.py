"""Short ways to write the storage of a directed test."""

from tests.support.generate import HOST, make
from tests.support.generate_storage import DRIVER, MIGRATED_PLUGINS, STORAGE
from tests.support.objects import claim


def csi_node(name, limits=None, migrated=()):
    drivers = [
        {"name": driver, "nodeID": name} | ({} if n is None else {"allocatable": {"count": n}})
        for driver, n in (limits or {}).items()
    ]
    made = make(STORAGE, "CSINode", name, spec={"drivers": drivers})
    made["metadata"]["annotations"] = {MIGRATED_PLUGINS: ",".join(migrated)}
    return made


def csi_driver(**spec):
    return make(STORAGE, "CSIDriver", DRIVER, spec=spec)


def capacity(host, storage_class, size):
    return make(
        STORAGE,
        "CSIStorageCapacity",
        f"on-{host}",
        "default",
        storageClassName=storage_class,
        nodeTopology={"matchLabels": {HOST: host}},
        capacity=size,
    )


def attachment(volume, host):
    spec = {"attacher": DRIVER, "nodeName": host, "source": {"persistentVolumeName": volume}}
    return make(STORAGE, "VolumeAttachment", f"{volume}-{host}", spec=spec)


def volume(name, source=None, labels=None, **requires):
    """A CSI volume unless `source` says otherwise. `requires` are its `key` and `values`."""
    spec = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}}
    spec |= source or {"csi": {"driver": DRIVER, "volumeHandle": name}}
    if requires:
        term = {"matchExpressions": [{"operator": "In"} | requires]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
    return make("v1", "PersistentVolume", name, labels=labels, spec=spec)


def bound(persistent_volume, data=None):
    """The volume and a claim, of the same name by default, as the volume controller leaves them."""
    name = persistent_volume["metadata"]["name"]
    data = data or claim(name, "")
    data["spec"]["volumeName"] = name
    data["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
    reference = {field: data["metadata"][field] for field in ("namespace", "name")}
    spec = persistent_volume["spec"] | {"claimRef": reference}
    return persistent_volume | {"spec": spec, "status": {"phase": "Bound"}}, data
