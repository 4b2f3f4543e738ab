"""The API client's guard."""

import asyncio

import pytest

from scheduler.sandbox.cluster import connect
from tests.support.objects import node


def test_a_guard_that_objects_once_the_connection_is_made_stops_the_write(plane, api):
    answers = iter([True, False])

    def guard():
        if not next(answers):
            raise PermissionLapsedError

    async def create():
        async with connect(plane) as client:
            await client.request("POST", "/api/v1/nodes", node("n"), guard=guard)

    with pytest.raises(PermissionLapsedError):
        asyncio.run(create())
    assert api.items("/api/v1/nodes") == []


class PermissionLapsedError(Exception):
    pass
