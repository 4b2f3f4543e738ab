"""Paged lists on a busy server, for each kind of caller."""

import asyncio
import tracemalloc

import pytest

from e2e.support.account import token
from e2e.support.proxy import reply
from e2e.support.tessera import assert_sound
from scheduler.analysis.sources import Source, load
from scheduler.errors import ClusterError
from scheduler.kube.bulk import list_all
from scheduler.kube.client import Client
from scheduler.kube.credentials import CredentialSource
from scheduler.kube.lister import list_collection
from scheduler.kube.login import Login
from scheduler.model import kinds
from scheduler.sandbox.cluster import connect
from tests.support.objects import node, pod

NAMES = ["a", "b", "c"]
BUSY = reply(429, **{"Retry-After": "0"})


@pytest.fixture
def kubeconfig(plane, api, proxy):
    """For a cluster whose three nodes come one to a page."""

    def one_at_a_time(request):
        if "watch" not in request.url.query:
            request.url = request.url.update_query(limit=1)

    api.create(*map(node, NAMES))
    proxy.intercept("GET", "/nodes", one_at_a_time, times=10**6)
    return plane.write_kubeconfig("lister", {"token": token(api)}, proxy.port)


def first_pages(proxy):
    return sum(
        "/nodes" in url and "continue=" not in url and "watch" not in url
        for _, url in proxy.requests
    )


def for_a_question(kubeconfig):
    return [each.name for each in load(Source(kubeconfig=kubeconfig)).of(kinds.NODE)]


def for_the_benchmark(kubeconfig):
    async def names():
        async with Client(Login(CredentialSource(kubeconfig))) as client:
            return [each["metadata"]["name"] for each in await list_all(client, kinds.NODE)]

    return asyncio.run(names())


callers = pytest.mark.parametrize("list_nodes", [for_a_question, for_the_benchmark])


def test_the_scheduler_gets_ready_though_every_other_page_is_refused(api, start, proxy, kubeconfig):
    turns = iter(range(10**6))
    proxy.intercept("GET", "continue=", lambda r: BUSY(r) if next(turns) % 2 else None, 10**6)
    api.create(pod("p"))
    assert_sound(api, start(through=proxy))
    assert (first_pages(proxy), proxy.count("GET", "continue=")) == (1, 3)


@callers
def test_a_passing_fault_repeats_only_its_page(proxy, kubeconfig, list_nodes):
    for fault in (BUSY, reply(503), proxy.hang_up, proxy.hang_up):
        proxy.intercept("GET", "continue=", fault)
    assert list_nodes(kubeconfig) == NAMES
    assert first_pages(proxy) == 1


@callers
def test_an_expired_token_starts_again_and_forgets_what_has_gone(
    api, proxy, kubeconfig, list_nodes
):
    def expire(request):
        api.delete(node("a"))
        return reply(410)(request)

    proxy.intercept("GET", "continue=", expire)
    assert list_nodes(kubeconfig) == ["b", "c"]


@pytest.mark.parametrize(("status", "requests"), [(429, 11), (410, 3), (400, 1)])
def test_a_lasting_fault_is_reported(proxy, kubeconfig, monkeypatch, status, requests):
    monkeypatch.setattr("scheduler.kube.pacing.Backoff.wait", lambda *_: asyncio.sleep(0))
    proxy.intercept("GET", "continue=", reply(status), times=10**6)
    with pytest.raises(ClusterError, match="cannot list nodes: injected"):
        for_a_question(kubeconfig)
    assert proxy.count("GET", "continue=") == requests


def test_only_the_page_being_read_is_held_while_the_next_is_fetched(plane, api):
    page_bytes = 10 * 200_000
    for number in range(30):
        api.patch(
            api.create(node(f"n{number}")), {"metadata": {"annotations": {"a": "x" * 200_000}}}
        )

    async def memory_at_each_request():
        async with connect(plane) as client:
            held, request = [], client.request

            def measured(*arguments, **options):
                held.append(tracemalloc.get_traced_memory()[0])
                return request(*arguments, **options)

            client.request = measured
            await list_collection(client, "/api/v1/nodes", len, page_size=10)
            return held

    tracemalloc.start()
    try:
        first, *later = asyncio.run(memory_at_each_request())
    finally:
        tracemalloc.stop()
    assert max(later) - first < 1.5 * page_bytes
