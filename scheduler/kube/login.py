"""Keeps credentials usable while the process runs."""

import asyncio
import logging
import time

from scheduler.errors import ClusterError, TesseraError
from scheduler.kube.credentials import Credentials, CredentialSource

logger = logging.getLogger(__name__)

_CREDENTIALS_SECONDS = 600.0
_LOGIN_SECONDS = 30.0


class Login:
    """The current credentials. Read again when the server refuses them, and as they age."""

    def __init__(self, source: CredentialSource) -> None:
        self._source = source
        self.current: Credentials = source.load()
        self._read_at = time.monotonic()
        self._reading = asyncio.Lock()

    @property
    def description(self) -> str:
        """For the log."""
        return self.current.server

    async def renew(self, refused: Credentials) -> None:
        async with self._reading:
            if self.current is refused and time.monotonic() - self._read_at > 1:
                try:
                    self.current = await self._read_again()
                except (TesseraError, TimeoutError) as error:
                    logger.warning("cannot renew the credentials: %s", str(error) or "timed out")
                self._read_at = time.monotonic()

    async def _read_again(self) -> Credentials:
        fresh = await asyncio.wait_for(asyncio.to_thread(self._source.load), _LOGIN_SECONDS)
        # The kubernetes package only logs the failure of an exec plugin.
        if fresh.anonymous and not self.current.anonymous:
            raise ClusterError("no token or certificate came back")
        return fresh

    async def keep_fresh(self) -> None:
        while True:
            await asyncio.sleep(_CREDENTIALS_SECONDS)
            await self.renew(self.current)
