"""`SchedulingEnv`, and the examples that learn and tune."""

import runpy
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from scheduler import InputError, node_filter
from scheduler.lab import SchedulingEnv
from tests.support.lab import jobs, manifests, quietly
from tests.support.objects import node, pod
from tests.support.traces import write_trace

EXAMPLES = Path(__file__).parents[1] / "examples" / "lab"


def play(env, seed, choose):
    """The last step's info, and the sum of the rewards."""
    (observation, info), total, ended = env.reset(seed=seed), 0, False
    while not ended:
        assert observation in env.observation_space
        observation, reward, ended, truncated, info = env.step(choose(info))
        total += reward
        assert not truncated
    return info, total


def workloads(tmp_path):
    trace = write_trace(tmp_path)
    return {
        "fill": {"size": 6},
        "replay": {"size": 3, "protocol": "replay", "arrive": 90},
        "trace": trace,
        "trace replay": trace | {"protocol": "replay"},
    }


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["fill", "replay", "trace", "trace replay"])
def test_gymnasiums_checker_passes(tmp_path, name):
    env = SchedulingEnv(**workloads(tmp_path)[name])
    check_env(env, skip_render_check=True)
    assert env.action_space.n == len(env.node_names) == env.observation_space.shape[0]


@pytest.mark.parametrize(
    ("name", "policy"),
    [
        ("fill", "default"),
        ("replay", "most-allocated"),
        ("trace", "fgd"),
        ("trace replay", "random"),
    ],
)
@pytest.mark.slow
def test_following_a_policy_reproduces_its_run(tmp_path, name, policy):
    workload = workloads(tmp_path)[name]
    result = quietly([policy], **workload, seeds=1, first_seed=3)
    env = SchedulingEnv(**workload, policy=policy)
    info, _ = play(env, 3, lambda info: info["policy_action"])
    assert [{"policy": policy, "seed": 3} | each for each in env.pods()] == result.pods()
    (row,) = result.rows()
    assert info["measures"] == {key: row[key] for key in info["measures"]}


def test_an_agent_that_makes_a_policys_choices_reproduces_its_run():
    result = quietly(["default"], size=8, seeds=1, placements=True)
    placements, env = result.placements("default"), SchedulingEnv(size=8)
    info, total = play(env, 0, lambda _: env.node_names.index(placements[env.pod.full_name]))
    assert [{"policy": "default", "seed": 0} | each for each in env.pods()] == result.pods()
    scarce = max(info["measures"][key] for key in ("cpu_allocated", "memory_allocated"))
    assert total == pytest.approx(scarce)


def test_a_seed_repeats_an_episode_and_the_next_ones():
    env = SchedulingEnv(size=4)

    def episodes(seed):
        runs = []
        for each in (seed, None):
            play(env, each, lambda info: info["action_mask"].argmax())
            runs.append(env.pods())
        return runs

    first = episodes(1)
    assert first == episodes(1) != episodes(2)
    assert first[0] != first[1]


def test_masks_come_from_the_filters_and_a_masked_action_is_overruled(tmp_path):
    @node_filter
    def not_c(pod, nodes):
        yield "c", nodes.names == "c"

    nodes = [node("a", cpu="1"), node("b"), node("c")]
    env = SchedulingEnv(manifests=manifests(tmp_path, *nodes, pod("p", cpu="2")), plugins=[not_c])
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(1)
    observation, _ = env.reset(seed=0)
    assert (env.node_names, env.action_masks().tolist()) == (list("abc"), [False, True, False])
    assert observation[:, 2].tolist() == [1, 0.5, 0.5]
    with pytest.raises(InputError, match="action -1: must be from 0 to 2"):
        env.step(-1)
    _, reward, ended, _, info = env.step(0)
    assert (ended, info["masked"], env.pods()[0]["node"]) == (True, True, "b")
    assert reward == pytest.approx(100 * 2 / 9 - 1)


def test_a_replays_return_is_minus_the_hours_waited(tmp_path):
    env = SchedulingEnv(
        **jobs(tmp_path, [(900, 0, 1800), (900, 0, 1800), (900, 0, 1)]), patience=3000
    )
    assert play(env, 0, lambda _: 0)[1] == pytest.approx(-(1800 + 3000) / 3600)


def test_the_observation_and_the_reward_can_be_replaced():
    env = SchedulingEnv(
        size=3,
        observe=lambda pod, nodes: nodes.requested["pods"],
        measures={"running": lambda nodes: nodes.requested["pods"].sum()},
        reward=lambda before, after: after["running"] - before["running"],
    )
    _, total = play(env, 0, lambda info: np.flatnonzero(info["action_mask"])[0])
    assert env.observation_space.shape == (3,)
    assert total == sum(each["outcome"] == "running" for each in env.pods())


@pytest.mark.slow
def test_the_training_example_saves_a_plugin_that_uses_fewer_nodes(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["train.py", str(tmp_path / "learned.py")])
    workload = runpy.run_path(EXAMPLES / "train.py", run_name="__main__")["WORKLOAD"]
    policies = ["default", tmp_path / "learned.py"]
    default, learned = quietly(policies, **workload, alone=True, seeds=1, first_seed=7).rows()
    assert learned["nodes_in_use"] < 0.8 * default["nodes_in_use"]


@pytest.mark.slow
def test_the_tuning_example_reports_on_other_seeds(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["tune.py", "2"])
    runpy.run_path(str(EXAMPLES / "tune.py"), run_name="__main__")
    report = capsys.readouterr().out
    assert "from seed 1000" in report
    assert "tight_pack[cpu_share=" in report
