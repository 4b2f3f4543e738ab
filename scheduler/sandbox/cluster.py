"""A control plane with controllers, nodes and stand-ins: enough for rollouts and drains."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from typing import Any

from scheduler.kube.bulk import create_all
from scheduler.kube.client import Client
from scheduler.kube.credentials import CredentialSource
from scheduler.kube.login import Login
from scheduler.sandbox.control_plane import ControlPlane
from scheduler.sandbox.stand_ins import STORAGE_CLASS, run_stand_ins


def connect(plane: ControlPlane) -> Client:
    return Client(Login(CredentialSource(plane.kubeconfig)))


@asynccontextmanager
async def simulated_cluster(
    plane: ControlPlane, nodes: Iterable[Mapping[str, Any]]
) -> AsyncIterator[Client]:
    plane.start_controllers()
    async with connect(plane) as client:
        await create_all(client, [STORAGE_CLASS, *nodes])
        stand_ins = asyncio.create_task(run_stand_ins(client))
        try:
            yield client
        finally:
            stand_ins.cancel()
            await asyncio.gather(stand_ins, return_exceptions=True)
