"""What the scorers of NodeResourcesFit and NodeResourcesBalancedAllocation share."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta

from scheduler.framework.config_schema import Section
from scheduler.model.requests import Amounts

EACH_REQUESTED = "*"
"""Not in kube-scheduler: in a list of resources, each other one that the pod requests."""

_ALWAYS_SCORED = ("cpu", "memory", "ephemeral-storage")


class ScoredResource(Section, frozen=True):
    name: str
    weight: Annotated[int, Meta(ge=0, le=100)] = 1
    """0 stands for 1."""

    def __post_init__(self) -> None:
        if self.name.lower() in _ALWAYS_SCORED and self.name not in _ALWAYS_SCORED:
            raise ValueError(f"no node has {self.name}; did you mean {self.name.lower()}?")


_CPU_AND_MEMORY = (ScoredResource("cpu"), ScoredResource("memory"))


def scored_resources(
    listed: tuple[ScoredResource, ...], requests: Amounts
) -> Sequence[ScoredResource]:
    """An extended resource or huge pages count only for a pod that requests them."""
    if not listed:
        return _CPU_AND_MEMORY
    scored = [each for each in listed if each.name in _ALWAYS_SCORED or requests[each.name]]
    for each in listed:
        if each.name == EACH_REQUESTED:
            others = {name for name in requests if requests[name]} - {r.name for r in scored}
            scored += (ScoredResource(name, each.weight) for name in sorted(others))
    return scored
