from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Option

from scheduler.cli.options import Debug, Kubeconfig, KubeContext, PluginFiles
from scheduler.cli.run import LogFormat, LogLevel, credentials_for
from scheduler.telemetry.logs import configure_logging


def extender(
    plugin: PluginFiles = None,
    config: Annotated[
        Path | None,
        Option(metavar="FILE", help="A KubeSchedulerConfiguration. Enables the built-in plugins."),
    ] = None,
    listen: Annotated[
        str, Option(metavar="HOST:PORT", help="Beyond loopback, needs the three TLS files.")
    ] = "127.0.0.1:8888",
    probe_listen: Annotated[
        str | None,
        Option(metavar="HOST:PORT", help="Also serve /metrics and the probes, and no verb, here."),
    ] = None,
    print_config: Annotated[
        bool, Option("--print-config", help="Print kube-scheduler's configuration, and exit.")
    ] = False,
    tls_cert_file: Annotated[
        Path | None, Option(metavar="FILE", help="Serve HTTPS with this certificate.")
    ] = None,
    tls_private_key_file: Annotated[
        Path | None, Option(metavar="FILE", help="The certificate's key.")
    ] = None,
    client_ca_file: Annotated[
        Path | None, Option(metavar="FILE", help="Callers need a certificate from this authority.")
    ] = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
    log_format: LogFormat = LogFormat.text,
    log_level: LogLevel = LogLevel.info,
    debug: Debug = False,
) -> None:
    """Serve Python plugins to a stock kube-scheduler."""
    from scheduler.extender.caller import caller_configuration
    from scheduler.extender.endpoint import Endpoint
    from scheduler.extender.engine import for_extender
    from scheduler.extender.service import Extender
    from scheduler.live.process import run_main
    from scheduler.loader.configuration import load_config
    from scheduler.telemetry.server import parse_address, serve

    configure_logging(log_level, as_json=log_format is LogFormat.json)
    endpoint = Endpoint(*parse_address(listen), tls_cert_file, tls_private_key_file, client_ca_file)
    probes = parse_address(probe_listen, "--probe-listen") if probe_listen else None
    loaded = load_config(config, plugin or ())
    if config is None:
        loaded = for_extender(loaded)
    if print_config:
        print(caller_configuration(loaded, endpoint), end="")
        return
    service = Extender(loaded, credentials_for(loaded, kubeconfig, context), endpoint)
    with serve(probes, service.routes, "--probe-listen") if probes else nullcontext():
        run_main(service.run, service.stop, service.worker)
