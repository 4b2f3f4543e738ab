"""Everything that can happen between a decision and its binding."""

import pytest

from e2e.support.api import eventually, path_of
from e2e.support.proxy import reply
from e2e.support.tessera import assert_sound
from tests.support.generate import make
from tests.support.objects import node, pod

# Only one of these fits, so a reservation that is dropped too early or never shows at once.
FIRST, SECOND = pod("a-first", cpu="3"), pod("b-second", cpu="3")


def bind(api, subject, node_name):
    body = {"metadata": {"name": subject["metadata"]["name"]}, "target": {"name": node_name}}
    api.call("POST", f"{path_of(subject)}/binding", body)


@pytest.fixture
def run(api, start, proxy):
    def run(before_bind, pending=1, times=1):
        api.create(node("n"), FIRST, SECOND)
        fault = proxy.intercept("POST", "/binding", before_bind, times)
        tessera = start(through=proxy)
        eventually(lambda: not fault["left"])
        assert_sound(api, tessera, pending)
        return tessera

    return run


@pytest.mark.parametrize("answer", ["nothing", 500, 504])
def test_a_bind_that_was_applied_though_the_reply_says_otherwise(api, proxy, run, answer):
    def apply_and_lie(request):
        proxy.disturb_watches("/pods", "cut")
        assert proxy.forward(request).status == 201
        return proxy.hang_up(request) if answer == "nothing" else reply(answer)(request)

    run(apply_and_lie)
    assert api.node_of(FIRST) == "n"
    assert proxy.count("POST", "b-second/binding") == 0
    assert eventually(lambda: api.events(FIRST, "Scheduled"))


def test_a_bind_that_never_arrived(api, proxy, run):
    run(proxy.hang_up, times=2)
    assert api.node_of(FIRST) == "n"


@pytest.mark.parametrize("status", [404, 409, 500, 503])
def test_a_refusal_frees_the_room(api, run, status):
    tessera = run(reply(status))
    assert api.node_of(SECOND) == "n"
    assert tessera.metric("scheduler_schedule_attempts_total", result="error") == 1


def test_429_is_sent_again_without_losing_the_room(api, run):
    tessera = run(reply(429, "Too many requests", **{"Retry-After": "1"}), times=2)
    assert api.node_of(FIRST) == "n"
    assert tessera.metric("scheduler_schedule_attempts_total", result="error") == 0


def test_409_because_someone_else_bound_it_elsewhere(api, run):
    def bind_elsewhere(request):
        bind(api, FIRST, "elsewhere")
        api.create(node("elsewhere", cpu="3"))

    run(bind_elsewhere, pending=0)
    assert (api.node_of(FIRST), api.node_of(SECOND)) == ("elsewhere", "n")
    assert api.events(FIRST, "Scheduled") == []


def test_404_because_it_was_deleted(api, run):
    run(lambda request: api.delete(FIRST) and None, pending=0)
    assert api.node_of(SECOND) == "n"


def test_a_pod_recreated_under_the_same_name_is_not_bound(api, run):
    def recreate(request):
        api.delete(FIRST)
        api.create(pod("a-first", cpu="9"))

    run(recreate)
    assert (api.node_of(FIRST), api.node_of(SECOND)) == (None, "n")


def test_a_node_deleted_before_the_bind_is_not_bound_to(api, run):
    def replace_node(request):
        api.delete(node("n"))
        api.create(node("new"))
        return reply(429, **{"Retry-After": "1"})(request)

    run(replace_node)
    assert {api.node_of(FIRST), api.node_of(SECOND)} == {"new", None}


def test_403_from_a_terminating_namespace_is_no_permission_fault(api, start):
    doomed = api.create(
        node("n"), make("v1", "Namespace", "closing"), pod("a", cpu="3", namespace="closing")
    )
    api.call("DELETE", "/api/v1/namespaces/closing")
    api.create(SECOND)
    tessera = start()
    assert api.wait_bound(SECOND) == "n"
    assert "is being terminated" in tessera.log and not api.node_of(doomed)
    assert tessera.get("/readyz")[0] == 200
    assert_sound(api, tessera, pending=1)


def test_a_late_status_write_does_not_touch_a_bound_pod(api, start, proxy):
    statuses = []

    def hold_until_bound(request):
        api.create(node("n"))
        api.wait_bound(FIRST)
        statuses.append((response := proxy.forward(request)).status)
        return response

    proxy.intercept("PATCH", "/status", hold_until_bound)
    api.create(FIRST)
    tessera = start(through=proxy)
    assert eventually(lambda: statuses) == [409]
    assert_sound(api, tessera)
    assert api.condition(FIRST)["status"] == "True"


@pytest.mark.parametrize("later_answer", [504, 403])
def test_the_room_is_kept_for_a_timed_out_bind_that_lands_late(api, start, proxy, later_answer):
    held = []
    proxy.intercept("POST", "/binding", lambda request: held.append(request) or reply(504)(request))
    proxy.intercept("POST", "a-first/binding", reply(later_answer), times=10**6)
    api.create(node("n"), FIRST, SECOND)
    tessera = start(through=proxy)
    eventually(lambda: proxy.count("POST", "a-first/binding") > 3)
    assert proxy.forward(held[0]).status == 201
    assert_sound(api, tessera, pending=1)


def test_binds_in_doubt_hold_up_no_other_pod(api, start, proxy):
    proxy.intercept("POST", "/pods/a-", reply(504), times=10**6)
    api.create(node("n"), *(pod(f"a-{i}", cpu="1m", memory="1") for i in range(70)), pod("z"))
    start(through=proxy)
    assert api.wait_bound(pod("z"))


def test_a_429_does_not_break_a_preemption_off(api, start, proxy):
    victims = [
        pod(f"victim-{i}", cpu="2", nodeName="n", terminationGracePeriodSeconds=0) for i in range(2)
    ]
    api.create(
        make("scheduling.k8s.io/v1", "PriorityClass", "high", value=100), node("n"), *victims
    )
    proxy.intercept("DELETE", "victim-1", reply(429, **{"Retry-After": "1"}))
    tessera = start(through=proxy)
    assert api.wait_bound(api.create(pod("urgent", cpu="4", priorityClassName="high")))
    assert tessera.metric("scheduler_preemption_victims_count") == 1
