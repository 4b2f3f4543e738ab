"""The classes into which pods fall by their request for the scarce resource."""

import math
from functools import lru_cache

from scheduler.lab.scenario import Scenario
from scheduler.model.pod import Pod
from scheduler.policies.gpu_cards import GPU, WHOLE

_UNITS = {"cpu": (1000, "CPU"), "memory": (2**30, "GiB"), "ephemeral-storage": (2**30, "GiB")}


def size_class(scenario: Scenario, pod: Pod) -> str:
    """A number of GPUs, or for another resource the next power of two."""
    resource, amount = scenario.scarce, scenario.size_of(pod)
    if scenario.scarce_name == "gpu":
        return _gpus(amount / WHOLE if resource == GPU else amount)
    return _up_to(resource, amount)


def _gpus(cards: float) -> str:
    if cards < 1:
        return "shared GPU" if cards else "no GPU"
    return "1 GPU" if cards == 1 else f"{math.ceil(cards)} GPUs"


@lru_cache(1024)
def _up_to(resource: str, amount: int) -> str:
    unit, name = _UNITS.get(resource, (1, resource))
    return (
        f"up to {2.0 ** math.ceil(math.log2(amount / unit)):g} {name}" if amount else "no request"
    )
