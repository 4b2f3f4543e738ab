"""The manifests on a real API server: admission, the role, and the containers' command lines."""

import re
import shutil
from copy import deepcopy

import pytest

from e2e.support.account import token
from e2e.support.api import Api, eventually
from e2e.support.kubectl import Kubectl
from e2e.support.manifests import MANIFESTS, Container, install_operator_crds, only, render
from scheduler import __version__
from scheduler.sandbox.control_plane import ControlPlane
from tests.support.generate import make
from tests.support.objects import node, pod

ROOT = MANIFESTS.parent
FOLDERS = [".", *sorted(f"overlays/{each.name}" for each in (MANIFESTS / "overlays").iterdir())]


@pytest.fixture(scope="module")
def strict_plane(binaries):
    """Its kube-system admits only pods of the restricted profile, and warns about templates."""
    with ControlPlane(binaries) as plane:
        api = Api(plane)
        labels = {
            f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")
        }
        api.patch(make("v1", "Namespace", "kube-system"), {"metadata": {"labels": labels}})
        install_operator_crds(api)
        yield plane


@pytest.fixture
def kubectl(strict_plane):
    plane = strict_plane
    return Kubectl(plane.binaries / "kubectl", plane.kubeconfig, plane.folder / "cache")


def dry_run(kubectl, *source, stdin=None):
    flags = "--dry-run=server", "--validate=strict", "--warnings-as-errors"
    result = kubectl.attempt("apply", *source, *flags, stdin=stdin)
    return result.returncode, result.stderr


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_strict_dry_run_gives_no_warning(binaries, kubectl, folder):
    assert dry_run(kubectl, "-k", MANIFESTS / folder) == (0, "")
    # Some checks apply only to a pod, such as that its PriorityClass exists.
    template = only(render(binaries, folder), "Deployment")["spec"]["template"]
    made = make("v1", "Pod", "p", "kube-system", spec=template["spec"])
    assert dry_run(kubectl, "-f", "-", stdin=made) == (0, "")


def test_the_dry_run_would_notice_a_lax_pod(binaries, kubectl):
    lax = deepcopy(only(render(binaries, "."), "Deployment"))
    del lax["spec"]["template"]["spec"]["securityContext"]
    status, message = dry_run(kubectl, "-f", "-", stdin=lax)
    assert status != 0 and 'would violate PodSecurity "restricted' in message


def test_the_manuals_own_overlay_combines_the_components(kubectl, tmp_path):
    [text] = re.findall(
        "```yaml\n(apiVersion.*?)```", (ROOT / "docs/deployment.md").read_text(), re.S
    )
    shutil.copytree(MANIFESTS, tmp_path / "manifests")
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/kustomization.yaml").write_text(text)
    assert dry_run(kubectl, "-k", tmp_path / "mine") == (0, "")
    rendered = kubectl("kustomize", tmp_path / "mine")
    for part in ("addedAffinity", "--plugin=", "ServiceMonitor", "example.com/tessera:"):
        assert part in rendered


@pytest.mark.parametrize("file", ["rbac.yaml", "crd.yaml"])
def test_the_role_and_the_crd_apply_alone(kubectl, file):
    assert dry_run(kubectl, "-f", MANIFESTS / file) == (0, "")


def test_names_and_ports_agree(binaries, tmp_path):
    objects = render(binaries, "overlays/monitoring")
    container, service = Container(objects, tmp_path).spec, only(objects, "Service")
    assert container["image"] == f"tessera:{__version__}"

    [port], [served] = container["ports"], service["spec"]["ports"]
    assert f"--listen=0.0.0.0:{port['containerPort']}" in container["args"]
    probes = [container[f"{kind}Probe"] for kind in ("startup", "liveness", "readiness")]
    assert {served["targetPort"], *(each["httpGet"]["port"] for each in probes)} == {port["name"]}

    labels = only(objects, "Deployment")["spec"]["template"]["metadata"]["labels"]
    budget = only(objects, "PodDisruptionBudget")["spec"]
    assert service["spec"]["selector"] == budget["selector"]["matchLabels"] == labels

    monitor = only(objects, "ServiceMonitor")["spec"]
    assert monitor["selector"]["matchLabels"] == service["metadata"]["labels"]
    assert monitor["endpoints"][0]["port"] == served["name"]
    assert service["metadata"]["labels"][monitor["jobLabel"]] == "tessera"


def test_the_plugin_is_the_example_file():
    shipped = MANIFESTS / "components" / "plugins" / "tight_pack.py"
    assert shipped.read_text() == (ROOT / "examples" / "tight_pack.py").read_text()


@pytest.mark.parametrize(
    ("folder", "chosen"), [(".", "idle"), ("overlays/pool", "pool"), ("overlays/plugins", "busy")]
)
def test_the_command_line_starts_and_has_its_effect(binaries, api, start, tmp_path, folder, chosen):
    api.create(
        node("idle"),
        node("pool", {"scheduler": "tessera"}),
        node("busy"),
        pod("small", cpu="1", memory="2Gi", nodeName="pool"),
        pod("large", cpu="2", memory="4Gi", nodeName="busy"),
    )
    container = Container(render(binaries, folder), tmp_path)
    command, *flags = container.local_args
    tessera = start(*flags)
    assert command == "run" and api.wait_bound(api.create(pod("p"))) == chosen
    assert api.get("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/tessera")
    for kind in ("startup", "liveness", "readiness"):
        assert tessera.get(container.spec[f"{kind}Probe"]["httpGet"]["path"])[0] == 200
    assert '"level": "warning"' not in tessera.log


@pytest.mark.parametrize("account", ["tessera", "tessera-extender"])
def test_the_role_allows_no_more_than_scheduling(binaries, strict_plane, kubectl, account):
    api = Api(strict_plane)
    objects = render(binaries, "." if account == "tessera" else "overlays/extender")
    leases = [
        make("coordination.k8s.io/v1", "Lease", name, "kube-system", spec={})
        for name in (account, "kube-scheduler")
    ]
    secret = make("v1", "Secret", "s", "kube-system")
    kubectl.apply(*(o for o in objects if o["kind"] != "CustomResourceDefinition"), secret, *leases)
    ours = Api(strict_plane, token(api, account=account))

    def status(method, path, body=None):
        return ours.request(method, path, body).status_code

    own, theirs = (
        f"/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/{each['metadata']['name']}"
        for each in leases
    )
    eventually(lambda: status("PUT", own, api.get(own)) == 200)
    for request in (
        ("PUT", theirs, api.get(theirs)),
        ("PATCH", theirs, {"spec": {"holderIdentity": "tessera"}}),
        ("DELETE", theirs),
        ("GET", "/api/v1/namespaces/kube-system/secrets/s"),
        ("GET", "/api/v1/namespaces/kube-system/secrets"),
        ("GET", "/api/v1/secrets?watch=true"),
        ("GET", "/api/v1/configmaps"),
        ("POST", "/api/v1/namespaces/default/pods", pod("p")),
        ("PATCH", "/api/v1/namespaces/default/pods/p", {}),
        ("PATCH", "/api/v1/nodes/n", {}),
        ("PATCH", "/apis/tessera.dev/v1alpha1/schedulingpolicies/p", {}),
    ):
        assert status(*request) == 403, request[:2]
