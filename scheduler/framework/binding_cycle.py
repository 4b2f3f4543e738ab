"""Running the pre-bind and post-bind hooks, live and in simulation.

They do I/O, so the engine does not call them. Its driver does, with a `Handle` of its own.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from scheduler.cluster.assume_cache import Assumed
from scheduler.framework.one_node import NodeObject
from scheduler.framework.profile import Step
from scheduler.framework.running import (
    PluginError,
    Timings,
    as_final_reason,
    ignored,
    refusal_by,
    status_of,
)
from scheduler.model import kinds
from scheduler.model.kinds import Kind, R
from scheduler.model.pod import Pod


class BindError(Exception):
    """The pod is known not to be bound."""


class Handle(Protocol):
    """The driver's side of one pod's binding cycle."""

    def get(self, kind: Kind[R], key: str) -> R | None:
        """The latest record that the watches have shown."""

    async def patch(
        self, kind: Kind[R], patch: object, patched: R, subresource: str = ""
    ) -> str | None:
        """Sends a merge patch that should lead to this record, and returns its new version.

        None if it must be tried again. Raises `BindError` if the API server refuses.
        """

    async def create(self, kind: Kind[R], manifest: object, created: R) -> bool:
        """As `patch`. False if it must be tried again, or if the name is taken."""

    async def patch_status(self, pod: Pod, status: object) -> bool:
        """As `create`, for fields of a pod's status that scheduling does not read."""

    async def pause(self) -> float:
        """Gives the controllers time to act. Returns the seconds since the cycle began."""

    async def call(self, step: Step, pod: Pod, node: NodeObject) -> Any:
        """Runs a user's hook where it holds up no I/O, and awaits its result if it is `async`."""


class PreBinding(NamedTuple):
    """What a built-in pre-bind hook is given in place of the node."""

    node: str
    assumed: Sequence[Assumed]
    """What the plugin's reserve hook returned."""
    handle: Handle


class BindingCycle(NamedTuple):
    """The hooks that are still to run for a permitted pod."""

    pod: Pod
    node: NodeObject
    pre_binds: Sequence[Step]
    post_binds: Sequence[Step]
    assumed: Mapping[str, Sequence[Assumed]]
    """By plugin."""

    async def pre_bind(self, handle: Handle, timings: Timings) -> None:
        """Raises `BindError` if a hook reports a failure, and `PluginError` if a user's raises.

        It returns early once the pod is bound or gone.
        """
        for step in self.pre_binds:
            latest = handle.get(kinds.POD, self.pod.uid)
            if latest is None or latest.node_name:
                return
            if latest.terminating:
                raise BindError("the pod is being deleted")
            if reason := await self._run(step, handle, as_final_reason, timings):
                raise BindError(refusal_by(step, reason))

    async def post_bind(self, handle: Handle, timings: Timings) -> list[PluginError]:
        """The pod is bound whatever they do, so one that fails stops no other."""
        failures = []
        for step in self.post_binds:
            try:
                await self._run(step, handle, ignored, timings)
            except PluginError as error:
                failures.append(error)
        return failures

    async def _run(
        self, step: Step, handle: Handle, read: Callable[[Any], str | None], timings: Timings
    ) -> str | None:
        now = self.node.cluster.meter.now
        started = now()
        try:
            if step.builtin:
                given = PreBinding(self.node.name, self.assumed[step.hook.name], handle)
                reason = read(await step.call(self.pod, given))
            else:
                reason = read(await handle.call(step, self.pod, self.node))
        except BindError as error:
            reason = str(error)
        except (Exception, SystemExit) as error:
            if step.builtin:
                raise
            timings.append((step, "Error", now() - started))
            raise PluginError(step, error) from error
        timings.append((step, status_of(step, reason), now() - started))
        return reason
