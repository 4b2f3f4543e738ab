"""Compares policies in simulation. Public: `compare`, `Comparison` and `SchedulingEnv`."""

from typing import TYPE_CHECKING

from scheduler.lab.comparison import Comparison
from scheduler.lab.experiment import compare

if TYPE_CHECKING:
    from scheduler.lab.environment import SchedulingEnv as SchedulingEnv

# Without `SchedulingEnv`, so that `import *` needs no extra.
__all__ = ["Comparison", "compare"]


def __getattr__(name: str) -> object:
    if name != "SchedulingEnv":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from scheduler.lab.environment import SchedulingEnv

    return SchedulingEnv
