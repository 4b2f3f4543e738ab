"""Each way to log in, and what happens when it is not enough."""

import json
import signal
import time
from copy import deepcopy
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

import pytest
import yaml

from e2e.support.account import RBAC, USER, token
from e2e.support.api import eventually, path_of
from e2e.support.proxy import Proxy, reply
from e2e.support.tessera import ELECTED, Tessera, assert_sound
from scheduler.kube.bulk import collection_of
from tests.support.generate import make
from tests.support.kubeconfigs import is_running, kubeconfig, plugin, printing
from tests.support.objects import node, pod


@pytest.mark.parametrize("source", ["file", "exec"])
def test_a_token_that_stops_working_is_read_again(api, start, proxy, tmp_path, source):
    path = tmp_path / "token"

    def write(text):
        credential = {
            "apiVersion": "client.authentication.k8s.io/v1",
            "kind": "ExecCredential",
            "status": {"token": text, "expirationTimestamp": "2020-01-01T00:00:00Z"},
        }
        path.write_text(f"{text}\n" if source == "file" else json.dumps(credential))

    secret = api.create(node("n"), make("v1", "Secret", f"old-{source}", "kube-system"))
    write(old := token(api, bound_to=f"old-{source}"))
    cat = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": "cat",
        "args": [str(path)],
    }
    tessera = start(
        through=proxy, user={"tokenFile": str(path)} if source == "file" else {"exec": cat}
    )
    assert api.wait_bound(api.create(pod("before")))

    path.unlink()
    api.delete(secret)
    # The API server would go on accepting the revoked token from its cache for ten seconds.
    for method in ("GET", "POST"):
        proxy.intercept(
            method,
            "/",
            lambda r: reply(401)(r) if old in r.headers["Authorization"] else None,
            10**6,
        )
    after = api.create(pod("after"))
    eventually(lambda: "cannot renew the credentials" in tessera.log)
    write(token(api))
    assert api.wait_bound(after)
    assert_sound(api, tessera)


def refuse(proxy, secret):
    for method in ("GET", "POST", "PUT"):
        proxy.intercept(
            method,
            "/",
            lambda r: reply(401)(r) if secret in r.headers["Authorization"] else None,
            10**6,
        )


@pytest.mark.parametrize("change", ["use-context", "set-cluster"])
def test_a_running_scheduler_stays_on_its_cluster(plane, api, proxy, tmp_path, change):
    def write(**servers):
        trust = {"certificate-authority": str(plane.authority.certificate)}
        entries = {
            name: ({"server": f"https://127.0.0.1:{port}", **trust}, {"tokenFile": "token"})
            for name, port in servers.items()
        }
        return kubeconfig(tmp_path / "config", **entries)

    (tmp_path / "token").write_text(old := token(api))
    with Proxy(plane) as prod:
        tessera = Tessera(plane, write(dev=proxy.port, prod=prod.port))
        try:
            tessera.wait_ready()
            if change == "use-context":
                write(prod=prod.port, dev=proxy.port)
            else:
                write(dev=prod.port)
            (tmp_path / "token").write_text(token(api))
            refuse(proxy, old)
            assert api.wait_bound(api.create(node("n"), pod("p")))
        finally:
            tessera.kill()
    assert prod.requests == []
    assert f"https://127.0.0.1:{proxy.port} (context dev, user dev)" in tessera.log


def test_every_request_impersonates_even_kopfs(api, start, proxy):
    crd = yaml.safe_load((Path(__file__).parents[1] / "manifests" / "crd.yaml").read_text())
    binding = make(
        "rbac.authorization.k8s.io/v1",
        "ClusterRoleBinding",
        "root",
        roleRef={"kind": "ClusterRole", "name": "cluster-admin"},
        subjects=[{"kind": "ServiceAccount", "namespace": "kube-system", "name": "root"}],
    )
    account = make("v1", "ServiceAccount", "root", "kube-system")
    api.call("POST", collection_of(crd), crd, allow=[409])
    api.create(account, binding, node("n"))
    seen = []
    for method in ("GET", "POST", "PUT", "PATCH"):
        proxy.intercept(
            method, "/", lambda r: seen.append(r.headers.get("Impersonate-User")), 10**6
        )
    try:
        user = {"token": token(api, account="root"), "as": USER}
        tessera = start("--leader-elect", through=proxy, user=user)
        assert api.wait_bound(api.create(pod("p")))
        eventually(lambda: proxy.count("GET", "schedulingpolicies?watch"))
    finally:
        for item in (crd, binding, account):
            api.delete(item)
    assert set(seen) == {USER}
    assert f"(context sandbox, user sandbox, impersonating {USER})" in tessera.log


def test_an_exec_credential_is_replaced_before_it_is_refused(api, start, proxy, tmp_path):
    expiry = datetime.now(UTC) + timedelta(seconds=3)
    path = tmp_path / "credential"
    path.write_text(printing(token=token(api), expirationTimestamp=expiry.isoformat()))
    start(through=proxy, user=plugin(f"cat {path}"))
    path.write_text(printing(token=(new := token(api))))
    seen, numbers = [], count()
    proxy.intercept("POST", "/binding", lambda r: seen.append(r.headers["Authorization"]), 10**6)
    api.create(node("n"))

    def binds_with_the_new_token():
        api.wait_bound(api.create(pod(f"p{next(numbers)}", cpu="0", memory="0")))
        time.sleep(0.5)
        return seen[-1] == f"Bearer {new}"

    eventually(binds_with_the_new_token)


@pytest.mark.parametrize("when", ["at the start", "at a renewal"])
def test_a_hung_exec_plugin_is_ended_at_exit(api, start, proxy, tmp_path, when):
    credential, child = tmp_path / "credential", tmp_path / "child"
    user = plugin(f"cat {credential} || {{ sleep 100 & echo $! > {child}; wait; }}")
    if when == "at the start":
        tessera = start(user=user, wait=False)
    else:
        credential.write_text(printing(token=(old := token(api))))
        tessera = start(through=proxy, user=user, config=ELECTED)
        credential.unlink()
        refuse(proxy, old)
        api.create(node("n"), pod("p"))
    eventually(lambda: child.exists() and child.read_text())
    tessera.process.send_signal(signal.SIGTERM)
    assert tessera.process.wait(60) == 0
    assert "gave no answer" not in tessera.log
    eventually(lambda: not is_running(int(child.read_text())))


def test_client_certificates(plane, api, start):
    certificate, key = plane.authority.issue("tessera", USER)
    api.create(node("n"), pod("p"))
    assert_sound(api, start(user={"client-certificate": str(certificate), "client-key": str(key)}))


def test_unknown_credentials_get_one_line(start):
    tessera = start(user={"token": "nonsense"}, wait=False)
    assert tessera.process.wait(60) == 3
    assert (
        tessera.log.splitlines()[-1] == "error: the cluster refuses these credentials: Unauthorized"
    )


@pytest.mark.parametrize(
    ("verb", "resource"), [("list", "nodes"), ("watch", "nodes"), ("create", "pods/binding")]
)
def test_a_missing_permission_is_named_and_fails_readiness(api, start, verb, resource):
    role = next(each for each in RBAC if each["kind"] == "ClusterRole")
    reduced = deepcopy(role)
    for rule in reduced["rules"]:
        if resource in rule["resources"]:
            rule["verbs"] = [each for each in rule["verbs"] if each != verb] or ["get"]
    api.create(node("n"), pod("p"))
    api.call("PUT", path_of(role), reduced)
    try:
        tessera = start(wait=False)
        eventually(lambda: f"missing permission: {verb} {resource}" in tessera.get("/readyz")[1])
        assert tessera.get("/readyz")[0] == 503
        assert f"missing permission: {verb} {resource}" in tessera.log
    finally:
        api.call("PUT", path_of(role), role)
    assert_sound(api, tessera.wait_ready())


def test_a_wedged_loop_fails_liveness(api, start, tmp_path):
    (tmp_path / "stuck.py").write_text(
        "import time\nfrom scheduler import node_filter\n"
        "@node_filter\ndef stuck(pod, nodes): time.sleep(120)\n"
    )
    tessera = start("--plugin", tmp_path / "stuck.py")
    assert tessera.get("/healthz")[0] == 200
    api.create(node("n"), pod("p"))
    eventually(lambda: tessera.get("/healthz")[0] == 503, 60)
