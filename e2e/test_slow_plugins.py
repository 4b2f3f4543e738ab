"""Plugins that are slow or hang, in `tessera run` and `tessera extender`."""

import re
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from e2e.support.account import token
from e2e.support.api import eventually
from e2e.support.tessera import ELECTED, LEASE, Tessera, assert_sound
from tests.support.generate import make
from tests.support.objects import claim, local_volume, mounting, node, pod, waiting_class

# A pod's label `<hook>=<how>` makes that hook stall, until the test opens the gate of that name.
PLUGINS = """
import sqlite3, threading, time
from pathlib import Path

from scheduler import Change, Stateful, node_filter, scorer

HERE = Path(__file__).parent
DATABASE = sqlite3.connect(HERE / "database", timeout=600)

def stall(pod, hook):
    DATABASE.execute("select 1")  # fails on any thread but the one that imported this
    how = pod.labels.get(hook)
    if how is None:
        return
    with (HERE / "calls").open("a") as calls:
        print(pod.name, hook, file=calls)
    if how == "slow":
        time.sleep(2)
    elif how == "lock":
        threading.Event().wait()
    elif how == "c":  # in a call that lets go of the GIL and ignores signals
        DATABASE.execute("begin exclusive")
        sqlite3.connect(HERE / "database", timeout=600).execute("begin exclusive")
    while how in ("sleep", "burn") and not (HERE / f"open-{pod.name}").exists():
        time.sleep(0.02) if how == "sleep" else sum(n for n in range(10**6))

@scorer(name="Whole")
def whole(pod, nodes):
    stall(pod, "score")
    return nodes.names == "a"

@node_filter(per_node=True)
def each(pod, node):
    stall(pod, "filter")

def ask(pod, nodes, change):
    stall(pod, "retry-if")

@node_filter(retry_on=Change.POD_ADDED, retry_if=ask)
def picky(pod, nodes):
    yield "not yet", "retry-if" in pod.labels
"""

STATEFUL = """
class Keeper(Stateful, name="keeper"):
    def __init__(self):
        while (HERE / "hold-init").exists():
            time.sleep(0.02)

    def annotate(self, pod, node):
        stall(pod, "annotate")

    def reserve(self, pod, node):
        stall(pod, "reserve")

    def release(self, pod, node):
        stall(pod, "release")
"""


def hung_after(seconds):
    return f"import scheduler.live.worker\nscheduler.live.worker.HUNG_SECONDS = {seconds}\n"


class Plugins:
    def __init__(self, folder):
        self.folder = folder
        (folder / "calls").touch()

    def flags(self, *extras):
        (self.folder / "plugins.py").write_text("".join((PLUGINS, *extras)))
        return "--plugin", str(self.folder / "plugins.py")

    def calls(self):
        return (self.folder / "calls").read_text().splitlines()

    def wait_in(self, name, hook):
        eventually(lambda: f"{name} {hook}" in self.calls())

    def open(self, name):
        (self.folder / f"open-{name}").touch()


@pytest.fixture
def plugins(tmp_path, api):
    api.create(node("a"), node("b"))
    return Plugins(tmp_path)


def wait_for_renewals(api, count):
    seen = set()
    eventually(lambda: seen.add(api.get(LEASE)["spec"]["renewTime"]) or len(seen) > count)


def wait_hung(tessera):
    return eventually(lambda: (reply := tessera.get("/healthz"))[0] == 503 and reply[1], 60)


def assert_undisturbed(tessera):
    assert tessera.get("/healthz") == (200, "ok")
    assert not re.search("lost the Lease|in doubt|cannot watch| error ", tessera.log), tessera.log


def test_a_scorer_that_takes_two_seconds_only_slows_scheduling(api, start, proxy, plugins):
    api.create(*(pod(f"p{i}", {"score": "slow"}) for i in range(3)))
    tessera = start(*plugins.flags(), through=proxy, config=ELECTED)
    assert_sound(api, tessera)
    assert proxy.count("POST", "/binding") == len(plugins.calls()) == 3
    assert_undisturbed(tessera)


@pytest.mark.parametrize(("hook", "how"), [("score", "burn"), ("reserve", "sleep")])
def test_the_lease_and_earlier_decisions_do_not_wait_for_a_hook(
    api, start, proxy, plugins, hook, how
):
    api.create(make("scheduling.k8s.io/v1", "PriorityClass", "high", value=100), node("c"))
    victim = api.create(pod("victim", cpu="3", nodeName="b"))
    api.create(waiting_class("manual"), claim("data", "manual"))
    volume = api.create(local_volume("disk", "manual", "a"))
    api.patch(volume, {"status": {"phase": "Available"}}, "/status")
    on_b = {"kubernetes.io/hostname": "b"}
    api.create(
        pod("1-plain"),
        pod("2-huge", cpu="64"),
        pod("3-mounting", volumes=mounting("data")),
        pod("4-urgent", cpu="3", priorityClassName="high", nodeSelector=on_b),
        pod("5-slow", {hook: how}),
    )
    tessera = start(*plugins.flags(STATEFUL, hung_after(600)), through=proxy, config=ELECTED)
    plugins.wait_in("5-slow", hook)
    lists = proxy.lists()

    api.wait_bound(pod("1-plain"))
    eventually(lambda: api.events(pod("1-plain"), "Scheduled"))
    api.wait_pending(pod("2-huge"), "Insufficient cpu")
    eventually(lambda: api.events(pod("2-huge"), "FailedScheduling"))
    eventually(lambda: api.read(volume)["spec"].get("claimRef"))
    annotations = {"pv.kubernetes.io/bind-completed": "yes"}
    bound = {"metadata": {"annotations": annotations}, "spec": {"volumeName": "disk"}}
    api.patch(claim("data", "manual"), bound)
    assert api.wait_bound(pod("3-mounting")) == "a"
    eventually(lambda: "deletionTimestamp" in api.read(victim)["metadata"])
    wait_for_renewals(api, 14)  # more than the Lease's duration holds
    assert_undisturbed(tessera)

    api.delete(victim)
    plugins.open("5-slow")
    assert_sound(api, tessera, pending=1)
    assert proxy.lists() == lists


def test_nothing_is_decided_until_a_slow_reserve_has_caught_up(api, start, plugins):
    tessera = start(*plugins.flags(STATEFUL), config=ELECTED)
    api.wait_bound(api.create(pod("first")))
    api.create(pod("theirs", {"reserve": "sleep"}, nodeName="b"))
    plugins.wait_in("theirs", "reserve")
    api.create(pod("ours", cpu="2"), pod("filler", cpu="3", nodeName="a"))
    api.delete(api.create(pod("fleeting", {"reserve": "slow"}, nodeName="b")))
    wait_for_renewals(api, 4)  # by when the watch has shown all of these
    plugins.open("theirs")
    assert api.wait_bound(pod("ours")) == "b"
    assert_sound(api, tessera)
    assert plugins.calls() == ["theirs reserve"]


def test_each_kind_of_hook_is_named_when_it_hangs_and_scheduling_resumes(api, start, plugins):
    tessera, reports = start(*plugins.flags(STATEFUL, hung_after(1))), []

    def assert_named(plugin, name, function):
        reports.append(report := wait_hung(tessera))
        assert report.startswith(f"plugin {plugin} has hung on pod default/{name} ")
        assert re.search(rf"at \S+/plugins\.py:\d+ in {function}", report)

    def resume(name):
        plugins.open(name)
        eventually(lambda: tessera.get("/healthz")[0] == 200)

    (hold := plugins.folder / "hold-init").touch()
    api.create(pod("first"))
    assert_named("keeper", "first", "Keeper.__init__")
    hold.unlink()
    api.wait_bound(pod("first"))
    for hook, how, plugin, function in (
        ("score", "burn", "Whole", "whole"),
        ("filter", "sleep", "each", "each"),
        ("annotate", "sleep", "keeper", "Keeper.annotate"),
    ):
        api.create(pod(hook, {hook: how}))
        assert_named(plugin, hook, function)
        resume(hook)
        api.wait_bound(pod(hook))
    api.wait_pending(api.create(pod("waiting", {"retry-if": "sleep"})), "not yet")
    api.create(pod("theirs", {"release": "sleep"}, nodeName="a"))
    assert_named("picky", "waiting", "ask")
    resume("waiting")
    api.delete(pod("theirs"))
    assert_named("keeper", "theirs", "Keeper.release")
    resume("theirs")
    assert_sound(api, tessera, pending=1)
    assert [tessera.log.count(each) for each in reports] == [1] * len(reports)


def test_many_slow_calls_in_one_decision_are_no_hang(api, start, plugins):
    api.create(*(node(f"n{i}") for i in range(8)), pod("p", {"filter": "slow"}))
    quicker = "\n_sleep, time.sleep = time.sleep, lambda seconds: _sleep(min(seconds, 0.2))"
    tessera = start(*plugins.flags(hung_after(1), quicker))
    assert_sound(api, tessera)
    assert_undisturbed(tessera)


def resume_once_seen(api, plugins, name):
    """The renewals give the watches time to show what the test has changed."""
    wait_for_renewals(api, 2)
    plugins.open(name)


@pytest.mark.parametrize(
    "change",
    [
        lambda api: api.patch(node("a"), {"metadata": {"labels": {"pool": "other"}}}),
        lambda api: api.patch(node("a"), {"spec": {"unschedulable": True}}),
        lambda api: api.create(pod("theirs", cpu="3", nodeName="a")),
    ],
    ids=["relabelled", "cordoned", "filled"],
)
def test_a_slow_decision_is_made_again_if_its_node_is_ruled_out(api, start, plugins, change):
    for name in "ab":
        api.patch(node(name), {"metadata": {"labels": {"pool": "web"}}})
    tessera = start(*plugins.flags(), config=ELECTED)
    ours = api.create(pod("ours", {"score": "sleep"}, cpu="2", nodeSelector={"pool": "web"}))
    plugins.wait_in("ours", "score")
    change(api)
    resume_once_seen(api, plugins, "ours")
    assert api.wait_bound(ours) == "b"
    assert_sound(api, tessera)
    assert not api.events(ours, "SchedulingConflict")


def test_unrelated_changes_do_not_undo_a_decision_that_hung(api, start, plugins):
    tessera = start(*plugins.flags(hung_after(1)))
    api.create(pod("ours", {"score": "sleep"}, cpu="3"))
    plugins.wait_in("ours", "score")
    api.create(pod("theirs", nodeName="a"), node("c"))
    wait_hung(tessera)
    plugins.open("ours")
    assert api.wait_bound(pod("ours")) == "a"
    assert plugins.calls() == ["ours score"]


@pytest.mark.parametrize(("cordoned", "evicted"), [("a", False), ("b", True)])
def test_a_slow_preemption_evicts_only_if_that_still_helps(api, start, plugins, cordoned, evicted):
    api.create(make("scheduling.k8s.io/v1", "PriorityClass", "high", value=100))
    victim = api.create(pod("victim", cpu="3", nodeName="a"))
    start(*plugins.flags(), config=ELECTED)
    on_a = {"kubernetes.io/hostname": "a"}
    urgent = pod("p", {"filter": "sleep"}, cpu="3", priorityClassName="high", nodeSelector=on_a)
    api.create(urgent)
    plugins.wait_in("p", "filter")
    api.patch(node(cordoned), {"spec": {"unschedulable": True}})
    resume_once_seen(api, plugins, "p")
    if evicted:
        eventually(lambda: api.events(victim, "Preempted"))
    else:
        api.wait_pending(urgent, "were unschedulable")
    assert ("deletionTimestamp" in api.read(victim)["metadata"]) == evicted


def test_a_hung_leader_makes_way_and_stands_again_once_it_recovers(api, start, proxy, plugins):
    leader = start(*plugins.flags(), "--leader-elect", through=proxy)
    api.create(pod("p", {"score": "sleep"}))
    plugins.wait_in("p", "score")
    standby = start("--leader-elect")
    assert "plugin Whole has hung on pod default/p" in wait_hung(leader)
    assert_sound(api, standby)
    assert standby.leads and not leader.leads

    plugins.open("p")
    standby.process.terminate()
    eventually(lambda: leader.leads)
    api.create(pod("next"))
    assert_sound(api, leader)
    assert proxy.count("POST", "/binding") == 1
    assert leader.get("/healthz") == (200, "ok")


@pytest.mark.parametrize(
    ("how", "number"), [("lock", signal.SIGTERM), ("burn", signal.SIGINT), ("c", signal.SIGTERM)]
)
def test_a_signal_ends_the_process_under_a_hook(api, start, plugins, how, number):
    tessera = start(*plugins.flags(), "--leader-elect")
    api.create(pod("p", {"score": how}))
    plugins.wait_in("p", "score")
    tessera.process.send_signal(number)
    assert tessera.process.wait(30) == 0
    assert not api.get(LEASE)["spec"].get("holderIdentity")
    assert "Traceback" not in tessera.log, tessera.log


@pytest.fixture
def start_extender(plane, api):
    started = []

    def start(*flags):
        kubeconfig = plane.write_kubeconfig("slow-extender", {"token": token(api)})
        started.append(Tessera(plane, kubeconfig, *flags, verb="extender"))
        return started[-1].wait_ready()

    yield start
    for each in started:
        each.kill()


def post(extender, verb, body, seconds=30):
    with requests.Session() as session:
        session.trust_env = False
        return session.post(f"http://{extender.address}/{verb}", json=body, timeout=seconds).json()


def candidates(item):
    return {"Pod": item, "NodeNames": ["a", "b"]}


def binding(item):
    metadata = item["metadata"]
    names = {"PodName": metadata["name"], "PodNamespace": metadata["namespace"]}
    return names | {"PodUID": metadata["uid"], "Node": "a"}


def test_a_busy_extender_answers_probes_and_drops_abandoned_requests(api, start_extender, plugins):
    extender = start_extender(*plugins.flags(STATEFUL))
    slow = api.create(pod("slow", {"reserve": "burn"}))
    with pytest.raises(requests.Timeout):
        post(extender, "bind", binding(slow), seconds=0.5)
    plugins.wait_in("slow", "reserve")
    with pytest.raises(requests.Timeout):
        post(extender, "filter", candidates(pod("abandoned", {"filter": "lock"})), seconds=0.5)
    with ThreadPoolExecutor() as pool:
        patient = pool.submit(post, extender, "filter", candidates(pod("patient")))
        assert extender.get("/healthz") == extender.get("/readyz") == (200, "ok")
        plugins.open("slow")
        assert patient.result()["NodeNames"] == ["a", "b"]
    assert not api.node_of(slow)
    assert post(extender, "bind", binding(slow)) == {"Error": ""}
    assert api.node_of(slow) == "a"
    assert_undisturbed(extender)


def test_a_hung_extender_says_so_and_ends_on_sigterm(start_extender, plugins):
    extender = start_extender(*plugins.flags(hung_after(1)))
    with pytest.raises(requests.Timeout):
        post(extender, "prioritize", candidates(pod("p", {"score": "lock"})), seconds=0.5)
    report = wait_hung(extender)
    assert report.startswith("plugin Whole has hung on pod default/p ")
    assert report in post(extender, "filter", candidates(pod("next")))["Error"]
    extender.process.terminate()
    assert extender.process.wait(30) == 0
    assert extender.log.count(report) == 1


BACKTRACKING = """
import re
import scheduler.live.process

scheduler.live.process._STOP_SECONDS = 1

@scorer
def backtracking(pod, nodes):
    print(pod.name, "regex", file=(HERE / "calls").open("a"), flush=True)
    re.fullmatch("(a+)+b", "a" * 99)
"""


def test_sigterm_ends_a_regular_expression_that_holds_the_gil(api, start, plugins):
    tessera = start(*plugins.flags(BACKTRACKING))
    api.create(pod("p"))
    plugins.wait_in("p", "regex")
    tessera.process.terminate()
    assert tessera.process.wait(30) == 1
    assert "in backtracking" in tessera.log, tessera.log
