"""The cluster events that can make an unschedulable pod schedulable."""

from enum import Flag, auto
from typing import NamedTuple

from scheduler.cluster.view import ClusterView
from scheduler.model.pod import Pod
from scheduler.model.selectors import PodGroup


class Change(Flag):
    NOTHING = 0
    NODE_ADDED = auto()
    NODE_REMOVED = auto()
    NODE_LABELS = auto()
    NODE_TAINTS = auto()
    """A node's taints or `spec.unschedulable`."""
    NODE_ALLOCATABLE = auto()
    POD_ADDED = auto()
    POD_REMOVED = auto()
    """Deleted or finished, or its reservation or nomination was dropped."""
    POD_LABELS = auto()
    POD_RESIZED = auto()
    POD_TERMINATING = auto()
    NAMESPACE_LABELS = auto()
    SIBLINGS = auto()
    """The selector of a Service or controller, from which default spreading takes its pods."""
    OWN_CLAIM = auto()
    """A claim that the waiting pod mounts."""
    CLAIM_IN_USE = auto()
    """A claim that a pod on some node mounts."""
    STORAGE = auto()
    """A volume, storage class or CSI object."""
    NODE_FEATURES = auto()
    NODE_ANNOTATIONS = auto()
    DEVICES = auto()
    """A device was freed, or a resource slice or device taint changed."""
    DEVICE_CLASSES = auto()


ANY_CHANGE = ~Change.NOTHING
POD_CHANGES = (
    Change.POD_ADDED
    | Change.POD_REMOVED
    | Change.POD_LABELS
    | Change.POD_RESIZED
    | Change.POD_TERMINATING
)


class PodChange(NamedTuple):
    """A bound, reserved or nominated pod before and after a change. None where it was not there."""

    old: Pod | None
    new: Pod | None

    def joins_or_leaves(self, group: PodGroup, cluster: ClusterView) -> bool:
        was, now = (pod is not None and cluster.groups.includes(group, pod) for pod in self)
        return was != now
