"""The objects of each workload. A seed repeats them."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from random import Random
from typing import Any

from scheduler.bench.plan import WORKLOADS, Size
from scheduler.bench.verify import violations
from scheduler.errors import InputError
from scheduler.model.node_rules import HOSTNAME, ZONE
from scheduler.model.wire import PREFERRED, REQUIRED
from scheduler.sandbox.nodes import ZONES, simulated_node

Object = dict[str, Any]

MEASURED = "tessera-bench/measured"
GROUP_PLACEHOLDER = "$(GROUP)"

_MIXED_RULES = WORKLOADS[:-1]
_NAMESPACES = 100
_POOLS = 2
_PARTS = {"affinity": len(ZONES), "node-affinity": _POOLS}
_HOPELESS_EVERY = 50
_CHANGE_EVERY = 10
_MOST_PODS_PER_NODE = 80


class BenchWorkload:
    engine_only = False
    """True if an end-to-end run would need a kubelet or a controller."""

    def __init__(
        self, name: str, size: Size, seed: int, template: Object | None = None, scope: str = "bench"
    ) -> None:
        """`scope` is the pods' namespace and scheduler name."""
        self.name, self.size, self.scope = name, size, scope
        self._seed, self.template = seed, template
        self._rules = _MIXED_RULES if name == "mixed" else (name,)

    @property
    def needs_own_cluster(self) -> bool:
        return self.name in ("namespace-selector", "mixed", "node-affinity", "deployments")

    def check_size(self) -> None:
        size = self.size
        total = size.running + size.pending + size.arrivals
        if size.nodes < len(ZONES) * _POOLS:
            raise InputError(
                f"{size.nodes} nodes are too few: the workloads need {len(ZONES) * _POOLS}"
            )
        # A group is held to one zone or pool, and there may be too few groups to fill them evenly.
        parts = max(_PARTS.get(rule, 1) for rule in self._rules)
        fullest = total * -(-size.groups // parts) / size.groups
        if fullest > _MOST_PODS_PER_NODE * (size.nodes // parts):
            raise InputError(f"{self.name}: {total} pods are too many for {size.nodes} nodes")
        one_per_node = {"required", "namespace-selector", "unique"} & set(self._rules)
        if one_per_node and -(-total // size.groups) + 2 > size.nodes:
            raise InputError(
                f"{self.name}: a group of {total // size.groups} pods needs more than "
                f"{size.nodes} nodes; raise --nodes or --groups"
            )

    def nodes(self) -> Iterator[Object]:
        return map(self._node, range(self.size.nodes))

    def namespaces(self) -> Iterator[Object]:
        yield new_object("v1", "Namespace", name=self.scope)
        if "namespace-selector" in self._rules:
            for i in range(_NAMESPACES):
                yield new_object(
                    "v1", "Namespace", name=f"{self.scope}-{i}", labels={"team": "bench"}
                )

    def owners(self) -> Iterator[Object]:
        """The pods' controllers, and any other objects that the pods refer to."""
        for group in range(self.size.groups):
            if self._rule(group) == "deployments":
                labels = {"app": f"group-{group}"}
                template = {"metadata": {"labels": labels}, "spec": {"containers": [container()]}}
                spec = {"selector": {"matchLabels": labels}, "template": template}
                yield new_object(
                    "apps/v1", "ReplicaSet", name=labels["app"], namespace=self.scope
                ) | {"spec": spec}

    def resource_claims(self) -> list[Object]:
        """The measured pods', each with its pod's name. Every run needs them anew."""
        return []

    def running(self, *, placed: bool = True) -> Iterator[Object]:
        """The existing pods, on nodes drawn at random among those that their rule allows."""
        size, random = self.size, Random(self._seed)
        for group in range(size.groups):
            members = range(group, size.running, size.groups)
            for i, node in zip(members, self._node_indexes(group, len(members), random)):
                pod = self._pod(f"running-{i}", i, measured=False)
                if placed:
                    pod["spec"]["nodeName"] = f"node-{node + 1}"
                yield pod

    def pending(self) -> list[Object]:
        """The pods that wait at the start, named so that a list alternates between groups."""
        first = self.size.running
        return [
            self._pod(f"pending-{i:06}", first + i, measured=True) for i in range(self.size.pending)
        ]

    def arrivals(self) -> list[Object]:
        first = self.size.running + self.size.pending
        return [
            self._pod(f"arriving-{i:06}", first + i, measured=True)
            for i in range(self.size.arrivals)
        ]

    def faults(
        self,
        existing: Iterable[Object],
        measured: Sequence[Object],
        nodes: Mapping[str, str],
        churn: Iterable[Object] = (),
    ) -> list[str]:
        """Checks a run on a generated cluster, in which the measured pods went to these nodes."""
        gone = {each["metadata"]["name"] for each in churn if each["kind"] == "Pod"}
        objects = [each for each in existing if each["metadata"]["name"] not in gone]
        objects += (on_node(pod, nodes.get(pod["metadata"]["name"], "")) for pod in measured)
        return violations(objects, nodes) + self.left_out(measured, nodes, has_room=True)

    def left_out(
        self, pods: Iterable[Object], placed: Collection[str], *, has_room: bool
    ) -> list[str]:
        """A fault for each unplaced pod that should fit. Where room is unknown, one must fit."""
        if self.template or not has_room:
            return [] if placed else ["no pod fitted, so nothing was measured; lower --running"]
        expected = (p["metadata"] for p in pods if "hopeless" not in p["metadata"]["labels"])
        return [
            f"{each['name']}: was not placed" for each in expected if each["name"] not in placed
        ]

    def churn(self, trial: str = "only") -> list[Object]:
        """Running pods to delete and nodes to update, one for every few bindings.

        Each trial sets labels of its own: setting a label to the value that it has is no change.
        """
        if self.name != "mixed":
            return []
        random, count = Random(self._seed), self.size.pending // _CHANGE_EVERY
        plain = [pod for pod in self.running() if pod["metadata"]["labels"]["rule"] == "plain"]
        changes = random.sample(plain, min(count // 2, len(plain)))
        changes += (
            self._node(random.randrange(self.size.nodes), patch=f"{trial}-{i}")
            for i in range(count // 2)
        )
        random.shuffle(changes)
        return changes

    def departures(self) -> list[str]:
        """Running pods that end one by one, each when the scheduler has nothing left to do."""
        return []

    def _node(self, index: int, **labels: str) -> Object:
        return simulated_node(
            index, 32, "128Gi", pool=f"pool-{index // len(ZONES) % _POOLS}", **labels
        )

    def _rule(self, group: int) -> str:
        return self._rules[group % len(self._rules)]

    def _node_indexes(self, group: int, count: int, random: Random) -> list[int]:
        nodes, rule, zones = self.size.nodes, self._rule(group), len(ZONES)
        if rule == "affinity":
            lanes = [range(group % zones, nodes, zones)]
        elif rule == "spread":
            lanes = [range(zone, nodes, zones) for zone in range(zones)]
        elif rule == "node-affinity":
            lanes = [range(group % _POOLS * zones + z, nodes, zones * _POOLS) for z in range(zones)]
        else:
            lanes = [range(nodes)]
        drawn = [random.sample(lane, min(len(lane), count)) for lane in lanes]
        turns = (divmod(i, len(lanes)) for i in range(count))
        return [drawn[lane][turn % len(drawn[lane])] for turn, lane in turns]

    def _pod(self, name: str, index: int, *, measured: bool) -> Object:
        member, group = divmod(index, self.size.groups)
        app, rule = f"group-{group}", self._rule(group)
        labels = {"app": app, "rule": rule}
        pod = new_object("v1", "Pod", name=name, namespace=self.scope, labels=labels)
        spec: Object = {"containers": [container()], **_rule_fields(rule, group, measured=measured)}
        if self.template:
            own = json.loads(json.dumps(self.template).replace(GROUP_PLACEHOLDER, app))
            labels = pod["metadata"]["labels"] = own["metadata"].get("labels", {})
            pod["metadata"]["annotations"] = own["metadata"].get("annotations", {})
            spec = own["spec"]
        elif rule == "namespace-selector":
            pod["metadata"]["namespace"] = f"{self.scope}-{member % _NAMESPACES}"
        elif rule == "deployments":
            owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": app}
            pod["metadata"]["ownerReferences"] = [owner | {"controller": True}]
        elif rule == "unique" and measured:
            spec["containers"] = [container(f"{100 + index % 701}m", f"{2**18 + index}Ki")]
            never_seen = {"key": "app", "operator": "In", "values": [app, name]}
            term = {"topologyKey": HOSTNAME, "labelSelector": {"matchExpressions": [never_seen]}}
            spec["affinity"] = {"podAntiAffinity": {REQUIRED: [term]}}
        if measured:
            labels[MEASURED] = "true"
            if self.name == "mixed" and index % _HOPELESS_EVERY == _HOPELESS_EVERY - 1:
                labels["hopeless"], spec["containers"] = "true", [container(cpu="64")]
        return pod | {"spec": spec | {"schedulerName": self.scope}}


def _rule_fields(rule: str, group: int, *, measured: bool) -> Object:
    own = {"labelSelector": {"matchLabels": {"app": f"group-{group}"}}}
    by_host, by_zone = own | {"topologyKey": HOSTNAME}, own | {"topologyKey": ZONE}
    if rule in ("required", "unique"):
        return {"affinity": {"podAntiAffinity": {REQUIRED: [by_host]}}}
    if rule == "preferred" or (rule == "bystander" and not measured):
        weighted = {"weight": 100, "podAffinityTerm": by_host}
        return {"affinity": {"podAntiAffinity": {PREFERRED: [weighted]}}}
    if rule == "affinity":
        return {"affinity": {"podAffinity": {REQUIRED: [by_zone]}}}
    if rule == "namespace-selector":
        across = {"namespaceSelector": {"matchLabels": {"team": "bench"}}}
        return {"affinity": {"podAntiAffinity": {REQUIRED: [by_host | across]}}}
    if rule == "spread":
        constraint = by_zone | {"maxSkew": 5, "whenUnsatisfiable": "DoNotSchedule"}
        return {"topologySpreadConstraints": [constraint]}
    if rule == "node-affinity":
        pool, zone = (
            {"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}
            for key, value in (
                ("pool", f"pool-{group % _POOLS}"),
                (ZONE, ZONES[group % len(ZONES)]),
            )
        )
        rules = {
            REQUIRED: {"nodeSelectorTerms": [pool]},
            PREFERRED: [{"weight": 50, "preference": zone}],
        }
        return {"affinity": {"nodeAffinity": rules}}
    return {}


def on_node(pod: Object, node: str) -> Object:
    return pod | {"spec": pod["spec"] | {"nodeName": node}}


def container(cpu: str = "100m", memory: str = "256Mi") -> Object:
    requests = {"cpu": cpu, "memory": memory}
    return {
        "name": "main",
        "image": "registry.k8s.io/pause:3.10",
        "resources": {"requests": requests},
    }


def new_object(api_version: str, kind: str, **metadata: Any) -> Object:
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata}
