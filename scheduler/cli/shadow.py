import sys
from contextlib import ExitStack, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from scheduler.cli.answers import ANSWER_IS_NO, SCREENFUL, print_answer
from scheduler.cli.options import Debug, Format, Kubeconfig, KubeContext, OutputFormat
from scheduler.cli.policy import SimulatedPolicyOptions
from scheduler.cli.run import credentials_for
from scheduler.cli.tables import print_table
from scheduler.errors import InputError
from scheduler.telemetry.logs import gather_warnings
from scheduler.telemetry.terminal import say

if TYPE_CHECKING:
    from scheduler.shadow.tally import Report
    from scheduler.shadow.verdicts import Choice, Difference

_MEANINGS = {
    "best": "the node that we choose too",
    "tie": "one of our equally good nodes",
    "race": "our choice too, on the state of a moment before or after",
    "sampling": "not our best, but it may have led the nodes that were sampled",
    "score": "feasible, but not among our best",
    "infeasible": "a node that our filters reject",
}


def shadow(
    duration: Annotated[
        float | None, Option(min=0.1, metavar="SECONDS", help="Without it, until Ctrl-C.")
    ] = None,
    record: Annotated[
        Path | None, Option(metavar="FILE", help="Save what happens, for `lab compare`.")
    ] = None,
    keep_annotation: Annotated[
        list[str] | None,
        Option(metavar="PREFIX", help="Also record these annotations, for a plugin. Repeatable."),
    ] = None,
    *,
    policy: SimulatedPolicyOptions,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
    listen: Annotated[
        str, Option(metavar="HOST:PORT", help="Where to serve /metrics and the probes.")
    ] = "127.0.0.1:0",
    output: OutputFormat = Format.table,
    debug: Debug = False,
) -> None:
    """Watch another scheduler, and say where Tessera would decide otherwise. It only reads."""
    from scheduler.live.process import run_main
    from scheduler.loader.recording import recording_to
    from scheduler.shadow.service import Shadow
    from scheduler.telemetry.server import Routes, parse_address, serve
    from scheduler.telemetry.terminal import tell

    gather_warnings("info")
    address, annotations = parse_address(listen), tuple(keep_annotation or ())
    if annotations and not record:
        raise InputError("--keep-annotation needs --record")
    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(sys.stderr))  # what a plugin prints
        compared = policy.load() if policy.policy else None
        theirs = (
            replace(policy, policy=None, alone=None, plugin=None, feed=None) if compared else policy
        )
        config = theirs.load()
        writer = stack.enter_context(recording_to(record, annotations)) if record else None
        source = credentials_for(config, kubeconfig, context)
        service = Shadow(config, compared, source, duration, writer)
        checks = service.worker.problems, service.problems, service.has_started
        port = stack.enter_context(serve(address, Routes(service.tally.registry, *checks)))
        tell(f"serving /metrics on {address[0]}:{port}")
        run_main(service.run, service.stop, service.worker)
    report = service.tally.report()
    print_answer(report, output, _print, report.warnings)
    if report.outcomes["score"] or report.outcomes["infeasible"]:
        raise Exit(ANSWER_IS_NO)


def _print(report: "Report") -> None:
    from scheduler.model.wording import counted

    if not report.observed:
        say("No binding was judged in this time.")
        return
    say(f"Tessera agrees on {report.agreed:,} of {counted(report.observed, 'pod')}.")
    say()
    rows = ((name, count, _MEANINGS[name]) for name, count in report.outcomes.items() if count)
    print_table(("OUTCOME", "PODS", "THEIR NODE WAS"), rows)
    _print_differences(sorted(report.disagreements, key=lambda each: each.cause == "sampling"))
    if policy := report.policy:
        say()
        compared = counted(policy.compared, "pod")
        say(f"The policy would place {policy.differed:,} of {compared} elsewhere.")
        _print_differences(policy.differences)
    say()
    costs = (
        (e.workload, e.pods, f"{e.mean_seconds * 1000:.2f}", e.rule_class, e.costliest_plugin)
        for e in report.workloads[:SCREENFUL]
    )
    print_table(("COSTLIEST WORKLOADS", "PODS", "MS A POD", "RULES", "COSTLIEST PLUGIN"), costs)


def _print_differences(differences: "list[Difference]") -> None:
    if differences:
        say()
        rows = (
            (each.pod, each.cause, _scored(each.theirs), _scored(each.ours), _why(each))
            for each in differences[:SCREENFUL]
        )
        print_table(("POD", "CAUSE", "THEIRS", "OURS", "DIFFERENCE"), rows)
    if len(differences) > SCREENFUL:
        say("-o json lists more.")


def _scored(choice: "Choice | None") -> str:
    if choice is None:
        return "<none>"
    return choice.node if choice.total is None else f"{choice.node} ({choice.total})"


def _why(found: "Difference") -> str:
    ours, theirs = found.ours.scores if found.ours else {}, found.theirs.scores
    scores = (f"{name} {n} against {ours[name]}" for name, n in theirs.items() if n != ours[name])
    return ", ".join(found.reasons or scores)
