"""Who is woken, in which order, and how much work that takes."""

import pytest

from scheduler import Change, node_filter
from scheduler.engine.effects import Bind, Evict, Report
from scheduler.engine.events import BindFailed
from tests.support.driver import Driver
from tests.support.generate import HOST, REQUIRED, ZONE
from tests.support.objects import (
    apart_from,
    beside,
    claim,
    local_volume,
    mounting,
    node,
    pod,
    preempted,
    term,
    waiting_class,
)
from tests.support.work import lines_run

WEB = {"app": "web"}


def attempts(effects):
    return [(type(each), each.pod.name) for each in effects if not isinstance(each, Evict)]


def test_a_nominee_is_woken_although_its_twin_still_fits_nowhere():
    victim = pod("victim", cpu="3", nodeName="n")
    driver = Driver(node("n"), victim, pod("web-1", WEB, cpu="3", priority=9))
    driver.run()
    driver.put(preempted(victim), pod("web-2", WEB, cpu="3", priority=9))
    driver.run()
    # Now web-2 has waited longest, and both have been turned down while the victim ends.
    driver.put(pod("web-1", WEB, cpu="3", priority=9, tolerations=[{"operator": "Exists"}]))
    driver.put(pod("web-1", WEB, cpu="3", priority=9))
    driver.run()
    driver.delete(victim)
    assert driver.binds() == {"web-1": "n"}


def test_a_nominee_is_woken_when_a_change_elsewhere_opens_its_own_node():
    def spread(name):
        rule = term("web", ZONE, maxSkew=1, whenUnsatisfiable="DoNotSchedule")
        item = pod(name, WEB, cpu="3", priority=9, topologySpreadConstraints=[rule])
        return item | {"status": {"nominatedNodeName": name[-1]}}

    driver = Driver(
        *(node(name, {ZONE: "east"}) for name in "ab"),
        node("c", {ZONE: "west"}, cpu="1"),
        *(preempted(pod(f"leaving-{name}", nodeName=name)) for name in "ab"),
        pod("first", WEB, nodeName="a", priority=9),
        spread("web-a"),
        spread("web-b"),
    )
    assert driver.binds() == {}
    driver.put(pod("second", WEB, nodeName="c"), pod("third", WEB, nodeName="c"))
    assert driver.binds() == {"web-a": "a", "web-b": "b"}


def test_a_nominee_whose_node_is_deleted_preempts_elsewhere():
    driver = Driver(
        *map(node, "ab"),
        pod("low", cpu="3", nodeName="a"),
        pod("middle", cpu="3", nodeName="b", priority=1),
        pod("p", cpu="3", priority=9),
    )
    driver.run()
    driver.put(preempted(pod("low", cpu="3", nodeName="a")))
    driver.delete(node("a"))
    assert [each.node for each in driver.run() if isinstance(each, Evict)] == ["b"]


def test_a_preemptor_goes_on_when_its_victims_bind_fails():
    driver = Driver(node("n"), pod("victim", cpu="3"))
    driver.run()
    driver.put(pod("p", cpu="3", priority=9))
    driver.run()
    driver.put(node("small", cpu="1"))
    assert driver.run() == []
    driver.engine.handle(BindFailed(driver.now, "victim", "refused"))
    assert driver.binds() == {"p": "n"}


@pytest.mark.parametrize("rule", ["room", "anti-affinity"])
@pytest.mark.parametrize("alike", [True, False])
def test_victims_that_end_one_by_one_cost_no_failed_attempt(rule, alike):
    def busy(size):
        victims = [pod(f"v{i}", WEB, cpu="1", nodeName=f"n{i // 2}") for i in range(2 * size)]
        needs = {"cpu": "4"} if rule == "room" else {"cpu": "2100m", "affinity": apart_from("web")}
        preemptors = [
            pod(f"p{i}", {} if alike else {"job": f"j{i}"}, priority=9, **needs)
            for i in range(size)
        ]
        driver = Driver(*(node(f"n{i}") for i in range(size)), *victims, *preemptors)
        assert sum(isinstance(each, Evict) for each in driver.run()) == size
        driver.put(*map(preempted, victims))
        effects = []

        def end_one_by_one():
            for victim in victims:
                driver.delete(victim)
                effects.extend(driver.run())

        work = lines_run(end_one_by_one)
        assert [type(each) for each in effects] == [Bind] * size
        return work

    assert busy(30) < 15 * busy(3)


@pytest.mark.parametrize("pinned", [False, True])
def test_a_departure_costs_the_same_however_many_different_pods_wait(pinned):
    def work(size):
        waiting = [
            pod(
                f"p{i}",
                cpu="3",
                memory=f"{100 + i}Mi",
                nodeSelector={"name": f"n{size - 1 - i}"} if pinned else {},
            )
            for i in range(size)
        ]
        driver = Driver(
            *(node(f"n{i}", {"name": f"n{i}"}) for i in range(size)),
            *(pod(f"full{i}", cpu="4", nodeName=f"n{i}") for i in range(size)),
            *waiting,
        )
        driver.run()
        driver.delete(pod("full0"))
        effects = []
        lines = lines_run(lambda: effects.extend(driver.run()))
        assert attempts(effects) == [(Bind, f"p{size - 1}" if pinned else "p0")]
        return lines

    assert work(100) < work(10) + 10


def member(name, rule, **spec):
    """As in a StatefulSet, it has a label of its own."""
    spread = term("web", HOST) | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    rules = {
        "anti-affinity": {"affinity": apart_from("web")},
        "spread": {"topologySpreadConstraints": [spread | {"minDomains": 999}]},
    }
    item = pod(name, WEB | {"name": name}, **rules.get(rule, {}), **spec)
    if rule == "port":
        item["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
    return item


@pytest.mark.parametrize("priority", [0, 1])
@pytest.mark.parametrize("rule", ["anti-affinity", "spread", "port"])
def test_pods_that_one_rule_holds_back_are_turned_down_together(rule, priority):
    def work(size):
        driver = Driver(
            *(node(f"n{i}") for i in range(size)),
            *(pod(f"low{i}", nodeName=f"n{i}") for i in range(size)),
            *(member(f"old{i}", rule, nodeName=f"n{i}", priority=1) for i in range(size)),
            *(member(f"p{i}", rule, memory=f"{100 + i}Mi", priority=priority) for i in range(size)),
        )
        driver.run()
        effects = []

        def leave_one_by_one():
            for i in range(3):
                driver.delete(pod(f"old{i}"))
                effects.extend(driver.run())

        lines = lines_run(leave_one_by_one)
        assert attempts(effects) == [(Bind, f"p{i}") for i in range(3)]
        return lines

    assert work(60) < work(6) + 30


def test_a_pod_is_not_turned_down_for_a_term_that_forbids_only_its_peer():
    def guard(name, app):
        return pod(name, nodeName="n", affinity=apart_from(app))

    both = {"matchExpressions": [{"key": "app", "operator": "Exists"}]}
    leaving = guard("leaving", "any")
    leaving["spec"]["affinity"]["podAntiAffinity"][REQUIRED][0]["labelSelector"] = both
    driver = Driver(
        node("n"), leaving, guard("staying", "web"), pod("first", WEB), pod("next", {"app": "db"})
    )
    assert not driver.binds()
    driver.delete(leaving)
    assert driver.binds() == {"next": "n"}


def test_a_self_affine_pod_is_woken_when_its_last_peer_leaves_a_cordoned_node():
    peer = pod("peer", WEB, nodeName="cordoned")
    driver = Driver(
        node("cordoned", unschedulable=True), node("n"), peer, pod("p", WEB, affinity=beside("web"))
    )
    assert not driver.binds()
    driver.delete(peer)
    assert driver.binds() == {"p": "n"}


def test_room_where_a_pods_own_rules_forbid_it_costs_no_question():
    def work(size):
        nodes = [node(f"n{i}", {ZONE: "z"}) for i in range(2)]
        rules = [{"affinity": apart_from(f"db{i}", ZONE), "cpu": "1"} for i in range(size)]
        driver = Driver(
            *nodes,
            pod("full", cpu="4", nodeName="n0"),
            *(pod(f"db{i}", {"app": f"db{i}"}, cpu="1m", nodeName="n1") for i in range(size)),
            *(pod(f"p{i}", **rule) for i, rule in enumerate(rules)),
        )
        driver.run()
        driver.delete(pod("full"))
        effects = []
        lines = lines_run(lambda: effects.extend(driver.run()))
        assert not any(isinstance(each, Bind) for each in effects)
        return lines

    assert work(60) < work(6) + 30


def test_only_as_many_twins_are_tried_as_there_is_room_for():
    full = pod("full", cpu="4", nodeName="n")
    driver = Driver(node("n"), full, *(pod(f"p{i}", cpu="2") for i in range(9)))
    driver.run()
    driver.delete(full)
    assert attempts(driver.run()) == [(Bind, "p0"), (Bind, "p1")]


def test_a_hopeless_preemptor_sleeps_through_departures_that_cannot_help():
    low, pinned = pod("low", nodeName="n"), pod("pinned", cpu="2", nodeName="n", priority=99)
    driver = Driver(node("n"), low, pinned, pod("other", cpu="1500m", nodeName="n"))
    driver.put(pod("p", cpu="3", priority=9))
    driver.run()
    driver.delete(low)
    assert driver.run(20) == []
    driver.delete(pinned)
    assert [each.victims[0].name for each in driver.run() if isinstance(each, Evict)] == ["other"]


def test_a_message_is_renewed_when_another_filter_takes_over():
    taint = [{"key": "k", "effect": "NoSchedule"}]
    driver = Driver(node("n", taints=taint), pod("full", cpu="4", nodeName="n"), pod("p"))
    assert "untolerated taint" in driver.run()[0].message
    driver.put(node("n"))
    assert "Insufficient cpu" in driver.run()[0].message


def test_a_volume_that_another_claim_takes_wakes_nobody():
    volume = local_volume("only", "manual", "n")
    driver = Driver(node("n"), waiting_class("manual"), volume)
    driver.put(*(each for n in "ab" for each in (claim(n, "manual"), pod(n, volumes=mounting(n)))))
    driver.run()
    volume["spec"]["claimRef"] = {"namespace": "default", "name": "a"}
    driver.put(volume, pod("a", volumes=mounting("a"), nodeName="n"))
    assert driver.engine.step(driver.now) is None


def test_pods_that_a_users_filter_holds_back_do_not_delay_the_rest():
    asked = []

    @node_filter(retry_on=Change.POD_ADDED)
    def never(pod, nodes):
        asked.append(pod.name)
        yield "held", pod.name.startswith("held")

    held = (pod(f"held{i}", priority=9, preemptionPolicy="Never") for i in range(5))
    driver = Driver(node("n"), *held, plugins=[never])
    driver.run()
    asked.clear()
    driver.put(*(pod(f"p{i}") for i in range(5)))
    driver.run()
    assert asked == [f"{name}{i}" for name in ("p", "held") for i in range(5)]


class TestRetryOrder:
    def wake_all(self, driver):
        driver.put(node("n", cpu="99"))
        return list(driver.binds(0))

    def test_the_backoff_that_ends_first_goes_first_whatever_the_priority(self):
        driver = Driver(pod("low"))
        driver.run(0.9)
        driver.put(pod("high", priority=9))
        driver.run(0.2)
        assert self.wake_all(driver) == ["low", "high"]

    def test_the_order_holds_when_a_departure_makes_room_for_one(self):
        full = pod("full", cpu="4", nodeName="n", priority=99)
        driver = Driver(node("n"), full, pod("low", cpu="3"))
        driver.run(0.9)
        driver.put(pod("high", cpu="3", priority=9, preemptionPolicy="Never"))
        driver.run(0.2)
        driver.delete(full)
        assert driver.binds() == {"low": "n"}

    def test_after_their_backoff_pods_go_by_priority_and_then_by_when_they_failed(self):
        driver = Driver(pod("old"), pod("high", priority=9))
        driver.run()
        driver.simulation.now += 20
        driver.put(pod("new"))
        assert self.wake_all(driver) == ["high", "old", "new"]

    def test_errors_back_off_from_the_start_however_often_the_pod_was_unschedulable(self):
        driver = Driver(pod("p", cpu="9"))
        for name in "abcd":
            driver.put(node(name))
            assert attempts(driver.run()) == [(Report, "p")]
        assert self.wake_all(driver) == ["p"]
        driver.engine.handle(BindFailed(driver.now, "p", "refused"))
        assert driver.binds(1) == {"p": "n"}
