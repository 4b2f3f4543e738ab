"""What a scheduler_perf run observes, and how it is reported."""

import asyncio
from types import SimpleNamespace

import pytest

from scheduler.bench.plan import Size
from scheduler.bench.results import KUBE_SCHEDULER, TESSERA, new_results
from scheduler.bench.scheduler_perf import collector
from scheduler.bench.scheduler_perf.history import NEVER, History, Life
from scheduler.bench.scheduler_perf.report import PerfOutput, tables
from scheduler.bench.scheduler_perf.results import PerfPlan, PerfRun
from scheduler.kube.client import Client
from scheduler.kube.login import Login
from scheduler.model import wire
from tests.support.objects import node, pod
from tests.support.waiting import eventually

SIZE = Size(1, 0, 0, 1, 0)


def run_of(workload="Case/w", scheduler=TESSERA, **figures):
    return PerfRun(
        mode="e2e", workload=workload, size=SIZE, scheduler=scheduler, repeat=0, **figures
    )


@pytest.fixture
async def history(credentials):
    async with Client(Login(credentials)) as client:
        following = asyncio.create_task((history := History(client)).follow())
        await history.ready()
        yield history
        following.cancel()
        await asyncio.gather(following, return_exceptions=True)


async def test_the_history_orders_a_victims_stages(api, history):
    api.create(node("n"), victim := pod("victim"))
    api.bind(victim, "n")
    condition = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    api.patch(victim, {"status": {"conditions": [condition]}})
    api.delete(victim)
    api.create(pod("next"))
    await eventually(lambda: len(history.pods) == 2)
    first, second = history.pods.values()
    assert first.created < first.bound < first.removed < second.created
    assert (first.preempted, second.preempted, second.bound) == (True, False, NEVER)
    assert first.as_object()["spec"]["nodeName"] == "n"


async def test_a_watch_that_lost_changes_leaves_a_gap(api, history):
    api.end_watches("pods")
    api.create(pod("seen"))
    await eventually(lambda: len(history.pods) == 1)
    assert not history.has_gaps
    api.end_watches("pods")
    api.create(pod("listed"))
    api.compact()
    await eventually(lambda: len(history.pods) == 2)
    await history.ready()
    assert history.has_gaps


async def test_the_clock_runs_from_the_first_creation_to_the_last_event(monkeypatch):
    def life(name, bound_at):
        metadata = wire.Metadata(name=name, uid=name)
        return Life(metadata, 1, NEVER if bound_at == NEVER else 2, bound_at=bound_at)

    async def metrics():
        return ""

    pods = [life("before", 9), life("a", 11), life("b", 12), life("c", 13), life("waits", NEVER)]
    events = {"before": 30, "a": 11, "b": 12, "c": 16.5}
    sent = {"before": 8, "a": 10.5, "b": 11, "c": 11}
    history = SimpleNamespace(selected=lambda *_: pods, event_at=events, sent_at=sent, pods={})
    process, cpu = SimpleNamespace(pid=0), iter([1, 7])
    scheduler = SimpleNamespace(metrics=metrics, cpu_seconds=cpu.__next__, process=process)
    monkeypatch.setattr(collector, "time", SimpleNamespace(perf_counter=lambda: 10))
    measuring = collector.Collector(run := run_of(), history, scheduler)
    await measuring.start(["default"], {})
    await measuring.stop()
    await measuring.finish()
    assert (run.bound, run.unbound, run.scheduled_events) == (3, 1, 3)
    assert (run.pods_per_second, run.bindings_per_second, run.cpu_seconds_per_pod) == (0.5, 1, 2)


@pytest.fixture
def output(tmp_path):
    unused = dict.fromkeys(("sweep_workloads", "sweep_modes", "sweep_nodes", "sweep_running"), ())
    own = {"scheduler_perf": "cases.yaml", "labels": "", "thresholds": False, "policy": None}
    plan = PerfPlan(
        size=SIZE, workloads=(), modes=("e2e",), repeats=1, engine_repeats=0, **own, **unused
    )
    return PerfOutput(tmp_path, new_results(plan))


def test_losses_are_as_plain_as_wins(output):
    for name, speed, cpu in (("won", 300, 1), ("lost", 50, 8), ("level", 101, 2)):
        output.add(run_of(name, KUBE_SCHEDULER, pods_per_second=100, cpu_seconds_per_pod=4), [])
        output.add(run_of(name, pods_per_second=speed, cpu_seconds_per_pod=cpu), [])
    assert output.results.conclusion.endswith(
        "less CPU a pod on 2 of 3 workloads and more on 1; it was faster on 1 and slower on 1."
        " Workloads of under 100 pods show that they run, but little more."
    )
    assert [(row[5], row[8]) for row in tables(output.results)[0].rows] == [
        ("3.0x faster", "4.0x less"),
        ("2.0x SLOWER", "2.0x MORE"),
        ("level", "2.0x less"),
    ]
    output.add(run_of("wrong", violations=["n1: cpu is overcommitted"]), [])
    assert output.results.conclusion.startswith("These results do not count")


def test_a_workloads_name_stays_text(output):
    output.add(run_of("=<b>/w"), [("default/a", "creation_to_binding", 1)])
    output.write_report()
    assert "e2e,'=<b>/w," in (output.folder / "samples.csv").read_text()
    assert "=&lt;b&gt;/w" in (output.folder / "report.html").read_text()
