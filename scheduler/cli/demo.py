import sys
from typing import TYPE_CHECKING, Annotated

from typer import Option

from scheduler.cli.options import Binaries, Debug
from scheduler.cli.tables import print_table
from scheduler.telemetry.logs import gather_warnings
from scheduler.telemetry.terminal import say

if TYPE_CHECKING:
    from scheduler.demo.run import Outcome


def demo(
    engine_only: Annotated[bool, Option("--engine-only", help="Start no control plane.")] = False,
    binaries: Binaries = None,
    debug: Debug = False,
) -> None:
    """Schedule the examples on a sandbox, show where they went and why, and clean up."""
    from scheduler.demo.run import run_on_engine, run_on_sandbox
    from scheduler.sandbox.binaries import UnsupportedPlatformError, find_binaries

    gather_warnings("info")
    try:
        folder = None if engine_only else find_binaries(binaries)
    except UnsupportedPlatformError as error:
        print(f"{error}.", file=sys.stderr)
        folder = None
    gather_warnings()
    if folder is None:
        print("Running on the engine alone, with no control plane.\n")
        _print(run_on_engine())
    else:
        print("Starting etcd, kube-apiserver and kube-controller-manager...\n", file=sys.stderr)
        _print(run_on_sandbox(folder))


def _print(outcome: "Outcome") -> None:
    from scheduler.model.node_rules import ZONE

    for example in outcome.examples:
        print(example.title)
        placed = [
            (pod.name, node.name, node.labels[ZONE], node.labels["pool"])
            for pod, node in outcome.placed
            if example.owns(pod)
        ]
        pending = [(pod.name, "Pending", "", "") for pod, _ in outcome.pending if example.owns(pod)]
        print_table(("POD", "NODE", "ZONE", "POOL"), placed + pending, "  ")
        print()
    for pod, explanation in outcome.pending:
        say(f"Why {pod.name} is Pending")
        say(f"  {explanation.message}")
        reasons = ((node, "; ".join(why)) for node, why in explanation.rejected.items())
        print_table(("NODE", "REASON"), reasons, "  ")
        print()
    print("Cost by rule class")
    costs = ((name, count, f"{mean * 1e6:.0f} µs") for name, (count, mean) in outcome.costs.items())
    print_table(("RULE CLASS", "DECISIONS", "MEAN"), costs, "  ")
