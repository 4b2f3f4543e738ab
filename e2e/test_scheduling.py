"""The live loop on a real API server."""

import json
import time
from pathlib import Path

import pytest

from e2e.support.api import eventually, path_of
from e2e.support.proxy import reply
from e2e.support.tessera import assert_sound
from scheduler import explain
from tests.support.generate import make
from tests.support.objects import apart_from, beside, configuration, node, pod

WEB, DB = {"app": "web"}, {"app": "db"}
TAINT = {"key": "k", "effect": "NoSchedule"}
# So that a pod which is bound within the test was woken, and did not merely time out.
SLOW_RETRIES = configuration(podInitialBackoffSeconds=200, podMaxBackoffSeconds=200)


def relabel(item, labels):
    return lambda api: api.patch(item, {"metadata": {"labels": labels}})


N, FULL = node("n"), pod("other", cpu="4", nodeName="n")
WAKE_UPS = {
    "node added": ([], {}, lambda api: api.create(N)),
    "node relabelled": ([N], {"nodeSelector": {"disk": "ssd"}}, relabel(N, {"disk": "ssd"})),
    "node untainted": (
        [node("n", taints=[TAINT])],
        {},
        lambda api: api.patch(N, {"spec": {"taints": None}}),
    ),
    "node uncordoned": (
        [node("n", unschedulable=True)],
        {},
        lambda api: api.patch(N, {"spec": {"unschedulable": False}}),
    ),
    "node grown": (
        [N, FULL],
        {},
        lambda api: api.patch(N, {"status": {"allocatable": {"cpu": "8"}}}, "/status"),
    ),
    "pod deleted": ([N, FULL], {}, lambda api: api.delete(FULL)),
    "pod finished": (
        [N, FULL],
        {},
        lambda api: api.patch(FULL, {"status": {"phase": "Succeeded"}}, "/status"),
    ),
    "pod bound": ([N], {"affinity": beside("db")}, lambda api: api.create(pod("db", DB))),
    "pod relabelled": (
        [N, pod("other", nodeName="n")],
        {"affinity": beside("db")},
        relabel(FULL, DB),
    ),
    "anti-affine pod deleted": (
        [N, pod("other", nodeName="n", affinity=apart_from("web"))],
        {},
        lambda api: api.delete(FULL),
    ),
    "namespace relabelled": (
        [N, pod("db", DB, nodeName="n")],
        {"affinity": beside("db", namespaceSelector={"matchLabels": {"woken": "yes"}})},
        relabel(make("v1", "Namespace", "default"), {"woken": "yes"}),
    ),
    "own toleration added": (
        [node("n", taints=[TAINT])],
        {},
        lambda api: api.patch(
            pod("p"), {"spec": {"tolerations": [*api.read(pod("p"))["spec"]["tolerations"], TAINT]}}
        ),
    ),
    "own gate removed": (
        [N],
        {"schedulingGates": [{"name": "g"}]},
        lambda api: api.patch(pod("p"), {"spec": {"schedulingGates": None}}),
    ),
}


@pytest.mark.parametrize("name", WAKE_UPS)
def test_wake_up(api, start, name):
    given, spec, change = WAKE_UPS[name]
    waiting = api.create(*given, pod("p", WEB, **spec))
    tessera = start(config=SLOW_RETRIES)
    api.wait_pending(waiting)
    change(api)
    assert api.wait_bound(waiting) == "n"
    assert_sound(api, tessera)


def test_events_and_condition_are_upstreams_and_written_once(api, start, proxy):
    api.create(N, pod("theirs", schedulerName="default-scheduler"))
    tessera = start(through=proxy)
    fits, too_big = api.create(pod("fits")), api.create(pod("too-big", cpu="9"))

    message = api.wait_pending(too_big)
    assert message == explain([N], too_big).message
    assert api.condition(too_big)["reason"] == "Unschedulable"
    [failed] = eventually(lambda: api.events(too_big, "FailedScheduling"))
    assert (failed["type"], failed["action"], failed["note"]) == ("Warning", "Scheduling", message)
    [done] = eventually(lambda: api.events(fits, "Scheduled"))
    assert (done["reportingController"], done["note"]) == (
        "tessera",
        "Successfully assigned default/fits to n",
    )

    for attempt in range(2, 7):
        relabel(too_big, {"attempt": str(attempt)})(api)
        eventually(
            lambda n=attempt: (
                tessera.metric("scheduler_schedule_attempts_total", result="unschedulable") == n
            )
        )
    [series] = api.events(too_big, "FailedScheduling")
    assert series["series"]["count"] == 2
    assert (proxy.count("PATCH", "/status"), proxy.count("PATCH", "/events")) == (1, 1)
    assert not api.node_of(pod("theirs")) and not api.condition(pod("theirs"))


def test_nothing_binds_before_every_list_is_complete(api, start, proxy):
    waiting = api.create(N, pod("p"))
    fault = proxy.intercept("GET", "/statefulsets", reply(500), times=10**6)
    tessera = start(through=proxy, wait=False)
    eventually(lambda: proxy.count("GET", "/statefulsets") > 3)
    assert tessera.get("/readyz")[0] == 503 and tessera.get("/healthz")[0] == 200
    assert not api.node_of(waiting)
    fault["left"] = 0
    assert api.wait_bound(waiting)


def test_plugins_steer_pods_and_failing_ones_stop_nothing(api, start, tmp_path):
    (tmp_path / "bad.py").write_text(
        "from scheduler import node_filter, scorer\n"
        "@scorer\ndef broken(pod, nodes): raise KeyError('x')\n"
        "@node_filter\ndef moody(pod, nodes): assert pod.name != 'cursed'\n"
    )
    api.create(N, node("idle"), pod("old", cpu="2", nodeName="n"), pod("cursed"), pod("p"))
    packing = Path(__file__).parents[1] / "examples" / "tight_pack.py"
    tessera = start("--plugin", packing, "--plugin", tmp_path / "bad.py", "--log-format", "json")
    assert api.wait_bound(pod("p")) == "n"
    assert "bad.py:5: AssertionError" in api.wait_pending(pod("cursed"))
    assert tessera.metric("tessera_plugin_errors_total", plugin="broken") == 1
    assert any(
        "bad.py:3: KeyError" in json.loads(line)["message"] for line in tessera.log.splitlines()
    )


def test_metrics(api, start):
    api.create(
        N, node("m"), pod("plain"), pod("shy", WEB, affinity=apart_from("web")), pod("big", cpu="9")
    )
    tessera = start()
    eventually(lambda: tessera.metric("scheduler_schedule_attempts_total", result="scheduled") == 2)
    for name, labels, value in (
        ("scheduler_scheduling_algorithm_duration_seconds_count", {}, 3),
        ("scheduler_scheduling_attempt_duration_seconds_count", {"profile": "tessera"}, 3),
        (
            "scheduler_plugin_execution_duration_seconds_count",
            {"plugin": "InterPodAffinity", "extension_point": "Filter"},
            3,
        ),
        (
            "scheduler_framework_extension_point_duration_seconds_count",
            {"extension_point": "Score"},
            2,
        ),
        ("scheduler_pod_scheduling_sli_duration_seconds_count", {"attempts": "1"}, 2),
        ("scheduler_pending_pods", {"queue": "unschedulable"}, 1),
        ("scheduler_unschedulable_pods", {"plugin": "NodeResourcesFit"}, 1),
        ("scheduler_queue_incoming_pods_total", {"queue": "active"}, 3),
        ("scheduler_event_handling_duration_seconds_count", {"event": "NodeAdd"}, 2),
        ("scheduler_preemption_attempts_total", {}, 1),
        ("tessera_decision_duration_seconds_count", {"rule_class": "inter_pod_required"}, 1),
        ("tessera_count_upkeep_duration_seconds_count", {}, 2),
    ):
        assert tessera.metric(name, **labels) == value, name
    assert tessera.metric("tessera_count_build_duration_seconds_count") > 0
    for edge in ("1e-05", "0.001", "16.384"):
        assert (
            f'scheduler_scheduling_algorithm_duration_seconds_bucket{{le="{edge}"}}'
            in tessera.get("/metrics")[1]
        )


def test_a_configured_rate_limit_holds_binds_back(api, start, proxy):
    api.create(N, *(pod(f"p{i}") for i in range(5)))
    tessera = start(
        through=proxy, config=configuration(clientConnection={"qps": 0.001, "burst": 17})
    )
    eventually(lambda: tessera.metric("scheduler_cache_size", type="pods") == 5)
    eventually(lambda: proxy.count("POST", "/binding"))
    time.sleep(0.5)
    assert proxy.count("POST", "/binding") + proxy.lists() == 17


def test_a_conflict_with_another_scheduler_is_reported(api, start):
    ours = api.create(N, pod("ours", WEB, cpu="3", affinity=apart_from("web")))
    tessera = start()
    api.wait_bound(ours)
    theirs = api.create(pod("theirs", WEB, cpu="3", schedulerName="other"))
    api.call(
        "POST",
        f"{path_of(theirs)}/binding",
        {"metadata": {"name": "theirs"}, "target": {"name": "n"}},
    )
    notes = eventually(lambda: api.events(ours, "SchedulingConflict"))
    assert "default/theirs (scheduler other)" in notes[0]["note"]
    for rule in ("overcommit", "anti_affinity"):
        assert tessera.metric("tessera_conflicts_total", rule=rule) == 1
