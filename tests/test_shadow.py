"""How `shadow` judges a binding. e2e/test_shadow.py has it watch the real kube-scheduler."""

import math

import pytest

from scheduler import feed, scorer
from scheduler.loader.configuration import load_config
from scheduler.loader.series import read_feeds
from scheduler.shadow import tally
from scheduler.shadow.bindings import Bindings
from scheduler.shadow.judge import Judge
from scheduler.shadow.races import Event
from tests.support.objects import (
    apart_from,
    claim,
    local_volume,
    mounting,
    node,
    pod,
    waiting_class,
)
from tests.support.watching import bound_to, gpu_claim, gpus, seen, selecting, taken_by, using

CORDON = {"unschedulable": True}


def shown(time, item, arrived=None):
    kind, key, record, _ = seen(item)
    return Event(time, kind, key, record, arrived)


def gone(time, item):
    return shown(time, item)._replace(record=None)


def bound(time, name, on, arrived=None, **spec):
    item = pod(name, nodeName=on, **{"schedulerName": "default-scheduler"} | spec)
    return shown(time, item, time - 0.1 if arrived is None else arrived)


def judged(start, *events, policy=None):
    found = tally.Tally(has_policy=policy is not None)
    Judge(load_config(None), policy, found).follow([*(shown(0, e) for e in start), *events], [])
    return found.report()


def outcomes(*arguments):
    return {name: count for name, count in judged(*arguments).outcomes.items() if count}


def busy(on):
    return pod(f"on-{on}", cpu="2", memory="4Gi", nodeName=on)


def test_the_best_node_and_an_equal_one_agree():
    nodes = [node("a"), node("b")]
    assert outcomes([*nodes, busy("a")], bound(9, "p", "b")) == {"best": 1}
    assert outcomes(nodes, bound(9, "p", "b")) == {"tie": 1}


def test_a_lower_score_comes_with_both_nodes_scores():
    report = judged([node("a"), node("b"), busy("a")], bound(9, "p", "a"))
    [found] = report.disagreements
    assert (report.observed, report.agreed, found.cause) == (1, 0, "score")
    assert (found.pod, found.theirs.node, found.ours.node) == ("default/p", "a", "b")
    assert found.theirs.scores["NodeResourcesFit"] < found.ours.scores["NodeResourcesFit"]


@pytest.mark.parametrize(
    ("on", "reason"), [("a", "node(s) were unschedulable"), ("z", "the node does not exist")]
)
def test_an_infeasible_node_comes_with_the_reason(on, reason):
    [found] = judged([node("a", **CORDON), node("b")], bound(9, "p", on)).disagreements
    assert (found.cause, found.reasons, found.ours.node) == ("infeasible", [reason], "b")


def test_a_pod_that_fits_nowhere_has_no_node_of_ours():
    [found] = judged([node("a")], bound(9, "p", "a", cpu="5")).disagreements
    assert (found.ours, found.reasons) == (None, ["Insufficient cpu"])


@pytest.mark.parametrize(("no_better", "cause"), [(100, "sampling"), (99, "score")])
def test_sampling_explains_a_node_that_could_lead_a_sample(no_better, cause):
    nodes = [node(f"n{i}") for i in range(150)]
    start = [*nodes, *(busy(f"n{i}") for i in range(no_better))]
    assert outcomes(start, bound(9, "p", "n0")) == {cause: 1}


@pytest.mark.parametrize(("changed", "outcome"), [(8.95, "race"), (5, "infeasible")])
def test_a_cordon_excuses_only_a_bind_that_was_under_way(changed, outcome):
    events = shown(changed, node("a", **CORDON)), bound(9, "p", "a")
    assert outcomes([node("a"), node("b")], *events) == {outcome: 1}


@pytest.mark.parametrize(("added", "outcome"), [(9.5, "race"), (11, "infeasible")])
def test_a_node_may_be_seen_just_after_its_first_pod(added, outcome):
    assert outcomes([node("a")], bound(9, "p", "b"), shown(added, node("b"))) == {outcome: 1}


def test_a_deletion_that_the_other_scheduler_had_not_seen_is_a_race():
    start = [node("a", cpu="5"), node("b"), busy("a")]
    assert outcomes(start, gone(8.95, busy("a")), bound(9, "p", "b")) == {"race": 1}


def test_binds_that_land_out_of_order_are_a_race():
    start, large = [node("a", cpu="6", memory="12Gi"), node("b")], {"cpu": "2", "memory": "4Gi"}
    events = bound(9, "second", "b", 8.9, **large), bound(9.01, "first", "a", 8.8, **large)
    assert outcomes(start, *events) == {"race": 1, "best": 1}


def test_looking_for_a_race_changes_nothing():
    rule = {"labels": {"app": "x"}, "affinity": apart_from("x")}
    events = bound(5, "p", "a", **rule), bound(9, "q", "a", **rule), bound(13, "r", "b", **rule)
    assert outcomes([node("a"), node("b")], *events) == {"tie": 1, "infeasible": 1, "best": 1}


def test_the_report_is_bounded(monkeypatch):
    monkeypatch.setattr(tally, "MOST_LISTED", 2)
    monkeypatch.setattr(tally, "MOST_WORKLOADS", 3)
    report = judged([node("a", **CORDON)], *(bound(9 * i, f"p{i}", "a") for i in range(1, 6)))
    assert (report.outcomes["infeasible"], len(report.disagreements)) == (5, 2)
    assert sorted(each.pods for each in report.workloads) == [1, 1, 1, 2]


@feed(every=30)
def favourite():
    return "a"


@scorer
def favoured(pod, nodes):
    return [name == favourite.of(nodes) for name in nodes.names]


def test_a_policys_feed_is_played_or_said_to_be_fetched_once():
    policy, start = load_config(None, [favoured, favourite]), [node("a"), node("b")]
    events = bound(5, "p", "a"), bound(9, "q", "b")
    report = judged(start, *events, policy=policy)
    assert [(e.pod, e.ours.node) for e in report.policy.differences] == [("default/q", "a")]
    assert "favourite was fetched once" in report.warnings[0]

    played = policy.with_series(read_feeds({"favourite": [(0, "a"), (7, "b")]}))
    report = judged(start, *events, policy=played)
    assert (report.policy.compared, report.policy.differed, report.warnings) == (2, 0, [])


def watched(start, *changes):
    """The outcomes of what the watches show. A change is a time and an object."""
    bindings, found = Bindings(), tally.Tally(has_policy=False)
    judge = Judge(load_config(None), None, found)
    for time, item in (*((0, each) for each in start), *changes):
        judge.follow(bindings.take(time - 1, 99), bindings.peek(99))
        bindings.see(shown(time, item), current=time > 0)
    judge.follow(bindings.take(math.inf, 99), [])
    return {name: count for name, count in found.report().outcomes.items() if count}


def theirs(name, **spec):
    return pod(name, schedulerName="default-scheduler", **spec)


@pytest.mark.parametrize("provisioned", [20, 500])
def test_a_pod_counts_on_its_node_while_its_volume_is_made(provisioned):
    start = [node("a", cpu="6"), node("b"), waiting_class("disks", "csi"), claim("data", "disks")]
    large = {"cpu": "4", "volumes": mounting("data")}
    changes = [
        (5, theirs("db", **large)),
        (5.1, selecting("a")),
        (10, theirs("p")),
        (10.1, theirs("p", nodeName="b")),
        (provisioned, taken_by("data", "a")),
        (provisioned, bound_to("a")),
        (provisioned + 1, theirs("db", nodeName="a", **large)),
    ]
    assert watched(start, *changes) == {"best": 2}


@pytest.mark.parametrize("provisioner", ["csi", "kubernetes.io/no-provisioner"])
def test_a_pods_new_volume_does_not_excuse_its_node(provisioner):
    start = [node("a"), node("b"), busy("a"), waiting_class("disks", provisioner)]
    start += [claim("data", "disks"), theirs("db", volumes=mounting("data"))]
    made = provisioner == "csi"
    start += [] if made else [local_volume(f"on-{each}", "disks", each) for each in "ab"]
    changes = [
        *[(5, selecting("a"))] * made,
        (5.1, taken_by("data", "a")),
        (5.2, bound_to("a")),
        (6.2, theirs("db", volumes=mounting("data"), nodeName="a")),
    ]
    assert watched(start, *changes) == {"score": 1}


def test_a_pods_new_devices_do_not_excuse_its_node():
    start = [node("a"), node("b"), busy("a"), *gpus("a", "b"), gpu_claim("c")]
    changes = [
        (5, theirs("p", **using("c"))),
        (5.1, gpu_claim("c", on="a", user="p")),
        (5.2, theirs("p", nodeName="a", **using("c"))),
    ]
    assert watched(start, *changes) == {"score": 1}


def test_a_pod_goes_where_room_was_made_though_the_binding_clears_its_nomination():
    failed = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    nominee = theirs("p") | {"status": {"nominatedNodeName": "a", "conditions": [failed]}}
    changes = (5, nominee), (40, theirs("p", nodeName="a"))
    assert watched([node("a"), node("b"), busy("a")], *changes) == {"best": 1}


def test_a_pod_that_came_and_was_bound_while_a_watch_was_broken_is_missed_once():
    bindings, event = Bindings(), shown(5, pod("p", nodeName="a"))
    assert [bindings.see(event, current=False) for _ in range(2)] == [True, False]


def test_a_pod_whose_volume_could_not_be_made_is_judged_on_its_next_attempt():
    start = [node("a", cpu="5"), node("b"), waiting_class("disks", "csi"), claim("data", "disks")]
    changes = [
        (5, theirs("db", volumes=mounting("data"))),
        (5.1, selecting("a")),
        (10, claim("data", "disks")),
        (11, busy("a")),
        (20, selecting("b")),
        (25, theirs("db", volumes=mounting("data"), nodeName="b")),
    ]
    assert watched(start, *changes) == {"best": 1}
