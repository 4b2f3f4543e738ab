"""The live scheduler, on the test's event loop."""

import asyncio
import threading

from scheduler.kube.lease import LeaseSettings
from scheduler.live.service import Service
from scheduler.loader.configuration import load_config
from scheduler.telemetry.metrics import Metrics
from tests.support.generate import make
from tests.support.waiting import eventually

# Only the `lease_clock` fixture makes this much time pass.
ELECTION = LeaseSettings(
    "kube-system", "tessera", duration=150, renew_deadline=100, retry_period=0.02
)
LEASE = make("coordination.k8s.io/v1", "Lease", ELECTION.name, ELECTION.namespace)


def held_by(identity, **spec):
    return LEASE | {"spec": {"holderIdentity": identity, "leaseDurationSeconds": 150} | spec}


def holder(api):
    return (api.read(LEASE) or {"spec": {}})["spec"].get("holderIdentity")


class Replica:
    """Users' plugins run in a thread of their own, which stands for the process's main thread."""

    def __init__(self, source, *, config=None, plugins=(), elect=False):
        self.metrics = Metrics()
        loaded = load_config(config, plugins)
        self.service = Service(loaded, source, self.metrics, ELECTION if elect else None, seed=0)
        self.running = asyncio.create_task(self.service.run())
        threading.Thread(target=self.service.worker.serve, name="plugins", daemon=True).start()

    def metric(self, name, **labels):
        """The sum of the series that have these labels."""
        return sum(
            sample.value
            for family in self.metrics.registry.collect()
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    def attempts(self, result):
        return self.metric("scheduler_schedule_attempts_total", result=result)

    async def ready(self):
        await eventually(lambda: self.running.done() or not self.service.readiness_problems())
        assert not self.running.done(), self.running.result()

    async def stop(self):
        """Raises what `run` raised."""
        self.service.stop()
        try:
            await eventually(self.running.done)
        finally:
            self.service.worker.close()
        self.running.result()
