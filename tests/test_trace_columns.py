"""Traces with other headings, units and formats, and what their further columns do in a run."""

import csv
import io
import math
import os
import random
import sys
from collections import Counter
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pytest

from scheduler import InputError
from scheduler.lab import compare
from scheduler.lab.scenario import Timing
from scheduler.lab.trace import Trace, reading
from scheduler.model import kinds
from scheduler.model.node_rules import ZONE
from scheduler.policies.gpu_cards import GPU
from tests.support.traces import write_trace

EXAMPLES = Path(__file__).parents[1] / "examples"
DLRM_NODES = EXAMPLES / "traces" / "dlrm-nodes.csv"
NODES = "cpu_milli,memory_mib,gpu\n64000,262144,8"
SIZE = "cpu_milli,memory_mib"
SECONDS = "example.com/expected-seconds"
GIB = 2**30


@pytest.fixture
def files(tmp_path):
    def write(pods, nodes=NODES):
        (tmp_path / "nodes.csv").write_text(nodes)
        (tmp_path / "pods.csv").write_text(pods)
        return {"nodes": tmp_path / "nodes.csv", "pods": tmp_path / "pods.csv"}

    return write


@pytest.fixture
def read(files):
    def scenario(pods, nodes=NODES, *, timed=False, columns=None):
        return Trace.read(**files(pods, nodes), timed=timed, columns=columns).scenario(0, 100)

    return scenario


def nodes_of(scenario):
    return [record for kind, record in scenario.cluster if kind is kinds.NODE]


def run(policy, **options):
    return compare({"it": policy}, seeds=1, jobs=1, placements=True, progress=False, **options)


def test_headings_that_are_meanings_need_no_mapping(read, caplog):
    [pod] = read(
        "Name,CPU cores,memory_gib,namespace,priority,group,"
        "label:Team,annotation:a/b,resource:fpga\n"
        "p,1.5,0.5,ns,-3,web,NA,sum,2",
        f"{SIZE},resource:fpga\n2000,1024,2",
    ).pods
    assert dict(pod.requests) == {"cpu": 1500, "memory": GIB // 2, "fpga": 2}
    assert (pod.full_name, pod.priority, pod.owner) == ("ns/p", -3, ("ReplicaSet", "web"))
    assert (pod.labels, pod.annotations) == ({"Team": "NA", "group": "web"}, {"a/b": "sum"})
    assert not caplog.text


@pytest.mark.parametrize(
    ("meaning", "cell", "resource", "amount"),
    [
        ("cpu_cores", "0.29", "cpu", 290),
        ("cpu_cores", "1e-5", "cpu", 1),
        ("cpu_percent", "600", "cpu", 6000),
        ("cpu_quantity", "250m", "cpu", 250),
        ("memory_bytes", "1234567", "memory", 1234567),
        ("memory_gb", "1.5", "memory", 1_500_000_000),
        ("memory_quantity", "4Gi", "memory", 4 * GIB),
        ("num_gpu", "0.25", GPU, 250),
        ("num_gpu_percent", "200", GPU, 2000),
        ("resource_gib:disk", "2.5", "disk", 5 * GIB // 2),
    ],
)
def test_units(read, meaning, cell, resource, amount):
    nodes = f"{SIZE},resource_tib:disk\n1,1,1"
    [pod] = read(f"{SIZE},x\n7,7,{cell}", nodes, columns={"x": meaning}).pods
    assert pod.requests[resource] == amount


def test_a_mapping_finds_the_header_and_may_name_its_table(read):
    columns = {"Cpus": "cpu_cores", "nodes:mem": "memory_gib", "mem": "memory_mib", "type": "group"}
    scenario = read("Jobs\n\ncpus;mem;type\n0,5;3;a", "CPUs,mem,type\n2,3,big", columns=columns)
    assert dict(scenario.pods[0].requests) == {"cpu": 500, "memory": 3 * 2**20}
    assert scenario.capacity["memory"] == 3 * GIB


def test_a_label_adds_to_a_headings_meaning_unless_that_is_ignored(read):
    text = f"{SIZE},priority,qos\n1,1,5,LS"
    assert not read(text).pods[0].labels
    [pod] = read(text, columns={"priority": "label", "qos": "label:class"}).pods
    assert (pod.priority, pod.labels) == (5, {"priority": "5", "class": "LS"})
    [pod] = read(text, columns={"priority": "ignore, label"}).pods
    assert (pod.priority, pod.labels) == (0, {"priority": "5"})


def test_a_column_that_is_not_used_is_reported(read, caplog):
    [pod] = read(f"{SIZE},cpu_cores,priorty,x,y\n1,1,9,9,9,9", columns={"y": "ignore"}).pods
    assert (pod.requests["cpu"], pod.priority) == (1, 0)
    assert [each.split("see ")[1] for each in caplog.messages] == [
        "--column cpu_cores=MEANING",
        "--column priorty=priority",
        "--column x=MEANING",
    ]


def test_nodes_have_counts_labels_and_resources(read):
    header = f"name,count,zone,rack,resource:rdma,{SIZE}\n"
    text = header + "a,11,z1,r1,2,1,1\nb,,z2,,,1,1\nc,0,z3,,,1,1"
    scenario = read(f"{SIZE},count\n1,1,2", text, columns={"rack": "label,annotation"})
    first, *_, last = nodes = nodes_of(scenario)
    assert [node.name for node in nodes] == [*(f"a-{i:02}" for i in range(11)), "b"]
    assert (first.labels[ZONE], first.labels["rack"]) == ("z1", "r1")
    assert (first.annotations, "rack" in last.labels) == ({"rack": "r1"}, False)
    assert scenario.capacity["rdma"] == 22
    assert [pod.name for pod in scenario.pods] == ["pod-0-0", "pod-0-1"]


def test_a_resource_that_the_nodes_do_not_list_is_left_out_aloud(read, caplog):
    text = f"{SIZE},resource:rdma\n1,1,5"
    assert "rdma" not in read(text).pods[0].requests
    assert "no column resource:rdma, so the pods' requests for rdma are left out" in caplog.text
    assert read(text, f"{SIZE},resource:rdma\n1,1,4").pods[0].requests["rdma"] == 5
    assert "pods.csv:2: no node has this pod's size" in caplog.text


def test_pods_of_one_name_are_reported(read, caplog):
    assert len(read(f"name,{SIZE}\na,1,1\na,1,1").pods) == 2
    assert "2 pods are named a" in caplog.text


@pytest.mark.parametrize(
    ("header", "cells", "columns", "message"),
    [
        ("x", "1", {"x": "lable"}, "column x: 'lable' is not a meaning; did you mean label"),
        ("x", "1", {"x": "memory"}, "say one of memory_bytes, memory_kib"),
        ("x", "1", {"x": "label:"}, "say label or label:NAME"),
        ("x", "1", {"x": "???"}, "known: annotation, count, cpu_milli, creation_time"),
        ("x", "1", {"x": None}, "its meaning must be text"),
        ("x", "1", ["x=label"], "columns: must be a dict"),
        ("user", "1", {"usr": "label"}, "have no such heading; did you mean user"),
        ("x", "1", {"nodes:x": "label"}, "the nodes have no such heading"),
        ("x", "1", {"x": "model"}, "column x: pods have no model"),
        ("x", "1", {"x": "cpu_cores,cpu_milli"}, "x: is given two units"),
        ("x,y", "1,1", {"x": "group", "y": "group"}, "x and y both give the group; map one"),
        ("group,label:group", "a,b", {}, "the label group holds the group"),
        ("resource:cpu", "1", {}, "the lab keeps the resource cpu for itself"),
        ("resource_gib:disk", "1", {}, "give a unit in both tables or in neither"),
        ("resource:disk", "0.5", {}, "pods.csv:2: resource:disk: '0.5' is not a whole number"),
        ("x", "lots", {"x": "memory_quantity"}, "pods.csv:2: x: 'lots' is not a quantity"),
        ("x", "1e9", {"x": "memory_tib"}, "x: 1e9 is too large"),
        ("num_gpu", "1.5", {}, "must be a share of one card, or whole cards"),
        ("priority", "high", {}, "pods.csv:2: priority: 'high' is not a number"),
        ("priority", "3000000000", {}, "priority: 3000000000 is too large"),
        ("max_per_node", "1", {}, "needs a column that means group"),
        ("group,max_per_node", ",1", {}, "group: is empty, but the pod has a limit"),
        ("group,max_per_node", "a,0", {}, "max_per_node: must be 1 or more"),
        ("count", "0", {}, "has no pods"),
        ("count", "2000001", {}, "pods.csv:2: a trace may have 2,000,000 pods at most"),
        ("x", "1", {"duration": "annotation"}, "has no duration or deletion_time"),
    ],
)
def test_a_fault_is_named(read, header, cells, columns, message):
    with pytest.raises(InputError, match=message):
        read(f"{SIZE},{header}\n1,1,{cells}", f"{SIZE},resource:disk\n1,1,1", columns=columns)


def test_too_many_rows_are_refused_before_any_is_read(read, monkeypatch):
    monkeypatch.setitem(reading.MOST, "pods", 2)
    assert len(read(f"{SIZE}\r\n1,1\r\n1,1\r\n").pods) == 2
    with pytest.raises(InputError, match="has 3 rows, and a trace may have 2 pods at most"):
        read(f"{SIZE}\nwrong,1\n1,1\n1,1\n")


def times(read, rows, header="creation_time,deletion_time", **columns):
    text = "".join(f"1,1,{row}\n" for row in rows)
    return read(f"{SIZE},{header}\n{text}", timed=True, columns=columns).times


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([",75", "500,600", ","], [(0, 75, True), (500, 100, False), (0, math.inf, True)]),
        ([",1700000090", "1700000000,inf"], [(17e8, 90, True), (17e8, math.inf, False)]),
        (
            ["2026-01-31T13:00:00.1+01:00,2026-01-31 12:01:00 UTC", ",2026-01-31T12:00:00Z"],
            [(0.1, 59.9, False), (0, 0, True)],
        ),
    ],
)
def test_a_pod_without_a_creation_time_runs_from_the_origin(read, rows, expected):
    assert times(read, rows) == [Timing(*each) for each in expected]


def test_durations_have_their_own_unit_or_the_columns(read):
    cells = ["90", "1h30m", "01:30:00", "0 days 01:30:00.000", "0-01:30:00", '"0 days, 1:30:00"']
    found = times(
        read, [f"17e17,{cell}" for cell in cells], "a,duration_minutes", a="creation_time_ns"
    )
    assert set(found) == {Timing(17e8, 5400)}


def test_a_duration_comes_before_a_deletion_time(read):
    found = times(read, ["0,9,5", "0,9,"], "creation_time,deletion_time,duration")
    assert [each.lifetime for each in found] == [5, 9]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("01/02/2026,", "creation_time: '01/02/2026' is not a time, such as"),
        ("2026-13-01,", "pods.csv:2: creation_time: '2026-13-01' is not a time"),
        ("2026-01-01,90", "the times mix dates and numbers"),
        ("inf,", "only the end of a pod can be infinite"),
        ("9,8", "deletion_time: is before the pod started"),
    ],
)
def test_a_time_that_could_be_misread_is_refused(read, row, message):
    with pytest.raises(InputError, match=message):
        times(read, [row])


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize(
    ("header", "cell", "columns"),
    [
        ("deletion_time", 100, {"duration": f"annotation:{SECONDS}"}),
        ("duration", 90, {"duration": f"annotation:{SECONDS}"}),
        ("took", 1.5, {"took": f"duration_minutes,annotation:{SECONDS}"}),
    ],
)
def test_policies_see_a_duration_in_seconds_on_request(read, header, cell, columns, timed):
    text = f"{SIZE},creation_time,{header}\n1,1,10,{cell}\n1,1,10,"
    scenario = read(text, timed=timed, columns=columns)
    assert [pod.annotations for pod in scenario.pods] == [{SECONDS: "90"}, {}]
    assert scenario.times[0].lifetime == (90 if timed else 0)
    assert not read(text, timed=timed).pods[0].annotations


def test_every_meaning_is_in_the_contents(files):
    header = "namespace,priority,group,max_per_node,label:a,annotation:a,resource:a,creation_time"
    cells, nodes = ["1"] * 8, f"{SIZE},resource:a,zone\n1,1,9,a"
    variants = [(cells, nodes), (cells, nodes + "b"), ([*cells[:-1], "0"], nodes)]
    variants += [([*cells[:-1], ""], nodes)]
    variants += [([*cells[:i], "2", *cells[i + 1 :]], nodes) for i in range(len(cells))]
    traces = (
        Trace.read(**files(f"{SIZE},{header}\n1,1,{','.join(row)}", its_nodes), timed=True)
        for row, its_nodes in variants
    )
    assert len({msgspec.json.encode(trace.contents()) for trace in traces}) == len(variants)


def as_frame(frame, folder):
    return frame


def as_parquet(frame, folder):
    frame.to_parquet(folder / "pods.parquet")
    return str(folder / "pods.parquet")


def as_csv(frame, folder):
    frame.to_csv(folder / "saved.csv")
    return folder / "saved.csv"


@pytest.mark.parametrize("save", [as_frame, as_parquet])
@pytest.mark.parametrize("backend", [{}, {"dtype_backend": "pyarrow"}])
def test_a_table_reads_like_its_csv_file(tmp_path, save, backend, monkeypatch):
    monkeypatch.setattr("scheduler.loader.formats.tables._BATCH", 7)
    files = write_trace(tmp_path)
    nodes, pods = (pd.read_csv(files[each], **backend) for each in ("nodes", "pods"))
    trace = Trace.read(nodes, save(pods, tmp_path), timed=True)
    assert trace.contents() == Trace.read(**files, timed=True).contents()


@pytest.mark.parametrize("save", [as_frame, as_parquet, as_csv])
def test_typed_cells(tmp_path, files, save, caplog):
    noon = pd.Timestamp("2026-03-29 12:00:00.000000001", tz="Europe/Paris")
    frame = pd.DataFrame(
        {
            "name": ["a", "b", "c"],
            "cpu_milli": [1000.0, 2000.0, 3000.0],
            "memory_gib": np.array([0.5, 1, 2], "float32"),
            "num_gpu": [1, np.nan, 0.5],
            "priority": pd.array([pd.NA, -1, 2], "Int64"),
            "group": pd.Categorical(["x", None, "x"]),
            "creation_time": [noon, pd.NaT, noon + pd.Timedelta("1min")],
            "duration_ms": pd.to_timedelta(["1.5s", None, "2 days"]),
        }
    ).set_index("name")
    pods = Trace.read(files("")["nodes"], save(frame, tmp_path), timed=True).pods
    assert [(p.name, p.cpu, p.memory, p.gpu, p.priority, p.group) for p in pods] == [
        ("a", 1000, 512, 1000, 0, "x"),
        ("b", 2000, 1024, 0, -1, ""),
        ("c", 3000, 2048, 500, 2, "x"),
    ]
    timings = [(pod.arrival, pod.lifetime, pod.from_start) for pod in pods]
    assert timings == [(0, 1.5, False), (0, math.inf, True), (60, 172_800, False)]
    assert not caplog.text


@pytest.mark.parametrize("save", [as_frame, as_parquet])
def test_typed_cells_as_text(tmp_path, files, save):
    cells = {"label:n": [3.0], "label:b": [True], "gpu_spec": [["t", "v"]], "num_gpu": [1]}
    frame = pd.DataFrame({"cpu_milli": [1], "memory_mib": [1], **cells})
    [pod] = Trace.read(files("")["nodes"], save(frame, tmp_path), timed=False).pods
    assert (pod.labels, pod.models) == ((("b", "true"), ("n", "3")), ("T", "V"))


@pytest.mark.parametrize(
    ("save", "place"), [(as_frame, "pods DataFrame, index 9"), (as_parquet, "pods.parquet, row 2")]
)
def test_a_fault_in_a_table_is_named_with_its_row(tmp_path, files, save, place):
    frame = pd.DataFrame({"cpu_milli": [1, None], "memory_mib": [1, 1]}, index=[4, 9])
    with pytest.raises(InputError, match=f"{place}: cpu_milli: '' is not a whole number"):
        Trace.read(files("")["nodes"], save(frame, tmp_path), timed=False)
    with pytest.raises(InputError, match="has no pods"):
        Trace.read(files("")["nodes"], save(frame[:0], tmp_path), timed=False)


def test_what_is_no_table_is_refused(tmp_path, files, monkeypatch):
    def refusal(pods):
        with pytest.raises(InputError) as caught:
            Trace.read(files("")["nodes"], pods, timed=False)
        return str(caught.value)

    path = tmp_path / "a.parquet"
    assert refusal([1]).endswith("a pandas DataFrame, not list")
    assert refusal(path).endswith("a.parquet: No such file or directory")
    path.write_text(NODES)
    assert "a.parquet: cannot be read as Parquet" in refusal(path)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert refusal(path).endswith("install tessera-scheduler[parquet]")


def assert_within_limits(placements, rules):
    """`rules` has each pod's group and limit. Returns how many pods took the last place allowed."""
    counts, at_the_limit = Counter(), 0
    for name, node in placements.items():
        group, limit = rules[name.partition("/")[2].partition("-copy-")[0]]
        counts[node, group] += 1
        assert limit == -1 or counts[node, group] <= limit
        at_the_limit += counts[node, group] == limit
    return at_the_limit


@pytest.mark.parametrize("policy", ["default", "best-fit", "fgd", EXAMPLES / "tight_pack.py"])
def test_a_pod_is_placed_exactly_when_a_node_is_below_its_limit(files, policy, caplog):
    chance = random.Random(0)
    rules = {f"p{i}": (chance.choice("ab"), chance.choice([-1, 1, 2, 3, 5, 5])) for i in range(40)}
    rows = [f"{name},1,1,{g},{limit},{name[1:]}\n" for name, (g, limit) in rules.items()]
    text = f"name,{SIZE},group,max_per_node,creation_time\n" + "".join(rows)
    given = files(text, f"{SIZE},count\n1000,1000,3")
    placed = run(policy, **given, protocol="replay", patience=0).placements("it")
    assert assert_within_limits(placed, rules)
    counts = {group: Counter({f"node-0-{i}": 0 for i in range(3)}) for group in "ab"}
    for name, (group, limit) in rules.items():
        node = placed.get(f"default/{name}")
        assert bool(node) == (limit == -1 or min(counts[group].values()) < limit)
        counts[group].update([node] if node else [])
    assert 10 < len(placed) < len(rules)
    assert "the limit per node differs within 2 groups" in caplog.text


def test_a_pod_waits_for_a_place_within_its_limit(files):
    text = f"{SIZE},group,max_per_node,creation_time,duration\n1,1,a,1,0,100\n1,1,a,1,20,100"
    [row] = run("best-fit", **files(text), protocol="replay").rows()
    assert (row["wait_seconds"], row["unplaced"]) == (pytest.approx(40), 0)


def test_a_preempted_pod_is_replaced_if_it_has_a_group(files):
    def placed(group):
        text = f"name,{SIZE},priority,group,gpu_spec,num_gpu,creation_time\n"
        text += f"low,9,1,0,{group},,1,0\nhigh,9,1,1,,A,1,10"
        nodes = f"name,{SIZE},gpu,model\na,9,9,1,A\nb,64000,9,8,B"
        return run("best-fit", **files(text, nodes), protocol="replay").placements("it")

    assert placed("") == {"default/high": "a"}
    assert placed("web") == {"default/high": "a", "default/low": "b"}


def test_the_default_scorers_spread_a_group(files):
    text = f"{SIZE},group,count,creation_time\n100,200,web,2,0"
    nodes = f"name,{SIZE}\nlarge,64000,64000\nsmall,1000,1000"
    placed = run("default", **files(text, nodes), protocol="replay").placements("it")
    assert sorted(placed.values()) == ["large", "small"]


LIKE_DLRM = """\
instance_sn,role,app_name,cpu_request,cpu_limit,gpu_request,gpu_limit,rdma_request,rdma_limit,\
memory_request,memory_limit,disk_request,disk_limit,max_instance_per_node,creation_time,\
scheduled_time,deletion_time
a,HN,ranker,6,6,1,1,20,20,12.5,12.5,70.0,90.0,3,,,40.0
b,CN,search,30,30,0,0,2,2,100.0,100.0,10.0,20.0,-1,50.0,55.0,
"""


def test_dlrms_headings_are_known(read, caplog):
    scenario = read(LIKE_DLRM, DLRM_NODES.read_text(), timed=True)
    first, second = scenario.pods
    size = {"cpu": 6000, "memory": 12.5 * GIB, GPU: 1000, "rdma": 20, "disk": 70}
    assert (first.name, dict(first.requests)) == ("a", size)
    assert first.labels == {"role": "HN", "app_name": "ranker", "group": "ranker"}
    assert ([each.max_skew for each in first.spec.spread], second.spec.spread) == ([3], ())
    assert scenario.times == [Timing(0, 40, from_start=True), Timing(50, math.inf)]
    assert not caplog.text


@pytest.mark.skipif(
    "DLRM" not in os.environ,
    reason="needs the DLRM trace: get cluster-trace-gpu-v2025/disaggregated_DLRM_trace.csv from "
    "github.com/alibaba/clusterdata, and set DLRM to the folder that holds it "
    "(docs/traces.md#getting-the-public-traces)",
)
def test_the_dlrm_trace_runs_within_its_limits():
    path = Path(os.environ["DLRM"]) / "disaggregated_DLRM_trace.csv"
    rules = {
        row["instance_sn"]: (row["app_name"], int(row["max_instance_per_node"]))
        for row in csv.DictReader(io.StringIO(path.read_text()))
    }
    trace = Trace.read(DLRM_NODES, path, timed=True)
    assert "23,871 pods (7,280 from the start)" in trace.describe()
    placed = run("best-fit", nodes=DLRM_NODES, pods=path, arrive=70).placements("it")
    assert assert_within_limits(placed, rules) > 100
