"""Our decision against the real kube-scheduler's, on clusters that neither has seen."""

from e2e.support.oracle import first_decision, read_cluster
from e2e.support.scenario import write_scenario
from scheduler import explain


def test_same_decision(plane, api, differential_seed):
    config, pod = write_scenario(api, differential_seed)
    objects = read_cluster(api)

    theirs = first_decision(plane, config, pod)
    ours = explain(objects, pod, config).to_dict()

    assert {field: ours[field] for field in theirs} == theirs
