"""One policy on one seed: the job, and the run that results."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass

import msgspec
from msgspec import Raw, Struct

from scheduler.errors import InputError
from scheduler.framework.cycle import Decision
from scheduler.framework.feeds import Series
from scheduler.lab import outcomes
from scheduler.lab.bound import is_bounded, upper_bounds
from scheduler.lab.gauges import Curves, Gauges, Measures, Observed
from scheduler.lab.outcomes import Classes
from scheduler.lab.own_measures import MeasureSource, OwnMeasures
from scheduler.lab.records import PodRecord, ScoreRecord
from scheduler.lab.scenario_run import ScenarioRun
from scheduler.lab.setup import Setup
from scheduler.loader.policy import Policy

_NOTHING = Raw(b"null")
_REMEMBERED_BOUNDS = 1000
_bounds: dict[tuple[str, int, bool], Measures] = {}
"""Most policies have the same for a setup and a seed, so a process works each out once."""


class Run(Struct, frozen=True):
    key: str
    """A digest of everything that the run depends on."""
    measures: Measures
    curves: Curves
    placements: dict[str, str] | None = None
    idle_scorers: list[str] = []
    warnings: list[str] = []
    classes: Classes = {}
    window: tuple[float, float] | None = None
    bound: Measures = {}
    pods: Raw = _NOTHING
    """Left as JSON until they are asked for, which takes a fraction of the memory."""
    scores: Raw = _NOTHING

    def pod_records(self) -> list[PodRecord] | None:
        records: list[PodRecord] | None = msgspec.json.decode(
            self.pods, type=list[PodRecord] | None
        )
        return records

    def score_records(self) -> list[ScoreRecord] | None:
        records: list[ScoreRecord] | None = msgspec.json.decode(
            self.scores, type=list[ScoreRecord] | None
        )
        return records


class Wanted(Struct, frozen=True):
    """What a run keeps besides the usual measures."""

    placements: bool
    records: bool
    scores: int
    by: tuple[str, ...]
    bound: bool


@dataclass(frozen=True)
class Job:
    key: str
    setup: Setup
    setup_key: str
    policy: Policy
    seed: int
    series: Mapping[str, Series]
    measures: Sequence[MeasureSource]
    wanted: Wanted


def perform(job: Job) -> Run:
    wanted = job.wanted
    try:
        run = job.setup.begin(job.policy, job.series, job.seed, wanted.scores)
        gauges = Gauges(run, OwnMeasures(job.measures))
        observed = _to_the_end(job.setup.protocol.perform(run, gauges))
        measures = final_measures(run, gauges, observed)
    except InputError as error:
        raise InputError(f"policy {job.policy.name}, seed {job.seed}: {error}") from None
    if seconds := run.recorder.seconds:
        measures["decision_ms"] = 1000 * sum(seconds) / len(seconds)
    classes, fairness = outcomes.by_class(run.ledger, run.scenario, observed.window, wanted.by)
    return Run(
        job.key,
        measures | fairness,
        observed.curves,
        run.placements if wanted.placements else None,
        run.idle_scorers(),
        list(run.warnings),
        classes,
        observed.window,
        _bound(job, run) if wanted.bound else {},
        Raw(msgspec.json.encode(run.ledger.records if wanted.records else None)),
        Raw(msgspec.json.encode(run.recorder.scores if wanted.scores else None)),
    )


def final_measures(run: ScenarioRun, gauges: Gauges, observed: Observed) -> Measures:
    ledger, window = run.ledger, observed.window
    ledger.close(run.now)
    if window and outcomes.share_within(ledger.records, window) < 0.5:
        run.warn(
            "Pods do most of their running after the last arrival, where the means over time end. "
            "Judge by waits, completion times and the makespan."
        )
    own = gauges.own.measure_pods(ledger.records)
    return observed.measures | outcomes.outcomes(ledger, window) | own


def _to_the_end(choices: Generator[Decision, None, Observed]) -> Observed:
    while True:
        try:
            next(choices)
        except StopIteration as end:
            observed: Observed = end.value
            return observed


def _bound(job: Job, run: ScenarioRun) -> Measures:
    if not is_bounded(run.profile, run.scenario):
        return {}
    any_victim = bool(run.profile.users_steps("postFilter"))
    if (key := (job.setup_key, job.seed, any_victim)) not in _bounds:
        if len(_bounds) >= _REMEMBERED_BOUNDS:
            _bounds.clear()
        pods = job.setup.protocol.filling(run.scenario, job.seed)
        _bounds[key] = upper_bounds(run.scenario, pods, any_victim=any_victim)
    return _bounds[key]
