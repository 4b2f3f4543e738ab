"""The openb trace, and small seeded ones in its columns."""

import os
import random
from pathlib import Path

import pytest

from scheduler.lab.trace import Trace
from scheduler.policies.gpu_cards import GPU, MODEL
from tests.support.objects import node, node_affinity, pod

OPENB = Path(os.environ.get("OPENB", Path(__file__).parents[3] / "shared" / "openb"))
NODE_HEADER = ["sn", "cpu_milli", "memory_mib", "gpu", "model"]
POD_HEADER = [
    *("name", "cpu_milli", "memory_mib", "num_gpu", "gpu_milli", "gpu_spec"),
    *("creation_time", "deletion_time"),
]


def openb(trace):
    if not OPENB.is_dir():
        pytest.skip(
            "needs the openb trace: get data/csv from "
            "github.com/hkust-adsl/kubernetes-scheduler-simulator, and set OPENB to that folder "
            "(docs/traces.md#getting-the-public-traces)"
        )
    nodes, pods = "openb_node_list_gpu_node.csv", f"openb_pod_list_{trace}.csv"
    return {"nodes": OPENB / nodes, "pods": OPENB / pods}


def write(path, rows, separator=","):
    path.write_text("".join(separator.join(map(str, row)) + "\n" for row in rows))
    return path


def trace_rows(seed=0, nodes=12, pods=60):
    chance = random.Random(seed)
    node_rows = [
        [f"n{i}", chance.choice([32000, 96000]), 262144, chance.choice([0, 2, 4, 8]), "TV"[i % 2]]
        for i in range(nodes)
    ]
    gpus = [(0, 0), (1, 200), (1, 470), (1, 810), (1, 1000), (1, 1000), (2, 1000), (8, 1000)]
    pod_rows = []
    for i in range(pods):
        cards, milli = chance.choice(gpus)
        models = chance.choice(["", "", "T", "T|V"]) if cards else ""
        size = chance.choice([2000, 8000, 24000]), chance.choice([4096, 32768])
        pod_rows.append(
            [f"p{i}", *size, cards, milli, models, 10 * i, 10 * i + chance.randrange(2000)]
        )
    return [NODE_HEADER, *node_rows], [POD_HEADER, *pod_rows]


def write_trace(folder, seed=0):
    nodes, pods = trace_rows(seed)
    return {"nodes": write(folder / "nodes.csv", nodes), "pods": write(folder / "pods.csv", pods)}


def as_objects(files, arrivals):
    """A trace's Nodes, and Pods for the lab's names in `arrivals`, which sort in that order."""
    trace, nodes, pods = Trace.read(**files, timed=False), [], []
    for each in trace.nodes:
        size = {"cpu": f"{each.cpu}m", "memory": f"{each.memory}Mi"}
        nodes.append(node(each.name, {MODEL: each.model}, pods="10000", **size))
        nodes[-1]["status"]["allocatable"][GPU] = str(1000 * each.cards)
    by_name = {f"default/{each.name}": each for each in trace.pods}
    for number, name in enumerate(arrivals):
        each = by_name[name.partition("-copy-")[0]]
        size = {"cpu": f"{each.cpu}m", "memory": f"{each.memory}Mi"}
        affinity = node_affinity(MODEL, "In", *each.models) if each.models else {}
        pods.append(pod(f"pod-{number:05}", affinity=affinity, **size))
        pods[-1]["spec"]["containers"][0]["resources"]["limits"] = {GPU: str(each.gpu)}
    return nodes, pods
