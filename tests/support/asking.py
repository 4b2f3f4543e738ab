"""Runs a question's command in this process, on objects that it is given on stdin."""

import json

from tests.support.files import invoke
from tests.support.generate import ZONE, make
from tests.support.objects import node, pod


def run(objects, *arguments):
    listing = {"apiVersion": "v1", "kind": "List", "items": objects}
    return invoke(*arguments, "-f", "-", stdin=json.dumps(listing))


def ask(objects, *arguments, code=0):
    """The JSON answer. The table must print too, with the same exit code."""
    table, result = run(objects, *arguments), run(objects, *arguments, "-o", "json")
    assert (result.exit_code, table.exit_code) == (code, code), table.output
    return json.loads(result.stdout)


def saved(folder, *objects):
    path = folder / f"{objects[0]['metadata']['name']}.json"
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
    return path


def zoned(zones="abc", **options):
    return [node(f"n{i}", {ZONE: zone}, **options) for i, zone in enumerate(zones, 1)]


def workload(name, replicas=None, kind="Deployment", fields=None, **pod_spec):
    template = {"metadata": {"labels": {"app": name}}, "spec": pod(name, **pod_spec)["spec"]}
    del template["spec"]["schedulerName"]
    spec = {"template": template} | ({} if replicas is None else {"replicas": replicas})
    if kind == "Job":
        template["spec"]["restartPolicy"] = "Never"
        return make("batch/v1", kind, name, "default", spec=spec | (fields or {}))
    spec["selector"] = {"matchLabels": {"app": name}}
    return make("apps/v1", kind, name, "default", spec=spec | (fields or {}))


def running(name, on, app=None, *, owner="ReplicaSet", annotations=None, **spec):
    item = pod(name, {"app": app or name}, nodeName=on, **spec)
    item["metadata"]["annotations"] = annotations or {}
    if owner:
        reference = {"apiVersion": "apps/v1", "kind": owner, "name": app or name, "uid": "u"}
        item["metadata"]["ownerReferences"] = [reference | {"controller": True}]
    return item


def spread(app, key=ZONE, when="DoNotSchedule", **fields):
    selector = {"matchLabels": {"app": app}}
    common = {"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": when}
    return [common | {"labelSelector": selector} | fields]


def on_port(port):
    return [{"name": "main", "image": "app:1", "ports": [{"containerPort": 80, "hostPort": port}]}]


def budget(app, status=None, name=None, **spec):
    spec = {"selector": {"matchLabels": {"app": app}}} | spec
    item = make("policy/v1", "PodDisruptionBudget", name or app, "default", spec=spec)
    return item | ({"status": status} if status else {})


def autoscaler(name, least, most, kind="Deployment"):
    target = {"apiVersion": "apps/v1", "kind": kind, "name": name}
    spec = {"scaleTargetRef": target, "minReplicas": least, "maxReplicas": most}
    return make("autoscaling/v2", "HorizontalPodAutoscaler", name, "default", spec=spec)


def quota(hard, name="quota", **spec):
    return make("v1", "ResourceQuota", name, "default", spec={"hard": hard} | spec)


def limit_range(type_="Container", **bounds):
    limits = [{"type": type_} | bounds]
    return make("v1", "LimitRange", "bounds", "default", spec={"limits": limits})


def sized(requests=None, limits=None, name="main"):
    resources = {"requests": requests or {}, "limits": limits or {}}
    return {"name": name, "image": "app:1", "resources": resources}
