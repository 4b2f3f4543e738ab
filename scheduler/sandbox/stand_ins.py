"""Stand-ins that make the API writes of kubelets, a provisioner and the node controller."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from scheduler.kube.client import MERGE_PATCH, STRATEGIC_PATCH, Client, path_of
from scheduler.kube.errors import RequestError
from scheduler.kube.pacing import Backoff
from scheduler.kube.tasks import until_first_ends
from scheduler.kube.timestamps import now_in_seconds
from scheduler.kube.watch import Watch
from scheduler.model import kinds
from scheduler.model.kinds import Kind, R
from scheduler.model.node import Node
from scheduler.model.node_rules import CORDON, HOSTNAME
from scheduler.model.pod import Pod
from scheduler.model.storage import Claim

STORAGE_CLASS = {
    "apiVersion": "storage.k8s.io/v1",
    "kind": "StorageClass",
    "metadata": {
        "name": "standard",
        "annotations": {"storageclass.kubernetes.io/is-default-class": "true"},
    },
    "provisioner": "tessera.sandbox/local",
    "volumeBindingMode": "WaitForFirstConsumer",
    "reclaimPolicy": "Retain",
}
"""Like kind's default: a volume is made on the node that the scheduler selects."""

_WORKERS = 4
_READY_CONDITIONS = ("PodReadyToStartContainers", "Initialized", "ContainersReady", "Ready")


async def run_stand_ins(client: Client) -> None:
    await until_first_ends(
        _for_each_change(client, kinds.POD, _act_as_kubelet, "spec.nodeName!="),
        _for_each_change(client, kinds.CLAIM, _provision),
        _for_each_change(client, kinds.NODE, _taint_if_cordoned),
    )


async def _for_each_change(
    client: Client, kind: Kind[R], act: Callable[[Client, R], Awaitable[None]], fields: str = ""
) -> None:
    changes: asyncio.Queue[R | None] = asyncio.Queue()

    async def work() -> None:
        while True:
            record, backoff = await changes.get(), Backoff()
            while record is not None:
                try:
                    await act(client, record)
                    break
                except RequestError as error:
                    if not error.transient:  # the object has changed or gone since
                        break
                    await backoff.wait(error)

    watch = Watch(client, kind, lambda _, record: changes.put_nowait(record), field_selector=fields)
    await until_first_ends(watch.run(), *(work() for _ in range(_WORKERS)))


async def _act_as_kubelet(client: Client, pod: Pod) -> None:
    path = path_of(kinds.POD, pod.namespace, pod.name)
    if pod.terminating:
        await client.request(
            "DELETE", path, {"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid}}
        )
    elif pod.start_time is None and not pod.finished:
        now = now_in_seconds()
        conditions = [
            {"type": name, "status": "True", "lastTransitionTime": now}
            for name in _READY_CONDITIONS
        ]
        spec = (current := await client.get(path))["spec"]
        if current["metadata"]["uid"] != pod.uid or current["status"].get("phase") != "Pending":
            return
        containers = [
            {
                "name": each["name"],
                "image": each["image"],
                "imageID": "",
                "ready": True,
                "started": True,
                "restartCount": 0,
                "state": {"running": {"startedAt": now}},
            }
            for each in spec["containers"]
        ]
        status = {
            "phase": "Running",
            "startTime": now,
            "conditions": conditions,
            "containerStatuses": containers,
        }
        patch = {
            "metadata": {"resourceVersion": current["metadata"]["resourceVersion"]},
            "status": status,
        }
        await client.request("PATCH", f"{path}/status", patch, content_type=STRATEGIC_PATCH)


async def _taint_if_cordoned(client: Client, node: Node) -> None:
    """Topology spread with `nodeTaintsPolicy: Honor` sees a cordon only by its taint."""
    if node.cordoned == (CORDON in node.taints):
        return
    current = await client.get(path := path_of(kinds.NODE, name=node.name))
    taints = [each for each in current["spec"].get("taints", ()) if each["key"] != CORDON.key]
    if current["spec"].get("unschedulable"):
        taints.append({"key": CORDON.key, "effect": CORDON.effect})
    version = {"resourceVersion": current["metadata"]["resourceVersion"]}
    patch = {"metadata": version, "spec": {"taints": taints}}
    await client.request("PATCH", path, patch, content_type=MERGE_PATCH)


async def _provision(client: Client, claim: Claim) -> None:
    if claim.storage_class != "standard" or not claim.selected_node or claim.volume:
        return
    namespace, _, name = claim.key.partition("/")
    host = {"key": HOSTNAME, "operator": "In", "values": [claim.selected_node]}
    spec: dict[str, Any] = {
        "storageClassName": claim.storage_class,
        "capacity": {"storage": f"{claim.size}m"},
        "accessModes": sorted(claim.access_modes),
        "volumeMode": claim.flavour[0],
        "claimRef": {"namespace": namespace, "name": name, "uid": claim.uid},
        "local": {"path": f"/simulated/{claim.uid}"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [host]}]}},
    }
    await client.request(
        "POST", path_of(kinds.VOLUME), {"metadata": {"name": f"pvc-{claim.uid}"}, "spec": spec}
    )
