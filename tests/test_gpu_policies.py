"""The GPU policies against their definitions, written out naively, and the published table."""

import math
from collections import Counter
from random import Random

import pytest

from scheduler.lab import compare
from scheduler.lab.trace import Trace
from tests.support.objects import configuration
from tests.support.traces import openb, write_trace

# Weng et al., ATC 2023: the default trace at 100% and 130%, gpuspec33 at 130%, and the tolerance.
PUBLISHED = {
    "fgd": (95.23, 95.39, 94.55, 0.3),
    "best-fit": (92.86, 93.08, 93.09, 0.3),
    "gpu-packing": (91.78, 92.00, 93.22, 0.8),
    "gpu-clustering": (91.65, 91.88, 92.12, 0.8),
    "dot-product": (90.62, 90.85, 89.14, 0.5),
    "random": (86.30, 87.47, 86.46, 0.5),
}


class NaiveNode:
    def __init__(self, node):
        self.name, self.cpu, self.memory, self.model = node.name, node.cpu, node.memory, node.model
        self.cards, self.classes = [1000] * node.cards, set()

    def options(self, cpu, gpu, models):
        """The cards as they would be, for each way of placing the pod: the fullest card first."""
        if cpu > self.cpu or (models and self.model not in models):
            return []
        if 0 < gpu < 1000:
            order = sorted(range(len(self.cards)), key=self.cards.__getitem__)
            taken = [[i] for i in order if self.cards[i] >= gpu]
        else:
            idle = [i for i, free in enumerate(self.cards) if free == 1000][: gpu // 1000]
            taken = [idle] if len(idle) == gpu // 1000 else []
        return [
            [free - min(gpu, 1000) * (i in t) for i, free in enumerate(self.cards)] for t in taken
        ]


def stranded(node, cpu, cards, shapes):
    trial = NaiveNode.__new__(NaiveNode)
    trial.cpu, trial.cards, trial.model = cpu, cards, node.model
    total = 0
    for (want_cpu, gpu, models), weight in shapes:
        fits = gpu and trial.options(want_cpu, gpu, models)
        total += weight * sum(free for free in cards if not fits or free < min(gpu, 1000))
    return total / (sum(weight for _, weight in shapes) or 1)


def naive_score(policy, node, pod, shapes):
    options = node.options(pod.cpu, pod.gpu, pod.models)
    c, g, x, y, cards = node.cpu, sum(node.cards), pod.cpu, pod.gpu, options[0]
    if policy == "best-fit":
        return 100 * (1 - (c - x) / 256_000 - (g - y) / 16_000), cards
    if policy == "dot-product":
        return 100 * (1 - (c * x / 128_000**2 + g * y / 8000**2) / 2), cards
    if policy == "fgd":
        after = {i: stranded(node, c - x, each, shapes) for i, each in enumerate(options)}
        best = min(after, key=lambda i: (round(after[i], 6), options[i]))
        gain = stranded(node, c, node.cards, shapes) - after[best]
        return 100 / (1 + math.exp(-gain / 1000)), options[best]
    if not y:
        return 0, cards
    if policy == "gpu-clustering":
        own, others = y // 1000 in node.classes, node.classes - {y // 1000}
        base = (50 if others else 75) if own else (0 if others else 25)
        return base + 25 * (8000 - g) // 8000, cards
    was = [old for old, new in zip(node.cards, cards) if old != new]
    if was[0] < 1000:
        return 100 - was[0] // 100, cards
    return (33 - len(cards) if g == 1000 * len(cards) else 50 - len(was)), cards


@pytest.mark.parametrize(
    ("policy", "given"), [("fgd", True), *((name, False) for name in PUBLISHED if name != "random")]
)
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_every_placement_is_the_definitions(tmp_path, policy, given, seed):
    files = write_trace(tmp_path, seed)
    trace = Trace.read(**files, timed=False)
    scenario, by_name = trace.scenario(0, 130), {pod.name: pod for pod in trace.pods}
    nodes = [NaiveNode(node) for node in sorted(trace.nodes)]
    running, shapes, expected, config = Counter(), [], {}, None
    if given:
        shapes = list(Counter((pod.cpu, pod.gpu, pod.models) for pod in trace.pods).items())
        listed = [dict(zip(("cpu", "gpu", "models"), s), weight=weight) for s, weight in shapes]
        config = configuration({"pluginConfig": [{"name": "fgd", "args": {"shapes": listed}}]})
    for arriving in scenario.filling(130, Random("arrivals 0")):
        pod = by_name[arriving.name.partition("-copy")[0]]
        feasible = [
            n for n in nodes if n.memory >= pod.memory and n.options(pod.cpu, pod.gpu, pod.models)
        ]
        if feasible:
            new = running.total() - sum(weight for _, weight in shapes)
            consulted = len(feasible) > 1 or 0 < pod.gpu < 1000
            if consulted and not given and new > running.total() / 4:
                shapes = list(running.items())
            running[pod.cpu, pod.gpu, pod.models] += 1
            scored = [(naive_score(policy, n, pod, shapes), n) for n in feasible]
            (_, cards), node = max(scored, key=lambda each: int(each[0][0] + 1e-9))
            node.cpu, node.memory, node.cards = node.cpu - pod.cpu, node.memory - pod.memory, cards
            node.classes |= {pod.gpu // 1000} if pod.gpu else set()
            expected[arriving.full_name] = node.name
    result = compare([policy], **files, config=config, seeds=1, placements=True, progress=False)
    assert result.placements(policy) == expected
    assert len(expected) > 20


def allocation(trace, policies, seeds):
    results = compare(policies, **openb(trace), seeds=seeds, arrive=130).to_dict()
    return {name: each["gpu_allocation"] for name, each in results["policies"].items()}


@pytest.mark.slow
def test_one_seed_is_near_the_published_means():
    for name, curve in allocation("default", ["fgd", "best-fit"], 1).items():
        assert curve["130"]["mean"] == pytest.approx(PUBLISHED[name][1], abs=0.5)


@pytest.mark.published
def test_the_published_table():
    for name, curve in allocation("default", list(PUBLISHED), 10).items():
        at_100, at_130, _, tolerance = PUBLISHED[name]
        assert curve["100"]["mean"] == pytest.approx(at_100, abs=tolerance), name
        assert curve["130"]["mean"] == pytest.approx(at_130, abs=tolerance), name
    for name, curve in allocation("gpuspec33", list(PUBLISHED), 10).items():
        assert curve["130"]["mean"] == pytest.approx(PUBLISHED[name][2], abs=PUBLISHED[name][3]), (
            name
        )
