"""Gangs start whole or not at all, and hold nothing while they wait."""

import json
import tracemalloc
from collections import Counter
from pathlib import Path

import pytest

from scheduler import Wait, explain, permit, try_reserve
from scheduler.engine import events
from scheduler.engine.effects import Bind, Evict, Report
from scheduler.lab import compare
from scheduler.model.gangs import COSCHEDULING_LABEL, VOLCANO_ANNOTATION, VOLCANO_TASK
from tests.support.asking import ask, run, running, saved, workload, zoned
from tests.support.devices import (
    claiming,
    device_class,
    gang,
    member,
    pod_group,
    resource_claim,
    resource_slice,
    using,
)
from tests.support.driver import Driver
from tests.support.generate import HOST, ZONE, make
from tests.support.objects import apart_from, beside, configuration, node, pod
from tests.support.work import lines_run

TWO_GANGS = Path(__file__).parent / "newer" / "two-gangs.yaml"
VOLCANO, NATIVE = "scheduling.volcano.sh/v1beta1", "scheduling.k8s.io/v1beta1"


def messages(effects):
    return {each.pod.name: each.message for each in effects if isinstance(each, Report)}


def only_message(effects, members):
    assert len(effects) == len(messages(effects)) == members, effects
    [message] = set(messages(effects).values())
    return message


def on(node_name, item):
    return item | {"spec": item["spec"] | {"nodeName": node_name}}


def annotated(item, **annotations):
    return item | {"metadata": item["metadata"] | {"annotations": annotations}}


def volcano_member(name, task="", **spec):
    return annotated(pod(name, **spec), **{VOLCANO_ANNOTATION: "g", VOLCANO_TASK: task})


def job(name, size, **spec):
    item = workload(name, None, "Job", {"parallelism": size}, cpu="1", **spec)
    item["spec"]["template"]["metadata"]["labels"][COSCHEDULING_LABEL] = name
    item["spec"]["template"]["spec"]["schedulerName"] = "tessera"
    return item


def settings(**args):
    return configuration({"pluginConfig": [{"name": "GangScheduling", "args": args}]})


CONVENTIONS = {
    "coscheduling": (pod_group("g", 3), lambda name: member("g", name, cpu="2")),
    "volcano": (
        make(VOLCANO, "PodGroup", "g", "default", spec={"minMember": 3, "queue": "default"}),
        lambda name: volcano_member(name, cpu="2"),
    ),
    "native": (
        make(
            NATIVE, "PodGroup", "g", "default", spec={"schedulingPolicy": {"gang": {"minCount": 3}}}
        ),
        lambda name: pod(name, cpu="2", schedulingGroup={"podGroupName": "g"}),
    ),
}


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_a_gang_waits_for_its_group_its_members_and_room(convention):
    group, make_member = CONVENTIONS[convention]
    driver = Driver(node("a"), make_member("p0"), make_member("p1"))
    assert f"does not exist in {group['apiVersion']}" in only_message(driver.run(), 2)
    driver.put(group)
    assert "waits for members: 2 of 3 are ready" in only_message(driver.run(), 2)
    driver.put(make_member("p2"))
    assert only_message(driver.run(), 3) == (
        "gang default/g cannot start: 2 of 3 members fit. "
        "For the next, 0/1 nodes are available: 1 Insufficient cpu."
    )
    driver.put(small := pod("small", cpu="4"))
    assert driver.binds() == {"small": "a"}
    driver.delete(small)
    driver.put(node("b"))
    assert sorted(driver.binds()) == ["p0", "p1", "p2"]


@pytest.mark.parametrize("convention", CONVENTIONS)
@pytest.mark.slow
def test_the_questions_say_what_the_scheduler_says_also_from_a_snapshot(convention):
    group, make_member = CONVENTIONS[convention]
    objects = [node("a"), group, *map(make_member, ["p0", "p1", "p2"])]
    live = only_message(Driver(*objects).run(), 3)
    for each in (objects, json.loads(run(objects, "snapshot").stdout)["items"]):
        assert set(ask(each, "simulate", code=1)["pending"].values()) == {live}
        assert ask(each, "explain", "p1", code=1)["message"] == live
        assert len(ask([*each, node("b")], "explain", "p1")["gang"]["placements"]) == 3
    assert explain(objects, objects[-1]).message == live


def test_interleaved_gangs_start_one_after_the_other():
    (group_a, *a), (group_b, *b) = gang("a", 4), gang("b", 4)
    driver = Driver(node("n"), group_a, group_b, answered=True)
    bound = {}
    for pair in zip(a, b):
        driver.put(*pair)
        bound |= driver.binds(0.3)
    assert sorted(bound) == ["a-0", "a-1", "a-2", "a-3"]
    for each in a:
        assert driver.binds() == {}
        driver.delete(each)
    assert len(driver.binds()) == 4


def test_messages_follow_once_members_stop_arriving():
    group, *members = gang("g", 9)
    driver, told = Driver(node("n"), group), []
    for each in members[:5]:
        driver.put(each)
        told += driver.run()
    assert len(told) == 5
    assert "5 of 9" in only_message(driver.run(2), 4)


def test_members_beyond_the_minimum_go_one_by_one_and_running_ones_count():
    group, first, *rest = gang("g", 6, least=3)
    effects = Driver(node("n"), group, on("n", first), *rest).run()
    assert sum(isinstance(each, Bind) for each in effects) == 3
    assert all(each.startswith("0/1 nodes") for each in messages(effects).values())


def test_members_that_have_succeeded_count():
    group, last = gang("g", 1, least=4)
    assert Driver(node("n"), group | {"status": {"succeeded": 3}}, last).binds() == {"g-0": "n"}


def test_a_gated_member_is_not_ready():
    group, first, second = gang("g", 2)
    driver = Driver(node("n"), group, first, member("g", "g-1", schedulingGates=[{"name": "x"}]))
    assert "1 of 2" in only_message(driver.run(), 1)
    driver.put(second)
    assert len(driver.binds()) == 2


def test_rules_between_members_hold():
    apart = gang("g", 3, affinity=apart_from("g"))
    assert "2 of 3 members fit" in only_message(Driver(*zoned("ab"), *apart).run(), 3)
    assert len(set(Driver(*zoned(), *apart).binds().values())) == 3


def test_a_member_may_need_one_that_comes_after_it():
    worker = member("g", "worker", cpu="2", affinity=beside("launcher"))
    launcher = member("g", "launcher")
    launcher["metadata"]["labels"]["app"] = "launcher"
    assert len(set(Driver(*zoned(), pod_group("g", 2), worker, launcher).binds().values())) == 1


def test_members_that_must_be_together_find_the_zone_that_holds_them():
    nodes = [node("big", {ZONE: "a"}, cpu="11"), *zoned("bbb")]
    bound = Driver(*nodes, *gang("g", 3, cpu="4", affinity=beside("g", ZONE))).binds()
    assert sorted(bound.values()) == ["n1", "n2", "n3"]


@pytest.mark.parametrize(
    "members",
    [
        [member("g", f"p{i}", cpu=cpu) for i, cpu in enumerate("23232")],
        [member("g", "any", cpu="5"), member("g", "picky", cpu="4", nodeSelector={HOST: "a"})],
    ],
)
def test_unlike_members_are_tried_in_other_orders(members):
    nodes = node("a", cpu="6", memory="99Gi"), node("b", cpu="6")
    assert len(Driver(*nodes, pod_group("g", len(members)), *members).binds()) == len(members)


def test_a_gang_takes_the_tightest_domain_and_a_replaced_member_joins_it():
    group, *members = gang("g", 3, topology=ZONE, cpu="3")
    driver = Driver(*zoned("aabbbcccc"), node("unlabelled"), group, *members, answered=True)
    bound = driver.binds()
    assert sorted(bound.values()) == ["n3", "n4", "n5"]
    driver.delete(members[0])
    driver.put(intruder := pod("x", cpu="3", nodeName=bound["g-0"]), member("g", "new", cpu="3"))
    assert f"2 of 3 members fit in {ZONE}=b" in only_message(driver.run(), 1)
    driver.delete(intruder)
    assert driver.binds() == {"new": bound["g-0"]}


def workers_beside_a_launcher(kind):
    """Three, of which a node with two devices holds two."""
    if kind == "claims":
        names = ["w0", "w1", "w2"]
        claims = map(resource_claim, names)
        return [*claims, *(member("g", each, resourceClaims=using(each)) for each in names)]
    workers = [member("g", f"w{i}", cpu="1500m" if kind == "cpu" else "1m") for i in range(3)]
    for each in workers if kind == "extended" else ():
        each["spec"]["containers"][0]["resources"]["requests"]["example.com/gpu"] = "1"
    return workers


@pytest.mark.parametrize("kind", ["cpu", "claims", "extended"])
def test_domains_that_cannot_hold_the_workers_are_not_tried(kind):
    nodes = [each for i in range(50) for each in (node(f"n{i}"), resource_slice(f"n{i}", 2))]
    objects = [
        *nodes,
        device_class(extendedResourceName="example.com/gpu"),
        pod_group("g", 4, HOST),
    ]
    driver = Driver(*objects, launcher := member("g", "launcher"), *workers_beside_a_launcher(kind))
    decision = driver.decide(launcher)
    assert "3 of 4 members fit" in decision.message
    assert decision.gang.cost < 50
    driver.put(node("large", cpu="8"), resource_slice("large", 3))
    assert list(driver.binds().values()) == ["large"] * 4


def test_memory_does_not_grow_with_the_domains_times_the_nodes():
    def peak(size):
        objects = gang("g", 2, topology=HOST, affinity=apart_from("g"))
        driver = Driver(*(node(f"n{i}") for i in range(size)), *objects)
        tracemalloc.start()
        try:
            assert "1 of 2 members fit" in driver.decide(objects[1]).message
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(200) < 200 * 2**11


def test_a_gang_with_claims_takes_the_domain_with_the_fewest_devices_to_spare():
    slices = [resource_slice(f"n{i}", size) for i, size in enumerate((8, 3, 2), 1)]
    objects = [*zoned(), *slices, device_class(), pod_group("g", 3, ZONE)]
    assert set(Driver(*objects, *workers_beside_a_launcher("claims")).binds().values()) == {"n2"}


@pytest.mark.parametrize("order", [1, -1])
def test_the_domain_of_a_split_gang_does_not_depend_on_the_order_of_events(order):
    group, first, second, third = gang("g", 3, topology=ZONE)
    placed = [on("n1", first), on("n2", second)][::order]
    assert Driver(*zoned("ab"), group, *placed, third).binds() == {"g-2": "n1"}


def test_a_topology_key_that_no_node_has_is_named():
    effects = Driver(node("n"), *gang("g", 2, topology="rack")).run()
    assert "1 node(s) didn't have the gang's topology label" in only_message(effects, 2)


def test_min_resources_keeps_a_second_driver_off_the_first_ones_room():
    def spark(name):
        return pod_group(name, 1, minResources={"cpu": "6"}), member(name, name, cpu="1")

    driver = Driver(*zoned("ab"), *spark("first"), *spark("second"), answered=True)
    effects = driver.run()
    assert "gangs that have just started will take 5 of the 7 free" in messages(effects)["second"]
    assert driver.binds(60) == {}
    assert list(driver.binds(61)) == ["second"]
    refused = only_message(Driver(node("n"), *spark("first")).run(), 1)
    assert "minResources asks for 6 cpu, and the nodes have 4 free" in refused


def test_each_task_of_a_volcano_job_gets_its_minimum():
    spec = {"minMember": 2, "minTaskMember": {"ps": 1, "worker": 1}}
    group = make(VOLCANO, "PodGroup", "g", "default", spec=spec)
    driver = Driver(node("n"), group, *(volcano_member(f"w{i}", "worker", cpu="2") for i in "01"))
    assert "the task ps lacks 1" in only_message(driver.run(), 2)
    driver.put(volcano_member("ps", "ps", cpu="2"))
    assert sorted(driver.binds()) == ["ps", "w0"]


@pytest.mark.parametrize(
    ("objects", "config", "why"),
    [
        ([pod("p", workloadRef={"name": "w", "podGroup": "g"})], None, "support spec.workloadRef"),
        (
            [
                make(VOLCANO, "PodGroup", "g", "default", spec={"networkTopology": {}}),
                volcano_member("p"),
            ],
            None,
            "does not support spec.networkTopology",
        ),
        (
            gang("g", 1),
            configuration({"plugins": {"multiPoint": {"disabled": [{"name": "GangScheduling"}]}}}),
            "disables GangScheduling",
        ),
    ],
)
def test_what_is_not_supported_is_refused(objects, config, why):
    assert why in only_message(Driver(node("n"), *objects, config=config).run(), 1)


def test_a_pod_that_leaves_its_gang_is_placed():
    driver = Driver(node("n"), *gang("g", 1, least=2))
    assert driver.binds() == {}
    driver.put(pod("g-0"))
    assert driver.binds(2) == {"g-0": "n"}


def test_a_gang_preempts_only_if_all_of_it_then_fits():
    low = [pod(f"low{i}", cpu="4", nodeName=f"n{i}") for i in (1, 2)]
    others = [*zoned(), *low, pod("high", cpu="4", priority=99, nodeName="n3")]
    effects = Driver(*others, *gang("g", 3, cpu="4", priority=9)).run()
    assert "Preemption would not make enough room" in only_message(effects, 3)

    driver = Driver(*others, *gang("g", 2, cpu="4", priority=9))
    effects = driver.run()
    victims = [v.name for each in effects if isinstance(each, Evict) for v in each.victims]
    assert sorted(victims) == ["low1", "low2"]
    assert {e.nominated_node for e in effects if isinstance(e, Report)} == {"n1", "n2"}
    driver.delete(low[0])
    driver.put(pod("intruder", cpu="4", priority=9))
    assert not [each for each in driver.run(20) if not isinstance(each, Report)]
    driver.delete(low[1])
    assert sorted(driver.binds(20)) == ["g-0", "g-1"]


def test_a_member_never_preempts_its_own_gang():
    members = member("g", "low", cpu="3"), member("g", "high", cpu="3", priority=9)
    effects = Driver(node("n"), pod("x", nodeName="n"), pod_group("g", 2), *members).run()
    assert "1 of 2 members fit" in only_message(effects, 2)


def test_a_member_that_preempts_leaves_a_lesser_member_its_room():
    members = member("g", "a", cpu="3", priority=9), member("g", "b", cpu="1", priority=5)
    driver = Driver(node("n"), pod("low", cpu="4", nodeName="n"), pod_group("g", 2), *members)
    driver.run()
    assert sorted(driver.engine.cluster.nominated) == ["a", "b"]


def test_a_member_whose_bind_fails_keeps_its_room():
    driver = Driver(node("n"), *gang("g", 4), pod("rival", cpu="1"))
    assert len(driver.binds()) == 4
    [report] = driver.engine.handle(events.BindFailed(driver.now, "g-2", "refused"))
    assert report.nominated_node == "n"
    assert driver.binds() == {}
    assert driver.binds(2) == {"g-2": "n"}


def test_a_gang_of_which_no_bind_succeeds_keeps_nothing():
    driver = Driver(node("n"), *gang("g", 2, cpu="2"), pod("rival", cpu="4"))
    for name in driver.binds():
        driver.engine.handle(events.BindFailed(driver.now, name, "refused"))
    assert driver.binds() == {"rival": "n"}


def test_after_a_crash_in_mid_gang_the_rest_goes_first():
    group, first, *rest = gang("g", 4)
    rivals = [pod(f"a-rival-{i}", cpu="1") for i in range(3)]
    driver = Driver(node("n"), *rivals, *gang("other", 3), *rest, on("n", first), group)
    assert sorted(driver.binds()) == ["g-1", "g-2", "g-3"]


@pytest.mark.parametrize("point", [permit, try_reserve])
def test_a_plugin_that_refuses_one_member_stops_all(point):
    hook = point(lambda pod, node: "no" if pod.name == "g-1" else None, name="picky")
    driver = Driver(node("n"), *gang("g", 3), plugins=[hook])
    effects = driver.run()
    assert len(messages(effects)) == len(effects) == 3
    assert not driver.engine.cluster.pods


def test_no_member_is_bound_while_one_waits_for_its_permit():
    late = permit(
        lambda p, node: Wait("soon", seconds=9) if p.labels.get("late") else None, name="late"
    )
    group, first, second = gang("g", 2)
    waiting = member("g", "g-1", cpu="1")
    waiting["metadata"]["labels"]["late"] = "yes"
    driver = Driver(node("n"), group, first, waiting, member("g", "extra"), plugins=[late])
    assert driver.run() == []
    driver.put(second)
    assert sorted(driver.binds()) == ["extra", "g-0", "g-1"]


def test_members_get_devices_of_their_own_and_one_that_they_share():
    members = [member("g", name, resourceClaims=using(name, "shared")) for name in "ab"]
    claims = [claiming(name)[0] for name in "ab"]
    objects = [*zoned("ab"), device_class(), resource_claim("shared"), pod_group("g", 2), *claims]
    assert "1 of 2" in only_message(Driver(*objects, resource_slice("n1", 2), *members).run(), 2)
    assert Driver(*objects, resource_slice("n1", 3), *members).binds() == {"a": "n1", "b": "n1"}


def test_members_that_share_a_device_find_the_node_that_holds_them():
    nodes = node("empty", cpu="3"), node("busy", cpu="16"), pod("x", cpu="12", nodeName="busy")
    devices = device_class(), resource_slice("empty", 1), resource_slice("busy", 1)
    members = gang("g", 2, cpu="2", resourceClaims=using("shared"))
    driver = Driver(*nodes, *devices, resource_claim("shared"), *members)
    assert driver.binds() == {"g-0": "busy", "g-1": "busy"}


def starts_among_small_pods(config, owner=None):
    """When a gang starts on a node where one small pod ends, and one arrives, every minute."""
    small = [running(f"s{i}", "n", owner=owner, cpu="1") for i in range(4)]
    driver = Driver(node("n"), *small, *gang("g", 4), config=config, answered=True)
    for minute in range(30):
        if "g-0" in driver.binds(60):
            return minute
        driver.delete(small.pop(0))
        small.append(running(f"s{minute + 4}", "", owner=owner, cpu="1"))
        driver.put(small[-1])
    return None


def test_room_is_held_for_a_gang_that_has_waited_long():
    assert starts_among_small_pods(None) == 8
    assert starts_among_small_pods(settings(holdAfterSeconds=0)) == 4
    assert starts_among_small_pods(settings(holdForSeconds=0)) is None
    assert starts_among_small_pods(None, owner="ReplicaSet") is None


def test_held_room_is_given_back_and_none_is_held_for_a_gang_that_cannot_fit():
    config = settings(holdAfterSeconds=0, holdForSeconds=60)
    for size, delayed in ((4, True), (5, False)):
        driver = Driver(
            node("n"), pod("slow", cpu="1", nodeName="n"), *gang("g", size), config=config
        )
        driver.run()
        driver.put(node("n", {"changed": "yes"}))
        driver.run()
        driver.put(pod("small", cpu="1"))
        assert (not driver.binds()) == delayed
        assert driver.binds(61) == ({"small": "n"} if delayed else {})


def holding(*others):
    """A driver in which room is held on the node `n` for the gang `g`, for a minute."""
    config = settings(holdAfterSeconds=0, holdForSeconds=60)
    driver = Driver(node("n"), *others, *gang("g", 4), config=config)
    driver.run()
    driver.put(node("n", {"changed": "yes"}))
    assert "Room is held" in only_message(driver.run(), 4)
    return driver


def test_a_gang_that_loses_its_group_lets_another_hold_room():
    driver = holding(pod("slow", cpu="1", nodeName="n"))
    driver.delete(pod_group("g", 4))
    driver.put(*gang("next", 4))
    driver.run()
    driver.put(node("n"))
    assert "Room is held" in messages(driver.run())["next-0"]


def test_a_hold_ends_on_time_after_a_more_important_pod_has_taken_the_room():
    driver = holding(slow := pod("slow", cpu="1", nodeName="n"))
    driver.delete(slow)
    driver.put(pod("urgent", cpu="1", priority=9), pod("small", cpu="1"))
    assert driver.binds() == {"urgent": "n"}
    assert driver.binds(61) == {"small": "n"}


@pytest.mark.parametrize("rules", [{}, {"affinity": apart_from("g"), "cpu": "1m"}])
@pytest.mark.slow
def test_a_gang_that_cannot_fit_costs_other_pods_little(rules):
    def work(*waiting):
        driver = Driver(*(node(f"n{i}", cpu="1") for i in range(99)), *waiting, answered=True)
        driver.run()

        def churn():
            for i in range(300):
                driver.put(small := pod(f"p{i}"))
                assert driver.binds(0.001)
                driver.delete(small)

        return lines_run(churn)

    assert work(*gang("g", 100, **rules)) < 1.5 * work()


def test_a_drain_names_the_gang_and_keeps_it_in_its_domain():
    def placed(i):
        item = running(f"g-{i}", f"n{i}", "g", owner="Job", cpu="3")
        item["metadata"]["labels"][COSCHEDULING_LABEL] = "g"
        return item

    objects = [pod_group("g", 2, ZONE), placed(1), placed(2)]
    held = ask([*zoned("aab"), *objects], "drain-check", "n1", code=1)["nodes"]["n1"]
    assert f"1 of 2 members fit in {ZONE}=a" in held["blockers"][0]["reason"]
    free = ask([*zoned("aaba"), *objects], "drain-check", "n1")["nodes"]["n1"]
    assert free["moves"] == {"default/g-1": "n4"}
    assert "is left with 1 of the 2 that it needs" in free["notes"][0]


def test_capacity_and_new_nodes_count_whole_gangs(tmp_path):
    path = saved(tmp_path, job("g", 6), pod_group("g", 6))
    assert ask([node("a")], "capacity", "--workload", path)["fits"] == 0
    assert ask(zoned("ab"), "capacity", "--workload", path)["fits"] == 8
    grown = ask([node("a"), job("g", 21), pod_group("g", 21)], "simulate", "--node-template", "a")
    assert len(grown["new_nodes"]["a"]) == 5
    never = [node("a"), job("g", 2, nodeSelector={"x": "y"}), pod_group("g", 2)]
    assert ask(never, "simulate", "--node-template", "a", code=1)["new_nodes"] == {}


def test_another_schedulers_pods_are_a_gang_only_with_their_group():
    group, *members = gang("g", 5, schedulerName="default-scheduler")
    alone = ask([node("n"), *members], "simulate", code=1)
    assert (len(alone["placed"]), "placed one by one" in alone["warnings"][0]) == (4, True)
    whole = ask([node("n"), group, *members], "simulate", code=1)
    assert (whole["placed"], "kube-scheduler ignores that" in whole["warnings"][0]) == ({}, True)


@pytest.mark.parametrize("protocol", [{}, {"arrive": 400}, {"protocol": "replay"}])
def test_the_lab_places_whole_gangs_and_measures_their_wait(protocol):
    result = compare(
        ["default"], manifests=[TWO_GANGS], seeds=3, jobs=1, placements=True, **protocol
    )
    for seed, each in enumerate(result.runs["default"]):
        names, measured = result.placements("default", seed), each.measures
        assert set(Counter((n[:9], n.partition("copy")[2]) for n in names).values()) == {4}
        assert measured["unplaced"] == 4 * measured["gangs_unplaced"]
        if "protocol" in protocol:
            assert measured["gang_wait_seconds"] == pytest.approx(measured["wait_seconds"])
        else:
            assert len(names) == 4
