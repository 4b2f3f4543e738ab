"""A user's plugin for each extension point, and seeded annotations by which pods call on them."""

from collections import Counter

from scheduler import (
    Stateful,
    Wait,
    node_filter,
    permit,
    post_filter,
    pre_enqueue,
    queue_sort,
    try_reserve,
)
from tests.support.generate import POD_LABELS

LICENCES = 2
GANG_SIZE = 2
PODS_PER_NODE = 3
FALLIBLE = ("gate", "evict_back_tier", "licence", "seat", "gang", "approval")


class PlannedError(Exception):
    """From the hook that a pod's `breaks` annotation names."""


def annotations(g, now):
    def soon():
        return str(now + g.choice([0.5, 2, 8]))

    return g.optional(
        minutes=(0.8, lambda: g.choice("123")),
        after=(0.15, lambda: g.choice(POD_LABELS["app"])),
        not_before=(0.1, soon),
        ssd_until=(0.2, soon),
        evicts=(0.4, lambda: "back"),
        licence=(0.3, lambda: "yes"),
        seat=(0.3, lambda: "yes"),
        gang=(0.35, lambda: g.choice("xyz")),
        approval=(0.25, lambda: "yes"),
        breaks=(0.08, lambda: g.choice(FALLIBLE)),
    )


def placed(nodes):
    return [pod for pods in nodes.pods for pod in pods]


class Hooks:
    """One run's plugins, and a ledger of what they were asked and what they answered."""

    def __init__(self):
        self.taken = Counter()
        """By (plugin, pod, node): successes of try_reserve, less calls of roll_back."""
        self.allowed = {}
        """By (plugin, pod): whether permit's last answer let the pod be bound."""
        self.limits = {}
        """By (plugin, pod): when the time that permit first asked for runs out."""
        self.sorts = {"shortest_first": self.minutes, "fair_share": self.share}
        self.reservers = ("licence", "seat")
        self.permits = {"gang": self.gang, "approval": self.approval}
        self.plugins = {
            "shortest_first": queue_sort(lambda pod: self.minutes(pod), name="shortest_first"),
            "fair_share": queue_sort(
                self.share, name="fair_share", group_by=lambda pod: pod.namespace
            ),
            "gate": pre_enqueue(self.gate, name="gate"),
            "ssd_at_first": node_filter(self.ssd_at_first, name="ssd_at_first", local=True),
            "few_pods": FewPods,
            "evict_back_tier": post_filter(self.evict_back_tier, name="evict_back_tier"),
            **{name: self._reserver(name) for name in self.reservers},
            **{name: self._permit(name, rule) for name, rule in self.permits.items()},
        }

    def new_attempt(self, uid):
        for name in self.permits:
            self.allowed.pop((name, uid), None)
            self.limits.pop((name, uid), None)

    @staticmethod
    def minutes(pod, nodes=None):
        return int(pod.annotations.get("minutes", 9))

    @staticmethod
    def share(pod, nodes):
        return sum(other.namespace == pod.namespace for other in placed(nodes))

    @staticmethod
    def gate(pod, nodes):
        _fail_if_planned("gate", pod)
        app, start = pod.annotations.get("after"), float(pod.annotations.get("not_before", 0))
        if nodes.now < start:
            return Wait("too early", until=start)
        if app and not any(other.labels.get("app") == app for other in placed(nodes)):
            return f"no {app} runs"
        return None

    @staticmethod
    def ssd_at_first(pod, nodes):
        if nodes.now < (end := float(pod.annotations.get("ssd_until", 0))):
            yield Wait("no SSD", until=end), nodes.label("disk") != "ssd"

    @staticmethod
    def evict_back_tier(pod, nodes):
        _fail_if_planned("evict_back_tier", pod)
        tier = pod.annotations.get("evicts", "none")
        return [p for p in placed(nodes) if p.labels.get("tier") == tier and not p.terminating]

    @staticmethod
    def gang(pod, node):
        """Its members share a node."""
        gang = pod.annotations.get("gang")
        if gang and sum(each.annotations.get("gang") == gang for each in node.pods) < GANG_SIZE:
            return Wait("the gang is incomplete", seconds=6)
        return None

    @staticmethod
    def approval(pod, node):
        if "approval" not in pod.annotations or node.label("rack") in ("r1", "r2"):
            return None
        return "never here" if node.label("rack") == "r4" else Wait("not yet", until=node.now + 2)

    def _reserver(self, name):
        def take(pod, node):
            _fail_if_planned(name, pod)
            unbound = {uid for (plugin, uid, _), n in self.taken.items() if plugin == name and n}
            if name in pod.annotations and len(unbound) >= LICENCES:
                return "none is free"
            self.taken[name, pod.uid, node.name] += 1
            return None

        def give_back(pod, node):
            self.taken[name, pod.uid, node.name] -= 1

        return try_reserve(take, name=name, roll_back=give_back)

    def _permit(self, name, rule):
        def ask(pod, node):
            self.allowed[name, pod.uid] = False
            _fail_if_planned(name, pod)
            answer = rule(pod, node)
            self.allowed[name, pod.uid] = answer is None
            if isinstance(answer, Wait):
                self.limits.setdefault((name, pod.uid), node.now + answer.seconds_from(node.now))
            return answer

        return permit(ask, name=name)


class FewPods(Stateful, name="few_pods", local=True):
    def __init__(self):
        self.on_node = Counter()

    def reserve(self, pod, node):
        self.on_node[node.name] += 1

    def release(self, pod, node):
        self.on_node[node.name] -= 1

    def filter(self, pod, nodes):
        yield "too crowded", [self.on_node[name] >= PODS_PER_NODE for name in nodes.names]


def _fail_if_planned(plugin, pod):
    if pod.annotations.get("breaks") == plugin:
        raise PlannedError
