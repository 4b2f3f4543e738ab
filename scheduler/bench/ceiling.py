"""The ceiling: a process that decides nothing, and posts each measured pod's Binding and Event.

It writes as the scheduler does, through the same client, and watches nothing.
"""

import asyncio
import sys
from pathlib import Path

import msgspec
import uvloop

from scheduler.bench.workloads import MEASURED
from scheduler.kube.bulk import for_each
from scheduler.kube.client import Client, path_of
from scheduler.kube.credentials import CredentialSource
from scheduler.kube.events import EventWriter
from scheduler.kube.lister import list_collection
from scheduler.kube.login import Login
from scheduler.kube.tasks import until_first_ends
from scheduler.live.loop import BINDS_IN_FLIGHT
from scheduler.live.process import tune_runtime
from scheduler.model import kinds, wire
from scheduler.model.pod import Pod


async def bind_anywhere(kubeconfig: Path, nodes: int) -> None:
    """Deals the pods to the nodes in turn, and then waits to be killed."""
    login = Login(CredentialSource(kubeconfig))
    async with Client(login) as client:
        events = EventWriter(client.paced_apart(None, BINDS_IN_FLIGHT), on_dropped=lambda: None)

        async def bind(numbered: tuple[int, Pod]) -> None:
            i, pod = numbered
            node = f"node-{i % nodes + 1}"
            body = {"metadata": {"name": pod.name, "uid": pod.uid}, "target": {"name": node}}
            path = path_of(kinds.POD, pod.namespace, pod.name)
            await client.request("POST", f"{path}/binding", body)
            events.record(pod, "Scheduled", f"Successfully assigned {pod.full_name} to {node}")

        async def bind_all() -> None:
            await for_each(enumerate(pods), bind, BINDS_IN_FLIGHT)
            await asyncio.Future()

        pods, _ = await list_collection(
            client,
            path_of(kinds.POD),
            lambda raw: kinds.POD.read(msgspec.json.decode(raw, type=wire.Pod)),
            selectors={"labelSelector": MEASURED},
        )
        tune_runtime()
        await until_first_ends(bind_all(), events.run())


if __name__ == "__main__":
    uvloop.run(bind_anywhere(Path(sys.argv[1]), int(sys.argv[2])))
