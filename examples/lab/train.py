"""Learns a scorer that keeps few nodes in use, and saves it as a plugin: python train.py [FILE.py]

The method is the cross-entropy one: try weights drawn around the best so far, and keep the best.
"""

import inspect
import sys
from pathlib import Path

import numpy as np

from scheduler.lab import SchedulingEnv, compare

WORKLOAD = {"size": 16, "arrive": 50}
GENERATIONS, POPULATION, BEST = 5, 12, 3
PLUGIN = """import numpy as np

from scheduler import scorer

WEIGHTS = np.array({weights})


{features}

@scorer
def learned(pod, nodes):
    return features(pod, nodes) @ WEIGHTS
"""


def features(pod, nodes):
    cpu, memory = (
        (nodes.requested[each] + pod.requests[each]) / nodes.allocatable[each]
        for each in ("cpu", "memory")
    )
    empty, size = nodes.requested["pods"] == 0, nodes.allocatable["cpu"] / 64_000
    return np.column_stack([cpu, memory, abs(cpu - memory), empty, size])


def fewer_nodes(before, after):
    return before["nodes_in_use"] - after["nodes_in_use"]


def episode(env, weights, seed):
    (observation, _), total, ended = env.reset(seed=seed), 0.0, False
    while not ended:
        action = np.where(env.action_masks(), observation @ weights, -np.inf).argmax()
        observation, reward, ended, _, _ = env.step(action)
        total += reward
    return total


def train():
    env = SchedulingEnv(**WORKLOAD, observe=features, reward=fewer_nodes)
    random, count = np.random.default_rng(0), env.observation_space.shape[1]
    mean, spread = np.zeros(count), np.ones(count)
    for generation in range(GENERATIONS):
        tried = random.normal(mean, spread, (POPULATION, count))
        returns = np.array([episode(env, weights, seed=generation) for weights in tried])
        best = tried[returns.argsort()[-BEST:]]
        mean, spread = best.mean(axis=0), best.std(axis=0) + 0.1
        print(f"Generation {generation}: {-returns.mean():.1f} nodes in use")
    return mean


if __name__ == "__main__":
    file = Path(sys.argv[1] if sys.argv[1:] else "learned.py")
    weights = train().round(3).tolist()
    file.write_text(PLUGIN.format(weights=weights, features=inspect.getsource(features)))
    # On seeds that it was not trained on.
    print(compare(["default", file], **WORKLOAD, alone=True, first_seed=1000, jobs=1))
