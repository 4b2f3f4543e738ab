"""NodeDeclaredFeatures: a node must declare every feature that the pod's spec needs."""

import numpy as np

from scheduler.cluster.vectors import Mask
from scheduler.framework.changes import Change
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Plugin, Rejections, node_filter
from scheduler.framework.reasons import Unresolvable
from scheduler.model.features import USER_NAMESPACE_ON_HOST_NETWORK
from scheduler.model.pod import Pod
from scheduler.model.release import Release

NAME = "NodeDeclaredFeatures"
UNDECLARED = Unresolvable("node(s) didn't match Pod's required features")

# This release admitted such pods before its kubelets could declare the feature.
_NOT_YET_DECLARED = {(Release(1, 35), USER_NAMESPACE_ON_HOST_NETWORK)}


@node_filter(name=NAME, local=True, retry_on=Change.NODE_FEATURES)
def nodes_lacking_features(pod: Pod, nodes: Nodes) -> Rejections:
    for feature in pod.spec.features:
        if (nodes.cluster.release, feature) not in _NOT_YET_DECLARED:
            yield UNDECLARED, _lacking(feature, nodes)


def _lacking(feature: str, nodes: Nodes) -> Mask:
    table = nodes.cluster.nodes

    def compute() -> Mask:
        return np.array([feature not in node.features for node in table.records], bool)

    return nodes.pick(table.derived((NAME, feature), compute))


PLUGIN = Plugin(NAME, (nodes_lacking_features,), other_points=("preFilter",))
