"""Given the same files and environment, Tessera and kubectl reach one server as one user."""

import asyncio
import base64
import json
import subprocess
import traceback
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
import uvloop
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from e2e.support.account import USER, token
from e2e.support.api import eventually
from e2e.support.proxy import Proxy
from e2e.support.servers import Issuer, Tunnel, serving
from scheduler.bench.plan import PRESETS
from scheduler.bench.stages import ExistingStage
from scheduler.errors import TesseraError
from scheduler.kube.client import Client
from scheduler.kube.credentials import CredentialSource
from scheduler.kube.login import Login
from scheduler.sandbox.certificates import Authority
from scheduler.sandbox.processes import Processes
from tests.support.kubeconfigs import PROXY_VARIABLES, giving, kubeconfig, plugin, printing

REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
EXPIRED = "e30." + base64.urlsafe_b64encode(b'{"exp":1000}').decode().rstrip("=") + ".c2ln"


@pytest.fixture(autouse=True)
def environment(monkeypatch, tmp_path):
    for name in PROXY_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def config(tmp_path):
    return tmp_path / "config"


@pytest.fixture
def kubectl(binaries):
    def run(*arguments):
        command = [binaries / "kubectl", *arguments]
        return subprocess.run(command, input="", capture_output=True, text=True, timeout=60)

    return run


@pytest.fixture
def agreed_user(kubectl):
    """Who the server says that both are."""

    def ask(context=None):
        ours = whoami(CredentialSource(context=context))
        theirs = kubectl("auth", "whoami", "-o=json", f"--context={context or ''}")
        assert theirs.returncode == 0, theirs.stderr
        assert ours == json.loads(theirs.stdout)["status"]["userInfo"]
        return ours

    return ask


@pytest.fixture
def both_refuse(kubectl):
    def check(message):
        with pytest.raises(TesseraError, match=message) as refusal:
            whoami(CredentialSource())
        assert "hunter" not in "".join(traceback.format_exception(refusal.value))
        assert kubectl("auth", "whoami").returncode != 0

    return check


def whoami(source):
    async def ask():
        async with Client(Login(source)) as client:
            return await review(client)

    return uvloop.run(ask())


async def review(client):
    body = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    return json.loads(await client.request("POST", REVIEWS, body))["status"]["userInfo"]


def cluster(plane, port=None):
    return {
        "server": f"https://127.0.0.1:{port or plane.port}",
        "certificate-authority": plane.authority.certificate,
    }


def certified(pair):
    return {"client-certificate": pair[0], "client-key": pair[1]}


def data(path):
    return base64.encodebytes(path.read_bytes()).decode()


@pytest.mark.parametrize(
    ("listed", "context", "name"),
    [
        ("dev:prod", None, "dev"),
        ("prod:dev", None, "prod"),
        ("dev:prod", "prod", "prod"),
        (":absent:empty:comment:dev:dev:prod:", None, "dev"),
        ("choice:dev:prod", None, "prod"),
        ("dev:namesake", None, "dev"),
        ("namesake:dev", None, "prod"),
    ],
)
def test_the_first_file_wins(
    plane, api, proxy, tmp_path, monkeypatch, agreed_user, listed, context, name
):
    dev = cluster(plane, proxy.port), {"token": token(api)}
    prod = cluster(plane), certified(plane.admin)
    kubeconfig(tmp_path / "dev", dev=dev)
    kubeconfig(tmp_path / "prod", prod=prod)
    kubeconfig(tmp_path / "namesake", dev=prod)
    (tmp_path / "empty").touch()
    (tmp_path / "comment").write_text("# nothing yet\n")
    (tmp_path / "choice").write_text("current-context: prod\nclusters: null\n")
    monkeypatch.setenv("KUBECONFIG", listed)
    found = agreed_user(context)["username"], proxy.count("POST", REVIEWS)
    assert found == {"dev": (USER, 2), "prod": ("admin", 0)}[name]


@pytest.mark.parametrize("login", ["tokenFile", "certificate", "exec"])
def test_paths_are_relative_to_their_own_file(
    plane, api, tmp_path, monkeypatch, agreed_user, login
):
    users, clusters = tmp_path / "users", tmp_path / "clusters"
    user = {
        "tokenFile": {"tokenFile": "token"},
        "certificate": certified(("crt", "../users/key")),
        "exec": plugin("", command="./login", args=["in-the-working-directory"]),
    }[login]
    kubeconfig(clusters / "config", c=(cluster(plane) | {"certificate-authority": "ca"}, {}))
    users.mkdir()
    (users / "config").write_text(json.dumps({"users": [{"name": "c", "user": user}]}))
    (clusters / "ca").symlink_to(plane.authority.certificate)
    for name, path in zip(("crt", "key"), plane.authority.issue("relative", USER)):
        (users / name).symlink_to(path)
    (users / "token").write_text(f"{token(api)}\r\n")
    (users / "login").write_text('#!/bin/sh\ncat "$1"\n')
    (users / "login").chmod(0o700)
    (tmp_path / "in-the-working-directory").write_text(printing(token=token(api)))
    monkeypatch.setenv("KUBECONFIG", "users/config:clusters/config")
    assert agreed_user()["username"] == USER


SAVED = {
    "BOM and CRLF": lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode(),
    "UTF-16": lambda text: text.encode("utf-16"),
    "two documents": lambda text: f"---\n{text}---\ncurrent-context: other\n".encode(),
    "a date for a name": lambda text: text.replace(": dev\n", ": 2026-01-02\n").encode(),
    "unknown fields": lambda text: f"{text}colour: red\t\npreferences: {{}}\n".encode(),
    "JSON with tabs": lambda text: json.dumps(yaml.safe_load(text), indent="\t").encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_files_as_users_save_them(plane, tmp_path, monkeypatch, agreed_user, form):
    (tmp_path / "ca").write_bytes(
        "# Autorité\n".encode() + plane.authority.certificate.read_bytes()
    )
    trust = {"certificate-authority": "", "certificate-authority-data": data(tmp_path / "ca")}
    user = {"client-certificate-data": data(plane.admin[0]), "client-key": plane.admin[1]}
    path = kubeconfig(tmp_path / ".kube" / "config", dev=(cluster(plane) | trust, user))
    path.write_bytes(SAVED[form](path.read_text()))
    monkeypatch.setenv("KUBECONFIG", "")
    assert agreed_user()["username"] == "admin"


def test_impersonation(plane, config, agreed_user):
    extra = {"example.com/team 100%": ["a", "b"], "scopes": ["view"]}
    user = {"as": "zoë", "as-uid": "7", "as-groups": ["dev", "ops"], "as-user-extra": extra}
    kubeconfig(config, c=(cluster(plane), certified(plane.admin) | user))
    groups = ["dev", "ops", "system:authenticated"]
    assert agreed_user() == {"username": "zoë", "uid": "7", "groups": groups, "extra": extra}


def test_which_credential_wins(plane, api, config, tmp_path, agreed_user):
    good, admin = token(api), certified(plane.admin)
    (tmp_path / "token").write_text(good)
    pem = {
        "clientCertificateData": plane.admin[0].read_text(),
        "clientKeyData": plane.admin[1].read_text(),
    }
    for user, name in [
        ({"token": "stale", "tokenFile": "token"}, USER),
        ({"token": good, "tokenFile": "absent"}, USER),
        ({"token": good} | plugin("exit 1"), USER),
        ({"token": good} | admin, "admin"),
        (admin | giving(token=good), "admin"),
        (giving(**pem), "admin"),
        (giving(token=good, **pem), "admin"),
    ]:
        kubeconfig(config, c=(cluster(plane), user))
        assert agreed_user()["username"] == name


def test_a_path_prefix_and_a_password(plane, api, proxy, config, agreed_user):
    seen, bearer = [], f"Bearer {token(api)}"

    def gateway(request):
        seen.append((request.path, request.headers["Authorization"]))
        request.url, request.headers["Authorization"] = request.url.with_path(REVIEWS), bearer

    proxy.intercept("POST", "/", gateway, times=2)
    server = {"server": f"https://127.0.0.1:{proxy.port}/k8s/c-1/?x=y"}
    kubeconfig(config, c=(cluster(plane) | server, {"username": "me", "password": "pä:ss"}))
    assert agreed_user()["username"] == USER
    assert seen == 2 * [(f"/k8s/c-1{REVIEWS}", "Basic bWU6cMOkOnNz")]


@pytest.mark.parametrize("scheme", ["", "http://"])
def test_plain_http_gets_no_credentials(plane, config, both_refuse, scheme):
    class Recorder(Issuer):
        def do_POST(self):
            self.server.requests.append(
                (self.headers["Authorization"], self.headers["Impersonate-User"])
            )
            self.rfile.read(int(self.headers["Content-Length"] or 0))
            self._reply(400, message="plain")

    with serving(Recorder) as plain:
        server = {"server": f"{scheme}127.0.0.1:{plain.port}"}
        kubeconfig(config, c=(cluster(plane) | server, {"token": "hunter2", "as": "bob"}))
        both_refuse("plain")
    assert plain.requests == 2 * [(None, "bob")]


def test_an_intermediate_authority_is_enough(plane, api, config, tmp_path, agreed_user):
    authority = Authority(tmp_path)
    own = x509.load_pem_x509_certificate(authority.certificate.read_bytes())
    root_key = ec.generate_private_key(ec.SECP256R1())
    now, day = datetime.now(UTC), timedelta(days=1)
    root = x509.Name.from_rfc4514_string("CN=root")
    signed = (
        x509.CertificateBuilder(root, own.subject, own.public_key(), 1, now - day, now + day)
        .add_extension(x509.BasicConstraints(True, None), critical=True)
        .sign(root_key, hashes.SHA256())
    )
    (tmp_path / "intermediate").write_bytes(signed.public_bytes(serialization.Encoding.PEM))
    with Proxy(plane, authority.issue("server", "server")) as proxy:
        trust = {"certificate-authority": "intermediate"}
        kubeconfig(config, c=(cluster(plane, proxy.port) | trust, {"token": token(api)}))
        assert agreed_user()["username"] == USER


def test_insecure_skips_verification(plane, config, agreed_user):
    insecure = {"certificate-authority": None, "insecure-skip-tls-verify": True}
    kubeconfig(config, c=(cluster(plane) | insecure, certified(plane.admin)))
    assert agreed_user()["username"] == "admin"


@pytest.mark.parametrize(
    ("setting", "scheme"),
    [
        ("proxy-url", "http://"),
        ("proxy-url", "https://"),
        ("proxy-url", "socks5://"),
        ("HTTPS_PROXY", ""),
        ("https_proxy", "socks5://"),
    ],
)
def test_proxies(plane, config, monkeypatch, agreed_user, both_refuse, setting, scheme):
    def use(login):
        url = f"{scheme}{login}@127.0.0.1:{tunnel.port}"
        far = {"server": "https://cluster.test", "tls-server-name": "localhost"}
        if setting == "proxy-url":
            far[setting] = url
        else:
            monkeypatch.setenv(setting, url)
        kubeconfig(config, c=(cluster(plane) | far, certified(plane.admin)))

    key_pair = plane.serving if scheme == "https://" else None
    with serving(Tunnel, key_pair, upstream=plane.port) as tunnel:
        use("me:hunter%32")
        assert agreed_user()["username"] == "admin"
        use("me:hunter3")
        both_refuse("cannot reach https://cluster.test: the proxy: ")
    assert tunnel.requests == 2 * ["cluster.test"]


def test_what_an_exec_plugin_is_told(plane, api, config, tmp_path, agreed_user):
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": [1, "a"]}}
    settings = {
        "tls-server-name": "localhost",
        "disable-compression": True,
        "extensions": [extension],
    }
    script = """printf '%s\\n' "$KUBERNETES_EXEC_INFO" | grep . >> told; printf %s "$REPLY" """
    reply = [{"name": "REPLY", "value": printing(token=token(api))}]
    for provide in (False, True):
        user = plugin(script, env=reply, provideClusterInfo=provide)
        kubeconfig(config, c=(cluster(plane) | settings, user))
        agreed_user()
        ours, theirs = map(json.loads, (tmp_path / "told").read_text().splitlines())
        assert ours == theirs
        (tmp_path / "told").unlink()


REFUSED = {
    "certificate verify failed": ({"certificate-authority": None}, {}),
    "not valid for 'other.test'": ({"tls-server-name": "other.test"}, {}),
    "and insecure-skip-tls-verify are both set": ({"insecure-skip-tls-verify": True}, {}),
    "and certificate-authority-data are both set": ({"certificate-authority-data": "eA=="}, {}),
    'cluster "c": certificate-authority: .*absent: No such': (
        {"certificate-authority": "absent"},
        {},
    ),
    "is not a PEM certificate": ({"certificate-authority": "config"}, {}),
    "proxy-url must be": ({"proxy-url": "ftp://me:hunter2@127.0.0.1"}, {}),
    "insecure-skip-tls-verify: Expected `bool`": ({"insecure-skip-tls-verify": "false"}, {}),
    'user "c": as-uid, as-groups and as-user-extra need as': ({}, {"as-groups": ["g"]}),
    "a token and a username": ({}, {"token": "hunter2", "username": "me"}),
    "the token has a line break": ({}, {"token": "hunter2\nhunter2"}),
    "tokenFile: .*absent: No such": ({}, {"tokenFile": "absent"}),
    "needs client-key": ({}, {"client-certificate": "config"}),
    "not an unencrypted PEM pair": ({}, certified(("config", "config"))),
    'auth-provider "gcp" is not supported': ({}, {"auth-provider": {"name": "gcp"}}),
    "failed with exit code 3": ({}, plugin("echo hunter2; exit 3")),
    "printed no ExecCredential": ({}, plugin("echo hunter2")),
    "cannot be run: .*Install it": ({}, plugin("", command="./absent", installHint="Install it")),
    "neither a token nor a certificate": ({}, giving()),
    "only one of a certificate and its key": ({}, giving(clientKeyData="hunter2")),
    "exec.apiVersion must be": ({}, plugin("", apiVersion="client.authentication.k8s.io/v1alpha1")),
    "exec.env has a name that is empty": ({}, plugin("", env=[{"name": ""}])),
    "stdin is not a terminal": ({}, plugin("", interactiveMode="Always")),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_kubectl_refuses_is_refused_by_name(plane, config, both_refuse, message):
    settings, user = REFUSED[message]
    kubeconfig(config, c=(cluster(plane) | settings, user or certified(plane.admin)))
    both_refuse(message)


@pytest.mark.parametrize(("repointed", "outcome"), [(False, USER), (True, "Unauthorized")])
def test_a_replaced_token_is_taken_up_unless_it_is_for_another_cluster(
    plane, api, proxy, config, repointed, outcome
):
    async def ask():
        kubeconfig(config, c=(cluster(plane), {"token": "revoked"}))
        async with Client(Login(CredentialSource())) as client:
            with pytest.raises(TesseraError, match="Unauthorized"):
                await review(client)
            kubeconfig(config, c=(cluster(plane, repointed and proxy.port), {"token": token(api)}))
            await asyncio.sleep(1.1)  # the pause between renewals
            try:
                return (await review(client))["username"]
            except TesseraError as error:
                return str(error)

    assert (asyncio.run(ask()), proxy.requests) == (outcome, [])


def test_a_child_process_inherits_the_choice(plane, api, proxy, config, tmp_path, monkeypatch):
    (tmp_path / "credential").write_text(printing(token=token(api)))
    kubeconfig(config, dev=(cluster(plane), plugin("cat credential")))
    source = CredentialSource()
    source.load()
    kubeconfig(config, dev=(cluster(plane, proxy.port), certified(plane.admin)))
    with closing(Processes()) as processes:
        stage = ExistingStage(PRESETS["small"], source, processes)
        with stage.started("tessera"):
            log = processes.log("tessera").read_text
            eventually(lambda: "ready:" in log(), what=log)
            assert f"https://127.0.0.1:{plane.port} (context dev, user dev)" in log()
    assert proxy.requests == []


@pytest.fixture
def issuer(plane, api, config):
    """Its ID token is a ServiceAccount's, which the API server accepts."""
    with serving(Issuer, plane.serving, id_token=token(api)) as server:
        settings = {
            "idp-issuer-url": f"https://127.0.0.1:{server.port}",
            "idp-certificate-authority": plane.authority.certificate,
            "client-id": "kubectl",
            "client-secret": "hunter2",
            "id-token": EXPIRED,
            "refresh-token": "refresh-0",
        }
        user = {"auth-provider": {"name": "oidc", "config": settings}}
        kubeconfig(config, c=(cluster(plane), user), other=(cluster(plane), {"token": "TOKEN"}))
        config.write_text(config.read_text().replace("TOKEN", "'1e3'"))
        yield server


@pytest.mark.parametrize("asker", ["the command", "its child"])
def test_an_oidc_refresh_leaves_kubectl_logged_in(issuer, config, tmp_path, kubectl, asker):
    source = CredentialSource()
    if asker == "its child":
        source = CredentialSource(source.load().write_kubeconfig(tmp_path / "child"))
    before = kubectl("config", "view", "--raw").stdout
    assert whoami(source)["username"] == USER
    after = before.replace(EXPIRED, issuer.id_token).replace("refresh-0", "refresh-1")
    assert kubectl("config", "view", "--raw").stdout == after

    config.write_text(config.read_text().replace(issuer.id_token, EXPIRED))
    assert USER in kubectl("auth", "whoami").stdout
    assert issuer.requests == ["refresh-0", "refresh-1"]


def test_kubectls_oidc_refresh_is_taken_up(issuer, kubectl):
    source = CredentialSource()
    source.load()
    assert USER in kubectl("auth", "whoami").stdout
    assert whoami(source)["username"] == USER
    assert issuer.requests == ["refresh-0"]


def test_a_refresh_token_is_not_spent_unless_the_next_can_be_saved(issuer, tmp_path, monkeypatch):
    monkeypatch.setattr("scheduler.kube.kubeconfig_file._LOCK_SECONDS", 0)
    (tmp_path / "config.lock").touch()
    with pytest.raises(TesseraError, match=r"cannot refresh the id-token: .*config\.lock"):
        whoami(CredentialSource())
    assert issuer.requests == []


def test_a_refused_oidc_refresh(issuer, both_refuse):
    issuer.requests.append("refresh-0")
    both_refuse("cannot refresh the id-token at https://127.0.0.1:.*HTTP 400")
