"""Fixtures for running kube/ and live/ against the scripted API server."""

import pytest

from scheduler.kube import lease
from scheduler.kube.credentials import CredentialSource
from scheduler.kube.pacing import Backoff
from tests.support.api_server import ApiServer
from tests.support.kubeconfigs import kubeconfig
from tests.support.replica import Replica


@pytest.fixture
async def api(monkeypatch):
    """The scripted API server. Its clients retry within milliseconds."""
    set_up = Backoff.__init__
    monkeypatch.setattr(Backoff, "__init__", lambda self, *_, **__: set_up(self, 0.005, 0.02))
    async with ApiServer() as server:
        yield server


@pytest.fixture
def credentials(api, tmp_path):
    return CredentialSource(kubeconfig(tmp_path / "kubeconfig", test=({"server": api.url}, {})))


@pytest.fixture
async def start(credentials):
    """Starts replicas of the live scheduler, and stops them after the test."""
    started = []

    async def start(*, wait=True, **settings):
        started.append(replica := Replica(credentials, **settings))
        if wait:
            await replica.ready()
        return replica

    yield start
    for each in started:
        await each.stop()


class _Clock:
    now = 0.0

    def monotonic(self):
        return self.now


@pytest.fixture
def lease_clock(monkeypatch):
    """For Leases, time passes only when the test adds to `now`."""
    monkeypatch.setattr(lease, "time", clock := _Clock())
    return clock
