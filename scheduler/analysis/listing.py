"""Reads from a live cluster the objects that `explain`, `simulate` and the like need."""

import asyncio
import logging
from itertools import count
from typing import Any

import msgspec

from scheduler.errors import ClusterError
from scheduler.kube.client import Client, path_of
from scheduler.kube.credentials import CredentialSource
from scheduler.kube.discovery import is_not_served
from scheduler.kube.errors import ApiError, DamagedReplyError, RequestError
from scheduler.kube.lister import list_collection
from scheduler.kube.login import Login
from scheduler.kube.version import read_release
from scheduler.loader.entries import Entry, new_entry
from scheduler.loader.files import Input
from scheduler.loader.formats.yaml_reader import packed
from scheduler.loader.schema.input_kinds import LISTED_KINDS
from scheduler.loader.trimming import trim
from scheduler.model import kinds
from scheduler.model.kinds import Kind
from scheduler.model.release import Release

logger = logging.getLogger(__name__)

PAGE_SIZE = 500


def list_cluster(credentials: CredentialSource, release: Release | None) -> Input:
    """The server is asked for its release only if none is given."""

    async def read() -> Input:
        async with Client(Login(credentials)) as client:
            entries = [e for kind in LISTED_KINDS for e in await _list_kind(client, kind)]
            return Input(entries, release or await _release_of(client))

    return asyncio.run(read())


async def _release_of(client: Client) -> Release | None:
    try:
        return await read_release(client)
    except RequestError as error:
        logger.warning("going on without the server's version: %s", error)
        return None


async def _list_kind(client: Client, kind: Kind[Any]) -> list[Entry]:
    def read(raw: msgspec.Raw) -> Entry:
        item = (
            {
                "apiVersion": kind.api_version,
            }
            | msgspec.json.decode(raw)
            | {"kind": kind.name}
        )
        # Every annotation stays, because a plugin may read any.
        data = packed(trim(item, ("",)))
        return new_entry(kind.name, item["metadata"], data, "", count(), trusted=True)

    try:
        return (await list_collection(client, path_of(kind), read, page_size=PAGE_SIZE)).items
    except DamagedReplyError:
        raise ClusterError(f"cannot list {kind.resource}: the reply is not a list") from None
    except ApiError as error:
        optional = kind in (*kinds.OPTIONAL, kinds.CLAIM_TEMPLATE)
        if optional and await is_not_served(client, kind, error):
            return []
        if error.status in (403, 404) and kind not in kinds.REQUIRED:
            logger.warning("going on without %s: %s", kind.resource, error)
            return []
        raise ClusterError(f"cannot list {kind.resource}: {error}") from error
