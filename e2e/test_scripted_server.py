"""The scripted API server of tests/ answers as the real one does."""

import asyncio
import json
from contextlib import aclosing

from scheduler.kube.client import JSON, MERGE_PATCH, STRATEGIC_PATCH, Client
from scheduler.kube.credentials import CredentialSource
from scheduler.kube.errors import ApiError
from scheduler.kube.login import Login
from tests.support.api_server import ApiServer
from tests.support.kubeconfigs import kubeconfig
from tests.support.objects import pod

PODS = "/api/v1/namespaces/default/pods"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
EVENTS = "/apis/events.k8s.io/v1/namespaces/default/events"
STALE, OTHER_UID = {"resourceVersion": "1"}, {"uid": "other"}
LEASE = {"metadata": {"name": "tessera"}, "spec": {"holderIdentity": "a"}}
EVENT = {
    "metadata": {"name": "e"},
    "eventTime": "2025-01-01T00:00:00.000000Z",
    "regarding": {"kind": "Pod", "namespace": "default", "name": "p"},
    "type": "Normal",
} | dict.fromkeys(("reportingController", "reportingInstance", "action", "reason", "note"), "x")


def binding(name, **metadata):
    body = {"metadata": {"name": name} | metadata, "target": {"name": "n"}}
    return "POST", f"{PODS}/{name}/binding", body


def condition(name, reason, **metadata):
    status = {"conditions": [{"type": name, "status": "False", "reason": reason}]}
    return "PATCH", f"{PODS}/p/status", {"metadata": metadata, "status": status}, STRATEGIC_PATCH


SCRIPT = [
    *(("POST", PODS, pod(name)) for name in ("p", "p", "unbound", "finishing", "last")),
    ("POST", PODS, pod("gated", schedulingGates=[{"name": "gate"}])),
    condition("PodScheduled", "Unschedulable"),
    condition("PodScheduled", "Unschedulable"),
    condition("Other", "Stale", **STALE),
    condition("Other", "Recreated", **OTHER_UID),
    condition("Other", "Merged"),
    binding("p", **OTHER_UID),
    binding("p", annotations={"a": "b"}),
    binding("p"),
    binding("gated"),
    binding("missing"),
    binding("missing", **OTHER_UID),
    ("PATCH", f"{PODS}/p", {"metadata": {"annotations": {"a": None, "c": "d"}}}, MERGE_PATCH),
    ("PATCH", f"{PODS}/p", {"metadata": STALE | {"labels": {"e": "f"}}}, MERGE_PATCH),
    ("PATCH", f"{PODS}/p", {"status": {"phase": "Failed"}}, MERGE_PATCH),
    ("PATCH", f"{PODS}/p", {}, JSON),
    ("PATCH", f"{PODS}/finishing/status", {"status": {"phase": "Failed"}}, STRATEGIC_PATCH),
    ("DELETE", f"{PODS}/p", {"preconditions": OTHER_UID}),
    ("DELETE", f"{PODS}/p", {}),
    ("DELETE", f"{PODS}/p", {}),
    ("DELETE", f"{PODS}/missing", {"preconditions": OTHER_UID}),
    ("DELETE", f"{PODS}/unbound", {}),
    ("GET", f"{PODS}/unbound", None),
    ("GET", f"{LEASES}/tessera", None),
    *[("POST", LEASES, LEASE)] * 2,
    ("PUT", f"{LEASES}/tessera", LEASE | {"metadata": LEASE["metadata"] | STALE}),
    ("PUT", f"{LEASES}/tessera", LEASE | {"metadata": LEASE["metadata"] | OTHER_UID}),
    ("POST", EVENTS, EVENT | {"note": "x" * 1025}),
    ("POST", EVENTS, EVENT | {"eventTime": "2025-01-01T00:00:00Z"}),
    ("POST", EVENTS, EVENT | {"series": {"count": 1, "lastObservedTime": EVENT["eventTime"]}}),
    *[("POST", EVENTS, EVENT)] * 2,
    ("PATCH", f"{EVENTS}/missing", {}, MERGE_PATCH),
    ("GET", "/apis/example.com/v1", None),
    ("PATCH", f"{PODS}/last", {"metadata": {"annotations": {"the": "end"}}}, MERGE_PATCH),
]


def essentials(item):
    metadata, status = item["metadata"], item["status"]
    conditions = status.get("conditions", ())
    return {
        "name": metadata["name"],
        "annotations": metadata.get("annotations"),
        "terminating": "deletionTimestamp" in metadata,
        "node": item["spec"].get("nodeName"),
        "phase": status["phase"],
        "conditions": {each["type"]: (each["status"], each.get("reason")) for each in conditions},
    }


async def watched(client, query):
    """Starts over if the real server ends the watch, as it may after an earlier test's churn."""
    while True:
        seen = []
        async with aclosing(client.stream(PODS, query, 60)) as batches:
            async for batch in batches:
                events = map(json.loads, batch)
                seen += [(each["type"], essentials(each["object"])) for each in events]
                if "'the': 'end'" in str(seen[-1:]):
                    return seen


async def transcript(path):
    """How each request ends, and then what a watch and a paged list show."""
    seen = []
    async with Client(Login(CredentialSource(path))) as client, asyncio.timeout(60):
        query = {"fieldSelector": "status.phase!=Failed,metadata.name!=gated"}
        version = (await client.get(PODS))["metadata"]["resourceVersion"]
        for method, target, body, *content_type in SCRIPT:
            try:
                await client.request(method, target, body, content_type=[*content_type, JSON][0])
                seen.append((method, target, "ok"))
            except ApiError as error:
                seen.append((method, target, error.status, "metadata.uid" in str(error)))
        seen += await watched(client, query | {"watch": "true", "resourceVersion": version})
        page = await client.get(PODS, query | {"limit": 1})
        rest = await client.get(PODS, query | {"continue": page["metadata"]["continue"]})
        seen += [("kind" in each, essentials(each)) for each in page["items"] + rest["items"]]
    return seen


async def test_the_same_requests_get_the_same_answers(plane, tmp_path):
    async with ApiServer() as server:
        path = kubeconfig(tmp_path / "kubeconfig", scripted=({"server": server.url}, {}))
        assert await transcript(path) == await transcript(plane.kubeconfig)
