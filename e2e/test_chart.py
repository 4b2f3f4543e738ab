"""The Helm chart: equal to the Kustomize manifests, and installed on a real API server."""

import json
import re
import subprocess

import pytest
import yaml

from e2e.support.account import token
from e2e.support.api import Api
from e2e.support.manifests import MANIFESTS, Container, install_operator_crds, only, render
from e2e.support.shell import ROOT, Shell, block
from e2e.support.tessera import Tessera
from e2e.support.tools import run, tool
from scheduler import __version__
from scheduler.sandbox.control_plane import ControlPlane
from tests.support.objects import node, pod

CHART = MANIFESTS / "chart"
VALUES = {
    ".": [],
    "overlays/pool": ["--set=pool.enabled=true"],
    "overlays/plugins": [f"--set-file=plugins.tight_pack={ROOT}/examples/tight_pack.py"],
    "overlays/monitoring": ["--set=monitoring.enabled=true"],
    "overlays/kind": [
        "--set=image.repository=localhost/tessera,image.tag=kind,image.pullPolicy=Never"
    ],
}


@pytest.fixture(params=[3, 4], ids="helm{}".format)
def helm(request):
    return tool("helm", request.param)


def template(helm, *flags):
    command = helm, "template", "tessera", CHART, "-n", "kube-system", "--include-crds", *flags
    return list(yaml.safe_load_all(run(*command)))


def comparable(objects):
    """Kustomize rolls the pods by a ConfigMap's name, and the chart by an annotation."""
    objects = json.loads(re.sub(r"(tessera-(config|plugins))-\w{10}", r"\1", json.dumps(objects)))
    only(objects, "Deployment")["spec"]["template"]["metadata"].pop("annotations", None)
    for data in (each.get("data", {}) for each in objects):
        if "config.yaml" in data:
            data["config.yaml"] = yaml.safe_load(data["config.yaml"])
    return {(each["kind"], each["metadata"]["name"]): each for each in objects}


@pytest.mark.parametrize("folder", VALUES)
def test_it_equals_the_kustomize_manifests(binaries, helm, folder):
    run(helm, "lint", "--strict", CHART, *VALUES[folder])
    assert comparable(template(helm, *VALUES[folder])) == comparable(render(binaries, folder))


def test_its_versions_are_the_products():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == __version__


def test_a_tag_of_digits_stays_as_it_is(helm, tmp_path):
    (tmp_path / "values.yaml").write_text("image: {tag: 20261230}")
    for flag in ("--set=image.tag=20261230", f"--values={tmp_path}/values.yaml"):
        assert "'tessera:20261230'" in str(template(helm, flag))


def test_a_change_of_configuration_or_plugin_rolls_the_pods(helm):
    plugin = f"--set-file=plugins.p={ROOT}/examples"
    changes = ["--set=replicas=2", *VALUES["overlays/pool"]]
    changes += f"{plugin}/tight_pack.py", f"{plugin}/fair_share.py"
    pods = {str(only(template(helm, each), "Deployment")["spec"]["template"]) for each in changes}
    assert len(pods) == len(changes)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ("pool.enable=true", "enable"),
        ("pool=null", "schema"),
        ("plugins.mine=mine.py", "--set-file"),
        ("config.leaderElection.resourceName=kube-scheduler", "resourceName: must be tessera"),
        ("config.leaderElection.leaderElect=false", "leaderElect: must be true"),
        ("pool.enabled=true,config.profiles[0].pluginConfig[0].name=NodeAffinity", "addedAffinity"),
    ],
)
def test_values_that_would_have_no_effect_are_refused(helm, values, cause):
    command = helm, "template", CHART, "--set", values
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode != 0 and cause in result.stderr


def test_the_manuals_release_installs_binds_and_uninstalls(binaries, tmp_path):
    with ControlPlane(binaries) as plane:
        api, shell = Api(plane), Shell(plane, tmp_path)
        install_operator_crds(api)
        (tmp_path / "values.yaml").write_text(block("deployment.md", "pool:", "yaml"))
        # The Lease and its role must follow the release to another namespace.
        shell(block("deployment.md", "helm install").replace("kube-system", "a --create-namespace"))
        objects = list(yaml.safe_load_all(shell("helm get manifest tessera -n a")))
        pool = {"scheduler": "tessera"}
        api.create(
            node("outside"),
            node("idle", pool),
            node("busy", pool),
            pod("small", cpu="1", memory="2Gi", nodeName="busy"),
            pod("large", cpu="2", memory="4Gi", nodeName="outside"),
        )
        account = plane.write_kubeconfig("account", {"token": token(api, namespace="a")})
        _, *flags = Container([each for each in objects if each], tmp_path).local_args
        tessera = Tessera(plane, account, *flags).wait_ready()
        assert api.wait_bound(api.create(pod("p"))) == "busy"
        assert api.get("/apis/coordination.k8s.io/v1/namespaces/a/leases/tessera")
        assert '"level": "warning"' not in tessera.log

        shell("kubectl apply -f examples/policies/pack.yaml; helm uninstall tessera -n a")
        assert "pack" in shell("kubectl get schedulingpolicies")
        assert "tessera" not in shell("kubectl get deployments,clusterroles -A")
