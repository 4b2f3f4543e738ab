"""`compare`: from a user's choices to finished runs."""

import logging
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from hashlib import blake2b
from numbers import Integral
from pathlib import Path
from typing import Any, Literal, get_args

import msgspec

from scheduler import __version__
from scheduler.analysis.phrases import listed
from scheduler.errors import InputError
from scheduler.framework import unsupported
from scheduler.framework.feeds import refuse_unknown_feeds, warnings_for_one_moment
from scheduler.framework.loading import PluginSource, as_list
from scheduler.framework.plugin import Ties
from scheduler.lab.comparison import Comparison
from scheduler.lab.definitions import Definition, define, sources_of
from scheduler.lab.feeds import describe_feeds, warnings_for_a_replay
from scheduler.lab.folder import Folder
from scheduler.lab.grid import Grid, swept
from scheduler.lab.manifests import Manifests
from scheduler.lab.protocols import Protocol
from scheduler.lab.runs import Job
from scheduler.lab.scenario import ScenarioSource
from scheduler.lab.services import Services
from scheduler.lab.sweep import finish
from scheduler.lab.trace import Trace
from scheduler.loader.policy import (
    DEFAULT,
    MOST_ALLOCATED,
    PUBLISHED,
    PolicySource,
    Resolver,
    name_of,
)
from scheduler.loader.series import read_feeds
from scheduler.model.pod import Pod
from scheduler.model.release import REFERENCE, named_release
from scheduler.model.spelling import suggestion
from scheduler.policies.gpu_cards import GPU
from scheduler.report.machine import cores

logger = logging.getLogger(__name__)

_USUAL_SIZE, _USUAL_LOAD, _PUBLISHED_LOAD = 100, 80, 130
_MAX_SIZE, _MAX_LOAD, _MAX_SEEDS = 50_000, 1000, 10_000


def compare(
    policies: Iterable[PolicySource] | Mapping[str, PolicySource] = (),
    *,
    seeds: int = 5,
    nodes: str | Path | None = None,
    pods: str | Path | None = None,
    manifests: Sequence[str | Path] = (),
    namespace: str = "default",
    from_empty: bool = False,
    size: int | None = None,
    protocol: Literal["fill", "replay"] = "fill",
    arrive: int | None = None,
    speedup: float = 1,
    patience: float = 3600,
    grid: Grid | None = None,
    baseline: str | None = None,
    alone: bool | None = None,
    ties: Ties | None = None,
    config: Mapping[str, Any] | str | Path | None = None,
    plugins: Iterable[PluginSource] = (),
    feeds: Mapping[str, Any] | None = None,
    kubernetes_version: str | None = None,
    jobs: int | None = None,
    dask: str | None = None,
    out: str | Path | None = None,
    fresh: bool = False,
    placements: bool = False,
    progress: bool = True,
) -> Comparison:
    """Runs each policy on the same seeds. The arguments are the options of `tessera lab compare`.

    A policy is a name, a plugin, a plugin file, or a KubeSchedulerConfiguration as a file or dict.
    Pass a dict to name them yourself. Nothing is written without `out`. Raises `InputError`.
    """
    for name, number in (("seeds", seeds), ("size", size), ("jobs", jobs)):
        if not isinstance(number, Integral | None):
            raise InputError(f"{name}: must be a whole number")
    replay, traced = protocol == "replay", bool(nodes or pods)
    _refuse(
        (protocol not in ("fill", "replay"), "protocol: must be fill or replay"),
        (ties not in (None, *get_args(Ties)), "ties: must be first, first-by-seed or random"),
        (not 1 <= seeds <= _MAX_SEEDS, f"seeds: must be from 1 to {_MAX_SEEDS:,}"),
        (
            arrive is not None and arrive not in range(1, _MAX_LOAD + 1),
            f"arrive: must be a whole percentage from 1 to {_MAX_LOAD}",
        ),
        (size is not None and not 1 <= size <= _MAX_SIZE, f"size: must be from 1 to {_MAX_SIZE:,}"),
        (jobs is not None and jobs < 1, "jobs: must be at least 1"),
        (not 0 < speedup < math.inf, "speedup: must be above 0"),
        (not 0 <= patience < math.inf, "patience: must be 0 or more seconds"),
        (traced and not (nodes and pods), "a trace needs both its nodes and its pods"),
        (traced + bool(manifests) + bool(size) > 1, "choose one of a trace, manifests and a size"),
        (from_empty and not manifests, "from-empty: applies to manifests only"),
        (
            speedup != 1 and not (replay and traced),
            "speedup: applies to the replay of a trace only",
        ),
        (replay and traced and arrive, "arrive: a trace is replayed by its own times; see speedup"),
    )
    release = named_release(kubernetes_version)
    workload: ScenarioSource
    if nodes and pods:
        workload = Trace.read(Path(nodes), Path(pods), timed=replay)
        arrive = arrive or (None if replay else _PUBLISHED_LOAD)
    elif manifests:
        workload = Manifests.read(as_list(manifests), namespace, from_empty=from_empty)
        release = release or workload.release
        arrive = arrive or (_USUAL_LOAD if replay else None)
    else:
        workload, arrive = Services(int(size or _USUAL_SIZE)), arrive or _USUAL_LOAD
    steps = Protocol(protocol, arrive and int(arrive), float(speedup), float(patience))
    release = release or REFERENCE
    if release.warning:
        logger.warning("%s", release.warning)

    sample = workload.scenario(0, steps.drawn)
    resolver = Resolver(
        config=Path(config) if isinstance(config, str) else config,
        plugins=as_list(plugins),
        alone=True if alone is None and traced else alone,
        ties=ties,
        gpu_cards=bool(sample.demand[GPU]),
    )
    named = _named(policies) or _named(PUBLISHED if traced else (DEFAULT, MOST_ALLOCATED))
    chosen = swept([resolver.resolve(*each) for each in named.items()], grid or {})
    names = [policy.name for policy in chosen]
    baseline = baseline if baseline in names else name_of(baseline) if baseline else names[0]
    _refuse(
        (
            baseline not in names,
            f"baseline: {baseline} is not compared{suggestion(baseline, names)}",
        ),
        (len(set(names)) < len(names), "grid: a value is listed twice"),
    )

    common = _digest(__version__, release, workload.contents(), steps, placements)
    definitions: dict[str, Definition] = {}
    planned: dict[str, list[Job]] = {}
    configs, series = [policy.load() for policy in chosen], read_feeds(feeds)
    declared = sorted({name for each in configs for name in each.feeds})
    refuse_unknown_feeds(series, declared)
    if missing := [name for name in declared if name not in series]:
        raise InputError(
            f"the lab fetches no feed, so that its results repeat; pass --feed {missing[0]}=FILE"
        )
    used = describe_feeds(series)
    start = min((each.arrival for each in sample.times or ()), default=0) / speedup
    warnings = dict.fromkeys(
        warnings_for_a_replay(series, start) if replay else warnings_for_one_moment(series)
    )
    for policy, loaded in zip(chosen, configs):
        (profile,) = loaded.profiles.values()
        its_series = {name: series[name] for name in loaded.feeds}
        data = [(name, used[name].digest) for name in its_series]
        definitions[policy.name] = define(policy, profile, Path(out) if out else None)
        warnings |= dict.fromkeys(_limits(sample.pods, profile.name))
        own = _digest(common, policy.config, profile.ties, sources_of(policy), *data)
        planned[policy.name] = [
            Job(f"{own}-{seed}", workload, steps, policy, seed, placements, release, its_series)
            for seed in range(seeds)
        ]
    for warning in warnings:
        logger.warning("%s", warning)
    folder = Folder(Path(out)) if out else None
    # Seeds are outermost, so that a policy that fails does so early.
    in_order = [job for of_one_seed in zip(*planned.values()) for job in of_one_seed]
    runs = finish(in_order, folder, jobs or cores(), dask, fresh=fresh, progress=progress)
    by_policy = {name: [runs[job.key] for job in each] for name, each in planned.items()}
    for name, its_runs in by_policy.items():
        for warning in dict.fromkeys(each for run in its_runs for each in run.warnings):
            logger.warning("policy %s: %s", name, warning)
        for idle in set.intersection(*(set(run.idle_scorers) for run in its_runs)):
            logger.warning("policy %s: %s returned None for every pod", name, idle)
    comparison = Comparison(
        workload.describe(), steps, definitions, baseline, by_policy, release, used
    )
    if folder:
        folder.report(comparison)
    return comparison


def _named(given: Iterable[PolicySource] | Mapping[str, PolicySource]) -> dict[str, PolicySource]:
    if isinstance(given, Mapping):
        return dict(given)
    sources = as_list(given)
    short = list(map(name_of, sources))
    named: dict[str, PolicySource] = {}
    for source, name in zip(sources, short):
        if short.count(name) > 1:
            name = name_of(source, short=False)
        if named.setdefault(name, source) != source:
            raise InputError(f"two policies are called {name}; pass a dict that names them")
    return named


def _limits(pods: Iterable[Pod], scheduler_name: str) -> Iterator[str]:
    """Where Tessera's limits, and no policy, decide what becomes of pods."""
    refused: dict[str, list[str]] = {}
    for pod in pods:
        if why := unsupported.refusal(pod, scheduler_name):
            refused.setdefault(why, []).append(pod.full_name)
        elif caveat := unsupported.caveat(pod, scheduler_name):
            yield caveat
    yield from (f"no policy places {listed(names)}: {why}" for why, names in refused.items())


def _digest(*parts: object) -> str:
    return blake2b(msgspec.json.encode(parts), digest_size=12).hexdigest()


def _refuse(*checks: tuple[object, str]) -> None:
    for wrong, message in checks:
        if wrong:
            raise InputError(message)
