"""DynamicResources: only its part of kube-scheduler's message. Pods with claims are refused."""

from scheduler.framework.plugin import Plugin, hook
from scheduler.framework.remedy import Failure, Remedy
from scheduler.model.pod import Pod

NAME = "DynamicResources"
NOTHING_TO_FREE = Remedy("no new claims to deallocate")
# After a pre-filter has turned the pod away, upstream's plugin misses its state and says this.
STATE_MISSING = Remedy("not found", final=True)


@hook("postFilter", NAME)
def free_claims(pod: Pod, failure: Failure, *, filter_timeout: str = "10s") -> Remedy:
    return STATE_MISSING if failure.verdict.outright else NOTHING_TO_FREE


PLUGIN = Plugin(
    NAME, (free_claims,), other_points=("preEnqueue", "preFilter", "filter", "reserve", "preBind")
)
