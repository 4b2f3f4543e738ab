from dataclasses import asdict
from typing import Annotated

from typer import Exit, Option

from scheduler.cli.answers import FORMAT_VERSION
from scheduler.cli.options import Debug, Format, OutputFormat
from scheduler.cli.sources import SourceOptions
from scheduler.cli.tables import print_data
from scheduler.telemetry.logs import configure_logging, printable


def lint(
    *,
    origin: SourceOptions,
    ignore: Annotated[
        list[str] | None, Option(metavar="RULE", help="Leave out this rule. Repeatable.")
    ] = None,
    strict: Annotated[bool, Option("--strict", help="Exit 1 on a warning too.")] = False,
    output: OutputFormat = Format.table,
    debug: Debug = False,
) -> None:
    """Find placement rules that are invalid, cannot be met, or do not mean what they seem to."""
    from scheduler.analysis.lint import run
    from scheduler.analysis.lint.findings import refuse_unknown_rules
    from scheduler.analysis.phrases import counted
    from scheduler.analysis.sources import input_of

    configure_logging("warning")
    refuse_unknown_rules(ignore or ())
    source = origin.source()
    entries, release = input_of(source)
    found = run.lint(entries, source.namespace, release)
    findings = [each for each in found if each.rule not in (ignore or ())]
    errors = sum(each.severity == "error" for each in findings)
    if output is Format.table:
        for each in findings:
            where = f"{each.file}:{each.line}: " if each.file else ""
            print(printable(f"{where}{each.severity}: {each.object} [{each.rule}]"))
            print(f"    {printable(each.path)}")
            print(f"    {printable(each.message.removeprefix(f'{each.path}: '))}\n")
        counts = f"{counted(errors, 'error')} and {counted(len(findings) - errors, 'warning')}"
        has_nodes = any(each.kind == "Node" for each in entries)
        skipped = "" if has_nodes else " Without nodes, the checks that need them did not run."
        print(f"{counts} in {counted(len(entries), 'object')}.{skipped}")
    else:
        print_data(
            {"version": FORMAT_VERSION, "findings": [asdict(each) for each in findings]}, output
        )
    if errors or (strict and findings):
        raise Exit(1)
