"""Tunes a plugin with Optuna, and reports on held-out seeds: python tune.py [TRIALS]"""

import sys
from pathlib import Path

import optuna

from scheduler.lab import compare

PLUGIN = Path(__file__).parents[1] / "tight_pack.py"
OPTIONS = {"size": 16, "arrive": 50, "bound": False, "jobs": 1, "progress": False}
POINTS_A_NODE = 10
"""How many points of satisfied preferences we would give up to free a node."""


def as_grid(parameters):
    return {name: [value] for name, value in parameters.items()}


def cost(trial):
    trial.suggest_float("cpu_share", 0, 1, step=0.05)
    trial.suggest_int("weight", 1, 30, log=True)
    rows = compare([PLUGIN], grid=as_grid(trial.params), seeds=3, **OPTIONS).rows()
    return sum(POINTS_A_NODE * row["nodes_in_use"] - row["preferences_satisfied"] for row in rows)


if __name__ == "__main__":
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(cost, n_trials=int(sys.argv[1]) if sys.argv[1:] else 25)
    # The best of many trials is partly luck on seeds 0 to 2, so it is judged on others.
    best = as_grid(study.best_params)
    print(compare(["default", PLUGIN], grid=best, first_seed=1000, seeds=5, **OPTIONS))
