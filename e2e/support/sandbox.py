"""`tessera sandbox` with kube-scheduler, used through kubectl."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager

from e2e.support.api import eventually
from tests.support.asking import run
from tests.support.files import invoke

NODES = ["node-1", "node-2", "node-3"]


class Sandbox:
    def __init__(self, binaries, kubeconfig):
        self.kubeconfig = kubeconfig
        # What pip makes of the entry point. test_install.py runs the real one.
        plugin = kubeconfig.parent / "kubectl-tessera"
        plugin.write_text(f"#!{sys.executable}\nfrom scheduler.__main__ import main\nmain()\n")
        plugin.chmod(0o700)
        self._environment = os.environ | {
            "KUBECONFIG": str(kubeconfig),
            "KUBECACHEDIR": str(kubeconfig.parent / "cache"),
            "PATH": os.pathsep.join([str(binaries), str(plugin.parent)]),
        }

    def kubectl(self, *arguments, stdin=None, check=True):
        result = subprocess.run(
            ["kubectl", *arguments],
            input=json.dumps(stdin),
            env=self._environment,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert not (check and result.returncode), result.stderr
        return result

    def items(self, resource, *flags):
        return json.loads(self.kubectl("get", resource, *flags, "-o", "json").stdout)["items"]

    def apply(self, *objects):
        self.kubectl(
            "apply", "-f", "-", stdin={"apiVersion": "v1", "kind": "List", "items": objects}
        )

    def ask(self, objects, *arguments):
        """A question's JSON answer for the cluster with these objects on top."""
        flags = "--live", "--kubeconfig", self.kubeconfig, "-o", "json"
        return json.loads(run(objects, *arguments, *flags).stdout)

    def start(self, pods, *objects):
        self.apply(*objects)
        assert self.settled(pods, pending=0)

    def settled(self, count, pending):
        """By name, each pod's node or why it has none, once all are Running or have been tried."""

        def outcome():
            found = {each["metadata"]["name"]: where(each) for each in self.items("pods")}
            waiting = sum(each not in NODES for each in found.values())
            return all(found.values()) and (len(found), waiting) == (count, pending) and found

        return eventually(outcome, what=lambda: self.kubectl("get", "pods", "-o", "wide").stdout)

    def verdict(self, node):
        result = invoke("drain-check", node, "--kubeconfig", self.kubeconfig, "-o", "json")
        verdict = json.loads(result.stdout)["nodes"][node]
        assert result.exit_code == (not verdict["drainable"])
        snapshot = invoke("snapshot", "--kubeconfig", self.kubeconfig).stdout
        assert (
            invoke("drain-check", node, "-f", "-", "-o", "json", stdin=snapshot).stdout
            == result.stdout
        )
        return verdict

    @contextmanager
    def draining(self, node):
        """`kubectl drain`, which goes on trying for as long as a budget refuses."""
        command, quiet = ["kubectl", "drain", node, "--ignore-daemonsets"], subprocess.DEVNULL
        with subprocess.Popen(
            command, env=self._environment, stdout=quiet, stderr=quiet
        ) as process:
            try:
                yield
            finally:
                process.kill()

    def drain(self, node, seconds=60):
        flags = "--ignore-daemonsets", f"--timeout={seconds}s"
        return self.kubectl("drain", node, *flags, check=False)


def where(item):
    if item["status"]["phase"] == "Running" and "deletionTimestamp" not in item["metadata"]:
        return item["spec"]["nodeName"]
    return next((c.get("message") for c in item["status"].get("conditions", ())), None)
