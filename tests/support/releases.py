"""A cluster in which the release decides a pod's node."""

from tests.support.objects import node, pod

# Both nodes are equally full. 1.34 prefers the one that ends up more even, and 1.36 the one that
# the pod makes more even.
LOPSIDED = [
    node("even", cpu="8", memory="8Gi"),
    node("lopsided", cpu="8", memory="8Gi"),
    pod("a", cpu="3", memory="3Gi", nodeName="even"),
    pod("b", cpu="0", memory="6Gi", nodeName="lopsided"),
    pod("p", cpu="2", memory="0"),
]
