"""Paged lists."""

import json

import pytest

from scheduler.kube.errors import ApiError
from scheduler.kube.lister import list_collection
from tests.support.api_faults import after, refuse, throttle
from tests.support.api_server import ALWAYS
from tests.support.objects import node

NODES = ("list", "nodes")
AS_USUAL = after(lambda: None)


@pytest.fixture
def names(api, client):
    api.create(*map(node, "abcde"))

    async def names():
        listing = await list_collection(client, "/api/v1/nodes", bytes, page_size=2)
        return "".join(json.loads(each)["metadata"]["name"] for each in listing.items)

    return names


async def test_the_pages_make_one_list(api, names):
    assert await names() == "abcde"
    assert len(api.requests(*NODES)) == 3


@pytest.mark.parametrize("fault", [throttle(), refuse(500), refuse(401)], ids=["429", "500", "401"])
async def test_a_passing_fault_repeats_only_its_page(api, names, fault):
    api.intercept(*NODES, AS_USUAL)
    api.intercept(*NODES, fault, times=2)
    assert await names() == "abcde"
    assert sum("continue" not in each.query for each in api.requests(*NODES)) == 1


async def test_an_expired_continue_token_starts_the_list_again(api, names):
    def delete_and_compact():
        api.delete(node("a"))
        api.compact()

    api.intercept(*NODES, AS_USUAL)
    api.intercept(*NODES, after(delete_and_compact))
    assert await names() == "bcde"


@pytest.mark.parametrize(
    ("fault", "status", "tries"),
    [(throttle(), 429, 11), (refuse(401), 401, 1), (refuse(403), 403, 1), (refuse(410), 410, 3)],
)
async def test_a_lasting_fault_is_raised(api, names, fault, status, tries):
    api.intercept(*NODES, fault, times=ALWAYS)
    with pytest.raises(ApiError) as raised:
        await names()
    assert (raised.value.status, len(api.requests(*NODES))) == (status, tries)
