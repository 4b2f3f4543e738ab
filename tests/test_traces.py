"""CSV files as people save them."""

import random

import pytest

from scheduler import InputError
from scheduler.lab.trace import Trace, TracePod
from tests.support.traces import trace_rows, write, write_trace

NODES, PODS = trace_rows()


def text_of(rows, separator=",", cell=str):
    return "".join(separator.join(map(cell, row)) + "\n" for row in rows)


def read(tmp_path, pods, *, timed=True):
    files = write_trace(tmp_path)
    files["pods"].write_bytes(pods if isinstance(pods, bytes) else pods.encode())
    return Trace.read(**files, timed=timed).pods


SAVED = {
    "bom and crlf": "\ufeff" + text_of(PODS).replace("\n", "\r\n"),
    "carriage returns": text_of(PODS).replace("\n", "\r"),
    "utf-16 and tabs": text_of(PODS, "\t").encode("utf-16"),
    "semicolons": "sep=;\n" + text_of(PODS, ";"),
    "quoted and padded": text_of(PODS, ", ", lambda cell: f'" {cell} "'),
    "other case": text_of([[name.replace("_", " ").title() for name in PODS[0]], *PODS[1:]]),
    "other order": text_of([row[::-1] for row in PODS]),
    "title and blank rows": "Pods, March\n\n" + text_of(PODS).replace("\n", "\n\n,,,,,,,\n"),
    "floats": text_of(PODS, ";", lambda cell: f"{cell},0" if isinstance(cell, int) else cell),
    "an index column": text_of([[i or "", *row] for i, row in enumerate(PODS)]),
    "two files joined": text_of([*PODS[:9], PODS[0], *PODS[9:]]),
}


@pytest.mark.parametrize("form", SAVED)
def test_the_same_pods_are_read(tmp_path, form):
    assert read(tmp_path, SAVED[form]) == read(tmp_path, text_of(PODS))


def test_optional_columns_have_defaults(tmp_path):
    assert read(tmp_path, "memory_mib,cpu_milli\n2,1\n", timed=False) == [
        TracePod("pod-0", 1, 2, 0, (), 0, 0)
    ]
    pods = read(tmp_path, "cpu_milli,memory_mib,num_gpu\n1,2,1\n1,2,\n1,2,4\n", timed=False)
    assert [pod.gpu for pod in pods] == [1000, 0, 4000]


def test_a_pod_lives_as_long_as_it_ran(tmp_path):
    header = "cpu_milli,memory_mib,creation_time,scheduled_time,deletion_time\n"
    pods = read(tmp_path, header + "1,1,10,40,100\n1,1,10,,100\n1,1,10,10,\n")
    assert [(pod.arrival, pod.lifetime) for pod in pods] == [(10, 60), (10, 90), (10, float("inf"))]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "pods.csv: the header has no column cpu_milli or memory_mib"),
        ("x\ncpu_milli,memory\n1,1", "pods.csv:2: the header has no column memory_mib"),
        ("cpu_milli,memory_mib\n", "has no rows"),
        ("cpu_milli,memory_mib,num_gpus\n1,1,1", "num_gpus; did you mean num_gpu"),
        ("cpu_milli,memory_mib,CPU milli\n1,1,1", "cpu_milli appears twice"),
        ("cpu_milli;memory_mib\n1;1\n\n12.000;1", "pods.csv:4: cpu_milli: '12.000' is ambiguous"),
        ("cpu_milli,memory_mib\n12,000,1", "pods.csv:2: has 3 cells"),
        ("cpu_milli,memory_mib,num_gpu\n1,1", "pods.csv:2: has 2 cells"),
        ("cpu_milli,memory_mib\n1,4Gi", "pods.csv:2: memory_mib: '4Gi' is not a number"),
        ("cpu_milli,memory_mib,num_gpu\n1,1,#N/A", "num_gpu: '#N/A' is not a number"),
        ("cpu_milli,memory_mib,num_gpu,gpu_milli\n1,1,0,500", "but num_gpu is 0"),
        ("cpu_milli,memory_mib,num_gpu,gpu_milli\n1,1,2,500", "but num_gpu is 2"),
        ("cpu_milli,memory_mib\n-1,1", "'-1' is not a number of 0 or more"),
        ("cpu_milli,memory_mib\n1.5,1", "'1.5' is not a whole number"),
        ("cpu_milli,memory_mib\n,1", "cpu_milli: '' is not a whole number"),
        ("cpu_milli,memory_mib,num_gpu,gpu_milli\n1,1,1,1200", "gpu_milli: must be from 1 to 1000"),
        ("name,cpu_milli,memory_mib\na,1,1\nTotal,1,1", "pods.csv:3: is a row of totals"),
    ],
)
def test_a_fault_is_named_with_its_row(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text, timed=False)


@pytest.mark.parametrize("row", ["1,1,12.345", "1;1;12,345"])
def test_times_may_have_thousandths(tmp_path, row):
    header = row[1].join(["cpu_milli", "memory_mib", "creation_time"])
    assert read(tmp_path, f"{header}\n{row}")[0].arrival == 12.345


def test_models_match_in_any_case_and_one_that_no_node_has_is_reported(tmp_path, caplog):
    text = 'cpu_milli,memory_mib,num_gpu,gpu_spec\n1,1,1,"v, t"\n1,1,1,A100\n'
    assert [pod.models for pod in read(tmp_path, text, timed=False)] == [("T", "V"), ("A100",)]
    assert "pods.csv:3: no node has this pod's size and GPU model; 1 pods" in caplog.text


def test_a_node_cannot_appear_twice(tmp_path):
    files = write_trace(tmp_path)
    write(files["nodes"], [*NODES, NODES[1]])
    with pytest.raises(InputError, match=r"nodes.csv:14: sn: n0 appears twice"):
        Trace.read(**files, timed=False)


def test_damaged_files_give_pods_or_a_clear_error(tmp_path):
    chance, outcomes = random.Random(0), set()
    for _ in range(300):
        data = bytearray(text_of(PODS[:4]).encode())
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(data))
            data[at : at + chance.randrange(3)] = chance.choices(b'0,;"\n\r\0e.-\xff| ', k=2)
        try:
            outcomes.add(type(read(tmp_path, bytes(data))))
        except InputError as error:
            outcomes.add("pods.csv" in str(error))
    assert outcomes == {list, True}
