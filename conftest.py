import pytest

pytest.register_assert_rewrite("e2e.support")


def pytest_addoption(parser):
    parser.addoption(
        "--seeds", default="0:40", help="FIRST:END, the clusters of the differential test"
    )


def pytest_generate_tests(metafunc):
    if "differential_seed" in metafunc.fixturenames:
        first, end = map(int, metafunc.config.getoption("seeds").split(":"))
        metafunc.parametrize("differential_seed", range(first, end))


@pytest.fixture(autouse=True, scope="session")
def no_ambient_cluster():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KUBECONFIG", "/nonexistent")
        patch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
        yield
