"""The API server restarts, and watches expire, go silent or break."""

import requests

from e2e.support.api import eventually
from e2e.support.proxy import reply
from e2e.support.tessera import assert_sound
from tests.support.objects import node, pod

FULL = pod("full", cpu="4", nodeName="n")


def restart_api_server(plane):
    plane.stop("kube-apiserver")
    plane.start_api_server()


def test_api_server_restart(plane, api, start):
    api.create(node("n"))
    tessera = start("--leader-elect")
    plane.stop("kube-apiserver")
    eventually(lambda: tessera.get("/readyz")[0] == 503)
    assert tessera.get("/healthz")[0] == 200
    plane.start_api_server()
    api.create(*(pod(f"p{i}", cpu="1") for i in range(5)))
    assert_sound(api, tessera, pending=1)


def test_410_with_objects_deleted_in_the_gap(plane, api, start, proxy):
    api.create(node("n"), node("gone", cpu="1"), FULL, pod("p", cpu="3"), pod("given-up", cpu="9"))
    tessera = start(through=proxy)
    api.wait_pending(pod("p"))
    outage = proxy.intercept("GET", "/", reply(503), times=10**6)
    proxy.disturb_watches("", "cut")
    for item in (FULL, pod("given-up"), node("gone")):
        api.delete(item)
    restart_api_server(plane)
    outage["left"] = 0
    assert_sound(api, tessera)
    assert proxy.count("GET", "/pods?fieldSelector") - proxy.count("GET", "Failed&watch") >= 2
    eventually(lambda: tessera.metric("scheduler_cache_size", type="nodes") == 1)


def test_an_expired_continue_token(plane, api, start, proxy):
    api.create(node("n"), pod("a", cpu="3"), pod("b", cpu="1"), pod("z", cpu="3", nodeName="n"))
    statuses = []

    def one_at_a_time(request):
        request.url = request.url.update_query(limit=1)

    def after_compaction(request):
        revision = api.create(node("tiny", cpu="0"))["metadata"]["resourceVersion"]
        with requests.Session() as etcd:
            etcd.trust_env = False
            etcd.post(
                f"http://127.0.0.1:{plane.etcd_port}/v3/kv/compaction", json={"revision": revision}
            ).raise_for_status()
        restart_api_server(plane)
        statuses.append((response := proxy.forward(request)).status)
        return response

    proxy.intercept("GET", "Failed&limit", one_at_a_time)
    proxy.intercept("GET", "continue=", after_compaction)
    tessera = start(through=proxy)
    assert_sound(api, tessera, pending=1)
    assert (statuses, api.node_of(pod("b"))) == ([410], "n")


def test_a_watch_that_goes_silent(api, start, proxy):
    api.create(node("n"))
    tessera = start(through=proxy)
    proxy.disturb_watches("/pods", "silent")
    api.create(pod("p"))
    assert_sound(api, tessera, seconds=90)


def test_a_connection_cut_in_mid_line(api, start, proxy):
    api.create(node("n"))
    tessera = start(through=proxy)
    proxy.disturb_watches("/pods", "cut")
    api.create(pod("p"), pod("q"))
    assert_sound(api, tessera)
    assert "cannot watch pods" in tessera.log


def test_nothing_is_decided_until_a_broken_watch_has_caught_up(api, start, proxy):
    api.create(node("n"))
    tessera = start(through=proxy)
    outage = proxy.intercept("GET", "/nodes", reply(503), times=10**6)
    proxy.disturb_watches("/nodes", "cut")
    api.patch(node("n"), {"spec": {"taints": [{"key": "k", "effect": "NoSchedule"}]}})
    eventually(lambda: tessera.get("/readyz")[0] == 503)
    api.create(*(pod(f"p{i}") for i in range(10)))
    outage["left"] = 0
    api.wait_pending(pod("p9"), "untolerated taint")
    assert_sound(api, tessera, pending=10)
