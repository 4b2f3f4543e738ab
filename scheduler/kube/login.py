"""Keeps the chosen user's credentials usable while the process runs."""

import asyncio
import logging
import math
import time

from scheduler.errors import TesseraError
from scheduler.kube.authentication import Credentials, authenticate
from scheduler.kube.credentials import CredentialSource
from scheduler.kube.kubeconfig import with_saved_secrets
from scheduler.kube.tasks import until_first_ends

logger = logging.getLogger(__name__)

_PAUSE_SECONDS = 1.0  # between renewals
_RETRY_SECONDS = 10.0
_STOP_SECONDS = 1.0
_SHARE_OF_LIFETIME = 0.9


class Login:
    """Renews the credentials when the server refuses them, and before they expire.

    Once `stop` is set, no request waits long for a renewal.
    """

    def __init__(self, source: CredentialSource, stop: asyncio.Event | None = None) -> None:
        self.target = source.load()
        self._stop = stop or asyncio.Event()
        self._current: Credentials | None = None
        self._renewing = asyncio.Lock()
        self._tried_at, self._due = -math.inf, math.inf
        self._reported = ""

    @property
    def description(self) -> str:
        """The server, context and user, for the log."""
        return self.target.description

    @property
    def current(self) -> Credentials:
        """The credentials in use, for another thread. Valid once a request has been made."""
        assert self._current
        return self._current

    async def start(self) -> bool:
        """Obtains the first credentials. False if `stop` is set before they come."""
        await until_first_ends(self.credentials(), self._stop.wait())
        return self._current is not None

    async def credentials(self) -> Credentials:
        """The credentials in use. The first call obtains them, and raises if it cannot."""
        if self._current is None:
            async with self._renewing:
                if self._current is None:
                    self._accept(await authenticate(self.target, first=True))
        return self.current

    async def replace(self, refused: Credentials) -> bool:
        """Renews credentials that the server refused. True if there are now others to try."""
        await until_first_ends(self._renew(refused, refused=True), self._wait_for_stop())
        return self.current != refused

    async def keep_fresh(self) -> None:
        while True:
            # Polled, because a sleep does not count the time that a laptop is suspended.
            await asyncio.sleep(_PAUSE_SECONDS)
            if time.time() >= self._due:
                await self._renew(self.current, refused=False)

    async def _renew(self, old: Credentials, *, refused: bool) -> None:
        async with self._renewing:
            if self._current is not old or time.monotonic() - self._tried_at < _PAUSE_SECONDS:
                return
            try:
                if refused:
                    self.target = await asyncio.to_thread(with_saved_secrets, self.target)
                self._accept(await authenticate(self.target, first=False))
            except TesseraError as error:
                self._due = time.time() + _RETRY_SECONDS
                if str(error) != self._reported:
                    self._reported = str(error)
                    logger.warning("cannot renew the credentials: %s", error)
            finally:
                self._tried_at = time.monotonic()

    def _accept(self, credentials: Credentials) -> None:
        self._current, self._tried_at, self._reported = credentials, time.monotonic(), ""
        lifetime = credentials.expires - time.time()
        self._due = time.time() + (
            lifetime * _SHARE_OF_LIFETIME if lifetime > 0 else _RETRY_SECONDS
        )

    async def _wait_for_stop(self) -> None:
        await self._stop.wait()
        await asyncio.sleep(_STOP_SECONDS)
