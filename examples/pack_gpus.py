"""Packs pods' GPUs onto few nodes and few NUMA nodes, so that large claims still find room."""

from collections import Counter

from scheduler import device_order, scorer


@scorer
def pack_gpus(pod, nodes):
    if not nodes.wanted_devices:
        return None
    return -sum(nodes.free_devices(name) for name in nodes.wanted_devices)


@device_order(name="pack_gpus")
def fullest_group_first(pod, node, *, group_by: str = "numa"):
    free = Counter(each.attributes.get(group_by) for each in node.devices if each.free)
    return sorted(node.devices, key=lambda each: free[each.attributes.get(group_by)])
