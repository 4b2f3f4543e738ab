"""The queue, reservations and wake-ups."""

import pytest

from scheduler.engine.conflicts import find_conflicts
from scheduler.engine.effects import Bind, Evict, Report
from scheduler.engine.events import BindFailed, EvictionFailed, LeadershipEnded
from scheduler.engine.observer import rule_class
from tests.support.driver import Driver, record_of
from tests.support.generate import PREFERRED, ZONE, make
from tests.support.objects import (
    apart_from,
    beside,
    claim,
    configuration,
    local_volume,
    mounting,
    node,
    node_affinity,
    pod,
    preempted,
    term,
    waiting_class,
)
from tests.support.work import lines_run

WEB = {"app": "web"}


def test_higher_priority_goes_first_then_arrival():
    driver = Driver(node("n"), pod("b"), pod("a"), pod("urgent", priority=5))
    assert list(driver.binds()) == ["urgent", "b", "a"]


def test_reservations_count_before_the_bind_is_seen():
    replicas = [pod(f"p{i}", WEB, affinity=apart_from("web")) for i in range(8)]
    binds = Driver(node("a"), node("b"), node("c"), *replicas).binds()
    assert sorted(binds.values()) == ["a", "b", "c"]


def test_a_seed_repeats_a_run_and_ties_are_spread():
    def run():
        return Driver(
            *(node(f"n{i}") for i in range(30)), *(pod(f"p{i}") for i in range(10))
        ).binds()

    assert run() == run()
    assert set(run().values()) != {f"n{i}" for i in range(10)}


def test_a_gated_pod_waits_for_its_last_gate():
    driver = Driver(node("n"), pod("p", schedulingGates=[{"name": "a"}, {"name": "b"}]))
    driver.put(pod("p", schedulingGates=[{"name": "b"}]))
    assert driver.run(1000) == []
    assert driver.engine.queue.sizes()["gated"] == 1
    driver.put(pod("p"))
    assert driver.binds() == {"p": "n"}


def test_other_schedulers_pods_and_deleted_ones_are_left_alone():
    assert Driver(node("n"), pod("p", schedulerName="other"), preempted(pod("q"))).run() == []


def test_failed_binds_back_off_up_to_the_configured_limit():
    config = configuration(podInitialBackoffSeconds=2, podMaxBackoffSeconds=5)
    driver = Driver(node("n"), pod("p"), config=config)
    assert driver.binds(0)
    for delay in (2, 4, 5, 5):
        [report] = driver.engine.handle(BindFailed(driver.now, "p", "refused"))
        assert (report.reason, driver.engine.cluster.pods) == ("SchedulerError", {})
        assert driver.binds(delay - 0.5) == {}
        assert driver.binds(0.5) == {"p": "n"}


def test_an_unschedulable_pod_is_retried_after_five_minutes_anyway():
    driver = Driver(node("n"), pod("p", cpu="9"))
    assert [len(driver.run(seconds)) for seconds in (0, 299, 1)] == [1, 0, 1]


@pytest.mark.parametrize(
    "waiting",
    [
        pod("p", cpu="9"),
        pod("p", nodeSelector={"disk": "ssd"}),
        pod("p", affinity=beside("db")),
        pod("p", affinity=apart_from("web")),
    ],
)
def test_changes_that_cannot_help_wake_nobody(waiting):
    driver = Driver(node("n"), pod("web", WEB, nodeName="n"), waiting)
    assert [type(each) for each in driver.run()] == [Report]
    heartbeat = node("n")
    heartbeat["status"]["conditions"] = [{"type": "Ready", "lastHeartbeatTime": "now"}]
    stranger = pod("stranger", {"app": "x"}, nodeName="n")
    driver.put(heartbeat, stranger, waiting, make("v1", "Service", "s", "default"))
    assert driver.run(20) == []
    driver.put(pod("stranger", {"app": "y"}, nodeName="n"))
    driver.delete(stranger)
    assert driver.run(20) == []


def test_an_absurd_request_fits_nowhere_and_corrupts_nothing():
    huge = [pod(f"huge{i}", memory="1e30", nodeName="n") for i in range(200)]
    driver = Driver(node("n", memory="1e30", pods="999"), pod("p", memory="1e30"))
    assert "Insufficient memory" in driver.run()[0].message
    driver.put(pod("small", memory="1", nodeName="n"), *huge)
    assert driver.decide(pod("q")).node is None
    for each in huge:
        driver.delete(each)
    assert driver.decide(pod("q")).nodes.requested["memory"].tolist() == [1]


class TestPreemption:
    @pytest.fixture
    def driver(self):
        driver = Driver(
            node("n"), pod("victim", cpu="3", nodeName="n"), pod("p", cpu="3", priority=9)
        )
        report, eviction = driver.run()
        assert (report.nominated_node, eviction.victims[0].name) == ("n", "victim")
        return driver

    def test_no_second_round_while_the_victim_leaves(self, driver):
        driver.put(node("small", cpu="1"))
        assert driver.run() == []
        driver.put(preempted(pod("victim", cpu="3", nodeName="n")))
        [report] = driver.run(10)
        assert report.message.endswith(
            "not eligible due to a terminating pod on the nominated node."
        )
        assert report.nominated_node == "n"

    def test_a_victim_that_runs_again_under_its_uid_holds_up_nothing(self, driver):
        driver.delete(pod("victim"))
        driver.put(node("other"), pod("victim", cpu="3", nodeName="other"))
        assert driver.binds(10) == {"p": "n"}

    def test_the_room_is_held_against_lower_priorities(self, driver):
        driver.delete(pod("victim"))
        assert driver.decide(pod("thief", cpu="2")).node is None
        assert driver.decide(pod("boss", cpu="2", priority=10)).node == "n"
        assert driver.binds() == {"p": "n"}

    def test_a_higher_priority_takes_the_nomination_over(self, driver):
        driver.put(preempted(pod("victim", cpu="3", nodeName="n")))
        driver.put(pod("boss", cpu="3", priority=10))
        kinds = {type(each): each for each in driver.run()}
        assert kinds[Evict].preemptor.name == "boss"
        assert (kinds[Report].pod.name, kinds[Report].nominated_node) == ("p", "")

    def test_a_failed_eviction_frees_the_room_and_is_tried_again(self, driver):
        [report] = driver.engine.handle(EvictionFailed(driver.now, "p", "forbidden"))
        assert (report.nominated_node, driver.engine.cluster.nominated) == ("", {})
        assert Evict in map(type, driver.run(10))


def test_room_is_held_for_another_schedulers_nominee():
    nominee = pod("theirs", cpu="3", schedulerName="other") | {"status": {"nominatedNodeName": "n"}}
    driver = Driver(node("n"), nominee, pod("p", cpu="3"))
    assert driver.binds() == {}
    driver.delete(nominee)
    assert driver.binds() == {"p": "n"}


def test_two_pods_never_get_one_volume_and_a_release_frees_it():
    driver = Driver(
        node("n"),
        waiting_class("manual"),
        local_volume("only", "manual", "n"),
        claim("a", "manual"),
        claim("b", "manual"),
        pod("a", volumes=mounting("a")),
        pod("b", volumes=mounting("b")),
    )
    bind, report = driver.run()
    assert (bind.pod.name, bind.hooks.assumed["VolumeBinding"][0].record.key) == ("a", "only")
    assert "didn't find available persistent volumes" in report.message
    driver.engine.handle(BindFailed(driver.now, "a", "timed out"))
    assert driver.binds() == {"b": "n"}


def test_pods_that_share_a_new_claim_share_its_node():
    pods = [pod(f"p{i}", volumes=mounting("data")) for i in range(4)]
    driver = Driver(*map(node, "abcd"), waiting_class("auto", "csi"), claim("data", "auto"), *pods)
    assert len(set(driver.binds().values())) == 1


def test_starting_over_drops_reservations_and_decides_again():
    driver = Driver(node("n"), pod("p"))
    assert driver.binds()
    driver.engine.handle(LeadershipEnded(driver.now))
    assert driver.engine.cluster.pods == {}
    assert [type(each) for each in driver.run()] == [Bind]


@pytest.mark.parametrize(
    ("ours", "theirs", "rules"),
    [
        ({"cpu": "3"}, {"cpu": "3", "nodeName": "a"}, ["overcommit"]),
        ({"cpu": "3"}, {"cpu": "3", "nodeName": "b"}, []),
        ({"cpu": "3", "schedulerName": "third"}, {"cpu": "3", "nodeName": "a"}, []),
        ({"affinity": apart_from("web", ZONE)}, {"nodeName": "b"}, ["anti_affinity"]),
        ({}, {"affinity": apart_from("web"), "nodeName": "a"}, ["anti_affinity"]),
        ({}, {"affinity": apart_from("web"), "nodeName": "b"}, []),
        ({}, {"affinity": beside("db"), "nodeName": "a"}, []),
    ],
)
def test_conflicts_with_another_scheduler(ours, theirs, rules):
    driver = Driver(
        node("a", {ZONE: "z"}), node("b", {ZONE: "z"}), pod("ours", WEB, nodeName="a", **ours)
    )
    newcomer = record_of(pod("theirs", WEB, schedulerName="other", **theirs))[1]
    assert [each.rule for each in find_conflicts(driver.engine, newcomer)] == rules


@pytest.mark.parametrize(
    ("expected", "subject"),
    [
        ("none", pod("p")),
        ("node_rules", pod("p", affinity=node_affinity("disk", "NotIn", "hdd"))),
        ("spread", pod("p", {"app": "served"})),
        (
            "inter_pod_preferred",
            pod(
                "p",
                affinity={
                    "podAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": term("x")}]}
                },
            ),
        ),
        ("inter_pod_required", pod("p", affinity=apart_from("x"))),
        ("affected_by_others", pod("p", WEB)),
    ],
)
def test_rule_classes(expected, subject):
    service = make("v1", "Service", "s", "default", spec={"selector": {"app": "served"}})
    driver = Driver(
        *map(node, "abc"), service, pod("shy", nodeName="a", affinity=apart_from("web"))
    )
    assert rule_class(driver.decide(subject)) == expected


def test_a_decision_runs_the_same_python_whatever_the_clusters_size():
    spread = [
        {"maxSkew": 99, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
        | term("web", ZONE)
    ]
    rules = {
        "affinity": apart_from("web") | beside("web", ZONE),
        "topologySpreadConstraints": spread,
    }

    def work(size):
        driver = Driver(
            *(node(f"n{i}", {ZONE: "abc"[i % 3]}) for i in range(size)),
            *(pod(f"p{i}", WEB, nodeName=f"n{i}", **rules) for i in range(size // 2)),
        )
        subject, profile = (
            record_of(pod("p", WEB, **rules))[1],
            driver.engine.config.profiles["tessera"],
        )
        driver.engine.decide(subject, profile)
        assert driver.engine.decide(subject, profile).node
        return lines_run(lambda: driver.engine.decide(subject, profile))

    assert work(30) == work(600) > 100


def test_pods_woken_during_their_backoff_go_by_priority():
    driver = Driver(pod("low", cpu="3"))
    driver.run()
    driver.put(pod("high", cpu="3", priority=9))
    driver.run()
    driver.put(node("n"))
    assert [(type(each), each.pod.name) for each in driver.run()] == [
        (Bind, "high"),
        (Report, "low"),
    ]


@pytest.mark.parametrize("priority", [0, 5])
def test_churn_in_another_pool_wakes_nobody(priority):
    full = pod("full", cpu="4", nodeName="mine", priority=9)
    waiting = pod("p", nodeSelector={"pool": "mine"}, priority=priority)
    driver = Driver(
        node("mine", {"pool": "mine"}), node("other"), full, pod("low", nodeName="other"), waiting
    )
    driver.run()
    driver.put(passing := pod("passing", nodeName="other"))
    driver.delete(passing)
    assert driver.run() == []
    driver.delete(full)
    assert driver.binds() == {"p": "mine"}
