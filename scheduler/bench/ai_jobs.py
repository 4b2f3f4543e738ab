"""Workloads of gangs and of resource claims."""

from collections.abc import Iterator

from scheduler.bench.workloads import BenchWorkload, Object, new_object
from scheduler.errors import InputError
from scheduler.model.gangs import COSCHEDULING_LABEL

_API, _DRIVER = "resource.k8s.io/v1", "gpu.example.com"
_DEVICES_PER_NODE = 8
_MODELS = ("a100", "h100")


class Gang(BenchWorkload):
    """As `plain`, with all the pending pods in one gang."""

    engine_only = True

    def owners(self) -> Iterator[Object]:
        group = new_object("scheduling.x-k8s.io/v1alpha1", "PodGroup", name="all")
        group["metadata"]["namespace"] = self.scope
        yield group | {"spec": {"minMember": self.size.pending}}

    def _pod(self, name: str, index: int, *, measured: bool) -> Object:
        pod = super()._pod(name, index, measured=measured)
        pod["metadata"]["labels"] |= {COSCHEDULING_LABEL: "all"} if measured else {}
        return pod


class Devices(BenchWorkload):
    """Each node has eight GPUs, each with its own UUID. Each pod claims one of a certain model."""

    wanted = 1
    constraints: tuple[Object, ...] = ()

    @property
    def needs_own_cluster(self) -> bool:
        return True

    def check_size(self) -> None:
        super().check_size()
        pods = self.size.pending + self.size.arrivals
        if pods * self.wanted > self.size.nodes * _DEVICES_PER_NODE // len(_MODELS):
            raise InputError(f"{self.name}: {pods} pods are too many for {self.size.nodes} nodes")

    def owners(self) -> Iterator[Object]:
        spec = {"selectors": [{"cel": {"expression": f'device.driver == "{_DRIVER}"'}}]}
        yield new_object(_API, "DeviceClass", name="gpu") | {"spec": spec}
        for i, node in enumerate(each["metadata"]["name"] for each in self.nodes()):
            pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
            devices = [_gpu(i, j) for j in range(_DEVICES_PER_NODE)]
            yield new_object(_API, "ResourceSlice", name=node) | {
                "spec": {"driver": _DRIVER, "nodeName": node, "pool": pool, "devices": devices}
            }

    def resource_claims(self) -> list[Object]:
        return [self._claim(i, pod) for i, pod in enumerate(self.pending() + self.arrivals())]

    def _claim(self, index: int, pod: Object) -> Object:
        model = f'device.attributes["{_DRIVER}"].model == "{_MODELS[index % len(_MODELS)]}"'
        exactly = {"deviceClassName": "gpu", "count": self.wanted}
        request = {
            "name": "gpu",
            "exactly": exactly | {"selectors": [{"cel": {"expression": model}}]},
        }
        claim = new_object(
            _API, "ResourceClaim", name=pod["metadata"]["name"], namespace=self.scope
        )
        return claim | {
            "spec": {"devices": {"requests": [request], "constraints": self.constraints}}
        }

    def _pod(self, name: str, index: int, *, measured: bool) -> Object:
        pod = super()._pod(name, index, measured=measured)
        pod["spec"]["resourceClaims"] = [{"name": "gpu", "resourceClaimName": name}] * measured
        return pod


class DevicePairs(Devices):
    """As `devices`, with two GPUs on one NUMA node for each pod."""

    wanted = 2
    constraints = ({"matchAttribute": f"{_DRIVER}/numa"},)


def _gpu(node: int, index: int) -> Object:
    attributes = {
        "model": {"string": _MODELS[node % len(_MODELS)]},
        "numa": {"int": index // 4},
        "uuid": {"string": f"GPU-{node:06}-{index}"},
    }
    capacity = {"memory": {"value": "80Gi"}}
    return {"name": f"gpu-{index}", "attributes": attributes, "capacity": capacity}


AI_JOBS: dict[str, type[BenchWorkload]] = {
    "gang": Gang,
    "devices": Devices,
    "device-pairs": DevicePairs,
}
