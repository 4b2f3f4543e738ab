"""The benchmark's workloads, its independent check and its arithmetic. Nothing here is timed."""

import pytest
from msgspec import structs

from scheduler import InputError
from scheduler.bench.engine_mode import run_engine
from scheduler.bench.hard_cases import HARD_CASES
from scheduler.bench.inputs import read_template
from scheduler.bench.plan import HARD_WORKLOADS, PRESETS, WORKLOADS, Case, Size
from scheduler.bench.results import Run, Spread
from scheduler.bench.scrape import read_metrics
from scheduler.bench.summary import Summary
from scheduler.bench.targets import evaluate
from scheduler.bench.verify import violations, volume_faults
from scheduler.bench.workloads import BenchWorkload
from scheduler.report.page import Table, render_page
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


@pytest.mark.parametrize("name", HARD_WORKLOADS)
def test_each_hard_case_is_placed_soundly_with_no_wasted_attempt(name):
    size = Size(nodes=30, running=90, groups=4, pending=25, arrivals=0)
    HARD_CASES[name](name, size, 0).check_size()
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


def test_targets_are_ratios_of_medians():
    runs = [run_of("required", "tessera", pods_per_second=speed) for speed in (100, 450, 999)]
    runs += [
        run_of("required", "kube-scheduler", pods_per_second=50),
        run_of("required", "ceiling", pods_per_second=600),
    ]
    targets = evaluate(PRESETS["reference"], Summary(runs))
    assert [(each.ratio, each.met) for each in targets if "pods/s" in each.name] == [
        (9, False),
        (0.75, True),
    ]


def test_a_template_that_the_api_would_reject_names_the_file(tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "kind: Pod\nspec: {containers: [{resources: {requests: {cpu: x}}}]}"
    )
    with pytest.raises(InputError, match=r"mine.yaml: .*requests.cpu"):
        read_template(tmp_path / "mine.yaml")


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
