"""The gangs that a drain would take below their minimum."""

from collections import Counter
from collections.abc import Iterable, Iterator

from scheduler.cluster.view import ClusterView
from scheduler.model.pod import Pod
from scheduler.model.wording import counted


def gangs_at_stake(leaving: Iterable[Pod], cluster: ClusterView) -> Iterator[str]:
    losses = Counter(pod.spec.gang for pod in leaving if pod.spec.gang and not pod.terminating)
    for gang, lost in sorted(losses.items()):
        group, left = cluster.gangs.group(gang), len(cluster.gangs.placed(gang)) - lost
        loses = f"Gang {gang.key} loses {counted(lost, 'member')}"
        if group is None:
            yield f"{loses}. Its PodGroup is not known, so neither is how many it needs."
        elif left + group.succeeded < group.min_member:
            yield (
                f"{loses}, and is left with {left} of the {group.min_member} that it needs. "
                "Its job may fail or start again."
            )
