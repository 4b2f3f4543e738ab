"""Seeded claims, volumes and CSI objects."""

from tests.support.generate import HOST, NODE_LABELS, ZONE, make

STORAGE = "storage.k8s.io/v1"
DRIVER = "csi.example.com"
CLASSES = ["manual", "csi", "now"]
CLAIMS = [f"claim-{i}" for i in range(6)]


def storage_objects(g, nodes):
    """Claims are in the namespace `default`."""
    zones = [{"matchLabelExpressions": [{"key": ZONE, "values": g.subset("abc")}]}]
    waiting = {"volumeBindingMode": "WaitForFirstConsumer"}
    yield make(
        STORAGE, "StorageClass", "manual", provisioner="kubernetes.io/no-provisioner", **waiting
    )
    yield make(STORAGE, "StorageClass", "now", provisioner=DRIVER)
    yield make(
        STORAGE,
        "StorageClass",
        "csi",
        provisioner=DRIVER,
        **waiting,
        **g.optional(allowedTopologies=(0.4, lambda: zones)),
    )
    yield make(STORAGE, "CSIDriver", DRIVER, spec={"storageCapacity": g.chance(0.4)})
    for i in range(g.randint(0, 4)):
        yield make(
            STORAGE,
            "CSIStorageCapacity",
            f"capacity-{i}",
            "default",
            storageClassName="csi",
            **g.optional(
                nodeTopology=(0.9, lambda: g.selector(NODE_LABELS)),
                capacity=(0.9, lambda: g.choice(["2Gi", "50Gi"])),
                maximumVolumeSize=(0.3, lambda: g.choice(["1Gi", "50Gi"])),
            ),
        )
    for node in nodes:
        if g.chance(0.7):
            drivers = [
                {"name": name, "nodeID": node, "allocatable": {"count": g.randint(0, 3)}}
                for name in (DRIVER, "ebs.csi.aws.com")
                if g.chance(0.8)
            ]
            yield make(STORAGE, "CSINode", node, spec={"drivers": drivers})
        if g.chance(0.2):
            source = {"persistentVolumeName": f"for-{g.choice(CLAIMS)}"}
            spec = {"attacher": DRIVER, "nodeName": node, "source": source}
            yield make(STORAGE, "VolumeAttachment", f"to-{node}", spec=spec)
    for i in range(g.randint(0, 8)):
        free = volume(g, f"free-{i}", nodes, f"{1024 * g.randint(1, 5) + i}Mi")
        free["status"] = {"phase": "Available" if g.chance(0.9) else "Released"}
        yield free
    for i, name in enumerate(CLAIMS):
        yield from claim_and_volume(g, name, nodes, f"{1000 * g.randint(1, 3) + i}Mi")


def claim_and_volume(g, name, nodes, size):
    if g.chance(0.03):
        return
    spec = {
        "accessModes": [g.choice(["ReadWriteOnce"] * 6 + ["ReadWriteMany", "ReadWriteOncePod"])],
        "resources": {"requests": {"storage": size}},
        "storageClassName": g.choice(["manual", "csi"] * 12 + ["now", "absent"]),
    } | g.optional(selector=(0.1, lambda: {"matchLabels": {"fast": "yes"}}))
    claim = make("v1", "PersistentVolumeClaim", name, "default", spec=spec)
    own = volume(g, f"for-{name}", nodes, "4Gi")
    own["spec"]["claimRef"] = {"namespace": "default", "name": name}
    if g.chance(0.5):
        spec["volumeName"] = f"for-{name}"
        claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
        if g.chance(0.96):
            yield own
    elif g.chance(0.15):
        yield own
    elif g.chance(0.15):
        claim["metadata"]["annotations"] = {"volume.kubernetes.io/selected-node": g.choice(nodes)}
    yield claim


def volume(g, name, nodes, size):
    key, values = g.choice([(ZONE, g.subset("abc")), (HOST, [g.choice(nodes)])])
    term = {"matchExpressions": [{"key": key, "operator": "In", "values": values}]}
    spec = {
        "accessModes": g.choice([["ReadWriteOnce"], ["ReadWriteOnce", "ReadWriteMany"]]),
        "capacity": {"storage": size},
        "storageClassName": g.choice(["manual", "manual", "csi"]),
        "csi": {"driver": DRIVER, "volumeHandle": name},
    } | g.optional(
        nodeAffinity=(0.6, lambda: {"required": {"nodeSelectorTerms": [term]}}),
        volumeMode=(0.05, lambda: "Block"),
    )
    labels = g.labels({"fast": ["yes"]}, 0.5) | g.labels(
        {ZONE: ["a", "a__b", "b__c"], "failure-domain.beta.kubernetes.io/zone": ["a__c"]}, 0.12
    )
    return make("v1", "PersistentVolume", name, labels=labels, spec=spec)


def mount_volumes(g, pod):
    def source():
        if g.chance(0.85):
            return {"persistentVolumeClaim": {"claimName": g.choice(CLAIMS)}}
        if g.chance(0.5):
            return {"awsElasticBlockStore": {"volumeID": g.choice(["vol-1", "vol-2"])}}
        target = {"targetPortal": "127.0.0.1:3260", "iqn": "iqn.2001-04.com.example:a", "lun": 0}
        return {"iscsi": target | {"readOnly": g.chance(0.5)}}

    pod["metadata"]["namespace"] = "default"
    pod["spec"]["volumes"] = [{"name": f"v{i}"} | source() for i in range(g.choice([1, 1, 2, 3]))]
