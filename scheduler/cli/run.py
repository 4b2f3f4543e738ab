import gc
import logging
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from scheduler.cli.options import Debug, Kubeconfig, KubeContext
from scheduler.cli.policy import PolicyOptions
from scheduler.telemetry.logs import configure_logging

if TYPE_CHECKING:
    from scheduler.framework.config import Config
    from scheduler.kube.credentials import CredentialSource

logger = logging.getLogger(__name__)

LogFormat = StrEnum("LogFormat", ["text", "json"])
LogLevel = StrEnum("LogLevel", ["debug", "info", "warning", "error"])


def run(
    scheduler_name: Annotated[
        str | None,
        Option(
            metavar="NAME", help="Schedule the pods with this schedulerName.  [default: tessera]"
        ),
    ] = None,
    *,
    policy: PolicyOptions,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
    listen: Annotated[
        str, Option(metavar="HOST:PORT", help="Where to serve /metrics, /healthz and /readyz.")
    ] = "127.0.0.1:10251",
    leader_elect: Annotated[
        bool | None, Option(help="Bind only while holding a Lease. Overrides the configuration.")
    ] = None,
    seed: Annotated[int | None, Option(help="Make random choices repeatable.")] = None,
    log_format: LogFormat = LogFormat.text,
    log_level: Annotated[LogLevel, Option(help="debug logs every pod.")] = LogLevel.info,
    debug: Debug = False,
) -> None:
    """Run the scheduler."""
    gc.disable()  # imports leave next to no garbage, and looking for it is a tenth of their time
    from scheduler.live.election import lease_settings
    from scheduler.live.observer import LiveObserver
    from scheduler.live.process import run_process, tune_runtime
    from scheduler.live.service import Service
    from scheduler.telemetry.server import parse_address

    tune_runtime()
    gc.enable()
    configure_logging(log_level, as_json=log_format is LogFormat.json)
    address = parse_address(listen)
    loaded = policy.load(scheduler_name)
    if policy.policy:
        _log_policy(policy.policy, loaded)
    source = credentials_for(loaded, kubeconfig, context)
    metrics = LiveObserver()
    service = Service(loaded, source, metrics, lease_settings(loaded, leader_elect), seed)
    run_process(service, metrics, address)


def _log_policy(name: str, config: "Config") -> None:
    (profile,) = config.profiles.values()
    scorers = ", ".join(f"{step.hook.name}={step.weight}" for step in profile.scorers) or "none"
    added = ", ".join(each.name for each in config.registry.values() if not each.builtin)
    logger.info("policy %s: scorers %s; ties %s; plugins %s", name, scorers, profile.ties, added)


def credentials_for(
    config: "Config", kubeconfig: Path | None, context: str | None
) -> "CredentialSource":
    from scheduler.kube.credentials import CredentialSource

    configured = config.file.client_connection.kubeconfig
    return CredentialSource(kubeconfig or (Path(configured) if configured else None), context)
