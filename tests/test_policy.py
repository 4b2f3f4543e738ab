"""Which SchedulingPolicy is in force."""

import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from scheduler import scorer
from scheduler.framework.policy_resource import SchedulingPolicy, choose
from scheduler.loader.configuration import load_config
from scheduler.model.strict import convert

ROOT = Path(__file__).parents[1]
CONFIG = load_config(None, [ROOT / "examples" / "tight_pack.py"])
GOOD = [{"name": "tight_pack", "weight": 2}]
BAD = [{"name": "absent"}]


def policy(name, scorers, generation=1, born=1, in_force=None, uid=None):
    metadata = {
        "name": name,
        "uid": uid or name,
        "generation": generation,
        "creationTimestamp": f"2026-01-0{born}T00:00:00Z",
    }
    status = {"inForce": in_force and {"generation": in_force[0], "scorers": in_force[1]}}
    return convert(
        {"metadata": metadata, "spec": {"scorers": scorers}, "status": status}, SchedulingPolicy
    )


def outcome(*policies, current=None):
    chosen, rulings = choose(CONFIG, policies, current)
    reasons = {each.policy.metadata.name: each.reason for each in rulings}
    return chosen and (chosen.name, chosen.revision.generation), reasons


def running(one):
    return choose(CONFIG, [one], None)[0]


def test_a_policy_gives_exactly_its_scorers_and_is_built_once():
    first = running(policy("a", GOOD))
    assert [(step.hook.name, step.weight) for step in first.profile.scorers] == [("tight_pack", 2)]
    assert choose(CONFIG, [policy("a", GOOD)], first)[0] is first
    assert choose(CONFIG, [], first) == (None, [])


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"name": "tight_pak"}, "did you mean tight_pack?"),
        ({"name": "os.path:join"}, "no score plugin os.path:join is loaded"),
        ({"name": "NodePorts"}, "no score plugin NodePorts"),
        ({"name": "tight_pack", "args": {"cpuShare": "high"}}, "args.cpuShare: Expected `float`"),
        ({"name": "NodeResourcesFit", "args": {"strategy": 1}}, "args.strategy: unknown field"),
    ],
)
def test_a_refusal_says_why(entry, message):
    chosen, [ruling] = choose(CONFIG, [policy("a", [entry])], None)
    assert (chosen, ruling.reason) == (None, "Invalid")
    assert message in ruling.message


def test_an_argument_type_that_raises_is_a_refusal():
    @dataclass
    class Ratio:
        divisor: int = 1

        def __post_init__(self):
            self.value = 1 / self.divisor

    @scorer
    def scaled(pod, nodes, *, ratio: Ratio | None = None):
        return None

    broken = policy("a", [{"name": "scaled", "args": {"ratio": {"divisor": 0}}}])
    chosen, [ruling] = choose(load_config(None, [scaled]), [broken], None)
    assert chosen is None and "ZeroDivisionError" in ruling.message


@pytest.mark.parametrize(
    ("in_memory", "in_status", "expected"),
    [
        (2, None, ("a", 2)),
        (None, (2, GOOD), ("a", 2)),
        (1, (2, GOOD), ("a", 2)),
        (2, (1, GOOD), ("a", 2)),
        (1, (2, BAD), ("a", 1)),
        (None, (2, BAD), None),
    ],
)
def test_a_bad_generation_leaves_the_last_good_one(in_memory, in_status, expected):
    current = in_memory and running(policy("a", GOOD, in_memory))
    bad = policy("a", BAD, 3, in_force=in_status)
    assert outcome(bad, current=current) == (expected, {"a": "Invalid"})


def test_a_recreated_policy_inherits_nothing():
    current = running(policy("a", GOOD))
    assert outcome(policy("a", BAD, uid="new"), current=current)[0] is None


def test_the_policy_in_force_stays_and_otherwise_the_oldest_valid_one_wins():
    broken, old, new = policy("c", BAD), policy("b", GOOD, born=2), policy("a", GOOD, born=3)
    assert outcome(new, old, broken) == (
        ("b", 1),
        {"a": "Conflict", "b": "InForce", "c": "Invalid"},
    )
    assert outcome(old, new, current=running(new))[0] == ("a", 1)
    # A standby that chose otherwise follows the leader's status.
    recorded = policy("a", BAD, 2, born=3, in_force=(1, GOOD))
    assert outcome(old, recorded, current=running(old))[0] == ("a", 1)


def test_the_examples_and_the_manual_s_policy_are_accepted():
    page = (ROOT / "docs" / "policy-resource.md").read_text()
    texts = [each.read_text() for each in (ROOT / "examples" / "policies").iterdir()]
    for text in [*texts, *re.findall("```yaml\n(.*?)```", page, re.S)]:
        [ruling] = choose(CONFIG, [convert(yaml.safe_load(text), SchedulingPolicy)], None)[1]
        assert ruling.reason == "InForce", ruling.message


def test_the_scheduler_starts_without_importing_kopf():
    code = "import sys, scheduler.live.process; sys.exit('kopf' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], timeout=60).returncode == 0
