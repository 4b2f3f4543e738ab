from scheduler import node_filter


@node_filter(per_node=True, local=True)
def replicas_per_node(pod, node, *, most: int = 2):
    replicas = sum(p.owner == pod.owner and p.namespace == pod.namespace for p in node.pods)
    if pod.owner and replicas >= most:
        return f"node(s) had {most} of its replicas"
    return None
