"""`tessera run` or `tessera extender` as a child process."""

import json
import subprocess
import sys
from contextlib import contextmanager, suppress
from itertools import count

import requests
from prometheus_client.parser import text_string_to_metric_families

from e2e.support.api import eventually
from scheduler.bench.verify import violations
from scheduler.sandbox.processes import free_ports, kill
from tests.support.objects import configuration

ELECTED = configuration(
    leaderElection={
        "leaderElect": True,
        "leaseDuration": "4s",
        "renewDeadline": "3s",
        "retryPeriod": "300ms",
    }
)

LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/tessera"

TESSERA = (sys.executable, "-m", "scheduler")

_numbers = count()


@contextmanager
def running(*arguments, **options):
    with subprocess.Popen(
        [*TESSERA, *arguments], stdout=subprocess.PIPE, text=True, **options
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


class Tessera:
    def __init__(self, plane, kubeconfig, *flags, config=None, program=TESSERA, verb="run"):
        self._plane, self._name = plane, f"tessera-{next(_numbers)}"
        self.address = f"127.0.0.1:{free_ports(1)[0]}"
        if config:
            (plane.folder / f"{self._name}.json").write_text(json.dumps(config))
            flags += ("--config", f"{self._name}.json")
        command = [
            *program,
            verb,
            "--kubeconfig",
            kubeconfig,
            "--listen",
            self.address,
            "--debug",
            *flags,
        ]
        self.process = plane.processes.start(self._name, command)

    @property
    def log(self):
        return self._plane.processes.log(self._name).read_text()

    def get(self, path):
        with requests.Session() as session, suppress(requests.ConnectionError):
            session.trust_env = False
            reply = session.get(f"http://{self.address}{path}", timeout=30)
            return reply.status_code, reply.text
        return None, ""

    def wait_ready(self):
        eventually(
            lambda: self.get("/readyz")[0] == 200 or self.process.poll(), what=lambda: self.log
        )
        assert self.process.poll() is None, self.log
        return self

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        return sum(
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics")[1])
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    @property
    def leads(self):
        return self.metric("tessera_leader") == 1

    def kill(self):
        kill(self.process)


def assert_sound(api, tessera, pending=0, seconds=60):
    """Every pod that fits is bound, no rule is broken, and the scheduler's picture is exact."""

    def state():
        pods = api.items("/api/v1/pods", fieldSelector="status.phase!=Succeeded")
        bound = sum("nodeName" in pod["spec"] for pod in pods)
        return {
            "unbound": len(pods) - bound,
            "queued": tessera.metric("scheduler_pending_pods"),
            "reserved": tessera.metric("scheduler_cache_size", type="assumed_pods"),
            "miscounted": tessera.metric("scheduler_cache_size", type="pods") - bound,
        }

    sound = {"unbound": pending, "queued": pending, "reserved": 0, "miscounted": 0}
    eventually(lambda: state() == sound, seconds, lambda: (state(), tessera.log))
    objects = [
        *api.items("/api/v1/namespaces"),
        *api.items("/api/v1/nodes"),
        *api.items("/api/v1/pods", fieldSelector="status.phase!=Succeeded"),
    ]
    ours = {
        each["metadata"]["name"]
        for each in objects
        if each.get("spec", {}).get("schedulerName") == "tessera" and "nodeName" in each["spec"]
    }
    assert violations(objects, ours) == []
    assert "Traceback" not in tessera.log, tessera.log
