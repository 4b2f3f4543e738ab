"""Seeded, valid Kubernetes objects over a small vocabulary, so that rules often meet."""

import random

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
GPU = "example.com/gpu"

NAMESPACES = ["default", "blue", "green"]
NODE_NAMES = [f"n{i}" for i in range(12)]
NODE_LABELS = {
    ZONE: ["a", "b", "c", ""],
    "rack": ["r1", "r2", "r3", "r4"],
    "disk": ["ssd", "hdd"],
    "cores": ["4", "016", "32", "many"],
}
POD_LABELS = {"app": ["web", "db", "cache"], "tier": ["front", "back"], "rev": ["1", "2"]}
NAMESPACE_LABELS = {"team": ["x", "y"], "env": ["prod", "dev"]}
IMAGES = {"small:1": 30, "medium:latest": 400, "registry:5000/large:latest": 1700}
EFFECTS = ["NoSchedule", "NoExecute", "PreferNoSchedule", "PreferNoSchedule"]


def make(api_version, kind, name, namespace=None, labels=None, **fields):
    metadata = {"name": name, "labels": labels or {}} | (
        {"namespace": namespace} if namespace else {}
    )
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


class Generator(random.Random):
    def chance(self, probability):
        return self.random() < probability

    def some(self, make_one, most, least=1):
        return [make_one() for _ in range(self.randint(least, most))]

    def subset(self, values):
        return self.sample(list(values), self.randint(1, min(3, len(values))))

    def optional(self, **fields):
        """Each field is (probability, function)."""
        return {name: value() for name, (p, value) in fields.items() if self.chance(p)}

    def labels(self, vocabulary, probability):
        return {
            k: self.choice(values) for k, values in vocabulary.items() if self.chance(probability)
        }

    def namespace(self, name):
        labels = self.labels(NAMESPACE_LABELS, 0.6) | {"kubernetes.io/metadata.name": name}
        return make("v1", "Namespace", name, labels=labels)

    def node(self, name):
        labels = self.labels(NODE_LABELS, 0.85)
        if self.chance(0.95):
            labels[HOST] = name if self.chance(0.93) else "shared"
        allocatable = {"pods": self.choice(["3", "8", "110", "110"])} | self.optional(
            **{
                "cpu": (0.97, lambda: self.choice(["2", "3500m", "8", "13"])),
                "memory": (0.97, lambda: self.choice(["4Gi", "7G", "16Gi", "33333Mi", "1Pi"])),
                "ephemeral-storage": (0.7, lambda: self.choice(["10Gi", "95G"])),
                GPU: (0.5, lambda: self.choice(["0", "1", "4"])),
            }
        )
        taints = {(t["key"], t["effect"]): t for t in self.some(self.taint, 3)}
        images = [
            {"names": [n], "sizeBytes": mb * 2**20} for n, mb in IMAGES.items() if self.chance(0.3)
        ]
        spec = self.optional(
            taints=(0.3, lambda: list(taints.values())), unschedulable=(0.07, lambda: True)
        )
        status = {"allocatable": allocatable, "capacity": allocatable, "images": images}
        return make("v1", "Node", name, labels=labels, spec=spec, status=status)

    def taint(self):
        return {
            "key": self.choice("jk"),
            "value": self.choice(["", "v"]),
            "effect": self.choice(EFFECTS),
        }

    def toleration(self):
        key = self.choice(["j", "k", "k", "", "node.kubernetes.io/unschedulable"])
        match = (
            {"operator": "Exists"}
            if not key or self.chance(0.5)
            else {"value": self.choice(["", "v"])}
        )
        return {"key": key} | match | self.optional(effect=(0.5, lambda: self.choice(EFFECTS)))

    def expression(self, vocabulary, operators=("In", "In", "NotIn", "Exists", "DoesNotExist")):
        key, operator = self.choice(list(vocabulary)), self.choice(operators)
        values = {"values": self.subset(vocabulary[key])} if operator in ("In", "NotIn") else {}
        return {"key": key, "operator": operator} | values

    def selector(self, vocabulary):
        if self.chance(0.07):
            return {}
        if self.chance(0.6):
            key = self.choice(list(vocabulary))
            return {"matchLabels": {key: self.choice(vocabulary[key])}}
        return {"matchExpressions": self.some(lambda: self.expression(vocabulary), 2)}

    def node_term(self):
        def expression():
            if self.chance(0.8):
                return self.expression(NODE_LABELS)
            bound = self.choice(["3", "4", "16", "020", "40"] * 4 + ["high"])
            return {"key": "cores", "operator": self.choice(["Gt", "Lt"]), "values": [bound]}

        def field():
            name = self.choice(NODE_NAMES[:5])
            return {
                "key": "metadata.name",
                "operator": self.choice(["In", "NotIn"]),
                "values": [name],
            }

        return self.optional(
            matchExpressions=(0.85, lambda: self.some(expression, 2)),
            matchFields=(0.2, lambda: self.some(field, 2)),
        )

    def node_affinity(self):
        def preferred():
            return {"weight": self.randint(1, 100), "preference": self.node_term()}

        return self.optional(
            **{
                REQUIRED: (0.5, lambda: {"nodeSelectorTerms": self.some(self.node_term, 3)}),
                PREFERRED: (0.7, lambda: self.some(preferred, 3)),
            }
        )

    def topology_key(self):
        return self.choice([HOST, HOST, ZONE, ZONE, "rack", "disk"])

    def pod_selection(self, *key_fields):
        if self.chance(0.04):
            return {}
        if self.chance(0.2):
            vocabulary = {key: POD_LABELS[key] for key in ("app", "tier")}
            return {"labelSelector": self.selector(vocabulary), self.choice(key_fields): ["rev"]}
        return {"labelSelector": self.selector(POD_LABELS)}

    def pod_term(self):
        return (
            {"topologyKey": self.topology_key()}
            | self.pod_selection("matchLabelKeys", "mismatchLabelKeys")
            | self.optional(
                namespaces=(0.2, lambda: self.subset(NAMESPACES)),
                namespaceSelector=(0.25, lambda: self.selector(NAMESPACE_LABELS)),
            )
        )

    def pod_affinity(self):
        def preferred():
            return {"weight": self.randint(1, 100), "podAffinityTerm": self.pod_term()}

        return self.optional(
            **{
                REQUIRED: (0.45, lambda: self.some(self.pod_term, 2)),
                PREFERRED: (0.65, lambda: self.some(preferred, 3)),
            }
        )

    def spread_constraints(self, *, with_selectors=True):
        constraints = {}
        for _ in range(self.randint(1, 3)):
            key, strictness = self.topology_key(), self.choice(["DoNotSchedule", "ScheduleAnyway"])
            constraints[key, strictness] = (
                {
                    "topologyKey": key,
                    "whenUnsatisfiable": strictness,
                    "maxSkew": self.choice([1, 1, 2, 4]),
                }
                | (self.pod_selection("matchLabelKeys") if with_selectors else {})
                | self.optional(
                    minDomains=(0.3 * (strictness == "DoNotSchedule"), lambda: self.randint(1, 5)),
                    nodeAffinityPolicy=(0.3, lambda: self.choice(["Honor", "Ignore"])),
                    nodeTaintsPolicy=(0.3, lambda: self.choice(["Honor", "Ignore"])),
                )
            )
        return list(constraints.values())

    def container(self, name):
        def port():
            return {"containerPort": 80, "hostPort": self.choice([80, 443])} | self.optional(
                hostIP=(0.5, lambda: self.choice(["0.0.0.0", "127.0.0.1", "127.0.0.2"])),
                protocol=(0.2, lambda: "UDP"),
            )

        amounts = self.optional(
            **{
                "cpu": (0.75, lambda: self.choice(["0", "50m", "333m", "0.5", "1", "1500m"])),
                "memory": (
                    0.75,
                    lambda: self.choice(["0", "100M", "256Mi", "1500m", "1Gi", "2e9"]),
                ),
                "ephemeral-storage": (0.1, lambda: self.choice(["1Gi", "6G"])),
            }
        )
        resources = {"limits" if self.chance(0.1) else "requests": amounts}
        if self.chance(0.08):
            for side in ("requests", "limits"):
                resources.setdefault(side, {})[GPU] = "1"
        image = self.choice(["small:1", "medium", "registry:5000/large", "absent:1"])
        return {"name": name, "image": image, "resources": resources} | self.optional(
            ports=(0.1 * name.endswith("0"), lambda: [port()])
        )

    def pod(self, name, node=None, *, rules=0.3):
        """`rules` is roughly the chance of each kind of rule."""

        def init_containers():
            return [
                self.container(f"init{i}") | self.optional(restartPolicy=(0.5, lambda: "Always"))
                for i in range(self.randint(1, 3))
            ]

        def pod_level():
            return {"requests": self.choice([{"cpu": "7500m"}, {"memory": "11Gi"}])}

        def owners():
            version, kind = self.choice(
                [
                    *[("apps/v1", "ReplicaSet")] * 2,
                    ("apps/v1", "StatefulSet"),
                    ("v1", "ReplicationController"),
                ]
            )
            return [
                {
                    "apiVersion": version,
                    "kind": kind,
                    "name": "owner",
                    "uid": "u",
                    "controller": True,
                }
            ]

        spec = {
            "schedulerName": "tessera",
            "containers": [self.container(f"main{i}") for i in range(self.randint(1, 2))],
            "affinity": self.optional(
                nodeAffinity=(rules, self.node_affinity),
                podAffinity=(rules, self.pod_affinity),
                podAntiAffinity=(rules, self.pod_affinity),
            ),
        } | self.optional(
            initContainers=(0.2, init_containers),
            resources=(0.04, pod_level),
            nodeSelector=(rules / 3, lambda: self.labels(NODE_LABELS, 0.25)),
            tolerations=(0.5, lambda: self.some(self.toleration, 3)),
            topologySpreadConstraints=(rules, self.spread_constraints),
        )
        if node:
            spec["nodeName"] = node
        namespace = self.choice(["default"] * 3 + NAMESPACES)
        pod = make("v1", "Pod", name, namespace, self.labels(POD_LABELS, 0.8), spec=spec)
        pod["metadata"] |= self.optional(ownerReferences=(0.3, owners))
        return pod

    def selecting(self, kind, name, namespace):
        """A Service or controller."""
        key = self.choice(list(POD_LABELS))
        labels = {key: self.choice(POD_LABELS[key])}
        if kind == "Service":
            return make("v1", kind, name, namespace, spec={"selector": labels, "clusterIP": "None"})
        template = {
            "metadata": {"labels": labels},
            "spec": {"containers": [{"name": "c", "image": "i"}]},
        }
        if kind == "ReplicationController":
            return make(
                "v1", kind, name, namespace, spec={"selector": labels, "template": template}
            )
        spec = {"selector": {"matchLabels": labels}, "template": template}
        return make("apps/v1", kind, name, namespace, spec=spec)
