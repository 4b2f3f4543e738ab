"""Workloads on which a scheduler tends to stall, take quadratic time or use too much memory."""

from collections.abc import Iterator
from hashlib import blake2b
from uuid import UUID

from scheduler.bench.ai_jobs import AI_JOBS
from scheduler.bench.plan import Case, Plan
from scheduler.bench.workloads import MEASURED, BenchWorkload, Object, container, new_object
from scheduler.errors import InputError
from scheduler.model.node_rules import HOSTNAME, ZONE
from scheduler.model.wire import REQUIRED
from scheduler.sandbox.nodes import ZONES

_PRIORITIES = {"bench-pinned": 1000, "bench-urgent": 100}
_HOPELESS_PODS = 20
_PODS_PER_BUDGET = 30
_CSI_DRIVER = "disk.csi.example.com"


class HardCase(BenchWorkload):
    """Running pods are dealt to the nodes in turn. Subclasses add to each pod in `_shape`."""

    @property
    def needs_own_cluster(self) -> bool:
        return True

    def running(self, *, placed: bool = True) -> Iterator[Object]:
        for i in range(self.size.running):
            pod = self._pod(f"running-{i}", i, measured=False)
            pod["spec"]["nodeName"] = _node_name(i % self.size.nodes)
            yield pod

    def _pod(self, name: str, index: int, *, measured: bool) -> Object:
        labels = {MEASURED: "true"} if measured else {}
        pod = new_object("v1", "Pod", name=name, namespace=self.scope, labels=labels)
        pod["spec"] = {"containers": [container()], "schedulerName": self.scope}
        self._shape(pod, index, measured=measured)
        return pod

    def _shape(self, pod: Object, index: int, *, measured: bool) -> None:
        raise NotImplementedError

    def _share_of(self, millicores: int) -> str:
        """What each of a node's running pods requests, if together they take this much."""
        return f"{millicores // max(-(-self.size.running // self.size.nodes), 1)}m"

    def _need(self, condition: bool, what: str) -> None:
        if not condition:
            raise InputError(f"{self.name}: needs {what}")


class Preemption(HardCase):
    """Each node has a pod that cannot be preempted, and is filled with ones that can."""

    engine_only = True
    disruptions_allowed = 10

    def check_size(self) -> None:
        super().check_size()
        self._need(self.size.running >= 2 * self.size.nodes, "two running pods for each node")
        self._need(self.size.pending <= self.size.nodes, "no more pending pods than nodes")

    def owners(self) -> Iterator[Object]:
        for name, value in _PRIORITIES.items():
            yield new_object("scheduling.k8s.io/v1", "PriorityClass", name=name) | {"value": value}
        for i in range(-(-self.size.running // _PODS_PER_BUDGET)):
            budget = new_object(
                "policy/v1", "PodDisruptionBudget", name=f"app-{i}", namespace=self.scope
            )
            yield budget | {
                "spec": {"selector": {"matchLabels": {"app": f"app-{i}"}}, "minAvailable": 1},
                "status": {"disruptionsAllowed": self.disruptions_allowed},
            }

    def _shape(self, pod: Object, index: int, *, measured: bool) -> None:
        if measured:
            _give(pod, "bench-urgent", "12")
        elif index < self.size.nodes:
            _give(pod, "bench-pinned", "8")
        else:
            pod["metadata"]["labels"]["app"] = f"app-{index // _PODS_PER_BUDGET}"
            pod["spec"]["containers"] = [container(self._share_of(23_000))]


class Protected(Preemption):
    """Every eviction breaks a budget, so no candidate ends the search early."""

    disruptions_allowed = 0


class Hopeless(Preemption):
    """The first pods fit nowhere even after evictions. Ordinary ones wait behind them."""

    engine_only = False

    def _shape(self, pod: Object, index: int, *, measured: bool) -> None:
        number = index - self.size.running
        if not measured:
            super()._shape(pod, index, measured=measured)
        elif number < min(_HOPELESS_PODS, self.size.pending - 1):
            pod["metadata"]["labels"]["hopeless"] = "true"
            _give(pod, "bench-urgent", f"{25_000 + number}m")


class Tenants(HardCase):
    """Each group is a tenant that shares no node with another. No two pods have the same labels."""

    def check_size(self) -> None:
        super().check_size()
        self._need(self.size.groups <= self.size.nodes, "a node for each group")

    def _shape(self, pod: Object, index: int, *, measured: bool) -> None:
        tenant = f"tenant-{index % self.size.nodes % self.size.groups}"
        pod["metadata"]["labels"] |= {"tenant": tenant, "pod": pod["metadata"]["name"]}
        others = [
            {"key": "tenant", "operator": "Exists"},
            {"key": "tenant", "operator": "NotIn", "values": [tenant]},
        ]
        term = {"topologyKey": HOSTNAME, "labelSelector": {"matchExpressions": others}}
        pod["spec"]["affinity"] = {"podAntiAffinity": {REQUIRED: [term]}}


class Jobs(HardCase):
    """Each pod has a Job of its own, with the labels that the controller gives it."""

    def _shape(self, pod: Object, index: int, *, measured: bool) -> None:
        job = f"nightly-report-{29_000_000 + index}"
        uid = _uid(job)
        pod["metadata"]["labels"] |= {
            "app.kubernetes.io/name": "nightly-report",
            "batch.kubernetes.io/controller-uid": uid,
            "batch.kubernetes.io/job-name": job,
            "controller-uid": uid,
            "job-name": job,
        }
        _as_in_production(pod, index, "batch/v1", "Job", job)


class StatefulSets(HardCase):
    """Each pod has labels of its own, and a claim that is bound to a zonal CSI volume."""

    def owners(self) -> Iterator[Object]:
        yield _storage_class(_CSI_DRIVER)
        for i in range(self.size.nodes):
            driver = {"name": _CSI_DRIVER, "nodeID": _node_name(i), "allocatable": {"count": 110}}
            csi_node = new_object("storage.k8s.io/v1", "CSINode", name=_node_name(i))
            yield csi_node | {"spec": {"drivers": [driver]}}
        for i in range(self.size.running + self.size.pending + self.size.arrivals):
            claim = _claim(f"data-db-{i}", self.scope)
            name = f"pvc-{claim['metadata']['uid']}"
            source = {"csi": {"driver": _CSI_DRIVER, "volumeHandle": f"vol-{_uid(name)}"}}
            zone = ZONES[i % self.size.nodes % len(ZONES)]
            yield from _bound_pair(claim, _volume(name, "10Gi", source, ZONE, zone))

    def _shape(self, pod: Object, index: int, *, measured: bool) -> None:
        ordinal, group = divmod(index, self.size.groups)
        pod["metadata"]["labels"] |= {
            "app.kubernetes.io/name": f"db-{group}",
            "apps.kubernetes.io/pod-index": str(ordinal),
            "controller-revision-hash": f"db-{group}-7c9b5f6d48",
            "statefulset.kubernetes.io/pod-name": f"db-{group}-{ordinal}",
        }
        pod["spec"]["volumes"] = [_mount(f"data-db-{index}")]
        _as_in_production(pod, index, "apps/v1", "StatefulSet", f"db-{group}")


class LocalVolumes(HardCase):
    """Each node has one free local volume, of a size of its own, and each new pod claims one."""

    engine_only = True

    def check_size(self) -> None:
        super().check_size()
        self._need(self.size.pending <= self.size.nodes, "no more pending pods than nodes")

    def owners(self) -> Iterator[Object]:
        yield _storage_class("kubernetes.io/no-provisioner")
        for i in range(self.size.nodes):
            source = {"local": {"path": "/mnt/disk"}}
            yield _volume(f"local-{i}", f"{20_000 + i}Mi", source, HOSTNAME, _node_name(i))
        for i in range(self.size.pending):
            yield _claim(f"data-db-{self.size.running + i}", self.scope)

    def _shape(self, pod: Object, index: int, *, measured: bool) -> None:
        if measured:
            pod["spec"]["volumes"] = [_mount(f"data-db-{index}")]


class Taints(HardCase):
    """Each node has a taint of its own, and each pod tolerates one."""

    def nodes(self) -> Iterator[Object]:
        for node in super().nodes():
            yield node | {"spec": {"taints": [_dedicated_to(node["metadata"]["name"])]}}

    def _shape(self, pod: Object, index: int, *, measured: bool) -> None:
        pod["spec"]["tolerations"] = [_dedicated_to(_node_name(index % self.size.nodes))]


class Waiting(HardCase):
    """The nodes are full. No two waiting pods are alike, and each departure makes room for one."""

    engine_only = True

    def check_size(self) -> None:
        super().check_size()
        size = self.size
        self._need(size.running % size.nodes == 0, "the same number of running pods on each node")
        self._need(size.pending <= size.running, "no more pending pods than running ones")

    def departures(self) -> list[str]:
        return [f"running-{i}" for i in range(self.size.pending)]

    def _shape(self, pod: Object, index: int, *, measured: bool) -> None:
        memory = f"{2**18 + index}Ki" if measured else "256Mi"
        pod["spec"]["containers"] = [container(self._share_of(32_000), memory)]


HARD_CASES: dict[str, type[HardCase]] = {
    "hopeless": Hopeless,
    "preemption": Preemption,
    "protected": Protected,
    "tenants": Tenants,
    "jobs": Jobs,
    "statefulsets": StatefulSets,
    "local-volumes": LocalVolumes,
    "taints": Taints,
    "waiting": Waiting,
}


def workload_for(plan: Plan, case: Case, scope: str = "bench") -> BenchWorkload:
    name = case.workload
    return (HARD_CASES | AI_JOBS).get(name, BenchWorkload)(
        name, case.size, plan.seed, plan.template_of(name), scope
    )


def _bound_pair(claim: Object, volume: Object) -> tuple[Object, Object]:
    """The claim and the volume bound to each other, as the volume controller leaves them."""
    metadata = claim["metadata"]
    reference = {key: metadata[key] for key in ("namespace", "name", "uid")}
    annotations = {"pv.kubernetes.io/bind-completed": "yes"}
    return (
        claim
        | {
            "metadata": metadata | {"annotations": annotations},
            "spec": claim["spec"] | {"volumeName": volume["metadata"]["name"]},
        },
        volume | {"spec": volume["spec"] | {"claimRef": reference}, "status": {"phase": "Bound"}},
    )


def _as_in_production(pod: Object, index: int, api_version: str, kind: str, owner: str) -> None:
    """Adds an owner, the default tolerations, and what a CNI plugin and the kubelet write."""
    address = f"10.{index >> 16}.{index >> 8 & 255}.{index & 255}/32"
    reference = {"apiVersion": api_version, "kind": kind, "name": owner, "uid": _uid(owner)}
    pod["metadata"] |= {
        "uid": _uid(pod["metadata"]["name"]),
        "ownerReferences": [reference | {"controller": True}],
        "annotations": {
            "cni.projectcalico.org/containerID": blake2b(
                address.encode(), digest_size=32
            ).hexdigest(),
            "cni.projectcalico.org/podIP": address,
            "example.com/trace-id": _uid(address),
        },
    }
    pod["spec"]["tolerations"] = [
        {"key": f"node.kubernetes.io/{state}", "operator": "Exists", "effect": "NoExecute"}
        for state in ("not-ready", "unreachable")
    ]
    pod["status"] = {"startTime": f"2026-01-01T00:{index // 60 % 60:02}:{index % 60:02}Z"}


def _give(pod: Object, priority_class: str, cpu: str) -> None:
    pod["spec"] |= {
        "priorityClassName": priority_class,
        "priority": _PRIORITIES[priority_class],
        "containers": [container(cpu)],
    }


def _storage_class(provisioner: str) -> Object:
    return new_object("storage.k8s.io/v1", "StorageClass", name="bench") | {
        "provisioner": provisioner,
        "volumeBindingMode": "WaitForFirstConsumer",
    }


def _claim(name: str, namespace: str) -> Object:
    claim = new_object(
        "v1", "PersistentVolumeClaim", name=name, namespace=namespace, uid=_uid(name)
    )
    return claim | {"spec": _disk() | {"resources": {"requests": {"storage": "10Gi"}}}}


def _volume(name: str, size: str, source: Object, key: str, value: str) -> Object:
    term = {"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}
    where = {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}
    return new_object("v1", "PersistentVolume", name=name) | {
        "spec": _disk() | source | where | {"capacity": {"storage": size}},
        "status": {"phase": "Available"},
    }


def _disk() -> Object:
    return {"accessModes": ["ReadWriteOnce"], "storageClassName": "bench"}


def _mount(claim: str) -> Object:
    return {"name": "data", "persistentVolumeClaim": {"claimName": claim}}


def _dedicated_to(node_name: str) -> Object:
    return {"key": "dedicated", "value": node_name, "effect": "NoSchedule"}


def _node_name(index: int) -> str:
    return f"node-{index + 1}"


def _uid(name: str) -> str:
    return str(UUID(bytes=blake2b(name.encode(), digest_size=16).digest()))
