"""Each way to log in, and what happens when it is not enough."""

import json
from copy import deepcopy

import pytest

from e2e.support.account import RBAC, USER, token
from e2e.support.api import eventually, path_of
from e2e.support.proxy import reply
from e2e.support.tessera import assert_sound
from tests.support.generate import make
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
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": "cat",
        "args": [str(path)],
    }
    tessera = start(
        through=proxy, user={"tokenFile": str(path)} if source == "file" else {"exec": plugin}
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
