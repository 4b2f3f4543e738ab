"""The shipped ServiceAccount and role."""

from pathlib import Path

import yaml

RBAC = list(yaml.safe_load_all((Path(__file__).parents[2] / "manifests" / "rbac.yaml").read_text()))
USER = "system:serviceaccount:kube-system:tessera"


def token(api, bound_to=None, account="tessera", namespace="kube-system"):
    """A token that is bound to a Secret stops working when the Secret is deleted."""
    spec = {"boundObjectRef": {"kind": "Secret", "name": bound_to}} if bound_to else {}
    path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
    return api.call("POST", path, {"spec": spec})["status"]["token"]
