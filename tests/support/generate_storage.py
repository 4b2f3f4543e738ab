"""Seeded claims, volumes and CSI objects."""

from tests.support.generate import HOST, NODE_LABELS, ZONE, make

STORAGE = "storage.k8s.io/v1"
DRIVER = "csi.example.com"
CLAIMS = [f"claim-{i}" for i in range(6)]
MIGRATED_PLUGINS = "storage.alpha.kubernetes.io/migrated-plugins"
REGION = "topology.kubernetes.io/region"
BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
BETA_REGION = "failure-domain.beta.kubernetes.io/region"
CSI_ZONES = [
    "topology.ebs.csi.aws.com/zone",
    "topology.gke.io/zone",
    "topology.cinder.csi.openstack.org/zone",
]
DRIVER_OF = {
    "kubernetes.io/aws-ebs": "ebs.csi.aws.com",
    "kubernetes.io/azure-disk": "disk.csi.azure.com",
    "kubernetes.io/cinder": "cinder.csi.openstack.org",
    "kubernetes.io/gce-pd": "pd.csi.storage.gke.io",
    "kubernetes.io/portworx-volume": "pxd.portworx.com",
    "kubernetes.io/vsphere-volume": "csi.vsphere.vmware.com",
}
UNTRANSLATABLE = [
    {"azureDisk": {"diskName": "d", "diskURI": "https://blobs.example/vhds/d.vhd"}},
    {"awsElasticBlockStore": {"volumeID": "aws://a/disk-1"}},
]


class Storage:
    """One cluster's storage. It has one in-tree plugin, so that the volumes meet at its limit.

    Claims are in the namespace `default`.
    """

    def __init__(self, g, nodes, *, scored=False):
        self.g, self.nodes, self.scored = g, nodes, scored
        self.plugin = g.choice(list(DRIVER_OF))
        self.in_tree_share = g.choice([0.1, 0.5, 0.9])
        self.bound_share = 0.15 if scored else g.choice([0.3, 0.5, 0.8])

    def node_labels(self):
        zones = dict.fromkeys([BETA_ZONE, *CSI_ZONES], "abc")
        return self.g.labels(zones, 0.6) | self.g.labels({REGION: "rs", BETA_REGION: "rs"}, 0.4)

    def objects(self):
        g = self.g
        yield from self._classes()
        yield make(STORAGE, "CSIDriver", DRIVER, spec={"storageCapacity": g.chance(0.5)})
        yield from self._capacities()
        for node in self.nodes:
            if g.chance(0.8):
                yield self._csi_node(node)
            for i in range(g.choice([0, 0, 0, 1, 2])):
                source = {"persistentVolumeName": f"for-{g.choice(CLAIMS)}"}
                attacher = g.choice([DRIVER, DRIVER_OF[self.plugin]])
                spec = {"attacher": attacher, "nodeName": node, "source": source}
                yield make(STORAGE, "VolumeAttachment", f"to-{node}-{i}", spec=spec)
        # Sizes all differ: kube-scheduler chooses among equal volumes at random.
        for i in range(g.randint(8, 20) if self.scored else g.randint(0, 10)):
            free = self._volume(f"free-{i}", f"{1024 * g.randint(1, 5) + i}Mi")
            yield free | {"status": {"phase": "Available" if g.chance(0.9) else "Released"}}
        for i, name in enumerate(CLAIMS):
            yield from self._claim_and_volume(name, f"{1000 * g.randint(1, 3) + i}Mi")

    def mount(self, pod, *, faults=False):
        """With `faults`, the pod may get a disk that kube-scheduler cannot translate."""
        g = self.g

        def source():
            if g.chance(0.75):
                return {"persistentVolumeClaim": {"claimName": g.choice(CLAIMS)}}
            if g.chance(0.25):
                return {"ephemeral": {"volumeClaimTemplate": {"spec": self._claim_spec("1Gi")}}}
            if g.chance(0.75):
                return self._disk()
            target = {"targetPortal": "127.0.0.1:3260", "iqn": "iqn.2001-04.com.example:a"}
            return {"iscsi": target | {"lun": 0, "readOnly": g.chance(0.5)}}

        sources = [source() for _ in range(g.choice([1, 1, 2, 3]))]
        # With two faults, it is chance which of them kube-scheduler reports.
        if faults and g.chance(0.05) and not any("ephemeral" in each for each in sources):
            sources.insert(g.randint(0, len(sources)), g.choice(UNTRANSLATABLE))
        pod["metadata"]["namespace"] = "default"
        pod["spec"]["volumes"] = [{"name": f"v{i}"} | each for i, each in enumerate(sources)]

    def ephemeral_claims(self, pod, *, faults=False):
        """Most of the pod's. With `faults`, the first may belong to another pod."""
        g, name, uid = self.g, pod["metadata"]["name"], pod["metadata"]["uid"]
        for volume in pod["spec"].get("volumes", ()):
            if "ephemeral" in volume and g.chance(0.9):
                owner = {"apiVersion": "v1", "kind": "Pod", "name": name, "controller": True}
                owner["uid"] = "another" if faults and g.chance(0.15) else uid
                spec = volume["ephemeral"]["volumeClaimTemplate"]["spec"]
                key = f"{name}-{volume['name']}"
                claim = make("v1", "PersistentVolumeClaim", key, "default", spec=spec)
                claim["metadata"]["ownerReferences"] = [owner]
                yield claim

    def _classes(self):
        g, waiting = self.g, {"volumeBindingMode": "WaitForFirstConsumer"}
        zones = [{"matchLabelExpressions": [{"key": ZONE, "values": g.subset("abc")}]}]
        topologies = g.optional(allowedTopologies=(0.4, lambda: zones))
        for name, provisioner, fields in (
            ("manual", "kubernetes.io/no-provisioner", waiting),
            ("now", DRIVER, {}),
            ("csi", DRIVER, waiting | topologies),
            ("in-tree", self.plugin, waiting),
        ):
            yield make(STORAGE, "StorageClass", name, provisioner=provisioner, **fields)

    def _capacities(self):
        """kube-scheduler scores a node by any one of its capacities, so then it gets only one."""
        g = self.g
        if self.scored:
            topologies = [{"matchLabels": {"rack": rack}} for rack in NODE_LABELS["rack"]]
        else:
            topologies = [g.selector(NODE_LABELS) for _ in range(g.randint(0, 4))]
        for i, topology in enumerate(topologies):
            sizes = g.optional(
                capacity=(self.scored or 0.9, lambda: g.choice(["2Gi", "3G", "7Gi", "50Gi"])),
                maximumVolumeSize=(0.3, lambda: g.choice(["1Gi", "1048575999500m", "50Gi"])),
            )
            where = {"storageClassName": "csi"} | ({"nodeTopology": topology} if i != 3 else {})
            yield make(STORAGE, "CSIStorageCapacity", f"capacity-{i}", "default", **where, **sizes)

    def _csi_node(self, node):
        g = self.g
        drivers = [
            {"name": name, "nodeID": node}
            | g.optional(allocatable=(0.9, lambda: {"count": g.randint(0, 4)}))
            for name in (DRIVER, DRIVER_OF[self.plugin])
            if g.chance(0.85)
        ]
        csi_node = make(STORAGE, "CSINode", node, spec={"drivers": drivers})
        plugins = [plugin for plugin in DRIVER_OF if g.chance(0.6)]
        csi_node["metadata"]["annotations"] = {MIGRATED_PLUGINS: ",".join(plugins)}
        return csi_node

    def _claim_spec(self, size):
        g = self.g
        modes = ["ReadWriteOnce"] * 6 + ["ReadWriteMany", "ReadWriteOncePod"]
        classes = ["manual", "csi"] * 10 + ["in-tree"] * 6 + ["now", "absent"]
        return {
            "accessModes": [g.choice(modes)],
            "resources": {"requests": {"storage": size}},
            "storageClassName": g.choice(classes),
        } | g.optional(selector=(0.15, lambda: g.selector({"fast": ["yes", "no"]})))

    def _claim_and_volume(self, name, size):
        g = self.g
        if g.chance(0.03):
            return
        spec = self._claim_spec(size)
        claim = make("v1", "PersistentVolumeClaim", name, "default", spec=spec)
        own = self._volume(f"for-{name}", "4Gi")
        own["spec"]["claimRef"] = {"namespace": "default", "name": name}
        if g.chance(self.bound_share):
            spec["volumeName"] = f"for-{name}"
            claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
            if g.chance(0.96):
                yield own
        elif g.chance(0.15):
            yield own
        elif g.chance(0.15):
            selected = {"volume.kubernetes.io/selected-node": g.choice(self.nodes)}
            claim["metadata"]["annotations"] = selected
        yield claim

    def _volume(self, name, size):
        g = self.g
        spec = {
            "accessModes": g.choice([["ReadWriteOnce"], ["ReadWriteOnce", "ReadWriteMany"]]),
            "capacity": {"storage": size},
            "storageClassName": g.choice(["manual", "manual", "csi"]),
        } | g.optional(
            nodeAffinity=(0.6, lambda: {"required": {"nodeSelectorTerms": g.some(self._term, 2)}}),
            volumeMode=(0.05, lambda: "Block"),
        )
        if g.chance(self.in_tree_share):
            spec |= self._disk()
        elif g.chance(0.3):
            spec["csi"] = {"driver": DRIVER_OF[self.plugin], "volumeHandle": self._handle()}
        else:
            spec["csi"] = {"driver": DRIVER, "volumeHandle": name}
        zones = {ZONE: ["a", "b"], BETA_ZONE: ["a", "c"]}
        # The zones of a regional GCE disk must be named as GCE names them.
        if "gcePersistentDisk" not in spec:
            zones = {ZONE: ["a", "a__b", "b__c"], BETA_ZONE: ["a__c", "b"]}
        labels = g.labels({"fast": ["yes", "no"]}, 0.6) | g.labels(zones, 0.15)
        return make("v1", "PersistentVolume", name, labels=labels, spec=spec)

    def _term(self):
        def expression():
            key = g.choice([ZONE, ZONE, BETA_ZONE, HOST, HOST, BETA_REGION])
            values = g.subset({HOST: self.nodes, BETA_REGION: "rs"}.get(key, "abc"))
            return {"key": key, "operator": g.choice(["In"] * 5 + ["NotIn"]), "values": values}

        g = self.g
        return {"matchExpressions": [expression() for _ in range(g.choice([1, 1, 1, 2]))]}

    def _disk(self):
        """One of a few, so that inline disks, in-tree volumes and CSI ones are often the same."""
        g, name = self.g, f"vol-{self.g.randint(1, 3)}"
        match self.plugin.removeprefix("kubernetes.io/"):
            case "aws-ebs":
                prefix = g.choice(["", "aws://a/", "aws:///"])
                return {"awsElasticBlockStore": {"volumeID": prefix + name}}
            case "azure-disk":
                disk = {"diskName": name, "diskURI": f"/subscriptions/{name}", "kind": "Managed"}
                return {"azureDisk": disk}
            case "cinder":
                return {"cinder": {"volumeID": name}}
            case "gce-pd":
                return {"gcePersistentDisk": {"pdName": name, "readOnly": g.chance(0.7)}}
            case "portworx-volume":
                return {"portworxVolume": {"volumeID": name}}
        return {"vsphereVolume": {"volumePath": name}}

    def _handle(self):
        zone = self.g.choice(["a", "UNSPECIFIED"])
        prefix = {
            "kubernetes.io/azure-disk": "/subscriptions/",
            "kubernetes.io/gce-pd": f"projects/UNSPECIFIED/zones/{zone}/disks/",
        }.get(self.plugin, "")
        return f"{prefix}vol-{self.g.randint(1, 3)}"


def storage_objects(g, nodes):
    return Storage(g, nodes).objects()


def mount_volumes(g, pod):
    Storage(g, []).mount(pod)
