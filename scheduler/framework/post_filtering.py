"""What a post-filter is given when no node fits, and what it answers."""

from dataclasses import dataclass
from random import Random

from scheduler.framework.nodes import Nodes
from scheduler.framework.profile import Profile, Step
from scheduler.framework.verdict import Verdict
from scheduler.model.pod import Pod


@dataclass(frozen=True, slots=True)
class Failure:
    profile: Profile
    nodes: Nodes
    verdict: Verdict
    random: Random


@dataclass(frozen=True, slots=True)
class PostFilterResult:
    message: str = ""
    final: bool = False
    """No later post-filter runs, and earlier ones' messages are dropped."""
    nominated_node: str | None = None
    """None keeps the pod's nomination as it is, and "" withdraws it."""
    victims: tuple[Pod, ...] = ()
    blocked_by: frozenset[Step] = frozenset()
    """Filters that stood in the way of a remedy."""
