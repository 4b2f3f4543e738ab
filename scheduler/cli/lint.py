from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from scheduler.cli.answers import ANSWER_IS_NO, print_answer
from scheduler.cli.options import ConfigFile, Debug, Format, OutputFormat, PluginFiles
from scheduler.cli.sources import SourceOptions
from scheduler.telemetry.logs import gather_warnings
from scheduler.telemetry.terminal import say

if TYPE_CHECKING:
    from scheduler.analysis.lint.findings import Finding


def lint(
    *,
    origin: SourceOptions,
    all_namespaces: Annotated[
        bool, Option("--all-namespaces", "-A", help="Report on every namespace, even with -n.")
    ] = False,
    config: ConfigFile = None,
    plugin: PluginFiles = None,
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
    from scheduler.analysis.sources import input_of
    from scheduler.loader.configuration import load_config
    from scheduler.model.wording import counted

    gather_warnings()
    refuse_unknown_rules(ignore or ())
    loaded, source = load_config(config, plugin or ()), origin.source()
    entries, release = input_of(source)
    found = run.lint(entries, None if all_namespaces else source.namespace, release, loaded)
    findings = [each for each in found if each.rule not in (ignore or ())]
    has_nodes = any(each.kind == "Node" for each in entries)
    skipped = "" if has_nodes else " Without nodes, the checks that need them did not run."
    summary = f" in {counted(len(entries), 'object')}.{skipped}"
    data = {"findings": [asdict(each) for each in findings]}
    print_answer(findings, output, partial(_print, summary=summary), (), data)
    if any(strict or each.severity == "error" for each in findings):
        raise Exit(ANSWER_IS_NO)


def _print(findings: "list[Finding]", summary: str) -> None:
    from scheduler.model.wording import counted

    for each in findings:
        where = f"{each.file}:{each.line}: " if each.file else ""
        say(f"{where}{each.severity}: {each.object} [{each.rule}]", hanging="  ")
        say(f"    {each.path}")
        say(f"    {each.message.removeprefix(f'{each.path}: ')}")
        say()
    errors = sum(each.severity == "error" for each in findings)
    say(f"{counted(errors, 'error')} and {counted(len(findings) - errors, 'warning')}{summary}")
