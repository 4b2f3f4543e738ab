"""How `shadow` judges a binding. e2e/test_shadow.py has it watch the real kube-scheduler."""

import pytest

from scheduler import feed, scorer
from scheduler.loader.configuration import load_config
from scheduler.loader.series import read_feeds
from scheduler.shadow import tally
from scheduler.shadow.judge import Judge
from scheduler.shadow.races import Event
from tests.support.objects import apart_from, node, pod
from tests.support.watching import seen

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
