"""Short ways to write the objects of a directed test."""

from tests.support.generate import HOST, PREFERRED, REQUIRED, make


def node(name, labels=None, *, cpu="4", memory="8Gi", pods="110", **spec):
    room = {"cpu": cpu, "memory": memory, "pods": pods}
    status = {"allocatable": room, "capacity": room}
    return make("v1", "Node", name, labels={HOST: name} | (labels or {}), spec=spec, status=status)


def pod(name, labels=None, *, cpu="100m", memory="100Mi", namespace="default", **spec):
    container = {
        "name": "main",
        "image": "app:1",
        "resources": {"requests": {"cpu": cpu, "memory": memory}},
    }
    return make(
        "v1",
        "Pod",
        name,
        namespace,
        labels,
        spec={"schedulerName": "tessera", "containers": [container]} | spec,
    )


def preempted(item):
    """The pod while it ends, after an eviction."""
    item["metadata"]["deletionTimestamp"] = "2020-01-01T00:00:00Z"
    reason = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    return item | {"status": {"conditions": [reason]}}


def term(app, key=HOST, **fields):
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}} | fields


def apart_from(app, key=HOST, **fields):
    return {"podAntiAffinity": {REQUIRED: [term(app, key, **fields)]}}


def beside(app, key=HOST, **fields):
    return {"podAffinity": {REQUIRED: [term(app, key, **fields)]}}


def node_affinity(key, operator, *values, preferred=False):
    one = {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}
    if preferred:
        return {"nodeAffinity": {PREFERRED: [{"weight": 1, "preference": one}]}}
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [one]}}}


def claim(name, storage_class, size="1Gi"):
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": storage_class,
        "resources": {"requests": {"storage": size}},
    }
    return make("v1", "PersistentVolumeClaim", name, "default", spec=spec)


def mounting(*claims):
    return [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]


def waiting_class(name, provisioner="kubernetes.io/no-provisioner"):
    return make(
        "storage.k8s.io/v1",
        "StorageClass",
        name,
        provisioner=provisioner,
        volumeBindingMode="WaitForFirstConsumer",
    )


def local_volume(name, storage_class, host, size="1Gi"):
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": storage_class,
        "capacity": {"storage": size},
        "local": {"path": "/data"},
        "nodeAffinity": {"required": node_affinity(HOST, "In", host)["nodeAffinity"][REQUIRED]},
    }
    return make("v1", "PersistentVolume", name, spec=spec, status={"phase": "Available"})


def configuration(*profiles, **fields):
    header = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    return header | {"profiles": list(profiles)} | fields
