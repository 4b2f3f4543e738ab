"""A workload, its protocol and its Kubernetes release, from the options that choose them."""

import logging
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any, Literal, get_args

from msgspec import structs

from scheduler.cluster.state import Cluster
from scheduler.errors import InputError, refuse
from scheduler.framework import unsupported
from scheduler.framework.config import Config
from scheduler.framework.feeds import Series, refuse_unknown_feeds, warnings_for_one_moment
from scheduler.framework.loading import PluginSource, as_list
from scheduler.framework.plugin import Ties
from scheduler.lab.feeds import warnings_for_a_replay
from scheduler.lab.manifests import Manifests
from scheduler.lab.options import refuse_unless_between
from scheduler.lab.protocols import Protocol
from scheduler.lab.recorded import Recorded
from scheduler.lab.resampling import can_be_resampled
from scheduler.lab.scenario import Scenario, ScenarioSource
from scheduler.lab.scenario_run import ScenarioRun
from scheduler.lab.services import Services
from scheduler.lab.trace import Trace
from scheduler.loader.policy import Policy, Resolver
from scheduler.model import kinds
from scheduler.model.release import REFERENCE, Release, named_release
from scheduler.model.wording import listed
from scheduler.policies.gpu_cards import GPU

logger = logging.getLogger(__name__)

_USUAL_SIZE, _USUAL_LOAD, _PUBLISHED_LOAD = 100, 80, 130
_OWN_TIMES = "arrive, speedup: a recording is replayed by its own times"
_MAX_SIZE, _MAX_LOAD = 50_000, 1000


@dataclass(frozen=True)
class Setup:
    """Plain data, which can be sent to another machine."""

    workload: ScenarioSource
    protocol: Protocol
    release: Release

    @classmethod
    def read(
        cls,
        *,
        nodes: Any = None,
        pods: Any = None,
        columns: Mapping[str, str] | None = None,
        manifests: Sequence[str | Path] = (),
        namespace: str = "default",
        from_empty: bool = False,
        size: int | None = None,
        protocol: Literal["fill", "replay"] = "fill",
        arrive: int | None = None,
        speedup: float = 1,
        patience: float = 3600,
        kubernetes_version: str | None = None,
        recording: str | Path | None = None,
    ) -> "Setup":
        """`nodes` and `pods` are paths or DataFrames."""
        replay, traced = protocol == "replay", nodes is not None or pods is not None
        refuse_unless_between(1, _MAX_SIZE, size=size)
        refuse(
            (protocol not in ("fill", "replay"), "protocol: must be fill or replay"),
            (not 0 <= patience < math.inf, "patience: must be 0 or more seconds"),
            (
                traced and (nodes is None or pods is None),
                "a trace needs both its nodes and its pods",
            ),
            (
                traced + bool(manifests) + bool(size) + bool(recording) > 1,
                "choose one of a trace, manifests and a size, or a recording",
            ),
            (recording and arrive, _OWN_TIMES),
            (from_empty and not manifests, "from-empty: applies to manifests only"),
            (columns and not traced, "column: applies to a trace only"),
        )
        _check_load(arrive, speedup, replays_a_trace=replay and traced)
        release = named_release(kubernetes_version)
        workload: ScenarioSource
        if traced:
            workload = Trace.read(nodes, pods, timed=replay, columns=columns)
            arrive = arrive or (None if replay else _PUBLISHED_LOAD)
        elif recording:
            workload, protocol = Recorded.read(recording), "replay"
            release = release or workload.release
        elif manifests:
            workload = Manifests.read(as_list(manifests), namespace, from_empty=from_empty)
            release = release or workload.release
            arrive = arrive or (_USUAL_LOAD if replay else None)
        else:
            workload, arrive = Services(int(size or _USUAL_SIZE)), arrive or _USUAL_LOAD
        release = release or REFERENCE
        if release.warning:
            logger.warning("%s", release.warning)
        steps = Protocol(protocol, arrive and int(arrive), float(speedup), float(patience))
        return cls(workload, steps, release)

    @property
    def traced(self) -> bool:
        return isinstance(self.workload, Trace)

    def at_load(self, axis: str, value: Any) -> "Setup":
        """With another `arrive` or `speedup`."""
        refuse((isinstance(self.workload, Recorded), _OWN_TIMES))
        load = {"arrive": None, "speedup": 1} | {axis: value}
        _check_load(**load, replays_a_trace=self.traced and self.protocol.name == "replay")
        number = int(value) if axis == "arrive" else float(value)
        return replace(self, protocol=structs.replace(self.protocol, **{axis: number}))

    def scenario(self, seed: int) -> Scenario:
        return self.workload.scenario(seed, self.protocol.drawn)

    def seeds_vary_the_workload(self, sample: Scenario) -> bool:
        """If not, they vary only ties, and every seed is the same observation."""
        is_resampled = sample.changes is None and can_be_resampled(sample.times or ())
        return bool(self.protocol.arrive or is_resampled)

    def resolver(
        self,
        sample: Scenario,
        config: Mapping[str, Any] | str | Path | None,
        plugins: Iterable[PluginSource],
        alone: bool | None,
        ties: Ties | None,
    ) -> Resolver:
        refuse(
            (ties not in (None, *get_args(Ties)), "ties: must be first, first-by-seed or random")
        )
        return Resolver(
            config=Path(config) if isinstance(config, str) else config,
            plugins=as_list(plugins),
            alone=True if alone is None and self.traced else alone,
            ties=ties,
            gpu_cards=bool(sample.demand[GPU]),
        )

    def warnings(
        self, sample: Scenario, configs: Sequence[Config], series: Mapping[str, Series]
    ) -> list[str]:
        """What the results will assume. Raises `InputError` unless the feeds are those declared."""
        declared = sorted({name for each in configs for name in each.feeds})
        refuse_unknown_feeds(series, declared)
        if missing := [name for name in declared if name not in series]:
            raise InputError(
                "the lab fetches no feed, so that its results repeat; "
                f"pass --feed {missing[0]}=FILE"
            )
        start = min((each.arrival for each in sample.times or ()), default=0)
        warnings = (
            warnings_for_a_replay(series, start / self.protocol.speedup)
            if self.protocol.name == "replay"
            else warnings_for_one_moment(series)
        )
        return list(dict.fromkeys([*warnings, *(w for c in configs for w in _limits(sample, c))]))

    def begin(
        self, policy: Policy, series: Mapping[str, Series], seed: int, candidates: int = 0
    ) -> ScenarioRun:
        config = replace(policy.load(), release=self.release, series=series)
        return ScenarioRun(config, self.scenario(seed), seed, candidates)


def _check_load(arrive: Any, speedup: Any, *, replays_a_trace: bool) -> None:
    refuse(
        (
            arrive is not None and arrive not in range(1, _MAX_LOAD + 1),
            f"arrive: must be a whole percentage from 1 to {_MAX_LOAD}",
        ),
        (
            not (isinstance(speedup, Real) and 0 < float(speedup) < math.inf),
            "speedup: must be above 0",
        ),
        (speedup != 1 and not replays_a_trace, "speedup: applies to the replay of a trace only"),
        (replays_a_trace and arrive, "arrive: a trace is replayed by its own times; see speedup"),
    )


def _limits(scenario: Scenario, config: Config) -> Iterator[str]:
    """Where Tessera's limits, and no policy, decide what becomes of pods."""
    refused: dict[str, list[str]] = {}
    cluster, (profile,) = Cluster(), config.profiles.values()
    for kind, record in (each for each in scenario.cluster if each[0] in kinds.OPTIONAL):
        cluster.put_object(kind, record.key, record)
    for pod in scenario.pods:
        if why := unsupported.refusal(pod, profile, cluster):
            refused.setdefault(why, []).append(pod.full_name)
        elif caveat := unsupported.caveat(pod, profile, cluster):
            yield caveat
    yield from (f"no policy places {listed(names)}: {why}" for why, names in refused.items())
