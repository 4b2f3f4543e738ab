"""Measures how long a snapshot takes to load: `python -m e2e.load [--yaml] NODES...`.

Each node has 30 running pods, in Deployments of 30 replicas with anti-affinity and spreading.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from itertools import count
from pathlib import Path
from uuid import UUID

from scheduler.analysis.snapshot import snapshot_text
from scheduler.loader.entries import entries_of_dicts
from scheduler.loader.saving import save
from scheduler.sandbox.nodes import simulated_node
from scheduler.sim.controllers.expansion import expand
from scheduler.sim.objects import read_objects
from tests.support.generate import ZONE
from tests.support.manifests import deployment, workload
from tests.support.objects import apart_from, pod, term

PODS_A_NODE = 30
STATUS = {
    "phase": "Running",
    "startTime": "2026-01-01T00:00:00Z",
    "conditions": [{"type": each, "status": "True"} for each in ("Ready", "PodScheduled")],
}


def cluster(nodes):
    serial = count(1)

    def stored(item, owner=None):
        number = next(serial)
        item["metadata"] |= {"resourceVersion": str(number), "uid": str(UUID(int=number))}
        if owner:
            reference = {key: owner["metadata"][key] for key in ("name", "uid")}
            reference |= {"apiVersion": "apps/v1", "kind": owner["kind"], "controller": True}
            item["metadata"]["ownerReferences"] = [reference]
        return item

    for i in range(nodes):
        yield stored(simulated_node(i))
        app = f"app-{i}"
        labels = {"app": app, "pod-template-hash": "abc"}
        spread = [term(app, ZONE, maxSkew=2, whenUnsatisfiable="ScheduleAnyway")]
        rules = {"affinity": apart_from(app), "topologySpreadConstraints": spread}
        yield (top := stored(deployment(app, PODS_A_NODE, **rules)))
        revision = workload("ReplicaSet", f"{app}-abc", PODS_A_NODE, labels=labels, **rules)
        yield stored(revision, top)
        for j in range(PODS_A_NODE):
            replica = pod(f"{app}-abc-{j}", labels, nodeName=f"node-{(i + j) % nodes + 1}", **rules)
            yield stored(replica | {"status": STATUS}, revision)


def write(path, nodes):
    entries = entries_of_dicts(cluster(nodes), count())
    save(path, snapshot_text(entries, as_yaml=path.suffix == ".yaml"))


def measure(path, nodes):
    started = time.process_time()
    expand(read_objects([path]))
    seconds = time.process_time() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
    size = path.stat().st_size / 2**20
    print(f"{nodes} nodes, {size:.0f} MiB: {seconds:.1f} s of CPU, {peak:.0f} MiB at the peak")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nodes", type=int, nargs="+")
    parser.add_argument("--yaml", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "snapshot.yaml" if arguments.yaml else "snapshot.json")
        for nodes in arguments.nodes:
            for step in (write, measure):  # each in a new process, so that the peak is its own
                process = multiprocessing.get_context("spawn").Process(
                    target=step, args=(path, nodes)
                )
                process.start()
                process.join()


if __name__ == "__main__":
    main()
