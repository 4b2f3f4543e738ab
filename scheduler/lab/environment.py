"""The lab as a Gymnasium environment. Needs the `rl` extra."""

import logging
from collections.abc import Callable, Generator, Iterable, Mapping
from inspect import signature
from pathlib import Path
from typing import Any, SupportsFloat

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scheduler.errors import InputError
from scheduler.framework.cycle import Decision
from scheduler.framework.loading import PluginSource
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Ties
from scheduler.lab.gauges import Gauges, Measures, Observed
from scheduler.lab.own_measures import GivenMeasures, OwnMeasures, read_measures
from scheduler.lab.runs import final_measures
from scheduler.lab.scenario_run import ScenarioRun
from scheduler.lab.setup import Setup
from scheduler.loader.policy import DEFAULT, PolicySource, name_of
from scheduler.loader.series import read_feeds
from scheduler.model.pod import Pod
from scheduler.model.spelling import suggestion

try:
    import gymnasium
except ImportError:
    raise ImportError("SchedulingEnv needs Gymnasium: install tessera-scheduler[rl]") from None

logger = logging.getLogger(__name__)

Observation = NDArray[np.float32]
Info = dict[str, Any]

_HOUR = 3600


class SchedulingEnv(gymnasium.Env[Observation, np.int64]):
    """An episode is one seed's run, and a step chooses the node for one pod.

    Public besides Gymnasium's members: `action_masks()`, `node_names`, `pod`, `nodes` and `pods()`.
    """

    def __init__(
        self,
        *,
        observe: Callable[[Pod, Nodes], ArrayLike] | None = None,
        reward: Callable[[Measures, Measures], SupportsFloat] | None = None,
        policy: PolicySource | None = None,
        alone: bool | None = None,
        ties: Ties | None = None,
        config: Mapping[str, Any] | str | Path | None = None,
        plugins: Iterable[PluginSource] = (),
        feeds: Mapping[str, Any] | None = None,
        measures: GivenMeasures = (),
        render_mode: None = None,
        **workload: Any,
    ) -> None:
        """The other keywords are those of `compare` for the workload and the protocol."""
        if render_mode is not None:
            raise InputError("render_mode: this environment draws nothing")
        known = signature(Setup.read).parameters
        for name in workload.keys() - known:
            raise TypeError(f"SchedulingEnv has no keyword {name}{suggestion(name, known)}")
        self._setup = setup = Setup.read(**workload)
        self._series, self._measures = read_feeds(feeds), read_measures(measures)
        sample, source = setup.scenario(0), policy or DEFAULT
        resolver = setup.resolver(sample, config, plugins, alone, ties)
        self._policy = resolver.resolve(name_of(source), source)
        if policy is None:  # the agent chooses, so scores would only cost time
            self._policy = self._policy.scoring_only_with([])
        for warning in setup.warnings(sample, [self._policy.load()], self._series):
            logger.warning("%s", warning)
        self._resources = list(sample.resources.values())
        self._allocated = f"{sample.scarce_name}_allocated"
        self._observe = observe or self._shares
        self._reward = reward or (
            _less_waiting if setup.protocol.name == "replay" else self._more_allocated
        )

        self._warned: set[str] = set()
        self._decision: Decision | None = None
        self._begin(0)
        self.node_names: list[str] = self.nodes.names.tolist()
        """By action."""
        shape, high = np.shape(self._observe(self.pod, self.nodes)), np.inf if observe else 1
        self.observation_space = gymnasium.spaces.Box(-high if observe else 0, high, shape)
        self.action_space = gymnasium.spaces.Discrete(len(self.node_names))
        self._decision = None

    @property
    def pod(self) -> Pod:
        """The pod that the next action places."""
        return self._pending().pod

    @property
    def nodes(self) -> Nodes:
        """Every node as a plugin sees it, in the order of the actions."""
        return self._pending().nodes

    def action_masks(self) -> NDArray[np.bool_]:
        """True for each node that the pod may go to. All false once the episode has ended."""
        mask = np.zeros(len(self.node_names), bool)
        if self._decision and (feasible := self._decision.feasible):
            mask[slice(None) if feasible.rows is None else feasible.rows] = True
        return mask

    def pods(self) -> list[dict[str, Any]]:
        """The episode's pods so far, as rows like those of `Comparison.pods`."""
        return [record.row() for record in self._run.ledger.records]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, Info]:
        """Seed N gives the lab's seed N. Without one, the next seed is drawn."""
        super().reset(seed=seed)
        self._begin(int(self.np_random.integers(2**62)) if seed is None else seed)
        return self._observation(), {"seed": self._run.seed, **self._info()}

    def step(self, action: np.int64 | int) -> tuple[Observation, float, bool, bool, Info]:
        """For a masked action the pod goes to the policy's node, and the reward is 1 less."""
        decision, last = self._pending(), len(self.node_names) - 1
        given = np.asarray(action)
        if given.size != 1 or given.dtype.kind not in "iuf" or given.item() not in range(last + 1):
            raise InputError(f"action {action!r}: must be from 0 to {last}")
        row = int(given.item())
        masked = not self.action_masks()[row]
        if not masked and self.node_names[row] != decision.node:
            decision.choose(self.node_names[row])
        before, observed = self._state, self._advance()
        reward = float(self._reward(before, self._state)) - masked
        if observed is None:
            return self._observation(), reward, False, False, {"masked": masked, **self._info()}
        info = {
            "masked": masked,
            "action_mask": self.action_masks().view(np.int8),
            "measures": final_measures(self._run, self._gauges, observed),
        }
        for warning in set(self._run.warnings) - self._warned:
            logger.warning("%s", warning)
            self._warned.add(warning)
        return np.zeros(self.observation_space.shape or (), np.float32), reward, True, False, info

    def _begin(self, seed: int) -> None:
        self._run: ScenarioRun = self._setup.begin(self._policy, self._series, seed)
        self._gauges = Gauges(self._run, OwnMeasures(self._measures))
        self._choices: Generator[Decision, None, Observed] = self._setup.protocol.perform(
            self._run, self._gauges
        )
        if self._advance() is not None:
            raise InputError(f"seed {seed}: no pod fits on any node, so there is nothing to choose")

    def _advance(self) -> Observed | None:
        """Runs to the next pod that has a node to go to. Returns what was seen if there is none."""
        observed, self._decision = None, None
        try:
            self._decision = next(self._choices)
        except StopIteration as end:
            observed = end.value
        run, ledger = self._run, self._run.ledger
        self._state: Measures = self._gauges.read() | {
            "time": run.now,
            "unplaced": ledger.unplaced,
            "waited_seconds": ledger.waited(run.now),
        }
        return observed

    def _pending(self) -> Decision:
        if self._decision is None:
            raise gymnasium.error.ResetNeeded("no pod is waiting for a node: call reset()")
        return self._decision

    def _observation(self) -> Observation:
        return np.array(self._observe(self.pod, self.nodes), np.float32)

    def _info(self) -> Info:
        # As int8, which is what `action_space.sample(mask)` takes.
        mask = self.action_masks().view(np.int8)
        row = self._run.cluster.nodes.row_of[self._pending().node or ""]
        return {"action_mask": mask, "policy_action": row}

    def _shares(self, pod: Pod, nodes: Nodes) -> ArrayLike:
        """For each node and resource: the share in use, and the share that the pod would take."""
        allocatable, requested, count = nodes.allocatable, nodes.requested, len(self._resources)
        shares = np.empty((2 * count, len(nodes)), np.float32)
        for i, resource in enumerate(self._resources):
            room = np.maximum(allocatable[resource], 1)
            shares[i], shares[count + i] = requested[resource] / room, pod.requests[resource] / room
        return np.minimum(shares, 1, out=shares).T

    def _more_allocated(self, before: Measures, after: Measures) -> float:
        return after.get(self._allocated, 0) - before.get(self._allocated, 0)


def _less_waiting(before: Measures, after: Measures) -> float:
    return (before["waited_seconds"] - after["waited_seconds"]) / _HOUR
