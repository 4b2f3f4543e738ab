import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings

from scheduler.errors import InputError
from scheduler.model.release import Release
from scheduler.sandbox.binaries import KUBERNETES_VERSION

# readline exports a width to the processes that pytest starts, and answers would wrap at it.
os.environ.pop("COLUMNS", None)
os.unsetenv("COLUMNS")
pytest.register_assert_rewrite("e2e.support")

settings.register_profile(
    "quick",
    max_examples=35,
    stateful_step_count=50,
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.explicit, Phase.generate, Phase.shrink],
    report_multiple_bugs=False,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "long", settings.get_profile("quick"), max_examples=300, derandomize=False
)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption(
        "--seeds", default="0:40", help="FIRST:END, the clusters of the differential test"
    )
    parser.addoption("--fuzz", default="0:2", help="FIRST:END, the seeds of generated manifests")
    parser.addoption(
        "--kubernetes",
        default=KUBERNETES_VERSION,
        metavar="VERSION",
        help="run e2e/ on this release's binaries from conda-forge, such as 1.30",
    )
    parser.addoption(
        "--cluster",
        type=Path,
        metavar="KUBECONFIG",
        help="run only the scenarios that need no fault injection, on this disposable cluster, "
        "with the Tessera that is deployed there",
    )


def pytest_configure(config):
    try:
        Release.parse(config.getoption("kubernetes"))
    except InputError as error:
        raise pytest.UsageError(f"--kubernetes: {error}") from None
    kubeconfig = config.getoption("cluster")
    if kubeconfig and not kubeconfig.is_file():
        raise pytest.UsageError(f"--cluster: {kubeconfig}: no such kubeconfig file")


def pytest_collection_modifyitems(config, items):
    if config.getoption("cluster"):
        others = [item for item in items if "deployed" not in item.fixturenames]
        config.hook.pytest_deselected(items=others)
        items[:] = [item for item in items if "deployed" in item.fixturenames]


def pytest_generate_tests(metafunc):
    for name, option in (("differential_seed", "seeds"), ("fuzz_seed", "fuzz")):
        if name in metafunc.fixturenames:
            first, end = map(int, metafunc.config.getoption(option).split(":"))
            metafunc.parametrize(name, range(first, end))


@pytest.fixture(autouse=True, scope="session")
def no_ambient_cluster():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KUBECONFIG", "/nonexistent")
        patch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
        yield
