"""Reading a kubeconfig. Nothing here connects."""

import json

import pytest

from scheduler.kube.credentials import CredentialSource

AMBIENT, OWN = "http://127.0.0.1:1", "http://127.0.0.1:2"


@pytest.mark.parametrize(
    ("cluster", "proxy"),
    [
        ({"server": "https://far.example"}, AMBIENT),
        ({"server": "https://near.example"}, None),
        ({"server": "https://192.0.2.7:6443"}, None),
        ({"server": "https://127.0.0.1:6443"}, None),
        ({"server": "https://127.0.0.1:6443", "proxy-url": OWN}, OWN),
    ],
)
def test_proxies_are_chosen_as_kubectl_does(tmp_path, monkeypatch, cluster, proxy):
    monkeypatch.setenv("https_proxy", AMBIENT)
    monkeypatch.setenv("no_proxy", "near.example,192.0.2.0/24")
    config = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        "clusters": [{"name": "c", "cluster": cluster}],
    }
    (tmp_path / "config").write_text(json.dumps(config))
    assert CredentialSource(tmp_path / "config").load().proxy == proxy
