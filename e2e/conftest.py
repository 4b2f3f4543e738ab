import subprocess
import sys
from pathlib import Path

import pytest

from e2e.support.account import RBAC, token
from e2e.support.api import Api, eventually
from e2e.support.deployed import deployed_sandbox, existing_cluster
from e2e.support.proxy import Proxy
from e2e.support.sandbox import NODES, Sandbox
from e2e.support.tessera import Tessera
from scheduler.model.release import Release
from scheduler.sandbox.binaries import FOLDER_VARIABLE, UnsupportedPlatformError, find_binaries
from scheduler.sandbox.control_plane import ControlPlane

_DROPS_LABEL_KEYS = "matchLabelKeys is dropped from pod affinity"
_NO_DEVICES = "resource.k8s.io/v1 is not served"
# By a part of a test's ID: the oldest release that it can run on, and why.
NEEDS_RELEASE = {
    "test_differential": ("1.34", "it compares with 1.34's kube-scheduler and API server"),
    "test_1_34_ignores_image_volumes": ("1.34", "it compares with 1.34's kube-scheduler"),
    "test_our_validation_agrees": ("1.34", "it compares with 1.34's validation"),
    "test_our_defaulting_agrees": ("1.31", _DROPS_LABEL_KEYS),
    "test_workloads_expand_as_the_controllers": ("1.31", _DROPS_LABEL_KEYS),
    "e2e/test_devices.py": ("1.34", _NO_DEVICES),
    "test_a_pod_whose_claims_the_role": ("1.34", _NO_DEVICES),
    "test_every_opcode_runs": ("1.31", "kube-scheduler has no /readyz"),
    "e2e/test_migration.py": ("1.34", "MutatingAdmissionPolicy is not served as v1beta1"),
    "test_the_pods_that_it_names": ("1.33", "kube-scheduler words a volume's affinity otherwise"),
    "test_a_victims_condition_names": ("1.34", "observedGeneration is dropped from conditions"),
    "test_an_emulated_version": ("1.33", "/version names no emulated version"),
}


def pytest_runtest_setup(item):
    release = Release.parse(item.config.getoption("kubernetes"))
    for name, (oldest, why) in NEEDS_RELEASE.items():
        if name in item.nodeid and release < Release.parse(oldest):
            pytest.skip(f"not on Kubernetes {release}: {why}")


@pytest.fixture(scope="session")
def binaries(request):
    try:
        folder = find_binaries(version=request.config.getoption("kubernetes"))
    except UnsupportedPlatformError as error:
        pytest.skip(str(error))
    # For the commands that start a control plane of their own.
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(FOLDER_VARIABLE, str(folder))
        yield folder


@pytest.fixture(scope="session")
def shared_plane(binaries):
    with ControlPlane(binaries) as plane:
        Api(plane).create(*RBAC)
        yield plane


@pytest.fixture
def plane(shared_plane):
    """An empty API server with no controllers, so that only the test and the scheduler write."""
    yield shared_plane
    shared_plane.erase(
        "pods", "minions", "events", "leases/kube-system/tessera", "services/specs/default/s",
        "controllers", "replicasets", "statefulsets", "poddisruptionbudgets", "priorityclasses",
        "runtimeclasses", "persistentvolume", "storageclasses", "csi", "volumeattachments",
        "deviceclasses", "resourceslices", "resourceclaim",
    )  # fmt: skip


@pytest.fixture
def api(plane):
    return Api(plane)


@pytest.fixture
def proxy(plane):
    with Proxy(plane) as running:
        yield running


@pytest.fixture
def start(plane, api):
    """Starts schedulers under the shipped ServiceAccount, and kills them after the test."""
    started = []

    def start(*flags, through=None, user=None, config=None, wait=True):
        kubeconfig = plane.write_kubeconfig(
            f"account-{len(started)}", user or {"token": token(api)}, through and through.port
        )
        started.append(Tessera(plane, kubeconfig, *flags, config=config))
        return started[-1].wait_ready() if wait else started[-1]

    yield start
    for each in started:
        each.kill()


@pytest.fixture(scope="module")
def deployed(request, tmp_path_factory):
    """kubectl, for the cluster that `--cluster` names or else for a sandbox."""
    scratch = tmp_path_factory.mktemp("deployed")
    if kubeconfig := request.config.getoption("cluster"):
        yield existing_cluster(kubeconfig, scratch)
    else:
        with deployed_sandbox(request.getfixturevalue("binaries"), scratch) as kubectl:
            yield kubectl


@pytest.fixture(scope="module")
def shared_sandbox(binaries):
    command = [sys.executable, "-m", "scheduler", "sandbox", "--default-scheduler"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Sandbox(binaries, Path(process.stdout.readline().strip()))
        finally:
            process.terminate()


@pytest.fixture
def sandbox(shared_sandbox):
    yield shared_sandbox
    everything = "deployments,statefulsets,daemonsets,replicasets,pdb,pods,pvc,jobs,hpa"
    shared_sandbox.kubectl("delete", everything, "--all", "-A", "--wait=false")
    shared_sandbox.kubectl("uncordon", *NODES)
    eventually(lambda: not shared_sandbox.items("pods", "-A"))
    eventually(
        lambda: not any(each["spec"].get("taints") for each in shared_sandbox.items("nodes"))
    )
