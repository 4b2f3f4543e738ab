"""Asks the real kube-scheduler: starts one, and reads its first decision from its log."""

import json
import time
from uuid import uuid4

from e2e.support.api import eventually
from scheduler.kube.client import path_of
from scheduler.model import kinds

_CHOSE_A_NODE = ("AssumePodVolumes", "Attempting to bind pod to node")
_FAILED = ("Unable to schedule pod; no fit; waiting", "Error scheduling pod; retrying")
_SERVED = (*kinds.REQUIRED, kinds.DEVICE_CLASS, kinds.SLICE, kinds.RESOURCE_CLAIM)
_OVERRIDE = 1  # in any other mode, the pod keeps its nomination


def read_cluster(api):
    """Also waits for the API server's caches, from which kube-scheduler lists."""
    return [item for kind in _SERVED for item in _once_cached(api, path_of(kind))]


def _once_cached(api, path):
    items = api.items(path)
    eventually(lambda: _versions(api.items(path, resourceVersion=0)) == _versions(items))
    return items


def _versions(items):
    return sorted(each["metadata"]["resourceVersion"] for each in items)


def first_decision(plane, config, pod, *flags, then=lambda: None):
    """`then` is called if it has chosen a node, while it still runs."""
    logging = ("-v=10", "--logging-format=json", "--log-flush-frequency=10ms")
    # It does not wait for its caches of claims and volumes. Getting a Lease gives them the time.
    election = (
        "--leader-elect",
        "--leader-elect-resource-namespace=kube-public",
        f"--leader-elect-resource-name={uuid4()}",
    )
    plane.start_kube_scheduler(config, *logging, *election, *flags)
    try:
        records = _records_about(plane, pod["metadata"]["name"])
        decision = _read_decision(records, pod.get("status", {}).get("nominatedNodeName"))
        if decision.get("feasible"):
            then()
        return decision
    finally:
        plane.stop("kube-scheduler")


def _read_decision(records, nominated_before):
    decision = {
        "scores": None,
        "totals": None,
        "message": None,
        "nominated_node": None,
        "victims": [],
    }
    scores, totals, victims = {}, {}, {}
    for record in records:
        message, node = record["msg"], _name(record.get("node"))
        if message == "Plugin scored node for pod":
            scores.setdefault(node, {})[record["plugin"]] = record["score"]
        elif message == "Calculated node's final score for pod":
            totals[node] = record["score"]
            scores.setdefault(node, {})
        elif message == "Pod is a potential preemption victim on node":
            victims.setdefault(node, []).append("{namespace}/{name}".format(**record["pod"]))
        elif message in _CHOSE_A_NODE:
            scored = {"scores": scores, "totals": totals} if totals else {}
            return decision | {"feasible": sorted(totals) or [node]} | scored
        elif message in _FAILED:
            decision["message"] = record["err"]
        elif message.startswith("Updating pod condition"):
            if record["conditionReason"] == "SchedulerError":
                return {"message": decision["message"], "reason": "SchedulerError"}
            overridden = record.get("nominatingMode") == _OVERRIDE
            nominated = (record["nominatedNodeName"] if overridden else nominated_before) or None
            return decision | {
                "feasible": [],
                "nominated_node": nominated,
                "victims": sorted(victims.get(nominated, [])),
            }
    raise AssertionError("kube-scheduler made no decision")


def _records_about(plane, pod_name):
    deadline, line = time.monotonic() + 20, ""
    with plane.processes.log("kube-scheduler").open() as log:
        while time.monotonic() < deadline:
            line += log.readline()
            if not line.endswith("\n"):
                plane.check()
                time.sleep(0.01)
                continue
            record, line = json.loads(line) if line.startswith("{") else {}, ""
            if _name(record.get("pod")) == pod_name or "preemption victim" in record.get("msg", ""):
                yield record


def _name(reference):
    return reference["name"] if isinstance(reference, dict) else reference
