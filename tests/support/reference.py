"""The default profile, written naively: one node at a time, walking every pod, with no index.

It shares no code with the engine. It leaves out volumes, preemption, resizes and default spreading,
which the conformance cases and the differential test cover.
"""

import math
import re
from collections import Counter
from fractions import Fraction
from functools import cache

from tests.support.generate import HOST, PREFERRED, REQUIRED

UNITS = {
    "": 1,
    "m": Fraction(1, 1000),
    "M": 10**6,
    "G": 10**9,
    "Mi": 2**20,
    "Gi": 2**30,
    "Pi": 2**50,
}
DEFAULTS = {"cpu": "100m", "memory": "200Mi"}


@cache
def amount(text):
    number, unit = re.fullmatch(r"([\d.e]+)(\w*)", text).groups()
    exact = Fraction(number) * UNITS[unit]
    return exact if exact % 1 else int(exact)


def amounts(quantities):
    return Counter({name: amount(text) for name, text in quantities.items()})


def whole(exact):
    return Counter({k: math.ceil(v * 1000 if k == "cpu" else v) for k, v in exact.items()})


def requests(pod, defaults=None, pod_level=True):
    def of(container):
        return amounts((defaults or {}) | container["resources"].get("requests", {}))

    sidecars, peak = Counter(), Counter()
    for container in pod["spec"].get("initContainers", ()):
        peak |= sidecars + of(container)
        if container.get("restartPolicy"):
            sidecars += of(container)
    total = sum(map(of, pod["spec"]["containers"]), sidecars) | peak
    return whole({**total, **amounts(own_requests(pod) if pod_level else {})})


def own_requests(pod):
    return pod["spec"].get("resources", {}).get("requests", {})


def scored_requests(resident):
    containers = resident["spec"]["containers"] + resident["spec"].get("initContainers", [])
    named = {name for each in containers for name in each["resources"].get("requests", {})}
    skip = named | set(own_requests(resident)) if own_requests(resident) else ()
    return requests(resident, {k: v for k, v in DEFAULTS.items() if k not in skip})


def labels(item):
    return item["metadata"]["labels"]


def holds(expression, given):
    value, values = given.get(expression["key"]), expression.get("values", [])
    if expression["operator"] in ("Gt", "Lt"):
        sign = 1 if expression["operator"] == "Gt" else -1
        return (
            (value or "").isdigit()
            and values[0].isdigit()
            and sign * (int(value) - int(values[0])) > 0
        )
    return {
        "In": value in values,
        "NotIn": value not in values,
        "Exists": value is not None,
        "DoesNotExist": value is None,
    }[expression["operator"]]


def selects(selector, given):
    return (
        selector is not None
        and selector.get("matchLabels", {}).items() <= given.items()
        and all(holds(each, given) for each in selector.get("matchExpressions", ()))
    )


def node_term_holds(term, node):
    name = {"metadata.name": node["metadata"]["name"]}
    return (
        bool(term)
        and selects(term, labels(node))
        and all(holds(each, name) for each in term.get("matchFields", ()))
    )


def rules(pod, kind, strength):
    return pod["spec"]["affinity"].get(kind, {}).get(strength, [])


def wants_node(pod, node):
    required = rules(pod, "nodeAffinity", REQUIRED)
    return pod["spec"].get("nodeSelector", {}).items() <= labels(node).items() and (
        not required or any(node_term_holds(term, node) for term in required["nodeSelectorTerms"])
    )


def untolerated(pod, taints, effects=("NoSchedule", "NoExecute")):
    def covers(toleration, taint):
        return (
            toleration["key"] in ("", taint["key"])
            and toleration.get("effect", taint["effect"]) == taint["effect"]
            and ("operator" in toleration or toleration["value"] == taint["value"])
        )

    tolerations = pod["spec"].get("tolerations", ())
    return sum(
        t["effect"] in effects and not any(covers(each, t) for each in tolerations) for t in taints
    )


def ports(pod):
    sidecars = [each for each in pod["spec"].get("initContainers", ()) if each.get("restartPolicy")]
    return [
        (port["hostPort"], port.get("protocol", "TCP"), port.get("hostIP", "0.0.0.0"))
        for container in pod["spec"]["containers"] + sidecars
        for port in container.get("ports", ())
    ]


def together(key, one, other):
    return key in labels(one) and labels(one)[key] == labels(other).get(key)


def scaled(raw, reverse=False):
    shares = [100 * each // max(raw) if max(raw) else 0 for each in raw]
    return [100 - each for each in shares] if reverse else shares


class Reference:
    def __init__(self, objects, pod):
        self.pod = pod
        self.namespaces = {
            o["metadata"]["name"]: labels(o) for o in objects if o["kind"] == "Namespace"
        }
        self.nodes = {o["metadata"]["name"]: o for o in objects if o["kind"] == "Node"}
        self.running = [
            (o, self.nodes[o["spec"]["nodeName"]])
            for o in objects
            if o["kind"] == "Pod" and o["spec"].get("nodeName") in self.nodes
            if o.get("status", {}).get("phase") != "Succeeded"
        ]

    def decide(self):
        """The feasible nodes and, if there are several, their scores."""
        feasible = sorted(name for name, node in self.nodes.items() if self.fits(node))
        if len(feasible) < 2 or "high" in str(rules(self.pod, "nodeAffinity", PREFERRED)):
            return feasible, None
        by_plugin = self.scores([self.nodes[name] for name in feasible])
        return feasible, {
            name: {
                plugin: weight * values[i]
                for plugin, (weight, values) in by_plugin.items()
                if values
            }
            for i, name in enumerate(feasible)
        }

    def on(self, node):
        return [pod for pod, where in self.running if where is node]

    def fits(self, node):
        pod, room = self.pod, whole(amounts(node["status"]["allocatable"]))
        used = sum(map(requests, self.on(node)), Counter())
        cordon = [{"key": "node.kubernetes.io/unschedulable", "value": "", "effect": "NoSchedule"}]
        taints = node["spec"].get("taints", []) + cordon * node["spec"].get("unschedulable", 0)
        return (
            not untolerated(pod, taints)
            and wants_node(pod, node)
            and len(self.on(node)) < room["pods"]
            and all(
                used[name] + amount <= room[name]
                for name, amount in requests(pod).items()
                if amount
            )
            and not any(
                mine[:2] == theirs[:2]
                and (mine[2] == theirs[2] or "0.0.0.0" in (mine[2], theirs[2]))
                for mine in ports(pod)
                for other in self.on(node)
                for theirs in ports(other)
            )
            and self.spread_allows(node)
            and self.has_companion(node)
            and not any(
                self.term_matches(term, owner, target)
                and together(term["topologyKey"], node, where)
                for other, where in self.running
                for owner, target in ((pod, other), (other, pod))
                for term in rules(owner, "podAntiAffinity", REQUIRED)
            )
        )

    def term_matches(self, term, owner, target):
        namespace, by_label = target["metadata"]["namespace"], term.get("namespaceSelector")
        own = [owner["metadata"]["namespace"]] if by_label is None else []
        return selects(term.get("labelSelector"), labels(target)) and (
            namespace in term.get("namespaces", own)
            or selects(by_label, self.namespaces.get(namespace, {}))
            or (owner is self.pod and selects(by_label, {}))
        )

    def has_companion(self, node):
        terms = rules(self.pod, "podAffinity", REQUIRED)
        keys = [term["topologyKey"] for term in terms]

        def matches(other):
            return all(self.term_matches(term, self.pod, other) for term in terms)

        places = [where for other, where in self.running if matches(other)]
        first = matches(self.pod) and not any(key in labels(w) for key in keys for w in places)
        return all(
            key in labels(node) and (first or any(together(key, node, w) for w in places))
            for key in keys
        )

    def constraints(self, strictness):
        every = self.pod["spec"].get("topologySpreadConstraints", ())
        return [each for each in every if each["whenUnsatisfiable"] == strictness]

    def spread_selects(self, constraint, other):
        own = {
            k: v for k, v in labels(self.pod).items() if k in constraint.get("matchLabelKeys", ())
        }
        return (
            selects(constraint.get("labelSelector"), labels(other))
            and own.items() <= labels(other).items()
        )

    def spread_count(self, constraint, node):
        keyed = set(constraint.get("matchLabelKeys", ())) & set(labels(self.pod))
        return sum(
            bool(constraint.get("labelSelector") or keyed)
            and self.spread_selects(constraint, other)
            and other["metadata"]["namespace"] == self.pod["metadata"]["namespace"]
            and "deletionTimestamp" not in other["metadata"]
            for other in self.on(node)
        )

    def spread_domains(self, constraint):
        domains = {}
        for node in self.nodes.values():
            if (
                all(
                    c["topologyKey"] in labels(node)
                    for c in self.constraints(constraint["whenUnsatisfiable"])
                )
                and (constraint.get("nodeAffinityPolicy") == "Ignore" or wants_node(self.pod, node))
                and not (
                    constraint.get("nodeTaintsPolicy") == "Honor"
                    and untolerated(self.pod, node["spec"].get("taints", ()))
                )
            ):
                value = labels(node)[constraint["topologyKey"]]
                domains[value] = domains.get(value, 0) + self.spread_count(constraint, node)
        return domains

    def spread_allows(self, node):
        for constraint in self.constraints("DoNotSchedule"):
            domains, value = (
                self.spread_domains(constraint),
                labels(node).get(constraint["topologyKey"]),
            )
            lowest = min(domains.values()) if len(domains) >= constraint.get("minDomains", 1) else 0
            skew = domains.get(value, 0) + self.spread_selects(constraint, self.pod) - lowest
            if value is None or skew > constraint["maxSkew"]:
                return False
        return True

    def scores(self, nodes):
        pod, preferred = self.pod, rules(self.pod, "nodeAffinity", PREFERRED)
        soft_taints = [
            untolerated(pod, n["spec"].get("taints", ()), ["PreferNoSchedule"]) for n in nodes
        ]
        liking = [
            sum(t["weight"] for t in preferred if node_term_holds(t["preference"], n))
            for n in nodes
        ]
        balances = requests(pod)["cpu"] or requests(pod)["memory"]
        return {
            "TaintToleration": (3, scaled(soft_taints, reverse=True)),
            "NodeAffinity": (2, preferred and scaled(liking)),
            "NodeResourcesFit": (1, [self.least_allocated(node) for node in nodes]),
            "NodeResourcesBalancedAllocation": (1, balances and [self.balance(n) for n in nodes]),
            "ImageLocality": (1, [self.image_locality(node) for node in nodes]),
            "PodTopologySpread": (2, self.spread_scores(nodes)),
            "InterPodAffinity": (2, self.affinity_scores(nodes)),
        }

    def least_allocated(self, node):
        room = whole(amounts(node["status"]["allocatable"]))
        used = sum(
            map(scored_requests, self.on(node)), requests(self.pod, DEFAULTS, pod_level=False)
        )
        free = [
            max(room[name] - used[name], 0) * 100 // room[name] for name in DEFAULTS if room[name]
        ]
        return sum(free) // len(free) if free else 0

    def balance(self, node):
        room = whole(amounts(node["status"]["allocatable"]))
        used = sum(map(requests, self.on(node)), requests(self.pod))
        shares = [min(used[name] / room[name], 1) for name in DEFAULTS if room[name]]
        return int((1 - abs(shares[0] - shares[1]) / 2) * 100) if len(shares) == 2 else 100

    def image_locality(self, node):
        def sizes(of):
            return {each["names"][0]: each["sizeBytes"] for each in of["status"]["images"]}

        containers = self.pod["spec"]["containers"] + self.pod["spec"].get("initContainers", [])
        total = 0
        for container in containers:
            image = container["image"] + ":latest" * (":" not in container["image"].split("/")[-1])
            share = sum(image in sizes(each) for each in self.nodes.values()) / len(self.nodes)
            total += int(sizes(node).get(image, 0) * share)
        low, high = 23 * 2**20, 1000 * 2**20 * len(containers)
        return 100 * (min(max(total, low), high) - low) // (high - low)

    def spread_scores(self, nodes):
        constraints = self.constraints("ScheduleAnyway")
        keyed = [n for n in nodes if all(c["topologyKey"] in labels(n) for c in constraints)]

        def crowding(node, constraint):
            key = constraint["topologyKey"]
            if key == HOST:
                count, size = self.spread_count(constraint, node), len(keyed)
            else:
                count = self.spread_domains(constraint)[labels(node)[key]]
                size = len({labels(each)[key] for each in keyed})
            return count * math.log(size + 2) + (constraint["maxSkew"] - 1)

        raw = {id(n): int(sum(crowding(n, c) for c in constraints) + 0.5) for n in keyed}
        low, high = min(raw.values(), default=0), max(raw.values(), default=0)
        return constraints and [
            0 if id(n) not in raw else 100 * (high + low - raw[id(n)]) // high if high else 100
            for n in nodes
        ]

    def affinity_scores(self, nodes):
        pulls = []
        for other, where in self.running:
            terms = [(1, term, other, self.pod) for term in rules(other, "podAffinity", REQUIRED)]
            terms += [
                (sign * each["weight"], each["podAffinityTerm"], owner, target)
                for owner, target in ((self.pod, other), (other, self.pod))
                for sign, kind in ((1, "podAffinity"), (-1, "podAntiAffinity"))
                for each in rules(owner, kind, PREFERRED)
            ]
            pulls += [
                (weight, term["topologyKey"], where)
                for weight, term, owner, target in terms
                if self.term_matches(term, owner, target) and term["topologyKey"] in labels(where)
            ]
        raw = [sum(w for w, key, where in pulls if together(key, n, where)) for n in nodes]
        span = max(raw) - min(raw)
        return pulls and [int(100 * ((each - min(raw)) / span)) if span else 0 for each in raw]
