"""ImageLocality: prefers nodes that have the pod's images, weighted by size and by spread."""

import numpy as np

from scheduler.cluster.vectors import Numbers
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import MAX_SCORE, Plugin, scorer
from scheduler.framework.scoring import Score
from scheduler.model.pod import Pod
from scheduler.model.release import Release

NAME = "ImageLocality"

_MIB = 2**20
_FLOOR = 23 * _MIB
_CEILING_PER_IMAGE = 1000 * _MIB
_COUNTS_VOLUMES_FROM = Release(1, 36)


@scorer(name=NAME, range=(0, MAX_SCORE))
def images_present(pod: Pod, nodes: Nodes) -> Score:
    table, images = nodes.cluster.nodes, pod.spec.images
    if nodes.cluster.release >= _COUNTS_VOLUMES_FROM:
        images += pod.spec.volume_images
    if table.images.keys().isdisjoint(images):
        return 0

    def compute() -> Numbers:
        size = np.zeros(len(table))
        for image in images:
            if having := table.images.get(image):
                size[having.rows] += int(table.image_sizes[image] * (len(having) / len(table)))
        ceiling = _CEILING_PER_IMAGE * len(images)
        excess = size.clip(_FLOOR, ceiling) - _FLOOR
        scores: Numbers = np.floor(excess * MAX_SCORE / (ceiling - _FLOOR))
        return scores

    return nodes.pick(table.derived((NAME, images), compute))


PLUGIN = Plugin(NAME, (images_present,))
