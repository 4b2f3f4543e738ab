"""scheduler_perf's files without a cluster: reading, refusals, waiting and the check."""

import json
from pathlib import Path

import msgspec
import pytest

from scheduler.bench.scheduler_perf import ops, waiting
from scheduler.bench.scheduler_perf.check import violations
from scheduler.bench.scheduler_perf.collector import sampled_rates
from scheduler.bench.scheduler_perf.go_template import expand
from scheduler.bench.scheduler_perf.history import NEVER, History, Life
from scheduler.bench.scheduler_perf.templates import prepared_nodes
from scheduler.bench.scheduler_perf.workloads import read_workloads
from scheduler.errors import InputError
from scheduler.model import wire
from tests.support.files import invoke
from tests.support.generate import HOST
from tests.support.objects import apart_from, beside, node, pod, term

TINY = Path(__file__).parents[1] / "e2e/scheduler_perf/tiny.yaml"
MEASURED = {"opcode": "createPods", "count": 1, "collectMetrics": True}
START = {"opcode": "startCollectingMetrics", "namespaces": ["a"]}


def case(*steps, name="Case", workloads=({"name": "w"},), **fields):
    return {"name": name, "workloadTemplate": steps, "workloads": workloads} | fields


def saved(folder, *cases):
    (folder / "cases.yaml").write_text(json.dumps(cases))
    return folder / "cases.yaml"


def test_the_tiny_file_has_every_opcode():
    [workload] = read_workloads(TINY, "-slow")
    assert {step.op.opcode() for step in workload.steps} == ops.OPCODES.keys() - {"createPodSets"}
    namespaces = [s.op.namespace for s in workload.steps if isinstance(s.op, ops.CreatePods)]
    assert namespaces == ["team-0", "team-1", "urgent", "namespace-9", "namespace-16"]
    assert msgspec.structs.astuple(workload.size) == (3, 6, 0, 6, 0)


@pytest.mark.parametrize(
    ("labels", "names", "expected"),
    [
        ("", [], "A/x A/y/1 B/x"),
        ("fast", [], "A/x B/x"),
        ("+fast,-b", [], "A/x"),
        ("b,", [], "B/x"),
        ("", ["A/y/1"], "A/y/1"),
        ("-fast", ["A"], "A/y/1"),
    ],
)
def test_selection(tmp_path, labels, names, expected):
    fast = {"name": "x", "labels": ["fast"]}
    first = case(MEASURED, name="A", workloads=[fast, {"name": "y/1"}])
    file = saved(tmp_path, first, case(MEASURED, name="B", workloads=[fast], labels=["b"]))
    assert [each.name for each in read_workloads(file, labels, names)] == expected.split()


@pytest.mark.parametrize(
    ("labels", "names", "message"),
    [
        ("tinny", [], "no workload has the label tinny; did you mean tiny?"),
        ("-tiny", [], "--labels -tiny leaves no workload"),
        ("", ["Tiny/2Node"], "there is no Tiny/2Node; did you mean Tiny/2Nodes?"),
    ],
)
def test_a_selection_of_nothing_is_refused(labels, names, message):
    with pytest.raises(InputError) as refusal:
        read_workloads(TINY, labels, names)
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--scheduler-perf", TINY, "--nodes", "5"], "--nodes does not apply to --scheduler-perf"),
        (["--labels", "short"], "--labels and --policy need --scheduler-perf"),
    ],
)
def test_an_option_that_would_have_no_effect_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        invoke("bench", *arguments)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (case(MEASURED, {"opcode": "updateAny"}), "[1]: the opcode updateAny is not supported"),
        (case(MEASURED | {"volumePath": "a"}), "[0] (createPods): volumePath: unknown field"),
        (case(MEASURED, metricsCollectorConfig={}), "metricsCollectorConfig is not supported"),
        (case(MEASURED | {"persistentVolumeTemplatePath": "a"}), "TemplatePath is not supported"),
        (case(MEASURED | {"count": 10**9}), "count: Expected `int` <= 500000"),
        (case(*[MEASURED | {"count": 300_000}] * 2), "creates 600,000 objects; the limit is"),
        (case(MEASURED | {"count": -1}), "count: Expected `int` >= 0"),
        (case(MEASURED | {"countParam": "$pods"}), "countParam: params has no pods"),
        (case(MEASURED | {"countParam": "pods"}), "countParam: must be $"),
        (case(MEASURED, workloads=[{"name": "w", "params": {"n": 1}}]), "params.n: no op uses it"),
        (case(MEASURED | {"skipWaitToCompletion": True}), "skipWaitToCompletion excludes"),
        (case(MEASURED | {"steadyState": True}), "steadyState needs a duration"),
        (case(MEASURED | {"podTemplatePath": "no.yaml"}), "no.yaml: No such file"),
        (case({"opcode": "sleep", "duration": "soon"}), "duration: 'soon' is not a duration"),
        (case({"opcode": "churn", "mode": "recreate", "templatePaths": ["a"]}), "needs a number"),
        (case({"opcode": "barrier", "stageRequirement": "Ready"}), "stageRequirement: Invalid"),
        (case({"opcode": "barrier", "namespaces": ["a"]}), "no earlier op has the namespace a"),
        (case({"opcode": "stopCollectingMetrics"}), "no startCollectingMetrics comes before"),
        (case(START, MEASURED), "[1] (createPods): metrics are already being collected"),
        (case(START), "has no stopCollectingMetrics"),
        (case({"opcode": "createNodes", "count": 1}), "no op collects metrics"),
    ],
)
def test_only_a_selected_workload_is_refused(tmp_path, wrong, message):
    file = saved(tmp_path, wrong, case(MEASURED, name="Sound"))
    assert len(read_workloads(file, names=["Sound"])) == 1
    with pytest.raises(InputError) as refusal:
        read_workloads(file)
    assert str(refusal.value).startswith(f"{file}: Case/w: ")
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{{ if .Index }}a: b{{ end }}", "{{ if .Index }}: if is not supported"),
        ("a: {{ .Index | printf }}", "| is not supported"),
        ("a: {{ DivideInt 1 .Index }}", "division by zero"),
        ("a: {{ Mod 1 }}", "Mod takes two numbers"),
        ("a: {{ (Mod 1 2 }}", "the parentheses do not match"),
        ("a: {{ 1) (2 }}", "the parentheses do not match"),
        pytest.param("a: {{" + "(" * 2000 + ")" * 2000 + "}}", "nested 50 deep", id="deep"),
        ("a: '{{ .Index'", "a {{ is never closed"),
        ("kind: Node", "kind: must be Pod"),
        ("spec: {nodeSelecter: {}}", "spec.nodeSelecter: unknown field"),
        ("spec: {priority: high}", "spec.priority: Expected `int`"),
        ("[]", "must hold one object"),
    ],
)
def test_a_faulty_template_is_refused(tmp_path, text, message):
    (tmp_path / "pod.yaml").write_text(text)
    with pytest.raises(InputError) as refusal:
        read_workloads(saved(tmp_path, case(MEASURED, defaultPodTemplatePath="pod.yaml")))
    assert f"(createPods): {tmp_path / 'pod.yaml'}: " in str(refusal.value)
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("pod-{{.Index}}-{{ .Count }}", "pod-7-10"),
        ("{{ AddInt 1 (MultiplyInt .Index 0.5) (div .Count 3) }}", "7"),
        ("{{ Mod (SubtractInt .Index .Count) 2 }}", "-1"),
        ("a \n {{- /* why */ -}} b {{- .Index }} c", "ab7 c"),
    ],
)
def test_templates_expand_as_in_go(text, expected):
    assert expand(text, 7, 10) == expected


def test_fields_may_have_any_case_but_labels_keep_theirs(tmp_path):
    (tmp_path / "pod.yaml").write_text("Metadata: {GenerateName: a, labels: {Name: {{.Index}} }}")
    op = {"OpCode": "createPods", "CountParam": "$n", "collectmetrics": True}
    fields = {
        "DefaultPodTemplatePath": "pod.yaml",
        "workloads": [{"Name": "w", "Params": {"n": 2}}],
    }
    [workload] = read_workloads(saved(tmp_path, case(op, **fields)))
    [step] = workload.steps
    [_, second] = step.templates[0].objects(step.op.count)
    assert second["metadata"] == {"generateName": "a", "labels": {"Name": "1"}}


def test_node_strategies(tmp_path):
    def nodes(**strategy):
        op = {"opcode": "createNodes", "count": 3} | strategy
        step = read_workloads(saved(tmp_path, case(op, MEASURED)))[0].steps[0]
        return list(prepared_nodes(step.op, step.templates[0], 10))

    zoned = nodes(labelNodePrepareStrategy={"labelKey": "zone", "labelValues": ["a", "b"]})
    assert [each["metadata"]["labels"] for each in zoned] == [
        {HOST: f"node-1{i}", "zone": zone} for i, zone in enumerate("aba")
    ]
    unique = nodes(uniqueNodeLabelStrategy={"labelKey": "rack"})
    assert len({each["metadata"]["labels"]["rack"] for each in unique}) == 3
    strategy = {"nodeAllocatable": {"cpu": 2}, "csiNodeAllocatable": {"disk": {"count": 1}}}
    csi_node, first, *_ = nodes(nodeAllocatableStrategy=strategy)
    assert first["status"]["allocatable"] == {"cpu": "2", "memory": "32Gi", "pods": "110"}
    assert csi_node["spec"]["drivers"][0]["allocatable"] == {"count": 1}


def test_throughput_is_sampled_in_whole_seconds():
    assert sampled_rates([1.9, 2.1, 2.2, 2.3, 4.5, 5.0]) == [3, 0.5, 0.5]
    assert sampled_rates([0.1, 1.1]) == []


def life(name, node_name, created, bound, removed=NEVER, **fields):
    metadata = wire.Metadata(name=name, namespace="default", uid=name, labels={"app": "web"})
    spec = json.dumps(pod(name, nodeName=node_name, **fields)["spec"]).encode()
    return Life(metadata, created, bound, removed, removed, spec=spec)


async def test_a_wait_that_gets_nowhere_names_a_pod(monkeypatch):
    monkeypatch.setattr(waiting, "STALL_SECONDS", 0)
    waiter = waiting.Waiter(History(None), lambda: None)
    bound, deleted = life("a", "n1", 1, 2), life("b", "", 1, NEVER, 3)
    await waiter.until("Scheduled", [bound, deleted])
    with pytest.raises(waiting.StuckError, match="1 of 2 pods, such as default/c, are not sched"):
        await waiter.until("Scheduled", [bound, life("c", "", 1, NEVER)])


BIG, APART, BESIDE = {"cpu": "3"}, {"affinity": apart_from("web")}, {"affinity": beside("web")}
SPREAD = {"topologySpreadConstraints": [term("web", maxSkew=1, whenUnsatisfiable="DoNotSchedule")]}


@pytest.mark.parametrize(
    ("rule", "stays", "fault"),
    [
        (BIG, [("n1", 1, 2, 4), ("n1", 3, 5)], None),
        (BIG, [("n1", 1, 2, 5), ("n1", 3, 4, 6), ("n1", 7, 8)], "n1: cpu is overcommitted"),
        (BIG, [("n3", 1, 2)], "is on no node that exists"),
        (APART, [("n1", 1, 2, 4), ("n1", 3, 5)], None),
        (APART, [("n1", 1, 2, 5), ("n1", 3, 4, 6)], "anti-affinity with p1 is broken"),
        (BESIDE, [("n1", 1, 2), ("n1", 3, 4)], None),
        (BESIDE, [("n1", 1, 2, 3), ("n2", 4, 5)], None),
        (BESIDE, [("n1", 1, 2, 6), ("n2", 3, 4, 5)], "apart from its group"),
        (BESIDE, [("n1", 1, 3), ("n2", 2, 4)], "apart from its group"),
        (SPREAD, [("n1", 1, 4), ("n1", 2, 5), ("n2", 3, 6)], None),
        (SPREAD, [("n1", 1, 2), ("n2", 3, 4, 7), ("n1", 5, 6)], None),
        (SPREAD, [("n1", 1, 2), ("n1", 3, 4)], "spreading"),
        (SPREAD, [("n2", 1, 2, 3), ("n1", 4, 5), ("n1", 6, 7), ("n1", 8, 9)], "spreading"),
    ],
)
def test_the_check_knows_which_pods_met(rule, stays, fault):
    pods = [life(f"p{i}", *stay, **rule) for i, stay in enumerate(stays)]
    found = violations(pods, [node("n1"), node("n2")], {"n1": 0, "n2": 0})
    assert fault in found[0] if fault else found == []


def test_a_node_that_came_later_does_not_count_against_spreading():
    pods = [life("a", "n1", 1, 2, **SPREAD), life("b", "n1", 3, 4, **SPREAD)]
    assert violations(pods, [node("n1"), node("n2")], {"n1": 0, "n2": 5}) == []
