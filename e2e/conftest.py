import pytest

from e2e.support.api import Api
from scheduler.sandbox.binaries import UnsupportedPlatformError, find_binaries
from scheduler.sandbox.control_plane import ControlPlane


@pytest.fixture(scope="session")
def binaries():
    try:
        return find_binaries()
    except UnsupportedPlatformError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def shared_plane(binaries):
    with ControlPlane(binaries) as plane:
        yield plane


@pytest.fixture
def plane(shared_plane):
    """An empty API server with no controllers, so that only the test and the scheduler write."""
    yield shared_plane
    shared_plane.erase(
        "pods", "minions", "events", "leases/kube-system/tessera", "services/specs/default/s",
        "controllers", "replicasets", "statefulsets", "poddisruptionbudgets", "priorityclasses",
        "runtimeclasses", "persistentvolume", "storageclasses", "csi", "volumeattachments",
    )  # fmt: skip


@pytest.fixture
def api(plane):
    return Api(plane)
