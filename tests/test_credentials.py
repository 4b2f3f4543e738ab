"""Reading a kubeconfig. Nothing here connects; e2e/test_kubeconfig.py compares with kubectl."""

import asyncio
import traceback

import pytest

from scheduler.analysis.sources import Source
from scheduler.errors import ClusterError, InputError
from scheduler.kube.credentials import CredentialSource
from scheduler.kube.login import Login
from scheduler.sandbox.certificates import Authority
from tests.support.kubeconfigs import PROXY_VARIABLES, kubeconfig, plugin

AMBIENT, OWN = "http://127.0.0.1:1", "http://127.0.0.1:2"
CLUSTER = {"server": "https://127.0.0.1:3"}


@pytest.fixture(autouse=True)
def no_ambient_proxy(monkeypatch):
    for name in PROXY_VARIABLES:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def config(tmp_path):
    return tmp_path / "config"


@pytest.mark.parametrize(
    ("server", "no_proxy", "proxy"),
    [
        ("https://far.example", "", AMBIENT),
        ("http://far.example", "", None),
        ("https://far.example", "*", None),
        ("https://near.example", "other, NEAR.example", None),
        ("https://api.near.example", "near.example", None),
        ("https://linear.example", "near.example", AMBIENT),
        ("https://near.example", ".near.example", AMBIENT),
        ("https://api.near.example", "*.near.example", None),
        ("https://near.example", "near.example:443", None),
        ("https://near.example:6443", "near.example:443", AMBIENT),
        ("https://192.0.2.7:6443", "192.0.2.0/24", None),
        ("https://192.0.2.7:6443", "192.0.2.7:6443", None),
        ("https://192.0.2.7:6443", "2.7,192.0.2.70", AMBIENT),
        ("https://[2001:db8::1]:6443", "[2001:db8::1]:6443", None),
        ("https://[2001:db8::1]:6443", "2001:db8::/32", None),
        ("https://127.0.0.2:6443", "", None),
        ("https://localhost:6443", "", None),
    ],
)
def test_the_environments_proxy_is_chosen_as_in_go(config, monkeypatch, server, no_proxy, proxy):
    monkeypatch.setenv("HTTPS_PROXY", AMBIENT.removeprefix("http://"))
    monkeypatch.setenv("https_proxy", OWN)
    monkeypatch.setenv("ALL_PROXY", OWN)
    monkeypatch.setenv("no_proxy", no_proxy)
    assert CredentialSource(kubeconfig(config, c=({"server": server}, {}))).load().proxy == proxy


def test_proxy_url_is_used_whatever_the_environment_says(config, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", OWN)
    monkeypatch.setenv("NO_PROXY", "*")
    kubeconfig(config, c=(CLUSTER | {"proxy-url": OWN}, {}))
    assert CredentialSource(config).load().proxy == OWN


def test_the_namespace_and_the_server_come_from_one_reading(tmp_path, monkeypatch):
    dev = kubeconfig(tmp_path / "dev", "dev-team", dev=(CLUSTER, {}))
    prod = kubeconfig(tmp_path / "prod", "prod-team", prod=({"server": OWN}, {}))
    monkeypatch.setenv("KUBECONFIG", f"{dev}:{prod}")
    source = Source()
    assert source.default_namespace == "dev-team"
    dev.unlink()
    assert source.default_namespace == "dev-team"
    assert source.credentials.load().server == CLUSTER["server"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("current-context: c", "", "current-context is not set"),
        ("current-context: c", "current-context: d", 'no context "d"; known: c'),
        ("cluster: c", "cluster: d", 'context "c": no cluster "d"'),
        ("user: c", "user: d", 'context "c": no user "d"'),
        ("users:", "users:\n- name: c", 'users: "c" is there more than once'),
        ("kind: Config", "kind: Pod", "kind: Invalid enum value"),
        ("https://", "ftp://", 'cluster "c": server must be'),
        (":3", ":port", 'cluster "c": server must be'),
        ("https://", "https://me:hunter2@", "password in the URL is not supported"),
        ("token: ", "token: !", r"not valid YAML at line \d+"),
        ("token: ", "token: !!int ", "not valid YAML"),
        ("token: hunter2", "token: [hunter2]", r"users\[0\].user.token: Expected `str`"),
        ("token: hunter2", 'as: "a\\nb"', "control character"),
    ],
)
def test_a_fault_is_named_and_no_secret_is_quoted(config, old, new, message):
    kubeconfig(config, c=(CLUSTER, {"token": "hunter2"}))
    config.write_text(config.read_text().replace(old, new))
    with pytest.raises(InputError, match=f"{config}: .*{message}") as refusal:
        CredentialSource(config).load()
    assert "hunter2" not in "".join(traceback.format_exception(refusal.value))


@pytest.mark.parametrize(("first", "problem"), [("", "Is a"), ("config/below", "Not a")])
def test_only_a_missing_file_is_passed_over(config, tmp_path, monkeypatch, first, problem):
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path / first}:{kubeconfig(config, c=(CLUSTER, {}))}")
    with pytest.raises(InputError, match=f"{tmp_path / first}: {problem} directory"):
        CredentialSource().load()


def test_a_silent_exec_plugin_is_given_up(config, monkeypatch):
    for name in ("_ATTENDED_SECONDS", "_UNATTENDED_SECONDS"):
        monkeypatch.setattr(f"scheduler.kube.exec_plugin.{name}", 0.1)
    login = Login(CredentialSource(kubeconfig(config, c=(CLUSTER, plugin("exec sleep 60")))))
    with pytest.raises(ClusterError, match="the exec plugin sh gave no answer"):
        asyncio.run(login.credentials())


@pytest.fixture
def in_a_pod(tmp_path, monkeypatch):
    (tmp_path / "token").write_text("mounted")
    (tmp_path / "namespace").write_text("own\n")
    files = {"TOKEN": tmp_path / "token", "CERT": Authority(tmp_path).certificate}
    for name, path in files.items():
        monkeypatch.setattr(
            f"kubernetes.config.incluster_config.SERVICE_{name}_FILENAME", str(path)
        )
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "4")
    monkeypatch.delenv("POD_NAMESPACE", raising=False)


@pytest.mark.parametrize("text", [None, "", "kind: Config"])
def test_a_pod_with_no_current_context_uses_its_own_account(in_a_pod, config, monkeypatch, text):
    if text is not None:
        config.write_text(text)
    monkeypatch.setenv("KUBECONFIG", str(config))
    login = Login(source := CredentialSource())
    assert login.description == "https://[::1]:4 (context in-cluster, user service-account)"
    assert asyncio.run(login.credentials()).authorization == "Bearer mounted"
    assert source.namespace() == "own"


def test_a_pod_lends_its_namespace_to_a_context_without_one(in_a_pod, config, monkeypatch):
    monkeypatch.setenv("POD_NAMESPACE", "given")
    assert CredentialSource(kubeconfig(config, c=(CLUSTER, {}))).namespace() == "given"
    assert CredentialSource(kubeconfig(config, "set", c=(CLUSTER, {}))).namespace() == "set"


def test_a_rotated_token_file_is_noticed_without_a_refusal(config, tmp_path, monkeypatch):
    monkeypatch.setattr("scheduler.kube.authentication._FILE_SECONDS", 0.2)
    monkeypatch.setattr("scheduler.kube.login._PAUSE_SECONDS", 0.01)
    monkeypatch.setattr("scheduler.kube.login._RETRY_SECONDS", 0.01)
    login = Login(CredentialSource(kubeconfig(config, c=(CLUSTER, {"tokenFile": "token"}))))

    async def rotate():
        (tmp_path / "token").write_text("old")
        old = await login.credentials()
        (tmp_path / "token").write_text("new")
        renewing = asyncio.create_task(login.keep_fresh())
        async with asyncio.timeout(30):
            while login.current.authorization != "Bearer new":
                await asyncio.sleep(0.01)
        renewing.cancel()
        assert login.current.tls is old.tls  # or every connection would be made again

    asyncio.run(rotate())
