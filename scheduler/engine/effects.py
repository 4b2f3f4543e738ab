"""What the engine asks its driver to do."""

from collections.abc import Mapping

from msgspec import Struct

from scheduler.framework.binding_cycle import BindingCycle
from scheduler.model.pod import Pod
from scheduler.model.resource_claims import ResourceClaim


class Bind(Struct, frozen=True):
    """The pod stays reserved until it is seen bound or gone, or `BindFailed` is handled."""

    pod: Pod
    node: str
    hooks: BindingCycle | None
    """To be run before and after the binding, if there are any."""
    attempts: int
    first_attempt_at: float
    attempted_at: float
    annotations: Mapping[str, str]
    """To be written with the binding. `pod` has them already."""


class Report(Struct, frozen=True):
    """Tell the pod's owner why it is still pending."""

    pod: Pod
    reason: str
    message: str
    nominated_node: str


class Evict(Struct, frozen=True):
    """Delete the victims, and answer with `EvictionFailed` if one cannot be."""

    preemptor: Pod
    node: str
    victims: tuple[Pod, ...]


class ReleaseClaim(Struct, frozen=True):
    """Write over this version of a resource claim, and answer with `ReleaseFailed` if refused."""

    claim: ResourceClaim
    after: ResourceClaim | None
    """With fewer consumers or no allocation. None if it is to be deleted."""


Effect = Bind | Report | Evict | ReleaseClaim
