from collections import Counter

from scheduler import Stateful


class FairShare(Stateful, name="fair_share", group_by=lambda pod: pod.namespace):
    """The namespace that holds the least CPU goes next."""

    def __init__(self):
        self.cpu = Counter()

    def reserve(self, pod, node):
        self.cpu[pod.namespace] += pod.requests["cpu"]

    def release(self, pod, node):
        self.cpu[pod.namespace] -= pod.requests["cpu"]

    def queue_sort(self, pod):
        return self.cpu[pod.namespace]
