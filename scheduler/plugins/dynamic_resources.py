"""DynamicResources: only its part of kube-scheduler's message. Pods with claims are refused."""

from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Plugin, hook
from scheduler.framework.post_filtering import Failure, PostFilterResult
from scheduler.model.pod import Pod

NAME = "DynamicResources"
NOTHING_TO_FREE = PostFilterResult("no new claims to deallocate")
# If its pre-filter has not run, upstream's plugin misses its state and says this.
STATE_MISSING = PostFilterResult("not found", final=True)


@hook("preFilter", NAME)
def note_claims(pod: Pod, nodes: Nodes) -> None:
    """Does nothing. Upstream's message depends on whether this pre-filter was reached."""


@hook("postFilter", NAME)
def free_claims(pod: Pod, failure: Failure, *, filter_timeout: str = "10s") -> PostFilterResult:
    turned_away_by = failure.verdict.steps() if failure.verdict.outright else ()
    for step in failure.profile.pre_filters:
        if step.hook is note_claims:
            return NOTHING_TO_FREE
        if step in turned_away_by:
            break
    return STATE_MISSING


PLUGIN = Plugin(
    NAME, (note_claims, free_claims), other_points=("preEnqueue", "filter", "reserve", "preBind")
)
