"""Holds pods labelled deferrable=true until power is clean, but not past a deadline.

CARBON_URL answers with the grid's carbon intensity, as one number of grams of CO2 a kWh.
"""

import os
from urllib.request import urlopen

from scheduler import Change, Wait, feed, pre_enqueue


@feed(every=300)
def carbon():
    with urlopen(os.environ["CARBON_URL"], timeout=10) as response:
        return float(response.read())


@pre_enqueue(retry_on=Change.NOTHING)
def clean_power(pod, nodes, *, limit: float = 200, most_seconds: float = 3000):
    intensity = carbon.of(nodes)
    if pod.labels.get("deferrable") != "true" or (intensity is not None and intensity < limit):
        return None
    deadline = (nodes.now if pod.created is None else pod.created) + most_seconds
    if nodes.now < deadline:
        return Wait(f"carbon intensity is not known to be under {limit:g} g/kWh", until=deadline)
    return None
