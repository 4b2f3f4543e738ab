"""Finds the room to hold for a gang that has waited long: that of pods which will end."""

from functools import cached_property

import numpy as np

from scheduler.cluster.vectors import Rows
from scheduler.cluster.view import ClusterView
from scheduler.framework.plugin import Hook
from scheduler.framework.post_filtering import Failure, PostFilterResult, fewest_needed
from scheduler.framework.profile import Step
from scheduler.model.gangs import Gang
from scheduler.model.pod import Pod
from scheduler.plugins.gang_scheduling.domains import NAME

_RUN_FOR_EVER = ("ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Node")


class EndingPods:
    """A post-filter whose victims are only imagined gone, the oldest first."""

    def __init__(self, gang: Gang, cluster: ClusterView) -> None:
        self._gang, self._table = gang, cluster.pod_table
        self.step = Step(Hook(NAME, "postFilter", self._make_room), self._make_room, 1, True)

    @cached_property
    def _uids(self) -> list[str]:
        pods = (pod for pod in self._table.records if pod and self._will_end(pod))
        started = sorted(pods, key=lambda pod: np.inf if pod.start_time is None else pod.start_time)
        return [pod.uid for pod in started]

    def _will_end(self, pod: Pod) -> bool:
        owner = pod.spec.controller
        lasting = owner is not None and owner.kind in _RUN_FOR_EVER and not pod.terminating
        return not lasting and pod.spec.gang != self._gang

    def _make_room(self, pod: Pod, failure: Failure) -> PostFilterResult:
        slots: Rows = np.fromiter(
            (slot for slot in map(self._table.slot_of.get, self._uids) if slot is not None), np.intp
        )
        ending = fewest_needed(
            failure, slots[failure.verdict.resolvable()[self._table.rows[slots]]]
        )
        if not ending:
            return PostFilterResult()
        return PostFilterResult(nominated_node=ending[0].node_name, victims=tuple(ending))
