"""The layout of `--help`: grouped commands, whole summaries, and an example for each."""

import re
from typing import Any

from typer.core import TyperCommand, TyperGroup

_GROUPS = {
    "Schedule pods": ("run", "extender"),
    "Ask about a cluster or manifests": (
        *("explain", "simulate", "capacity", "drain-check", "lint", "snapshot"),
    ),
    "Try and measure": ("demo", "sandbox", "shadow", "lab", "bench"),
}
_EXAMPLES = {
    "run": ("run", "run --plugin examples/tight_pack.py"),
    "extender": ("extender --plugin examples/tight_pack.py",),
    "explain": ("explain web-0", "explain deploy/web -f app.yaml -f nodes.yaml"),
    "simulate": ("simulate -k overlays/prod --live", "simulate --without node-1"),
    "capacity": ("capacity --workload deploy/web", "capacity --node-template node-1"),
    "drain-check": ("drain-check node-1", "drain-check --plan"),
    "lint": ("lint -f rendered.yaml", "lint -A"),
    "snapshot": ("snapshot cluster.json",),
    "shadow": ("shadow --duration 600", "shadow --policy most-allocated --record day.jsonl"),
    "demo": ("demo",),
    "sandbox": ("sandbox --nodes 5 --default-scheduler",),
    "bench": ("bench", "bench --mode engine -w required --nodes 5000"),
    "compare": ("lab compare --policy default most-allocated",),
}
# Typer names Python's types, and writes ranges as formulas.
_TIDIED_NAME = ((r"<(int|float)( range)?>", "N"), (r" <(list\[str\]|str)>", ""), (r"[<>]", ""))
_TIDIED_TEXT = ((r"x>=([\d.]+)", r"at least \1"), (r"\]  \[", "; "))


class Command(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        for title, kind in (("Arguments", "argument"), ("Options", "option")):
            own = (each for each in self.get_params(ctx) if each.param_type_name == kind)
            if records := [record for each in own if (record := each.get_help_record(ctx))]:
                rows = [(_tidy(n, _TIDIED_NAME), _tidy(t, _TIDIED_TEXT)) for n, t in records]
                with formatter.section(title):
                    formatter.write_dl(rows)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        _write_examples(_EXAMPLES[self.name or ""], ctx, formatter)


class Group(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        groups = _GROUPS if ctx.parent is None else {"Commands": tuple(self.commands)}
        width = max(map(len, self.commands))
        for title, names in groups.items():
            summaries = ((self.commands[name].help or "").partition("\n\n")[0] for name in names)
            with formatter.section(title):
                formatter.write_dl([(n.ljust(width), text) for n, text in zip(names, summaries)])

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        examples = _EXAMPLES["compare"] if ctx.parent else ("demo", "explain --help")
        _write_examples(examples, ctx, formatter)


def _write_examples(examples: tuple[str, ...], context: Any, formatter: Any) -> None:
    with formatter.section("Examples"):
        for each in examples:
            formatter.write_text(f"{context.find_root().info_name} {each}")


def _tidy(text: str, rules: tuple[tuple[str, str], ...]) -> str:
    for pattern, replacement in rules:
        text = re.sub(pattern, replacement, text)
    return text
