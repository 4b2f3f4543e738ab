"""Our decision against the real kube-scheduler's, on clusters that neither has seen."""

import pytest
from msgspec.structs import replace

from e2e.support.api import PODS, eventually
from e2e.support.oracle import first_decision, read_cluster
from e2e.support.scenario import write_scenario
from scheduler import explain
from scheduler.sim.objects import ObjectSet
from tests.support import objects
from tests.support.generate import Generator, make
from tests.support.objects import node, node_affinity


def assert_same_decision(plane, api, config, pod):
    cluster = read_cluster(api)
    theirs = first_decision(plane, config, pod)
    ours = explain(cluster, pod, config).to_dict()
    assert {field: ours[field] for field in theirs} == theirs


def test_same_decision(plane, api, differential_seed):
    config, pod = write_scenario(api, differential_seed)
    assert_same_decision(plane, api, config, pod)


@pytest.mark.parametrize("bound", ["high", "+5", "1.5 x", "9" * 64])
def test_same_error_for_a_preference_that_cannot_be_scored(plane, api, bound):
    rule = node_affinity("cores", "Gt", bound, preferred=True)
    pod = api.create(node("a"), node("b"), objects.pod("p", affinity=rule))
    assert_same_decision(plane, api, {"profiles": [{"schedulerName": "tessera"}]}, pod)


@pytest.mark.parametrize("seed", range(3))
def test_our_defaulting_equals_the_api_servers(api, seed):
    g = Generator(seed)
    classes = [
        make("scheduling.k8s.io/v1", "PriorityClass", "usual", value=7, globalDefault=True),
        make(
            "node.k8s.io/v1",
            "RuntimeClass",
            "heavy",
            handler="h",
            overhead={"podFixed": {"cpu": "1"}},
        ),
    ]
    api.create(*classes)
    ours = ObjectSet(classes)
    eventually(
        lambda: (
            api.call("POST", PODS, g.pod("p") | {"metadata": {"name": "p"}}, dryRun="All")["spec"][
                "priority"
            ]
            == 7
        )
    )
    for _ in range(50):
        pod = g.pod("p", rules=0.6)
        pod["metadata"]["namespace"] = "default"
        pod["spec"] |= g.optional(
            runtimeClassName=(0.3, lambda: "heavy"),
            resources=(0.3, lambda: {"limits": {"cpu": "20", "memory": "40Gi"}}),
        )
        expected = ours.read_pod(api.call("POST", PODS, pod, dryRun="All")).spec
        # The API server merges a spread constraint's matchLabelKeys, and the rule does so anyway.
        assert replace(ours.read_pod(pod).spec, spread=()) == replace(expected, spread=())
