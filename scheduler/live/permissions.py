"""Finds out which writes the scheduler may not make, before a pod has to."""

import asyncio
import logging
from contextlib import suppress
from typing import NamedTuple

import msgspec

from scheduler.errors import ClusterError
from scheduler.framework.config import Config
from scheduler.kube.client import Client
from scheduler.kube.errors import ApiError, RequestError
from scheduler.kube.lease import LeaseSettings

logger = logging.getLogger(__name__)

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_RECHECK_SECONDS = 3.0


class Permission(NamedTuple):
    verb: str
    resource: str
    group: str = ""
    namespace: str = ""
    name: str = ""

    def __str__(self) -> str:
        return f"{self.verb} {self.resource}" + (f" in {self.namespace}" if self.namespace else "")


# The watches report their own.
_NEEDED = (
    Permission("get", "pods"),
    Permission("create", "pods/binding"),
    Permission("patch", "pods/status"),
    Permission("patch", "persistentvolumes"),
    Permission("patch", "persistentvolumeclaims"),
    Permission("create", "events", "events.k8s.io"),
    Permission("patch", "events", "events.k8s.io"),
)


class Permissions:
    """Checks the role at the start, after a forbidden request, and until nothing is missing."""

    def __init__(self, client: Client, config: Config, lease: LeaseSettings | None) -> None:
        self._client = client
        self._needed = list(_NEEDED)
        steps = (step for profile in config.profiles.values() for step in profile.post_filters)
        if any(step.hook.name == "DefaultPreemption" or not step.builtin for step in steps):
            self._needed.append(Permission("delete", "pods"))
        if lease is not None:
            self._needed += (
                Permission(verb, "leases", "coordination.k8s.io", lease.namespace, name)
                for verb, name in (("create", ""), ("get", lease.name), ("update", lease.name))
            )
        self.problems = ["checking permissions"]
        self.in_doubt = asyncio.Event()

    async def first_contact(self) -> None:
        """Raises if the cluster cannot be reached or does not know us."""
        try:
            await self._allowed(self._needed[0])
        except ApiError as error:
            if error.status in (401, 403):
                raise ClusterError(f"the cluster refuses these credentials: {error}") from None

    async def run(self) -> None:
        while True:
            self.in_doubt.clear()
            with suppress(RequestError):
                missing = [each for each in self._needed if not await self._allowed(each)]
                problems = [f"missing permission: {each}" for each in missing]
                for problem in problems:
                    if problem not in self.problems:
                        logger.warning("%s", problem)
                self.problems = problems
            await asyncio.sleep(_RECHECK_SECONDS)
            if not self.problems:
                await self.in_doubt.wait()

    async def _allowed(self, permission: Permission) -> bool:
        resource, _, subresource = permission.resource.partition("/")
        attributes = permission._asdict() | {"resource": resource, "subresource": subresource}
        reply = await self._client.request(
            "POST", _REVIEWS, {"spec": {"resourceAttributes": attributes}}
        )
        try:
            return bool(msgspec.json.decode(reply)["status"]["allowed"])
        except (msgspec.DecodeError, KeyError, TypeError):
            raise RequestError("the server does not answer like a Kubernetes API server") from None
