"""Asks the API server which release of Kubernetes it runs."""

import msgspec
from msgspec import Struct

from scheduler.errors import InputError
from scheduler.kube.client import Client
from scheduler.kube.errors import RequestError
from scheduler.model.release import NEWEST, Release

_SECONDS = 10
# The scores of this release changed without a feature gate, so no emulation undoes them.
_LAST_UNGATED_CHANGE = Release(1, 36)


class _Version(Struct, rename="camel"):
    git_version: str = ""
    major: str = ""
    minor: str = ""
    emulation_major: str = ""
    emulation_minor: str = ""


async def read_release(client: Client) -> Release:
    """The release that the cluster's own kube-scheduler scores like. Raises `RequestError`."""
    reply = await client.request("GET", "/version", seconds=_SECONDS)
    try:
        version = msgspec.json.decode(reply, type=_Version)
    except msgspec.DecodeError:
        raise RequestError("the reply to /version is not a version") from None
    binary = _release(version.git_version) or _release(f"{version.major}.{version.minor}")
    if binary is None:
        raise RequestError(f"/version gives {version.git_version!r}, which names no release")
    emulated = _release(f"{version.emulation_major}.{version.emulation_minor}")
    if emulated is None or binary > NEWEST:
        return binary
    return min(binary, max(emulated, _LAST_UNGATED_CHANGE))


def _release(text: str) -> Release | None:
    try:
        return Release.parse(text)
    except InputError:
        return None
