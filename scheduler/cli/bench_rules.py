"""`tessera bench -f`."""

import sys
from pathlib import Path

import typer

from scheduler.bench.plan import Plan
from scheduler.bench.rules import report
from scheduler.bench.rules.run import Request, measure_rules
from scheduler.cli.answers import ANSWER_IS_NO, print_answer
from scheduler.cli.options import Format
from scheduler.report.text import render_text
from scheduler.telemetry.terminal import printable


def rank_rules(
    request: Request, plan: Plan, binaries: Path | None, folder: Path, output: Format
) -> None:
    results = measure_rules(request, plan, binaries, folder)
    print(f"Saved the report in {printable(str(folder))}\n", file=sys.stderr)
    text = render_text([results.conclusion], report.tables(results, details=False))
    facts = render_text(report.facts(results), ())
    print_answer(results, output, lambda _: print(text, facts, sep="\n\n"), results.warnings)
    if results.violations or (results.not_measured and not results.workloads):
        raise typer.Exit(ANSWER_IS_NO)
