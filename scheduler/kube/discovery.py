"""Whether a cluster serves an optional kind."""

from contextlib import suppress
from typing import Any

from scheduler.kube.client import Client
from scheduler.kube.errors import ApiError, RequestError
from scheduler.model.kinds import Kind


async def is_not_served(client: Client, kind: Kind[Any], refusal: ApiError) -> bool:
    """A role is checked before the path is, so after a 403 only discovery can tell."""
    if refusal.status == 403:
        with suppress(RequestError, KeyError, TypeError):
            try:
                listed = (await client.get(f"/apis/{kind.api_version}"))["resources"]
            except ApiError as error:
                return error.status == 404
            return all(each["name"] != kind.resource for each in listed)
    return refusal.status == 404
