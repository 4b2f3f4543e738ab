"""Packs nodes up to a target of measured CPU load, and beyond it prefers the least loaded.

LOAD_SOURCE names a URL or a file with JSON such as {"node-1": 0.42, "node-2": 0.8}.
"""

import json
import os
from pathlib import Path
from urllib.request import urlopen

import numpy as np

from scheduler import feed, scorer


@feed(every=30)
def load():
    source = os.environ["LOAD_SOURCE"]
    if "://" not in source:
        return json.loads(Path(source).read_bytes())
    with urlopen(source, timeout=10) as response:
        return json.load(response)


@scorer(range=(0, 1))
def load_aware(pod, nodes, *, target: float = 0.6):
    if load.of(nodes) is None:
        return None
    # A node that has not been measured counts as full.
    after = load.by_node(nodes, 1) + pod.requests["cpu"] / np.maximum(nodes.allocatable["cpu"], 1)
    return np.where(after <= target, 1 - (target - after) / 2, (1 - after) / 2).clip(0, 1)
