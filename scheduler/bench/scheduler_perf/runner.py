"""Runs each selected workload on both schedulers, on a control plane that starts empty."""

import asyncio
import logging
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from scheduler.bench import inputs, programs
from scheduler.bench.output import Output
from scheduler.bench.programs import Started
from scheduler.bench.results import KUBE_SCHEDULER, TESSERA, Samples
from scheduler.bench.scheduler_perf.check import violations
from scheduler.bench.scheduler_perf.collector import Collector
from scheduler.bench.scheduler_perf.executor import Executor
from scheduler.bench.scheduler_perf.feature_gates import gate_flags
from scheduler.bench.scheduler_perf.history import History
from scheduler.bench.scheduler_perf.objects import Objects
from scheduler.bench.scheduler_perf.results import PerfPlan, PerfRun
from scheduler.bench.scheduler_perf.waiting import StuckError
from scheduler.bench.scheduler_perf.workloads import Workload, blamed
from scheduler.errors import InputError
from scheduler.kube.tasks import until_first_ends
from scheduler.live.process import tune_runtime
from scheduler.loader.configuration import read_config_file
from scheduler.report.machine import OtherLoad
from scheduler.sandbox.cluster import connect
from scheduler.sandbox.control_plane import ControlPlane
from scheduler.sandbox.etcd import Etcd

logger = logging.getLogger(__name__)

# As upstream's: templates set `spec.priority`, and one request may delete many pods.
_API_SERVER_FLAGS = ("--disable-admission-plugins=Priority", "--request-timeout=10m")
_DEFAULT_SCHEDULER = "default-scheduler"
_SMALL_RUN_WRITES = 1000


class Setup(NamedTuple):
    """How the schedulers are started for a workload."""

    workload: Workload
    plan: PerfPlan
    scheduler_name: str
    kube_scheduler_flags: tuple[str, ...]


def prepare(workload: Workload, plan: PerfPlan, binaries: Path) -> Setup:
    """Refuses a configuration or feature gates that either scheduler could not follow."""
    name = _DEFAULT_SCHEDULER
    with blamed(workload.file, workload.name):
        flags = gate_flags(workload.feature_gates, binaries / "kube-scheduler")
        if path := workload.scheduler_config:
            if plan.config or "kind" in plan.kube_config:
                raise InputError("has a schedulerConfigPath, so it takes no other configuration")
            inputs.refuse_python_plugins(config := inputs.read_profile_config(path), path)
            plan = structs.replace(plan, config=config, kube_config=config | plan.kube_config)
            [profile] = read_config_file(path).get("profiles") or [{}]
            name = profile.get("schedulerName") or name
    return Setup(workload, plan, name, flags)


def run_all(setups: Sequence[Setup], binaries: Path, output: Output) -> None:
    with ControlPlane(binaries, *_API_SERVER_FLAGS) as plane:
        reset = _Reset(plane)
        runs = list(product(range(output.results.plan.repeats), setups, (KUBE_SCHEDULER, TESSERA)))
        for number, (repeat, setup, scheduler) in enumerate(runs, 1):
            logger.info("run %d of %d: %s on %s", number, len(runs), setup.workload.name, scheduler)
            reset.before(setup.workload)
            with blamed(setup.workload.file, setup.workload.name):
                outcome = asyncio.run(_run(plane, setup, scheduler, repeat, output))
            output.add(*outcome)


class _Reset:
    """Empties the cluster between runs.

    A large run gets a new etcd and API server, as upstream's do, and leaves none to the next.
    Between small ones, which would spend most of their time on that, it erases what was created.
    """

    def __init__(self, plane: ControlPlane) -> None:
        self._plane, self._etcd = plane, Etcd(plane.etcd_port)
        self._empty_at: int | None = None

    def before(self, workload: Workload) -> None:
        if self._empty_at is not None:
            size = workload.size
            expected = size.nodes + 3 * (size.running + size.pending)  # pod, Binding and Event
            if max(expected, self._etcd.revision() - self._empty_at) > _SMALL_RUN_WRITES:
                self._plane.start_afresh()
            else:
                self._etcd.erase_created_after(self._empty_at)
        self._empty_at = self._etcd.revision()


async def _run(
    plane: ControlPlane, setup: Setup, scheduler: str, repeat: int, output: Output
) -> tuple[PerfRun, Samples]:
    workload, plan, name, flags = setup
    run = PerfRun(
        mode="e2e", workload=workload.name, size=workload.size, scheduler=scheduler, repeat=repeat
    )
    if scheduler == KUBE_SCHEDULER:
        run.kube_scheduler_flags = flags
        program = programs.kube_scheduler(plan, plane, name, *flags)
    else:
        policy = [f"--policy={plan.policy}"] * bool(plan.policy)
        program = programs.tessera(plan, plane.processes, plane.kubeconfig, name, *policy)
    async with connect(plane) as client:
        version = (await client.get("/version"))["gitVersion"]
        output.results.versions["kubernetes"] = version.lstrip("v")
        history = History(client)
        objects = Objects(client, history)
        with program as started:
            samples = await _measure(workload, run, started, objects, history)
    run.violations += violations(
        history.pods.values(), objects.nodes_and_namespaces, objects.node_since
    )
    return run, samples


async def _measure(
    workload: Workload, run: PerfRun, scheduler: Started, objects: Objects, history: History
) -> Samples:
    collector = Collector(run, history, scheduler)

    async def execute() -> None:
        await scheduler.ready()
        await history.ready()
        tune_runtime()  # a collection here would slow the creation of pods
        others = OtherLoad()
        try:
            await Executor(objects, history, collector, scheduler.check).run(workload.steps)
        except StuckError as error:
            logger.error("%s is stuck on %s: %s", run.scheduler, workload.name, error)
            run.violations.append(f"stuck at {error}")
        run.other_load = others.share()
        if history.has_gaps:
            run.violations.append("the benchmark's own watch failed, so it may have missed pods")
        await collector.finish()

    await until_first_ends(execute(), history.follow())
    return collector.samples
