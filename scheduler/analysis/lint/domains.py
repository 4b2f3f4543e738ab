"""Whether there are enough nodes or zones for the replicas, and for one more in a rollout."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from msgspec import structs

from scheduler.analysis.lint.findings import Note
from scheduler.analysis.lint.subjects import Subject, Surroundings
from scheduler.cluster.columns import MISSING
from scheduler.framework.nodes import Nodes
from scheduler.loader.schema.wire_extras import Strategy
from scheduler.model.pod import Pod
from scheduler.model.wording import counted
from scheduler.plugins.inter_pod_affinity import EXISTING_ANTI_AFFINITY_UNMET, broken_rules
from scheduler.sim.controllers.ownership import TEMPLATE_HASH

_DEADLOCK = (
    "A rollout must start a new pod before an old one goes, and it will fit nowhere. Set "
    "maxUnavailable to 1 or more"
)
_LABEL_KEYS = (
    f", or add matchLabelKeys: [{TEMPLATE_HASH}], which helps once the running pods have it"
)


class _ReplicaLimit(NamedTuple):
    """The most pods that one rule allows."""

    pods: int
    path: str
    why: str
    has_selector: bool = True


def replica_counts(subject: Subject, around: Surroundings) -> Iterator[Note]:
    if subject.replicas is None or not around.open_to(subject.pod).any():
        return
    workload = subject.replicas.workload
    wanted, sibling = workload.replicas, subject.replicas.mint(1).pod
    for limit in _replica_limits(subject, sibling, around):
        if wanted > limit.pods:
            is_job = workload.kind == "Job"  # its pods end, and make room
            message = (
                f"{limit.why}, so {wanted - limit.pods:,} of the "
                f"{counted(wanted, 'replica')} will {'have to wait' if is_job else 'stay Pending'}"
            )
            yield Note("too-few-domains", not is_job, limit.path, message)
    if workload.kind != "Deployment" or not _must_surge(workload.fields.spec.strategy, wanted):
        return
    successor = structs.replace(sibling, labels={**sibling.labels, TEMPLATE_HASH: "<next>"})
    limits = list(_replica_limits(subject, successor, around))
    for limit in limits:
        if wanted == limit.pods:
            keys = _LABEL_KEYS if limit.has_selector else ""
            message = f"{limit.why}, and the replicas fill them. {_DEADLOCK}{keys}"
            yield Note("rollout-deadlock", True, limit.path, message)
    if all(wanted < each.pods for each in limits) and _kept_out(successor, around):
        message = f"the running pods' own anti-affinity keeps a new one off every node. {_DEADLOCK}"
        yield Note("rollout-deadlock", True, "spec.strategy", message)


def _kept_out(pod: Pod, around: Surroundings) -> bool:
    """Whether existing pods' anti-affinity, which may predate the template, blocks every node."""
    allowed = around.open_to(pod)
    for reason, rejected in broken_rules(pod, Nodes(around.cluster, pod)):
        if reason == EXISTING_ANTI_AFFINITY_UNMET:
            allowed = allowed & ~rejected
    return not allowed.any()


def _must_surge(strategy: Strategy, replicas: int) -> bool:
    """Whether a rollout must add a pod before it removes one. maxUnavailable rounds down."""
    if strategy.type == "Recreate":
        return False
    rolling = strategy.rolling_update
    # If both come to 0, the controller lets one pod be unavailable.
    return _share(rolling.max_unavailable, replicas) < 1 and _share(rolling.max_surge, replicas) > 0


def _share(count: int | str, replicas: int) -> float:
    if isinstance(count, int):
        return count
    digits = count.removesuffix("%")
    return int(digits) * replicas / 100 if digits.isdecimal() and len(digits) < 19 else 1


def _replica_limits(subject: Subject, other: Pod, around: Surroundings) -> Iterator[_ReplicaLimit]:
    """The limits on replicas from host ports, and from required rules that select `other`."""
    allowed = around.open_to(subject.pod)
    if subject.pod.spec.host_ports:
        nodes = int(allowed.sum())
        why = f"a host port allows one pod on each of {counted(nodes, 'node')}"
        yield _ReplicaLimit(nodes, f"{subject.path}.containers", why, has_selector=False)
    for rule in subject.pod_rules:
        if not rule.required or not around.matches(rule.pods, other):
            continue
        key, column = rule.topology_key, around.nodes.label(rule.topology_key)
        if rule.term is None:
            counts_all = rule.given.get("nodeAffinityPolicy") == "Ignore"
            domains = np.count_nonzero(
                column.in_use(None if counts_all else around.selected_by(other))
            )
            usable = int(np.count_nonzero(column.in_use(allowed)))
            least, skew = rule.given.get("minDomains", 1), rule.given.get("maxSkew", 1)
            present, allowance = f"{counted(int(domains), 'domain')} of {key}", counted(skew, "pod")
            if not usable or not rule.pods.selector.requirements:
                continue
            if domains < least:
                why = f"minDomains is {least}, which allows {allowance} in each of the {present}"
                yield _ReplicaLimit(usable * skew, rule.path, why)
            elif usable < domains and rule.given.get("nodeTaintsPolicy") != "Honor":
                why = f"it counts {present} but can use only {usable}, for {allowance} each"
                yield _ReplicaLimit(usable * skew, rule.path, why)
        elif rule.term.is_required_anti and MISSING not in column.codes[allowed]:
            domains = np.count_nonzero(column.in_use(allowed))
            why = f"it allows one pod in each of {counted(int(domains), 'domain')} of {key}"
            yield _ReplicaLimit(int(domains), rule.path, why)
