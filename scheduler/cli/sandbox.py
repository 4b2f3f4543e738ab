import sys
from contextlib import suppress
from typing import Annotated

from typer import Option

from scheduler.cli.options import Binaries, Debug
from scheduler.telemetry.logs import gather_warnings


def sandbox(
    nodes: Annotated[
        int, Option(min=0, help="Simulated nodes, of 8 CPUs and 32Gi, in 3 zones.")
    ] = 3,
    default_scheduler: Annotated[
        bool, Option("--default-scheduler", help="Run kube-scheduler too.")
    ] = False,
    binaries: Binaries = None,
    debug: Debug = False,
) -> None:
    """Run a real control plane with simulated nodes until Ctrl-C; print its kubeconfig's path."""
    import asyncio

    from scheduler.sandbox.binaries import find_binaries
    from scheduler.sandbox.cluster import simulated_cluster
    from scheduler.sandbox.control_plane import ControlPlane
    from scheduler.sandbox.nodes import simulated_node

    async def keep_running(plane: ControlPlane) -> None:
        async with simulated_cluster(plane, map(simulated_node, range(nodes))):
            if default_scheduler:
                plane.start_kube_scheduler({})
            print(plane.kubeconfig, flush=True)
            print(
                f"The sandbox has {nodes} nodes and runs until Ctrl-C. In another terminal:\n"
                f"  export KUBECONFIG={plane.kubeconfig} PATH={plane.binaries}:$PATH",
                file=sys.stderr,
            )
            while True:
                plane.check()
                await asyncio.sleep(0.5)

    gather_warnings("info")
    with suppress(KeyboardInterrupt), ControlPlane(find_binaries(binaries)) as plane:
        asyncio.run(keep_running(plane))
