"""Keeps the engine on the release of Kubernetes that the API server runs."""

import asyncio
from contextlib import suppress

from scheduler.engine.core import Engine
from scheduler.kube.client import Client
from scheduler.kube.errors import RequestError
from scheduler.model.release import Release

_RECHECK_SECONDS = 60.0


class ServerVersion:
    def __init__(self, client: Client, engine: Engine) -> None:
        self._client, self._engine = client, engine

    async def read(self) -> None:
        with suppress(RequestError):
            version = await self._client.get("/version")
            self._engine.cluster.release = Release.parse(version["gitVersion"])

    async def follow(self) -> None:
        """A cluster can be upgraded while the scheduler runs."""
        while True:
            await asyncio.sleep(_RECHECK_SECONDS)
            await self.read()
