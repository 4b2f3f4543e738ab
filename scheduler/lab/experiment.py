"""`compare`: from a user's choices to finished runs."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from hashlib import blake2b
from pathlib import Path
from typing import Any, Literal

import msgspec

from scheduler import __version__
from scheduler.errors import InputError, refuse
from scheduler.framework.loading import PluginSource, as_list
from scheduler.framework.plugin import Ties
from scheduler.lab.comparison import Comparison
from scheduler.lab.definitions import define, sources_of
from scheduler.lab.executors import Executors
from scheduler.lab.feeds import describe_feeds
from scheduler.lab.folder import Folder
from scheduler.lab.grid import Grid, Point, swept
from scheduler.lab.options import refuse_unless_between
from scheduler.lab.outcomes import check_axes
from scheduler.lab.own_measures import GivenMeasures, OwnMeasures, read_measures
from scheduler.lab.runs import Job, Wanted
from scheduler.lab.setup import Setup
from scheduler.lab.sweep import finish
from scheduler.loader.policy import DEFAULT, MOST_ALLOCATED, PUBLISHED, PolicySource, name_of
from scheduler.loader.series import read_feeds
from scheduler.model.spelling import suggestion

logger = logging.getLogger(__name__)

_MAX_SEEDS, _LAST_SEED, _MAX_JOBS, _MAX_CANDIDATES = 10_000, 2**63 - 1, 10_000, 50_000


def compare(
    policies: Iterable[PolicySource] | Mapping[str, PolicySource] = (),
    *,
    seeds: int = 5,
    first_seed: int = 0,
    nodes: Any = None,
    pods: Any = None,
    columns: Mapping[str, str] | None = None,
    manifests: Sequence[str | Path] = (),
    recording: str | Path | None = None,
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
    by: Sequence[str] = (),
    measures: GivenMeasures = (),
    bound: bool = True,
    jobs: int | None = None,
    dask: str | None = None,
    out: str | Path | None = None,
    fresh: bool = False,
    placements: bool = False,
    records: bool = True,
    scores: int = 0,
    progress: bool = True,
) -> Comparison:
    """Runs each policy on the same seeds. The arguments are the options of `tessera lab compare`.

    A policy is a name, a plugin, a plugin file, or a KubeSchedulerConfiguration as a file or dict.
    Pass a dict to name them yourself. With `jobs=1` the runs use your own objects, seed after seed;
    otherwise each has a copy. Nothing is written without `out`. Raises `InputError`.
    """
    refuse_unless_between(1, _MAX_SEEDS, seeds=seeds)
    refuse_unless_between(0, _LAST_SEED - seeds, first_seed=first_seed)
    refuse_unless_between(1, _MAX_JOBS, jobs=jobs)
    refuse_unless_between(0, _MAX_CANDIDATES, scores=scores)
    refuse((scores is True, "scores: must be the number of nodes to keep of each decision"))
    setup = Setup.read(
        nodes=nodes,
        pods=pods,
        columns=columns,
        manifests=manifests,
        recording=recording,
        namespace=namespace,
        from_empty=from_empty,
        size=size,
        protocol=protocol,
        arrive=arrive,
        speedup=speedup,
        patience=patience,
        kubernetes_version=kubernetes_version,
    )
    chosen_seeds, by = range(first_seed, first_seed + seeds), tuple(as_list(by))
    sample, own_measures = setup.scenario(chosen_seeds[0]), read_measures(measures)
    check_axes(by, sample)
    OwnMeasures(own_measures)  # so that a wrong one is refused before any run

    resolver = setup.resolver(sample, config, plugins, alone, ties)
    named = _named(policies) or _named(PUBLISHED if setup.traced else (DEFAULT, MOST_ALLOCATED))
    points = swept([resolver.resolve(*each) for each in named.items()], grid or {})
    baselines = _baselines(points, baseline)
    configs, series = [point.policy.load() for point in points], read_feeds(feeds)
    warnings, used = setup.warnings(sample, configs, series), describe_feeds(series)
    for warning in warnings:
        logger.warning("%s", warning)

    executors, folder = Executors(jobs, dask), Folder(Path(out)) if out else None
    bound = bound and setup.protocol.name == "fill" and not any(point.load for point in points)
    wanted = Wanted(bool(placements), bool(records), int(scores), by, bool(bound))
    contents = _digest(__version__, setup.release, setup.workload.contents())
    definitions, planned = {}, {}
    for point, loaded in zip(points, configs):
        policy, (profile,) = point.policy, loaded.profiles.values()
        its_setup = setup.at_load(*point.load) if point.load else setup
        its_series = {name: series[name] for name in loaded.feeds}
        setup_key = _digest(contents, its_setup.protocol)
        code = sources_of(policy, own_measures, portable=not executors.in_process)
        data = [(name, used[name].digest) for name in its_series]
        own = _digest(setup_key, wanted, policy.config, profile.ties, code, data)
        definitions[policy.name] = define(policy, profile, Path(out) if out else None)
        planned[policy.name] = [
            Job(
                f"{own}-{seed}",
                its_setup,
                setup_key,
                policy,
                seed,
                its_series,
                own_measures,
                wanted,
            )
            for seed in chosen_seeds
        ]
    # Seeds are outermost, so that a policy that fails does so early.
    in_order = [job for of_one_seed in zip(*planned.values()) for job in of_one_seed]
    runs = finish(in_order, folder, executors, fresh=fresh, progress=progress)
    comparison = Comparison(
        setup=setup,
        scarce=sample.scarce_name,
        repetitions=setup.seeds_vary_the_workload(sample) or any(map(_draws_pods, points)),
        seeds=chosen_seeds,
        points={point.policy.name: point for point in points},
        definitions=definitions,
        baselines=baselines,
        runs={name: [runs[job.key] for job in each] for name, each in planned.items()},
        feeds=used,
        assumptions=warnings,
    )
    for warning in comparison.findings:
        logger.warning("%s", warning)
    if folder:
        folder.report(comparison, wanted)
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


def _baselines(points: Sequence[Point], given: str | None) -> dict[str, str]:
    """By policy, the one that its differences are taken from: the baseline at the same load."""
    names = {point.policy.name: point.at_any_load for point in points}
    refuse((len(names) < len(points), "grid: a value is listed twice"))
    known = {each: each for each in names.values()} | names
    name = given if given in known else name_of(given) if given else points[0].policy.name
    refuse((name not in known, f"baseline: {name} is not compared{suggestion(name, known)}"))
    at = {point.load: point.policy.name for point in points if point.at_any_load == known[name]}
    return {point.policy.name: at[point.load] for point in points}


def _draws_pods(point: Point) -> bool:
    return point.load is not None and point.load[0] == "arrive"


def _digest(*parts: object) -> str:
    return blake2b(msgspec.json.encode(parts), digest_size=12).hexdigest()
