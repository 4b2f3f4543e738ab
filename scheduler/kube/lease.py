"""Leader election on a Lease.

No clock is compared across machines. A candidate takes a Lease that it has seen unchanged for the
Lease's whole duration. A leader acts only until `renew_deadline` after it *sent* its last
successful renewal, which is sooner.
"""

import asyncio
import logging
import math
import socket
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec

from scheduler.kube.client import Client
from scheduler.kube.errors import ApiError, RequestError
from scheduler.kube.timestamps import now_in_microseconds

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class LeaseSettings:
    namespace: str
    name: str
    duration: float
    renew_deadline: float
    retry_period: float


class Lease:
    def __init__(self, client: Client, settings: LeaseSettings) -> None:
        self._client, self._settings = client, settings
        self._collection = f"/apis/coordination.k8s.io/v1/namespaces/{settings.namespace}/leases"
        self._path = f"{self._collection}/{settings.name}"
        self.identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        self._deadline = -math.inf
        self._seen: dict[str, Any] | None = None
        self._seen_at = 0.0
        self._last_error = ""

    @property
    def held(self) -> bool:
        return time.monotonic() < self._deadline

    async def acquire(self) -> None:
        while not await self._try_to_hold():
            await asyncio.sleep(self._settings.retry_period)

    async def keep(self) -> None:
        """Keeps renewing the Lease, and returns once leadership is lost."""
        while self.held:
            await asyncio.sleep(min(self._settings.retry_period, self._deadline - time.monotonic()))
            if self.held:
                deadline = self._deadline
                await self._try_to_hold()
                if time.monotonic() >= deadline:  # renewed too late: there was a gap
                    break
        self._deadline = -math.inf

    async def release(self) -> None:
        """Gives up the Lease, so that a standby can take over at once."""
        self._deadline = -math.inf
        with suppress(RequestError):
            lease = await self._call("GET", self._path)
            if lease["spec"].get("holderIdentity") == self.identity:
                lease["spec"] |= {"holderIdentity": "", "leaseDurationSeconds": 1}
                await self._call("PUT", self._path, lease)

    async def let_expire(self) -> None:
        self._deadline = -math.inf
        await asyncio.sleep(self._settings.duration)

    async def _try_to_hold(self) -> bool:
        sent_at = time.monotonic()
        try:
            won = await self._write_if_free()
        except RequestError as error:
            lost_race = isinstance(error, ApiError) and error.status == 409
            if not lost_race and str(error) != self._last_error:
                logger.warning("cannot hold the Lease %s: %s", self._settings.name, error)
            self._last_error = str(error)
            return False
        self._last_error = ""
        self._deadline = sent_at + self._settings.renew_deadline if won else -math.inf
        return self.held

    async def _write_if_free(self) -> bool:
        now = now_in_microseconds()
        claim = {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": math.ceil(self._settings.duration),
            "renewTime": now,
        }
        try:
            lease = await self._call("GET", self._path)
        except ApiError as error:
            if error.status != 404:
                raise
            # Deleting the Lease does not stop its holder, so that one's time must run out too.
            if self._seen and self._held_by_another(self._seen):
                return False
            lease = {
                "metadata": {"name": self._settings.name},
                "spec": claim | {"acquireTime": now},
            }
            await self._call("POST", self._collection, lease)
            return True
        spec = lease.setdefault("spec", {})
        if spec != self._seen:
            self._seen, self._seen_at = dict(spec), time.monotonic()
        if self._held_by_another(spec):
            return False
        if spec.get("holderIdentity") != self.identity:
            spec |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", 0) + 1}
        spec |= claim
        await self._call("PUT", self._path, lease)
        return True

    def _held_by_another(self, spec: dict[str, Any]) -> bool:
        expires = self._seen_at + spec.get("leaseDurationSeconds", self._settings.duration)
        return (
            spec.get("holderIdentity", "") not in ("", self.identity) and time.monotonic() < expires
        )

    async def _call(self, method: str, path: str, body: object = None) -> Any:
        seconds = self._settings.renew_deadline / 3
        return msgspec.json.decode(await self._client.request(method, path, body, seconds=seconds))
