"""TaintToleration: hard taints keep a pod out, and soft ones lower a node's score."""

from scheduler.cluster.vectors import Numbers
from scheduler.framework.changes import Change
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import MAX_SCORE, Plugin, Rejections, hook, scorer
from scheduler.framework.reasons import Unresolvable
from scheduler.framework.scoring import Score, share_of_highest
from scheduler.model.node_rules import HARD_EFFECTS, SOFT_EFFECTS
from scheduler.model.pod import Pod

NAME = "TaintToleration"
UNTOLERATED = Unresolvable("node(s) had untolerated taint(s)")


@hook("filter", NAME, local=True, retry_on=Change.NODE_TAINTS, reads=lambda p: p.spec.tolerations)
def tainted_nodes(pod: Pod, nodes: Nodes) -> Rejections:
    counts = nodes.cluster.nodes.untolerated(pod.spec.tolerations, HARD_EFFECTS)
    if counts is not None:
        yield UNTOLERATED, nodes.pick(counts > 0)


@scorer(name=NAME, range=(0, MAX_SCORE))
def fewest_soft_taints(pod: Pod, nodes: Nodes) -> Score:
    counts = raw_score(pod, nodes)
    return MAX_SCORE if counts is None else MAX_SCORE - share_of_highest(counts)


def raw_score(pod: Pod, nodes: Nodes) -> Numbers | None:
    counts = nodes.cluster.nodes.untolerated(pod.spec.tolerations, SOFT_EFFECTS)
    return None if counts is None else nodes.pick(counts)


PLUGIN = Plugin(NAME, (tainted_nodes, fewest_soft_taints), weight=3, other_points=("preScore",))
