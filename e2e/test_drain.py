"""What `kubectl tessera drain-check` says, against what kubectl and kube-scheduler then do."""

from e2e.support.api import eventually
from e2e.support.sandbox import NODES
from tests.support.asking import budget, on_port, spread, workload
from tests.support.generate import HOST
from tests.support.objects import apart_from, beside, claim, pod


def first_sentence(message):
    return message[message.index("0/3") :].partition(". ")[0].rstrip(".")


def test_a_drainable_node_drains_and_the_next_is_then_held(sandbox):
    both = beside("cache") | apart_from("web")
    sandbox.start(
        7,
        workload("cache", 2, affinity=apart_from("cache")),
        workload("web", 2, affinity=both),
        workload("agent", None, "DaemonSet"),
        budget("web", maxUnavailable=1),
    )
    eventually(lambda: sandbox.items("pdb")[0]["status"]["disruptionsAllowed"])
    first, second = (node for name, node in sandbox.settled(7, 0).items() if name.startswith("web"))
    [spare] = set(NODES) - {first, second}

    verdict = sandbox.verdict(first)
    assert verdict["drainable"]
    assert list(verdict["moves"].values()) == [spare, spare]
    assert sandbox.drain(first).returncode == 0
    assert sorted(sandbox.settled(7, 0).values()) == sorted([first, *[second, spare] * 3])

    eventually(lambda: sandbox.items("pdb")[0]["status"]["disruptionsAllowed"])
    assert len(sandbox.verdict(second)["blockers"]) == 2
    assert sandbox.drain(second).returncode == 0
    sandbox.settled(7, pending=2)


def test_the_pods_that_it_names_stay_pending_for_the_reasons_that_it_gives(sandbox):
    sandbox.start(
        15,
        workload("apart", 3, affinity=apart_from("apart")),
        workload("port", 3, containers=on_port(80)),
        workload("even", 3, topologySpreadConstraints=spread("even", HOST)),
        workload(
            "honour", 3, topologySpreadConstraints=spread("honour", HOST, nodeTaintsPolicy="Honor")
        ),
        workload(
            "disk",
            3,
            "StatefulSet",
            {
                "serviceName": "disk",
                "volumeClaimTemplates": [claim("data", "standard")],
                "podManagementPolicy": "Parallel",
            },
            affinity=apart_from("disk"),
        ),
    )
    said = {
        each["pod"].removeprefix("default/").partition("-")[0]: first_sentence(each["reason"])
        for each in sandbox.verdict("node-1")["blockers"]
    }
    assert said.keys() == {"apart", "port", "even", "disk"}

    assert sandbox.drain("node-1").returncode == 0
    pending = {name: why for name, why in sandbox.settled(15, 4).items() if why not in NODES}
    assert {name.partition("-")[0]: first_sentence(why) for name, why in pending.items()} == said


def test_a_budget_and_an_unowned_pod_stop_kubectl_too(sandbox):
    guarded = workload("guarded", 1)
    sandbox.start(1, guarded, budget("guarded", minAvailable=1))
    eventually(lambda: sandbox.items("pdb")[0]["status"]["currentHealthy"])
    [held] = sandbox.settled(1, 0).values()
    other = next(each for each in NODES if each != held)
    sandbox.start(2, pod("bare", nodeName=other))

    [blocker] = sandbox.verdict(other)["blockers"]
    assert "unowned" in blocker["reason"]
    assert "declare no controller" in sandbox.drain(other).stderr

    result = sandbox.kubectl("tessera", "drain-check", held, check=False)
    assert result.returncode == 1
    assert "PodDisruptionBudget default/guarded allows no disruption" in result.stdout
    assert "would violate the pod's disruption budget" in sandbox.drain(held, seconds=1).stderr
    assert sorted(sandbox.settled(2, 0).values()) == sorted([held, other])
    assert "Usage: kubectl tessera explain" in sandbox.kubectl("tessera", "explain", "-h").stdout
