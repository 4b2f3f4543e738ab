"""What the two resource scorers share: which resources they weigh."""

from typing import Annotated

from msgspec import Meta

from scheduler.framework.config_schema import Section
from scheduler.model.requests import Amounts

_ALWAYS_SCORED = ("cpu", "memory", "ephemeral-storage")


class ScoredResource(Section, frozen=True):
    name: str
    weight: Annotated[int, Meta(ge=0, le=100)] = 1
    """0 stands for 1."""


_CPU_AND_MEMORY = (ScoredResource("cpu"), ScoredResource("memory"))


def scored_resources(listed: tuple[ScoredResource, ...], requests: Amounts) -> list[ScoredResource]:
    """An extended resource or huge pages count only for a pod that requests them."""
    return [r for r in listed or _CPU_AND_MEMORY if r.name in _ALWAYS_SCORED or requests[r.name]]
