"""Runs a kubeconfig's exec plugin, as client.authentication.k8s.io describes."""

import asyncio
import base64
import os
import signal
import subprocess
import sys
from contextlib import suppress
from datetime import datetime
from threading import Thread
from typing import Any

import msgspec

from scheduler.errors import ClusterError, InputError
from scheduler.kube.kubeconfig_schema import Exec, extension_of
from scheduler.kube.target import Target

_API_VERSIONS = ("client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1")
_CLUSTER_EXTENSION = "client.authentication.k8s.io/exec"
_UNATTENDED_SECONDS = 30.0
_ATTENDED_SECONDS = 300.0  # someone may be logging in with a browser
_POLL_SECONDS = 0.02


class Status(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


class _ExecCredential(msgspec.Struct, rename="camel"):
    api_version: str
    status: Status


async def run_plugin(plugin: Exec, target: Target) -> Status:
    with target.in_user():
        if not plugin.command:
            raise InputError("exec.command is missing")
        if plugin.api_version not in _API_VERSIONS:
            raise InputError(f"exec.apiVersion must be {' or '.join(_API_VERSIONS)}")
        if not all(each.name and "=" not in each.name for each in plugin.env):
            raise InputError("exec.env has a name that is empty or holds =")
        interactive = plugin.interactive_mode != "Never" and os.isatty(0)
        if plugin.interactive_mode == "Always" and not interactive:
            raise InputError("exec.interactiveMode is Always, but stdin is not a terminal")
    spec: dict[str, Any] = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(target)
    request = {"kind": "ExecCredential", "apiVersion": plugin.api_version, "spec": spec}
    environment = {
        **os.environ,
        **{each.name: each.value for each in plugin.env},
        "KUBERNETES_EXEC_INFO": msgspec.json.encode(request).decode(),
    }
    output = await _output(plugin, environment, target.origin.working_directory, interactive)
    return _status(plugin, output)


def _cluster_info(target: Target) -> dict[str, Any]:
    cluster = target.cluster
    fields = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": base64.b64encode(
            target.read_certificate_authority()
        ).decode(),
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
    }
    config = extension_of(cluster, _CLUSTER_EXTENSION)
    return {name: value for name, value in fields.items() if value} | {"config": config}


async def _output(plugin: Exec, environment: dict[str, str], cwd: str, interactive: bool) -> bytes:
    """Runs the plugin and returns its stdout. It prompts on our stderr. Cancelling kills it."""
    attended = interactive or os.isatty(2)
    # A session of its own lets us end its children too, but would cut it off from the terminal.
    detached = not attended and sys.platform != "win32"
    try:
        process = subprocess.Popen(
            [plugin.command, *plugin.args],
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            cwd=cwd,
            env=environment,
            start_new_session=detached,
        )
    except OSError as error:
        problem = f"cannot be run: {error.strerror}. {' '.join(plugin.install_hint.split())}"
        raise _failure(plugin, problem.rstrip(". ")) from None
    # Exit would wait for an executor's thread, and so for any child that keeps the pipe open.
    output: list[bytes] = []
    Thread(target=lambda: output.append(process.communicate()[0]), daemon=True).start()
    seconds = _ATTENDED_SECONDS if attended else _UNATTENDED_SECONDS
    try:
        async with asyncio.timeout(seconds):
            while not output:
                await asyncio.sleep(_POLL_SECONDS)
    except TimeoutError:
        raise _failure(plugin, f"gave no answer in {seconds:g} s") from None
    finally:
        if not output:
            _kill(process, detached)
    if process.returncode:
        raise _failure(plugin, f"failed with exit code {process.returncode}")
    return output[0]


def _kill(process: subprocess.Popen[bytes], whole_session: bool) -> None:
    if whole_session:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()


def _status(plugin: Exec, output: bytes) -> Status:
    try:
        credential = msgspec.json.decode(output, type=_ExecCredential)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise _failure(plugin, f"printed no ExecCredential: {error}") from None
    status = credential.status
    if credential.api_version != plugin.api_version:
        raise _failure(plugin, f"answered in {credential.api_version}, not {plugin.api_version}")
    if bool(status.client_certificate_data) != bool(status.client_key_data):
        raise _failure(plugin, "gave only one of a certificate and its key")
    if not status.token and not status.client_certificate_data:
        raise _failure(plugin, "gave neither a token nor a certificate")
    return status


def _failure(plugin: Exec, problem: str) -> ClusterError:
    return ClusterError(f"the exec plugin {plugin.command} {problem}")
