"""How many more replicas fit, and which pool's new nodes would place the pods that wait."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from scheduler.analysis.inquiry import Inquiry
from scheduler.analysis.node_choice import zone_of
from scheduler.analysis.placing import Placer, Progress, in_turn, largest_first, quietly
from scheduler.analysis.sources import Source, load
from scheduler.analysis.workload_names import find_workload, kind_in
from scheduler.cluster.pod_table import PodTable
from scheduler.cluster.vectors import Numbers
from scheduler.errors import InputError
from scheduler.framework.config import Config
from scheduler.framework.filtering import filter_nodes
from scheduler.framework.nodes import Nodes
from scheduler.framework.verdict import Verdict, unavailable
from scheduler.framework.what_if import ListedPods
from scheduler.loader.applying import applied_over
from scheduler.loader.files import read_entries
from scheduler.loader.hooks import is_idle_hook
from scheduler.loader.limits import MAX_REPLICAS
from scheduler.loader.schema.input_kinds import HORIZONTAL_AUTOSCALER, SCALED_OBJECT, WORKLOAD_KINDS
from scheduler.loader.templates import only_workload
from scheduler.loader.validation.checking import refuse_faults
from scheduler.model.pod import Pod
from scheduler.sim.admission.unchecked import unchecked_quotas
from scheduler.sim.controllers.autoscaling import autoscaled
from scheduler.sim.controllers.creation import admit_replica
from scheduler.sim.controllers.expansion import Replica, Replicas, Workload, expand
from scheduler.sim.controllers.injection import shortfall
from scheduler.sim.node_pools import Pool
from scheduler.sim.objects import ObjectSet

_MAX_PER_NODE = 2**31


@dataclass(frozen=True)
class Growth:
    """What new nodes would do for the waiting pods."""

    nodes: int
    by_pool: dict[str, int]
    placed: dict[str, str]
    pending: dict[str, str]


@dataclass(frozen=True)
class CapacityReport:
    workload: str | None
    fits: int | None
    limit: str | None
    exact: bool
    """False if the count stopped at its maximum."""
    by_node: dict[str, int]
    by_zone: dict[str, int]
    waiting: list[str]
    pools: dict[str, Growth]
    """Each pool on its own."""
    together: Growth | None
    warnings: list[str]


def load_with_workload(source: Source, text: str | None) -> tuple[ObjectSet, Workload | None]:
    """Loads the cluster and a workload: one of its own, such as `deploy/web`, or one in a file."""
    if text is None:
        return load(source), None
    if kind_in(text) and not Path(text).exists():
        objects = load(source)
        workload = find_workload(objects, text, source.namespace_of_names)
    else:
        objects, workload = _load_with_file(source, text)
    if workload.kind == "DaemonSet":
        raise workload.entry.error("has one pod on each node and no more; ask `simulate` instead")
    if "nodeName" in workload.template["spec"] and workload.kind != "Pod":
        raise workload.entry.error("spec.template.spec.nodeName: its pods bypass scheduling")
    return objects, workload


def _load_with_file(source: Source, path: str) -> tuple[ObjectSet, Workload]:
    """What the file has besides the workload, such as a claim, is loaded too."""
    given = read_entries([path], source.default_namespace)
    entry = only_workload([each for each in given if not is_idle_hook(each)], path).entry
    refuse_faults(entry)
    others = [each for each in given if each.kind not in ("Pod", *WORKLOAD_KINDS)]
    objects = load(source, others, namespaces=[entry.namespace])
    autoscalers = objects.entries(HORIZONTAL_AUTOSCALER.name, SCALED_OBJECT.name)
    if existing := objects.entry(*entry.key):
        (entry,) = applied_over([entry], {entry.key: existing}, autoscalers)
    return objects, Workload(*autoscaled([entry], autoscalers))


def capacity(
    objects: ObjectSet,
    config: Config,
    workload: Workload | None,
    *,
    pools: Sequence[Pool] = (),
    replicas: int | None = None,
    most: int = MAX_REPLICAS,
    progress: Progress = quietly,
) -> CapacityReport:
    """Counts the replicas that fit after the pods that already wait. Nothing is preempted."""
    expanded = expand(objects)
    minting = workload and Replicas(expanded, workload)
    simulation = Inquiry.about(expanded, config, *([minting.mint(0).pod] if minting else ()))
    placer = Placer(simulation).settle(in_turn(simulation.unbound), progress)
    by_node, limit, exact = Counter[str](), None, True
    if workload and minting:
        simulation.warn(shortfall(objects, workload, minting.mint(0).pod))
        if workload.kind != "Pod" and not objects.entry(*workload.entry.key):
            for warning in unchecked_quotas(expanded, workload.entry):
                simulation.warn(warning)
        with simulation.trial():
            by_node, limit = _count(simulation, minting.more(), most, progress)
        exact = bool(limit)
        limit = limit or f"Counting stopped at {most} replicas, and more may fit."
        if pools:
            lacking = islice(minting.more(), _lacking(expanded, workload, replicas))
            placer.settle([_prepared(simulation, each) for each in lacking], progress)
    waiting = largest_first(pod for pod, _ in placer.pending.values())
    by_zone = Counter[str]()
    for name, count in by_node.items():
        by_zone[zone_of(simulation.cluster.node(name))] += count
    return CapacityReport(
        workload=workload.entry.title if workload else None,
        fits=by_node.total() if workload else None,
        limit=limit,
        exact=exact,
        by_node=dict(sorted(by_node.items())),
        by_zone=dict(sorted(by_zone.items())),
        waiting=list(placer.pending),
        pools={pool.name: _grow(simulation, waiting, [pool], progress) for pool in pools},
        together=_grow(simulation, waiting, pools, progress) if len(pools) > 1 else None,
        warnings=list(simulation.warnings),
    )


def _lacking(objects: ObjectSet, workload: Workload, replicas: int | None) -> int:
    """How many replicas to add to those that the input's own copy of the workload has."""
    wanted = workload.replicas if replicas is None else replicas
    if wanted > MAX_REPLICAS:
        raise InputError(f"{wanted} replicas are over the limit of {MAX_REPLICAS:,}")
    existing = objects.entry(*workload.entry.key)
    return max(0, wanted - (Workload(existing).replicas if existing else 0))


def _prepared(simulation: Inquiry, replica: Replica) -> Pod:
    assert simulation.bounds is not None
    refusal, needed = admit_replica(simulation.bounds, replica, simulation.warn)
    if refusal:
        simulation.journal.put(simulation.refused, replica.pod.uid, refusal)
    simulation.add(replica._replace(needed=needed).records)
    simulation.need_namespace(replica.pod.namespace)
    return replica.pod


def _count(
    simulation: Inquiry, replicas: Iterator[Replica], most: int, progress: Progress
) -> tuple[Counter[str], str]:
    """By node, the replicas that fit, and why the next does not: "" if there were `most`."""
    placer, limit = Placer(simulation), ""
    replicas = islice(replicas, most)
    for done, replica in enumerate(replicas):
        progress(done, 0)
        pod = _prepared(simulation, replica)
        if pod.spec.gang and simulation.starts_as_a_gang(pod):
            for other in islice(replicas, simulation.cluster.gangs.lacking(pod.spec.gang) - 1):
                simulation.submit(_prepared(simulation, other))
                simulation.withdraw(other.pod.uid)
        if limit := placer.place(pod):
            break
        if not done and simulation.is_local(pod):
            by_node, limit = _count_side_by_side(simulation, pod)
            # Where a quota runs out first, it matters which nodes the replicas take.
            if simulation.bounds and by_node.total() <= simulation.bounds.room_for(replica.request):
                return by_node + Counter([placer.placed[pod.full_name].node_name]), limit
            limit = ""
    return Counter(pod.node_name for pod in placer.placed.values()), limit


def _count_side_by_side(simulation: Inquiry, pod: Pod) -> tuple[Counter[str], str]:
    """Counts each node's replicas in one binary search, for a pod whose rules are local."""
    size, profile = len(simulation.cluster.nodes), simulation.profile_of(pod)
    nodes, table = (
        Nodes(simulation.cluster, pod),
        PodTable(simulation.cluster.objects.namespace_labels),
    )
    replicas = np.full(size, table.add(pod, 0))

    def verdict_after(counts: Numbers) -> Verdict:
        added = ListedPods(table, replicas, np.arange(size), counts)
        return filter_nodes(profile, nodes.narrowed(None, (added,)), [])

    fitting, step = np.zeros(size), _MAX_PER_NODE
    while step := step // 2:
        fitting += step * verdict_after(fitting + step - 1).passed
    full = verdict_after(fitting)
    if full.passed.any():
        raise InputError("nothing limits the replicas: the configuration has no NodeResourcesFit")
    by_node = Counter(dict(zip(nodes.names, map(int, fitting))))
    return by_node, unavailable(size, full.counts())


def _grow(
    simulation: Inquiry, waiting: list[Pod], pools: Sequence[Pool], progress: Progress
) -> Growth:
    with simulation.trial():
        placer = Placer(simulation, pack=True, pools=pools).settle(waiting, progress)
    by_pool = {name: len(nodes) for name, nodes in placer.new_nodes.items()}
    return Growth(
        sum(by_pool.values()),
        by_pool,
        {name: pod.node_name for name, pod in placer.placed.items()},
        {name: message for name, (_, message) in placer.pending.items()},
    )
