"""A self-contained HTML report. All text is escaped; only plots go in as they are."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: 13px; }
th, td { padding: .2rem .6rem; border-bottom: 1px solid #ddd; text-align: left; }
section { overflow-x: auto; }
svg { max-width: 100%; height: auto; }
"""


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def render_page(
    title: str, facts: Iterable[str], plots: Iterable[str], tables: Iterable[Table]
) -> str:
    return (
        f'<!doctype html>\n<html lang="en"><meta charset="utf-8"><title>{escape(title)}</title>'
        f"<style>{_STYLE}</style><h1>{escape(title)}</h1>\n"
        f"{render_body(facts, plots, tables)}\n</html>\n"
    )


def render_body(facts: Iterable[str], plots: Iterable[str], tables: Iterable[Table]) -> str:
    return "\n".join([*(f"<p>{escape(fact)}</p>" for fact in facts), *plots, *map(_table, tables)])


def _table(table: Table) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    rows = row(table.header, "th") + "".join(row(each, "td") for each in table.rows)
    return f"<section><h2>{escape(table.title)}</h2><table>{rows}</table></section>"
