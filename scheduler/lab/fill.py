"""The fill protocol: pods arrive and never leave."""

from collections.abc import Generator, Mapping, Sequence
from statistics import fmean

import numpy as np

from scheduler.framework.cycle import Decision
from scheduler.lab.gauges import Gauges, Observed
from scheduler.lab.scenario import together
from scheduler.lab.scenario_run import ScenarioRun
from scheduler.model.pod import Pod


def place_as_given(
    run: ScenarioRun, gauges: Gauges, pods: Sequence[Pod]
) -> Generator[Decision, None, Observed]:
    """Places the pods as a scheduler would that starts with all of them pending."""
    if run.objects:
        run.ordered_sets.follow(run.objects)
    for pod in pods:
        run.submit(pod, "arrival")
    yield from run.schedule_until_settled()
    return Observed(gauges.read_all(), {})


def fill(
    run: ScenarioRun, gauges: Gauges, pods: Sequence[Pod], percent: int
) -> Generator[Decision, None, Observed]:
    """Adds one pod or gang at a time. What fits nowhere is dropped, and still counts as arrived."""
    scenario, occupancy = run.scenario, run.ledger.occupancy
    if run.profile.users_steps("queueSort"):
        run.warn("A fill has one pod at a time, so a queue sort has no say. Try a replay.")
    yield from run.schedule_until_settled()
    steps = [occupancy.shares()]
    jobs = together(pods)
    for job in jobs:
        for pod in job:
            run.arrive(pod)
        # A pod that waits for its permit keeps its node, as it may be waiting for the next pods.
        yield from run.schedule_until_settled(permits=False)
        for pod in job:
            if pod.uid not in run.cluster.pods:
                run.delete(pod.uid)
        steps.append(occupancy.shares())
    yield from run.schedule_until_settled()
    steps[-1] = occupancy.shares()
    arrived = np.cumsum(
        [scenario.present[scenario.scarce], *(sum(map(scenario.size_of, job)) for job in jobs)],
        dtype=float,
    )
    percents = np.rint(100 * arrived / scenario.capacity[scenario.scarce])
    ends = np.searchsorted(percents, np.arange(percent + 1), "right").tolist()
    # A percent that no step rounds to has the state that the last step before it left.
    spans = [steps[start:end] or [steps[max(end - 1, 0)]] for start, end in zip([0, *ends], ends)]
    curves = {f"{name}_allocation": [_mean(span, name) for span in spans] for name in steps[0]}
    return Observed(gauges.read_all(), curves)


def _mean(steps: Sequence[Mapping[str, float]], name: str) -> float:
    return fmean(step[name] for step in steps)
