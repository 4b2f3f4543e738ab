"""`simulate` and `drain-check` against the real controllers, admission and `kubectl drain`.

Each generated workload has a namespace of its own and small requests, so that neither ties between
nodes nor races between controllers decide what becomes of it.
"""

import time
from collections import Counter
from random import Random

from e2e.support.api import eventually
from e2e.support.sandbox import NODES
from tests.support.asking import autoscaler, budget, limit_range, quota, sized, workload
from tests.support.generate import make
from tests.support.objects import apart_from, claim

NAMESPACES = 12
QUIET_SECONDS, KUBECTL_RETRIES_WITHIN = 1.5, 6


def amounts(random, *choices):
    return {"cpu": f"{cpu}m"} if (cpu := random.choice(choices)) else {}


def bounds(random):
    quotas = [
        quota({"requests.cpu": random.choice(["40m", "100m"])}),
        quota({"limits.cpu": random.choice(["100m", "200m"])}),
        quota({random.choice(["pods", "count/pods"]): str(random.randint(1, 3))}),
        quota({"pods": "1"}, scopes=[random.choice(["BestEffort", "NotBestEffort"])]),
        quota({"pods": "2"}, scopes=[random.choice(["Terminating", "NotTerminating"])]),
        quota({"requests.storage": "2Gi"}),
    ]
    ranges = [
        limit_range(max={"cpu": random.choice(["30m", "50m"])}),
        limit_range(min={"cpu": "20m"}),
        limit_range(default={"cpu": "20m"}, defaultRequest={"cpu": "10m"}),
        limit_range(maxLimitRequestRatio={"cpu": "2"}),
        limit_range("Pod", max={"cpu": "50m"}),
    ]
    for each in quotas:  # a quota's scopes cannot change
        each["metadata"]["name"] = f"quota-{random.randrange(10**6)}"
    return [random.choice(each) for each in (quotas, ranges) if random.random() < 0.35]


def application(random):
    kind = random.choice(["Deployment", "Deployment", "StatefulSet", "StatefulSet", "Job"])
    kind = "DaemonSet" if random.random() < 0.1 else kind
    containers = [
        sized(amounts(random, 0, 10, 20, 30), amounts(random, 0, 30, 50), name)
        for name in ("main", "side")[: random.choice([1, 1, 2])]
    ]
    spec = {"containers": containers}
    if kind != "DaemonSet" and random.random() < 0.4:
        spec["affinity"] = apart_from("app")
    count, fields, others = random.randint(1, 5), {}, []
    if kind == "StatefulSet":
        fields = {"podManagementPolicy": random.choice(["OrderedReady", "Parallel"])}
        fields["serviceName"] = "s"  # older releases require it
        fields["volumeClaimTemplates"] = [claim("data", "standard")] * (random.random() < 0.3)
    if kind == "Job":
        fields = {"parallelism": count}
    elif kind != "DaemonSet" and random.random() < 0.3:
        others, count = [autoscaler("app", random.randint(2, 3), 3, kind)], random.choice([None, 5])
    replicas = None if kind in ("Job", "DaemonSet") else count
    return [workload("app", replicas, kind, fields, **spec), *others]


def a_budget(random):
    field, value = (
        random.choice(["minAvailable", "maxUnavailable"]),
        random.choice([0, 1, 2, "50%"]),
    )
    return [budget("app", **{field: value})] * (random.random() < 0.6)


def generated(make_objects, random, namespaces):
    objects = []
    for namespace in namespaces:
        for item in make_objects(random):
            objects.append(item | {"metadata": item["metadata"] | {"namespace": namespace}})
    return objects


def apply_bounds(sandbox, objects):
    if objects:
        sandbox.apply(*objects)

    def counted():
        quotas = sandbox.items("resourcequotas", "-A")
        return all(each["status"].get("hard") == each["spec"]["hard"] for each in quotas)

    eventually(counted)


def pods_of(sandbox):
    """How many there are in each namespace and on each node, or "" for those that are Pending."""
    items = sandbox.items("pods", "-A")
    return Counter((e["metadata"]["namespace"], e["spec"].get("nodeName", "")) for e in items)


def outcome(pods):
    return Counter((namespace, bool(node)) for namespace, node in pods.elements())


def comes_to(expected, read, seconds=QUIET_SECONDS):
    """Controllers pass through other states, so the expected one must last."""

    def lasts():
        return read() == expected and not time.sleep(seconds) and read() == expected

    eventually(lasts, 120, what=lambda: f"expected {expected}, and found {read()}")


def test_generated_workloads_fare_as_the_questions_say(sandbox, fuzz_seed):
    random = Random(fuzz_seed)
    namespaces = [f"s{fuzz_seed}-{i}" for i in range(NAMESPACES)]
    sandbox.apply(*(make("v1", "Namespace", name) for name in namespaces))
    apply_bounds(sandbox, generated(bounds, random, namespaces))
    workloads = generated(application, random, namespaces)

    answer = sandbox.ask(workloads, "simulate")
    placed = Counter((name.partition("/")[0], True) for name in answer["placed"])
    pending = Counter((name.partition("/")[0], False) for name in answer["pending"])
    sandbox.apply(*workloads)
    comes_to(placed + pending, lambda: outcome(pods_of(sandbox)))

    # Bounds that come later spare the running pods, but not their replacements.
    apply_bounds(sandbox, generated(bounds, random, random.sample(namespaces, NAMESPACES // 2)))
    budgets, node = generated(a_budget, random, namespaces), random.choice(NODES)
    time.sleep(QUIET_SECONDS)
    before = pods_of(sandbox)
    verdict = sandbox.ask(budgets, "drain-check", node)["nodes"][node]
    sandbox.apply(*budgets)
    eventually(lambda: all(each["status"].get("conditions") for each in sandbox.items("pdb", "-A")))
    assert sandbox.verdict(node)["drainable"] == verdict["drainable"]

    daemons = {e["metadata"]["namespace"] for e in workloads if e["kind"] == "DaemonSet"}

    def harmed():
        """The namespaces that keep a pod on the node, or have fewer running than before."""
        after = pods_of(sandbox)
        fewer = {name for name, runs in outcome(before) - outcome(after) if runs}
        return sorted(fewer | {name for name, on in after if on == node} - daemons)

    held = sorted({each["pod"].partition("/")[0] for each in verdict["blockers"]})
    with sandbox.draining(node):
        comes_to(held, harmed, KUBECTL_RETRIES_WITHIN)


def test_an_absent_count_keeps_the_one_that_the_autoscaler_has_set(sandbox):
    sandbox.start(9, workload("shop", cpu="1"), autoscaler("shop", 9, 20))
    bigger = [workload("shop", cpu="4"), autoscaler("shop", 2, 20)]
    answer = sandbox.ask(bigger, "simulate")
    assert (len(answer["placed"]), len(answer["pending"])) == (6, 3)
