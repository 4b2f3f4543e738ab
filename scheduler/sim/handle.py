"""What pre-bind and post-bind hooks can do in simulation, where they take no simulated time."""

import inspect
import math
from collections.abc import Coroutine
from concurrent.futures import wait
from typing import TYPE_CHECKING, Any, TypeVar

from scheduler import background
from scheduler.framework.one_node import NodeObject
from scheduler.framework.profile import Step
from scheduler.model.kinds import Kind, R
from scheduler.model.pod import Pod
from scheduler.sim import provisioning

if TYPE_CHECKING:
    from scheduler.sim.simulation import Simulation

T = TypeVar("T")

# What the controllers have not done by then, they never will.
_MOST_PAUSES = 3


class SimulatedHandle:
    def __init__(self, simulation: "Simulation", pod: Pod) -> None:
        self._simulation, self._pod, self._pauses = simulation, pod, 0

    def get(self, kind: Kind[R], key: str) -> R | None:
        return self._simulation.get(kind, key)

    async def patch(self, kind: Kind[R], patch: object, patched: R, subresource: str = "") -> str:
        self._simulation.put(kind, patched.key, patched)
        return ""

    async def create(self, kind: Kind[R], manifest: object, created: R) -> bool:
        self._simulation.put(kind, created.key, created)
        return True

    async def patch_status(self, pod: Pod, status: object) -> bool:
        return True

    async def pause(self) -> float:
        provisioning.bind_scheduled_claims(self._simulation, self._pod)
        self._pauses += 1
        return 0.0 if self._pauses <= _MOST_PAUSES else math.inf

    async def call(self, step: Step, pod: Pod, node: NodeObject) -> Any:
        result = step.call(pod, node)
        if not inspect.isawaitable(result):
            return result
        running = background.RunningHook(result)
        if not wait([running.outcome], step.hook.timeout).done:
            running.cancel()
            wait([running.outcome], background.CLEAN_UP_SECONDS)
            raise background.timed_out(step.hook.timeout)
        return running.outcome.result()


def finish(cycle: Coroutine[Any, Any, T]) -> T:
    """Runs a binding cycle that awaits only a `SimulatedHandle`, and so needs no event loop."""
    try:
        cycle.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    raise AssertionError("a binding cycle was suspended")
