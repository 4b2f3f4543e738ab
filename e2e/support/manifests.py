"""The shipped manifests, and what a kubelet would make of their containers."""

import subprocess
from functools import cache
from pathlib import Path

import yaml

from e2e.support.api import eventually
from tests.support.generate import make

MANIFESTS = Path(__file__).parents[2] / "manifests"


@cache
def render(binaries, folder):
    command = [binaries / "kubectl", "kustomize", MANIFESTS / folder]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (0, "")
    return list(yaml.safe_load_all(result.stdout))


def only(objects, kind):
    [found] = [each for each in objects if each["kind"] == kind]
    return found


def install_operator_crds(api):
    for crd in map(_operator_crd, ("ServiceMonitor", "PrometheusRule")):
        api.create(crd)
        eventually(lambda crd=crd: api.condition(crd, "Established").get("status") == "True")


def _operator_crd(kind):
    """Stands in for one of the Prometheus Operator's. It does not check the fields of `spec`."""
    plural = f"{kind.lower()}s"
    fields = {"spec": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    schema = {"openAPIV3Schema": {"type": "object", "properties": fields}}
    spec = {
        "group": "monitoring.coreos.com",
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    name = f"{plural}.monitoring.coreos.com"
    return make("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, spec=spec)


class Container:
    """A container of the one Deployment among `objects`, with its ConfigMaps below `root`."""

    def __init__(self, objects, root, name="tessera"):
        self.pod = only(objects, "Deployment")["spec"]["template"]["spec"]
        [self.spec] = [each for each in self.pod["containers"] if each["name"] == name]
        data = {o["metadata"]["name"]: o["data"] for o in objects if o["kind"] == "ConfigMap"}
        volumes = {each["name"]: each["configMap"]["name"] for each in self.pod.get("volumes", ())}
        self.mounts = {}
        for mount in self.spec.get("volumeMounts", ()):
            folder = self.mounts[mount["mountPath"]] = root / mount["name"]
            folder.mkdir(parents=True, exist_ok=True)
            for file, text in data[volumes[mount["name"]]].items():
                (folder / file).write_text(text)

    @property
    def local_args(self):
        """For running outside a container. The caller chooses an address on loopback."""
        args = [each for each in self.spec["args"] if "-listen=" not in each]
        for path, folder in self.mounts.items():
            args = [each.replace(f"={path}/", f"={folder}/") for each in args]
        return args
