"""Long runs that show whether memory stays flat. Outside CI: `make soak`."""

import argparse
import asyncio
import os
import re
import sys
import time
from collections import deque
from itertools import count
from pathlib import Path
from statistics import median

from e2e.support.api import Api, eventually
from e2e.support.tessera import Tessera, assert_sound
from scheduler.live.observer import LiveObserver
from scheduler.sandbox.binaries import find_binaries
from scheduler.sandbox.cluster import simulated_cluster
from scheduler.sandbox.control_plane import ControlPlane
from scheduler.sandbox.nodes import simulated_node
from tests.support.driver import Driver
from tests.support.generate import ZONE, make
from tests.support.indexes import check
from tests.support.objects import apart_from, pod, term

SAMPLES = 20
ALLOWED_GROWTH = 1.05
REPLICAS = 10


def resident_megabytes(pid):
    return (
        int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6
    )


def rules(app):
    spread = term(app, ZONE) | {"maxSkew": 2, "whenUnsatisfiable": "DoNotSchedule"}
    return {"affinity": apart_from(app), "topologySpreadConstraints": [spread]}


def soak_engine(pods):
    """Each rollout brings new labels, selectors and requests, a Service, a node and a stuck pod."""
    driver = Driver(*map(simulated_node, range(200)), observer=LiveObserver(), answered=True)
    alive, rollouts = deque(), pods // REPLICAS
    for rollout in range(rollouts):
        app = f"app-{rollout}"
        items = [
            pod(
                f"{app}-{i}",
                {"app": app},
                memory=f"{2**20 + rollout}",
                cpu="10m" if i else "99",
                **rules(app),
            )
            for i in range(REPLICAS)
        ]
        items.append(make("v1", "Service", app, "default", spec={"selector": {"app": app}}))
        if rollout % 20 == 0:
            items.append(simulated_node(200 + rollout))
        driver.put(*items)
        driver.run(1)
        alive.append(items)
        for item in alive.popleft() if len(alive) > 50 else ():
            driver.delete(item)
        if (rollout + 1) % (rollouts // SAMPLES) == 0:
            check(driver.engine.cluster)
            yield f"{(rollout + 1) * REPLICAS} pods", resident_megabytes(os.getpid())


def soak_live(plane, minutes):
    """Five Deployments roll out over and over, each time with new selectors."""
    api, tessera = Api(plane), Tessera(plane, plane.kubeconfig, "--leader-elect").wait_ready()
    versions, started = count(), time.monotonic()

    def template(name):
        app = f"app-{next(versions)}"
        return {
            "metadata": {"labels": {"name": name, "app": app}},
            "spec": pod(name, **rules(app))["spec"],
        }

    def rolled_out(deployment):
        current = api.read(deployment)
        status = current["status"]
        counts = {status.get(each) for each in ("replicas", "updatedReplicas", "readyReplicas")}
        return status.get("observedGeneration") == current["metadata"]["generation"] and counts == {
            REPLICAS
        }

    deployments = []
    for name in "abcde":
        spec = {
            "replicas": REPLICAS,
            "selector": {"matchLabels": {"name": name}},
            "template": template(name),
        }
        deployments.append(api.create(make("apps/v1", "Deployment", name, "default", spec=spec)))
    samples = []
    while len(samples) < SAMPLES:
        for each in deployments:
            api.patch(each, {"spec": {"template": template(each["metadata"]["name"])}})
        eventually(lambda: all(map(rolled_out, deployments)), 120)
        if time.monotonic() - started > (len(samples) + 1) * minutes * 60 / SAMPLES:
            bound = tessera.metric("scheduler_schedule_attempts_total", result="scheduled")
            samples.append(show(f"{bound:.0f} pods", resident_megabytes(tessera.process.pid)))
    assert_sound(api, tessera)
    return samples


async def on_a_sandbox(plane, minutes):
    async with simulated_cluster(plane, map(simulated_node, range(12))):
        return await asyncio.to_thread(soak_live, plane, minutes)


def show(progress, megabytes):
    print(f"{progress:>14}  {megabytes:.1f} MB", flush=True)
    return megabytes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["engine", "live"])
    parser.add_argument("--pods", type=int, default=1_000_000)
    parser.add_argument("--minutes", type=float, default=10)
    options = parser.parse_args()
    if options.part == "engine":
        samples = [show(*sample) for sample in soak_engine(options.pods)]
    else:
        with ControlPlane(find_binaries()) as plane:
            samples = asyncio.run(on_a_sandbox(plane, options.minutes))
    # The first quarter is the warm-up.
    warm, end = median(samples[SAMPLES // 4 : SAMPLES // 4 + 3]), median(samples[-3:])
    print(f"{warm:.1f} MB after warm-up, {end:.1f} MB at the end")
    sys.exit(end > warm * ALLOWED_GROWTH)


if __name__ == "__main__":
    main()
