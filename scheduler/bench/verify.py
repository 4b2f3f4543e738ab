"""Checks a benchmark's placements against the pods' required rules.

It works on the API's own JSON and, on purpose, shares no code with the engine. `violations` judges
the final state, so it assumes that no pod that a rule counted was removed meanwhile.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from fractions import Fraction
from functools import cache
from itertools import combinations
from random import Random
from typing import Any

Object = Mapping[str, Any]

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_HOSTNAME = "kubernetes.io/hostname"
_ANY_ADDRESS = "0.0.0.0"
_CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
_SCALES: dict[str, Fraction | int] = {
    "": 1,
    "n": Fraction(1, 10**9),
    "u": Fraction(1, 10**6),
    "m": Fraction(1, 1000),
}
_SCALES |= {unit: 1000**power for power, unit in enumerate("kMGTPE", 1)}
_SCALES |= {f"{unit}i": 1024**power for power, unit in enumerate("KMGTPE", 1)}


def violations(objects: Iterable[Object], placed: Collection[str]) -> list[str]:
    """What is wrong with where the pods of these names are."""
    cluster = Placements(objects)
    subjects = [pod for pod in cluster.pods if pod["metadata"]["name"] in placed]
    faults = [
        f"{pod['metadata']['name']}: {why}" for pod in subjects for why in cluster.faults(pod)
    ]
    on_nodes = {pod["metadata"]["name"] for pod in subjects}
    faults += (f"{name}: is on no node that exists" for name in placed if name not in on_nodes)
    for name in sorted({pod["spec"]["nodeName"] for pod in subjects}):
        faults += (f"{name}: {why}" for why in cluster.node_faults(name, cluster.pods_on(name)))
    return faults


def volume_faults(chosen: Iterable[tuple[Object, str]]) -> Iterator[str]:
    """Checks pairs of a local volume and the node of the pod that it was bound for."""
    taken: set[str] = set()
    for volume, node in chosen:
        name, terms = volume["metadata"]["name"], volume["spec"]["nodeAffinity"]["required"]
        if name in taken:
            yield f"{name}: is bound twice"
        if not any(_selects(each, {_HOSTNAME: node}) for each in terms["nodeSelectorTerms"]):
            yield f"{name}: is not on {node}"
        taken.add(name)


class Placements:
    """Pods on nodes at one moment. A subclass that knows their history says which ones met."""

    def __init__(self, objects: Iterable[Object]) -> None:
        by_kind: dict[str, list[Object]] = defaultdict(list)
        for item in objects:
            by_kind[item["kind"]].append(item)
        self.nodes = {each["metadata"]["name"]: each for each in by_kind["Node"]}
        self.namespaces = {each["metadata"]["name"]: _labels(each) for each in by_kind["Namespace"]}
        self.pods = [
            pod
            for pod in by_kind["Pod"]
            if pod["spec"].get("nodeName") in self.nodes
            and pod.get("status", {}).get("phase") not in ("Succeeded", "Failed")
        ]
        # So that every group has a pod near the start, and a search for a match ends early.
        Random(0).shuffle(self.pods)
        self.anti_keys = {t["topologyKey"] for p in self.pods for t in _terms(p, "podAntiAffinity")}
        self._alike: dict[tuple[str, frozenset[tuple[str, str]]], list[Object]] = defaultdict(list)
        for pod in self.pods:
            self._alike[pod["metadata"]["namespace"], frozenset(_labels(pod).items())].append(pod)
        self._eligible_nodes: dict[object, dict[str, str | None]] = {}
        self._domains: dict[str, dict[str | None, list[Object]]] = {}
        self._skews: dict[str, dict[str | None, int]] = {}

    def coexist(self, pod: Object, other: Object) -> bool:
        return True

    def may_have_seen(self, pod: Object, other: Object) -> bool:
        """Whether `other` can have been placed when `pod` was decided on."""
        return True

    def must_have_seen(self, pod: Object, other: Object) -> bool:
        return True

    def pods_on(self, name: str) -> list[Object]:
        return self._by_domain("")[name]

    def node_faults(self, name: str, pods: Collection[Object]) -> Iterator[str]:
        used = sum(map(_requests, pods), Counter({"pods": len(pods)}))
        room = _amounts(self.nodes[name]["status"]["allocatable"])
        yield from (f"{resource} is overcommitted" for resource in used - room)
        ports = [
            (port["hostPort"], port.get("protocol", "TCP"), port.get("hostIP", _ANY_ADDRESS))
            for pod in pods
            for container in pod["spec"]["containers"]
            for port in container.get("ports", ())
            if port.get("hostPort")
        ]
        for one, other in combinations(ports, 2):
            if one[:2] == other[:2] and (one == other or _ANY_ADDRESS in (one[2], other[2])):
                yield f"port {one[0]} is used twice"

    def faults(self, pod: Object) -> Iterator[str]:
        node = self.nodes[pod["spec"]["nodeName"]]
        if not _wants(pod, node):
            yield "node affinity is broken"
        if not _tolerates(pod, node, [_CORDON] * node.get("spec", {}).get("unschedulable", False)):
            yield "a taint is not tolerated"
        for key in self.anti_keys:
            for other in self._neighbours(pod, key):
                forbidden = self._forbids(pod, other, key) or self._forbids(other, pod, key)
                if forbidden and self.coexist(pod, other):
                    yield f"anti-affinity with {other['metadata']['name']} is broken"
        terms = _terms(pod, "podAffinity")
        for term in terms:
            key = term["topologyKey"]
            near = (each for each in self._neighbours(pod, key) if self.may_have_seen(pod, each))
            if not self._any_matches(terms, pod, near):
                others = (p for p in self.pods if p is not pod and self.must_have_seen(pod, p))
                # The first pod of a group with affinity to itself may go anywhere.
                if key not in _labels(node) or not self._any_matches(terms, pod, [pod]):
                    yield "pod affinity is broken"
                elif self._any_matches(terms, pod, others):
                    yield "pod affinity is broken: it is apart from its group"
        for constraint in pod["spec"].get("topologySpreadConstraints", ()):
            if constraint["whenUnsatisfiable"] == "DoNotSchedule":
                skew = self._skew(pod, constraint).get(_labels(node).get(constraint["topologyKey"]))
                if skew is None or skew > constraint["maxSkew"]:
                    yield f"spreading over {constraint['topologyKey']} is broken"

    def _any_matches(self, terms: list[Object], owner: Object, others: Iterable[Object]) -> bool:
        return any(all(self._matches(term, owner, other) for term in terms) for other in others)

    def _by_domain(self, key: str) -> dict[str | None, list[Object]]:
        """The pods by their node's value of a topology key. The key "" groups by node."""
        if key not in self._domains:
            self._domains[key] = defaultdict(list)
            for pod in self.pods:
                name = pod["spec"]["nodeName"]
                self._domains[key][_labels(self.nodes[name]).get(key) if key else name].append(pod)
        return self._domains[key]

    def _neighbours(self, pod: Object, key: str) -> Iterator[Object]:
        value = _labels(self.nodes[pod["spec"]["nodeName"]]).get(key)
        return (
            each for each in self._by_domain(key)[value] if value is not None and each is not pod
        )

    def _forbids(self, pod: Object, other: Object, key: str) -> bool:
        terms = _terms(pod, "podAntiAffinity")
        return any(each["topologyKey"] == key and self._matches(each, pod, other) for each in terms)

    def _matches(self, term: Object, owner: Object, other: Object) -> bool:
        namespace, by_label = other["metadata"]["namespace"], term.get("namespaceSelector")
        listed = term.get("namespaces") or [owner["metadata"]["namespace"]] * (by_label is None)
        return _selects(_selector(term, owner), _labels(other)) and (
            namespace in listed or _selects(by_label, self.namespaces.get(namespace, {}))
        )

    def _skew(self, pod: Object, constraint: Object) -> dict[str | None, int]:
        spec, namespace = pod["spec"], pod["metadata"]["namespace"]
        inputs = [spec.get(each) for each in ("nodeSelector", "affinity", "tolerations")]
        selector = _selector(constraint, pod)
        question = json.dumps([namespace, constraint, selector, inputs])
        if question not in self._skews:
            eligible = self._eligible(pod, constraint, json.dumps(inputs))
            counted = (
                other
                for (its_namespace, labels), alike in self._alike.items()
                if its_namespace == namespace and _selects(selector or None, dict(labels))
                for other in alike
                if other["spec"]["nodeName"] in eligible
            )
            self._skews[question] = self.skews(constraint, eligible, counted)
        return self._skews[question]

    def skews(
        self, constraint: Object, domains: Mapping[str, str | None], counted: Iterable[Object]
    ) -> dict[str | None, int]:
        """How many more counted pods each domain has than the emptiest. `domains` is by node."""
        counts = Counter(dict.fromkeys(set(domains.values()), 0))
        counts.update(domains[pod["spec"]["nodeName"]] for pod in counted)
        lowest = min(counts.values()) if len(counts) >= constraint.get("minDomains", 1) else 0
        return {domain: count - lowest for domain, count in counts.items()}

    def _eligible(self, pod: Object, constraint: Object, inputs: str) -> dict[str, str | None]:
        """The nodes that count for spreading, with their domains."""
        key, affinity, taints = map(
            constraint.get, ("topologyKey", "nodeAffinityPolicy", "nodeTaintsPolicy")
        )
        if (question := (key, affinity, taints, inputs)) not in self._eligible_nodes:
            self._eligible_nodes[question] = {
                name: _labels(node)[constraint["topologyKey"]]
                for name, node in self.nodes.items()
                if key in _labels(node)
                and (affinity == "Ignore" or _wants(pod, node))
                and (taints != "Honor" or _tolerates(pod, node))
            }
        return self._eligible_nodes[question]


def _labels(item: Object) -> Mapping[str, str]:
    return item["metadata"].get("labels") or {}


def _terms(pod: Object, kind: str) -> Any:
    return pod["spec"].get("affinity", {}).get(kind, {}).get(_REQUIRED, [])


def _selector(term: Object, owner: Object) -> Object | None:
    """The term's selector with `matchLabelKeys` merged in. Merging twice does no harm."""
    selector: Object | None = term.get("labelSelector")
    keyed = [
        {"key": key, "operator": operator, "values": [_labels(owner)[key]]}
        for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn"))
        for key in term.get(field, ())
        if key in _labels(owner)
    ]
    if selector is None or not keyed:
        return selector
    return {**selector, "matchExpressions": [*selector.get("matchExpressions", ()), *keyed]}


def _holds(expression: Object, labels: Mapping[str, str]) -> bool:
    operator, values = expression["operator"], expression.get("values", ())
    value = labels.get(expression["key"])
    if operator in ("Gt", "Lt"):
        if value is None or not all(re.fullmatch(r"[+-]?\d+", each) for each in (value, values[0])):
            return False
        return int(value) > int(values[0]) if operator == "Gt" else int(value) < int(values[0])
    found = value in values if operator in ("In", "NotIn") else value is not None
    return found == (operator in ("In", "Exists"))


def _selects(selector: Object | None, labels: Mapping[str, str]) -> bool:
    return (
        selector is not None
        and selector.get("matchLabels", {}).items() <= labels.items()
        and all(_holds(each, labels) for each in selector.get("matchExpressions", ()))
    )


def _wants(pod: Object, node: Object) -> bool:
    required, name = _terms(pod, "nodeAffinity"), {"metadata.name": node["metadata"]["name"]}
    return _selects({"matchLabels": pod["spec"].get("nodeSelector", {})}, _labels(node)) and (
        not required
        or any(
            term
            and _selects(term, _labels(node))
            and all(_holds(each, name) for each in term.get("matchFields", ()))
            for term in required["nodeSelectorTerms"]
        )
    )


def _tolerates(pod: Object, node: Object, more_taints: Iterable[Object] = ()) -> bool:
    return all(
        taint["effect"] == "PreferNoSchedule"
        or any(
            each.get("key", "") in ("", taint["key"])
            and each.get("effect", "") in ("", taint["effect"])
            and (
                each.get("operator") == "Exists" or each.get("value", "") == taint.get("value", "")
            )
            for each in pod["spec"].get("tolerations", ())
        )
        for taint in (*node.get("spec", {}).get("taints", ()), *more_taints)
    )


def _requests(pod: Object) -> Counter[str]:
    def of(holder: Object) -> Counter[str]:
        resources = holder.get("resources", {})
        implied = resources.get("limits", {}) if holder is not pod["spec"] else {}
        return _amounts(implied | resources.get("requests", {}))

    running: Counter[str] = Counter()
    peak: Counter[str] = Counter()
    for container in pod["spec"].get("initContainers", ()):
        peak |= running + of(container)
        if container.get("restartPolicy") == "Always":
            running += of(container)
    total = sum(map(of, pod["spec"]["containers"]), running) | peak | of(pod["spec"])
    return total + _amounts(pod["spec"].get("overhead", {}))


def _amounts(quantities: Mapping[str, object]) -> Counter[str]:
    """A resource list in billionths, except `pods`, which is a count."""
    return Counter(
        {
            name: _amount(str(text)) // (10**9 if name == "pods" else 1)
            for name, text in quantities.items()
        }
    )


@cache
def _amount(text: str) -> int:
    number = text.rstrip("numkKMGTPEi")
    return int(Fraction(number) * _SCALES[text[len(number) :]] * 10**9)


def device_faults(claims: Iterable[Object], nodes: Mapping[str, str]) -> list[str]:
    """Checks the claims of pods on nodes. A claim has its pod's name, and a pool its node's."""
    faults, holders = [], dict[tuple[str, str], str]()
    for claim in claims:
        name, allocation = claim["metadata"]["name"], claim.get("status", {}).get("allocation")
        if name in nodes and not allocation:
            faults.append(f"{name}: is bound, and its claim has no devices")
        for each in allocation["devices"]["results"] if allocation else ():
            if (other := holders.setdefault((each["pool"], each["device"]), name)) != name:
                faults.append(f"{name}: shares {each['device']} of {each['pool']} with {other}")
            if each["pool"] != nodes.get(name, each["pool"]):
                faults.append(f"{name}: has a device of {each['pool']}, and is on {nodes[name]}")
    return faults
