"""Keeps the engine on the release of Kubernetes that the API server runs."""

import asyncio
import logging
import time

from scheduler.engine.core import Engine
from scheduler.engine.events import ReleaseChanged
from scheduler.kube.client import Client
from scheduler.kube.errors import RequestError
from scheduler.kube.version import read_release
from scheduler.model.release import Release

logger = logging.getLogger(__name__)

_RETRY_SECONDS, _RECHECK_SECONDS = 2.0, 30.0


class ServerVersion:
    def __init__(self, client: Client, engine: Engine) -> None:
        self._client, self._engine, self._cluster = client, engine, engine.cluster
        self._seen: set[Release] = set()
        self._failing = False

    async def read(self) -> None:
        """Reads /version. After a failure, the engine stays on the release that it has."""
        try:
            release = await read_release(self._client)
        except RequestError as error:
            if not self._failing:
                logger.warning(
                    "cannot read the server's version, so scoring as Kubernetes %s for now: %s",
                    self._cluster.release,
                    error,
                )
            self._failing = True
            return
        if self._failing or not self._seen or release != self._cluster.release:
            logger.info("following the server's release, Kubernetes %s", release)
        # During an upgrade, old and new API servers answer in turn.
        if release.warning and release not in self._seen:
            logger.warning("%s", release.warning)
        self._seen.add(release)
        self._engine.handle(ReleaseChanged(time.monotonic(), release))
        self._failing = False

    async def follow(self) -> None:
        """Reads the version now and then, because a cluster can be upgraded under the scheduler."""
        while True:
            await asyncio.sleep(_RETRY_SECONDS if self._failing else _RECHECK_SECONDS)
            await self.read()
