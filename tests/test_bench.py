"""The benchmark's workloads, its independent check and its arithmetic. Nothing here is timed."""

import json
import re
import subprocess
import sys
from collections import defaultdict
from types import SimpleNamespace

import pytest
from msgspec import structs

from scheduler import InputError
from scheduler.bench.ai_jobs import AI_JOBS
from scheduler.bench.engine_mode import run_engine
from scheduler.bench.hard_cases import HARD_CASES, workload_for
from scheduler.bench.inputs import read_templates
from scheduler.bench.loopback.run import run_loopback
from scheduler.bench.output import Output
from scheduler.bench.plan import AI_WORKLOADS, HARD_WORKLOADS, PRESETS, WORKLOADS, Case, Size
from scheduler.bench.progress import Progress
from scheduler.bench.results import Run, Spread, new_results
from scheduler.bench.runner import check_plan, schedulers_of
from scheduler.bench.scrape import read_metrics
from scheduler.bench.stages import SandboxStage
from scheduler.bench.summary import Summary
from scheduler.bench.targets import evaluate
from scheduler.bench.verify import violations, volume_faults
from scheduler.bench.workloads import BenchWorkload
from scheduler.errors import ClusterError
from scheduler.kube.events import _MAX_YIELDING, _MOST_WRITERS, _WAITING_PER_WRITER
from scheduler.report.figures import bars
from scheduler.report.machine import busy_warnings
from scheduler.report.page import Table, render_page
from scheduler.sandbox.binaries import FOLDER_VARIABLE
from tests.support.asking import workload as deployment
from tests.support.files import invoke, write
from tests.support.generate import ZONE
from tests.support.objects import apart_from, beside, local_volume, node, node_affinity, pod, term

TINY = Size(nodes=30, running=200, groups=20, pending=100, arrivals=0)
FAILED_ATTEMPTS = {"hopeless": 20, "preemption": 25, "protected": 25, "waiting": 25}
WEB = {"app": "web"}


@pytest.mark.parametrize("name", WORKLOADS)
def test_each_workload_starts_sound_and_is_placed_soundly(name):
    workload = BenchWorkload(name, TINY, seed=1)
    running = list(workload.running())
    names = {each["metadata"]["name"] for each in running}
    assert len(names) == TINY.running
    assert violations([*workload.namespaces(), *workload.nodes(), *running], names) == []

    run, samples = run_engine(PRESETS["small"], Case("engine", name, TINY), 0)
    assert (run.violations, run.unbound) == ([], 2 if name == "mixed" else 0)
    assert len(samples) >= TINY.pending


@pytest.mark.parametrize("name", HARD_WORKLOADS + AI_WORKLOADS)
def test_each_hard_case_is_placed_soundly_with_no_wasted_attempt(name):
    size = Size(nodes=30, running=90, groups=4, pending=25, arrivals=0)
    (HARD_CASES | AI_JOBS)[name](name, size, 0).check_size()
    run, _ = run_engine(PRESETS["hard"], Case("engine", name, size), 0)
    assert (run.violations, run.unbound) == ([], 20 if name == "hopeless" else 0)
    assert run.failed_attempts == FAILED_ATTEMPTS.get(name, 0)


def test_the_check_finds_a_volume_that_is_out_of_reach_or_taken():
    volume = local_volume("v", "manual", "a")
    assert list(volume_faults([(volume, "a"), (volume, "b")])) == [
        "v: is bound twice",
        "v: is not on b",
    ]


def test_no_cache_helps_unique():
    run, _ = run_engine(PRESETS["small"], Case("engine", "unique", TINY), 0)
    requests = {
        str(each["spec"]["containers"]) for each in BenchWorkload("unique", TINY, 0).pending()
    }
    assert run.first_uses >= len(requests) == TINY.pending


def test_a_size_that_cannot_work_is_refused():
    with pytest.raises(InputError, match="raise --nodes or --groups"):
        BenchWorkload("required", structs.replace(TINY, groups=2), 0).check_size()


@pytest.mark.parametrize(
    ("spec", "fault"),
    [
        ({"cpu": "3901m"}, "a: cpu is overcommitted"),
        ({"affinity": apart_from("web")}, "anti-affinity with other is broken"),
        ({"affinity": beside("db")}, "pod affinity is broken"),
        ({"affinity": beside("web"), "nodeName": "b"}, "apart from its group"),
        ({"affinity": node_affinity(ZONE, "In", "west")}, "node affinity is broken"),
        ({"containers": [{"resources": {"limits": {"cpu": "4"}}}]}, "cpu is overcommitted"),
        (
            {"containers": [{"ports": [{"hostPort": 80}, {"hostPort": 80, "hostIP": "::1"}]}]},
            "port 80",
        ),
        ({"nodeName": "missing"}, "no node that exists"),
        ({"nodeName": "cordoned"}, "a taint is not tolerated"),
        ({"nodeName": "tainted"}, "a taint is not tolerated"),
        (
            {
                "topologySpreadConstraints": [
                    term("web", ZONE) | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
                ]
            },
            "spreading over",
        ),
    ],
)
def test_the_check_finds_each_kind_of_fault(spec, fault):
    cluster = [
        node("a", {ZONE: "east"}),
        node("b", {ZONE: "west"}),
        node("cordoned", unschedulable=True),
        node("tainted", taints=[{"key": "k", "effect": "NoSchedule"}]),
        pod("other", WEB, nodeName="a"),
    ]
    assert violations([*cluster, pod("p", WEB, cpu="3900m", nodeName="a")], {"p"}) == []
    [found] = violations([*cluster, pod("p", WEB, **{"nodeName": "a"} | spec)], {"p"})
    assert fault in found


def run_of(workload, scheduler, **fields):
    return Run(
        mode="e2e",
        workload=workload,
        size=PRESETS["reference"].size,
        scheduler=scheduler,
        repeat=0,
        **fields,
    )


def test_quantiles_are_interpolated_from_buckets():
    name, run = "scheduler_scheduling_algorithm_duration_seconds", run_of("plain", "kube-scheduler")
    buckets = "".join(
        f'{name}_bucket{{le="{le}"}} {n}\n'
        for le, n in (("1", 0), ("2", 80), ("4", 96), ("+Inf", 100))
    )
    read_metrics(run, f"# TYPE {name} histogram\n{buckets}{name}_sum 170\n{name}_count 100\n")
    assert run.decision == Spread(1.7, 1.625, 3.25, 4)


def test_the_clock_and_the_cpu_run_to_the_last_event(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(
        "scheduler.bench.progress.time", SimpleNamespace(perf_counter=lambda: clock.now)
    )
    progress, run = Progress(), run_of("plain", "tessera")
    progress.read_cpu = lambda: clock.now / 2
    for clock.now, name in zip((10, 11, 12), "abc"):
        progress.note_binding(name, "node-1")
    for clock.now, name in zip((13, 14, 16, 99), "abcc"):
        progress.note_event(name)
    progress.record(run, backlog=4, began=7)
    assert (run.bound, run.unbound, run.scheduled_events) == (3, 1, 3)
    assert (run.pods_per_second, run.bindings_per_second) == (2 / 6, 1)
    assert (run.cpu_seconds_per_pod, run.seconds_to_first_binding) == (1, 3)


def test_the_backlog_outlasts_the_events_that_are_held_back():
    held_back = _MAX_YIELDING + _MOST_WRITERS * _WAITING_PER_WRITER
    assert PRESETS["targets"].size.pending == PRESETS["reference"].size.pending > held_back


def test_targets_are_ratios_of_medians():
    runs = [
        run_of("required", "tessera", pods_per_second=speed, cpu_seconds_per_pod=cpu)
        for speed, cpu in ((100, 9), (450, 1), (999, 0.5))
    ]
    runs += [
        run_of("required", "kube-scheduler", pods_per_second=50, cpu_seconds_per_pod=100),
        run_of("required", "ceiling", pods_per_second=600),
    ]
    targets = evaluate(PRESETS["reference"], Summary(runs))
    assert [(each.name, each.ratio, each.met) for each in targets] == [
        ("CPU a pod against kube-scheduler", 0.01, True),
        ("pods/s against the ceiling", 0.75, False),
    ]


def test_the_targets_preset_judges_every_target_on_three_runs():
    plan, one = PRESETS["targets"], Spread(1, 1, 1, 1)
    check_plan(plan)
    assert min(map(plan.repeats_of, plan.cases())) >= 3
    runs = [
        structs.replace(
            Run.of(case, scheduler, 0),
            pods_per_second=1,
            cpu_seconds_per_pod=1,
            decision=one,
            creation_to_binding=one,
            peak_memory_bytes=1,
            seconds_to_first_binding=1,
        )
        for case in plan.cases()
        for scheduler in schedulers_of(SandboxStage, plan, case)
    ]
    judged = defaultdict(set)
    for target in evaluate(plan, Summary(runs)):
        judged[target.name.split(" against")[0]].add(target.workload)
    sustained = {"plain", "required", "preferred", "unique", "mixed"}
    assert judged == {
        "CPU a pod": sustained,
        "decision": sustained,
        "pods/s": sustained,
        "p99 from creation to binding": set(WORKLOADS),
        "kind-sized cluster, pods/s": {"plain", "required"},
        "kind-sized cluster, CPU a pod": {"plain", "required"},
        "start to first binding": set(WORKLOADS),
        "peak memory": set(WORKLOADS),
        "pods/s on the loopback server": {"plain", "required", "preferred"},
    }


@pytest.mark.slow
def test_the_loopback_server_takes_every_binding_and_event_and_the_churn():
    run, _ = run_loopback(PRESETS["small"], Case("loopback", "mixed", TINY), 0)
    assert (run.violations, run.bound, run.unbound, run.scheduled_events) == ([], 98, 2, 98)
    assert run.pods_per_second <= run.bindings_per_second
    assert run.cpu_seconds_per_pod and run.decision


def test_the_report_concludes_warns_and_explains(tmp_path):
    output = Output(tmp_path, new_results(PRESETS["reference"]))
    for workload, scheduler, speed, cpu, more in (
        ("plain", "tessera", 150, 1, {"bound": 10, "scheduled_events": 9}),
        ("plain", "kube-scheduler", 100, 4, {"other_load": 0.01}),
        ("required", "tessera", 120, 1, {"other_load": 0.6}),
        ("required", "kube-scheduler", 10, 50, {}),
    ):
        run = run_of(workload, scheduler, pods_per_second=speed, cpu_seconds_per_pod=cpu, **more)
        output.add(run, [])
    output.write_report()
    page = (tmp_path / "report.html").read_text()
    assert (
        '</h1>\n<p class="conclusion">Tessera schedules 1.5 (plain) to 12 (required) times as many '
        "pods a second as kube-scheduler, and uses 2% (required) to 25% (plain) of its CPU"
    ) in page
    assert "too busy to trust these times: other programs used up to 60%" in page
    assert "tessera stored only 9 Events for 10 bindings" in page
    assert "<dt>ceiling</dt>" in page
    output.add(run_of("plain", "tessera", violations=["p: a taint is not tolerated"]), [])
    assert output.results.conclusion.startswith("These results do not count")


def test_a_quiet_machine_gets_no_warning():
    assert busy_warnings([0.05, None]) == []


def test_bars_start_at_zero():
    svg = bars({"series": {"a": 1000, "b": 1010}}, "title", "unit")
    assert re.search(r'id="xtick_1".*?<text[^>]*>([^<]*)', svg, re.S)[1] == "0"


def test_the_engine_runs_alone_where_the_sandbox_cannot(tmp_path, monkeypatch):
    monkeypatch.delenv(FOLDER_VARIABLE, raising=False)
    monkeypatch.setattr("platform.machine", lambda: "arm64")
    flags = ["bench", "-w", "plain", "--nodes=6", "--running=4", "--pending=2", "--repeats=1"]
    result = invoke(*flags, "--out", tmp_path, "-o", "json")
    assert [run["mode"] for run in json.loads(result.stdout)["runs"]] == ["engine"]
    assert re.search("warning: .*engine mode alone.*arm64", result.stderr)
    with pytest.raises(ClusterError, match="arm64"):
        invoke(*flags, "--mode=e2e", "--out", tmp_path / "asked")
    with pytest.raises(InputError, match="must hold the programs"):
        invoke(*flags, "--binaries", tmp_path, "--out", tmp_path / "named")


def test_no_flag_is_dropped_in_silence(tmp_path):
    flags = ["-w", "plain", "--nodes=6", "--running=4", "--pending=2", "--repeats=1"]
    result = invoke("bench", *flags, "--mode=engine", "--score-all", "--out", tmp_path)
    assert "--score-all has no effect" in result.stderr
    assert "kube-scheduler's configuration" not in result.stdout
    tiny = ["bench", "--scheduler-perf", "e2e/scheduler_perf/tiny.yaml"]
    with pytest.raises(InputError, match="one file at a time"):
        invoke(*tiny, *tiny[1:])
    with pytest.raises(InputError, match="-tiny,tiny"):
        invoke(*tiny, "--labels=-tiny", "--labels=tiny")


def test_every_workload_of_every_template_is_measured(tmp_path):
    first = write(tmp_path, deployment("web"), deployment("db"), name="first.json")
    second = write(tmp_path, deployment("web", cpu="2"), name="second.json")
    templates = read_templates([first, second])
    assert list(templates) == ["template:web", "template:db", "template:web-2"]
    assert list(read_templates([second])) == ["template"]
    plan = structs.replace(PRESETS["small"], templates=templates)
    [pending, *_] = workload_for(plan, Case("engine", "template:web-2", TINY)).pending()
    assert pending["spec"]["containers"][0]["resources"]["requests"]["cpu"] == "2"


def test_a_template_that_the_api_would_reject_names_the_file(tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "kind: Pod\nspec: {containers: [{resources: {requests: {cpu: x}}}]}"
    )
    with pytest.raises(InputError, match=r"mine.yaml: .*requests.cpu"):
        read_templates([tmp_path / "mine.yaml"])


def test_users_text_stays_text_in_the_report():
    assert "<script>" not in render_page(
        "t", ["<script>"], [], [Table("<script>", ["<script>"], [["<script>"]])]
    )


def test_label_keys_in_a_template_raise_no_false_alarm():
    anyone = {"matchExpressions": [{"key": "app", "operator": "Exists"}]}
    rule = apart_from("", labelSelector=anyone, matchLabelKeys=["app"])
    plan = structs.replace(PRESETS["small"], template=pod("t", {"app": "$(GROUP)"}, affinity=rule))
    run, _ = run_engine(plan, Case("engine", "template", TINY), 0)
    assert (run.bound, run.violations) == (TINY.pending, [])


def test_a_failing_plugin_is_no_result(tmp_path):
    (tmp_path / "bad.py").write_text(
        "from scheduler import scorer\n@scorer\ndef bad(p, n): 1 / 0\n"
    )
    plan = structs.replace(PRESETS["small"], plugins=(str(tmp_path / "bad.py"),))
    [fault] = run_engine(plan, Case("engine", "plain", TINY), 0)[0].violations
    assert "bad.py:3: ZeroDivisionError" in fault


@pytest.mark.slow
def test_a_benchmark_that_is_cut_short_says_so(tmp_path):
    crowded = pod("web", {"app": "web"}, affinity=apart_from("web"))
    (tmp_path / "two.json").write_text(json.dumps({"kind": "List", "items": [pod("a"), crowded]}))
    size = "--nodes", "6", "--running", "10", "--groups", "2", "--pending", "2"
    done = subprocess.run(
        [sys.executable, "-m", "scheduler", "bench", "--template", "two.json", "--mode", "engine",
         *size, "--out", "out"],
        cwd=tmp_path, capture_output=True, text=True,
    )  # fmt: skip
    assert done.returncode == 2
    assert "Put $(GROUP) in its labels" in done.stderr
    assert "ended early" in (tmp_path / "out" / "results.json").read_text()
    assert "ended early" in (tmp_path / "out" / "report.html").read_text()
