"""A self-contained HTML report. All text is escaped; only plots go in as they are."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: 13px; }
th, td { padding: .2rem .6rem; border-bottom: 1px solid #ddd; text-align: left; }
section { overflow-x: auto; }
svg { max-width: 100%; height: auto; }
.conclusion { font-size: 1.3rem; font-weight: 600; }
.warning { background: #fff4d6; border-left: 4px solid #d99a00; padding: .3rem .8rem; }
dl { display: grid; grid-template-columns: max-content auto; gap: .3rem 1.5rem; }
dt { font-weight: 600; }
dd { margin: 0; }
"""


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def render_page(
    title: str,
    facts: Iterable[str],
    plots: Iterable[str],
    tables: Iterable[Table],
    *,
    conclusion: str = "",
    warnings: Iterable[str] = (),
    answer: Iterable[Table] = (),
    assumptions: Sequence[str] = (),
    terms: Mapping[str, str] | None = None,
) -> str:
    """The tables of `answer` come before the facts and plots, and the others after them."""
    parts = [
        f'<!doctype html>\n<html lang="en"><meta charset="utf-8"><title>{escape(title)}</title>'
        f"<style>{_STYLE}</style><h1>{escape(title)}</h1>"
    ]
    if conclusion:
        parts.append(f'<p class="conclusion">{escape(conclusion)}</p>')
    parts += (f'<p class="warning">{escape(each)}</p>' for each in warnings)
    parts += (*map(_table, answer), render_body(facts, plots, tables))
    if assumptions:
        items = "".join(f"<li>{escape(each)}</li>" for each in assumptions)
        parts.append(f"<h2>What this assumes or leaves out</h2><ul>{items}</ul>")
    if terms:
        entries = (
            f"<dt>{escape(term)}</dt><dd>{escape(text)}</dd>" for term, text in terms.items()
        )
        parts.append(f"<h2>Terms</h2><dl>{''.join(entries)}</dl>")
    return "\n".join([*parts, "</html>\n"])


def render_body(facts: Iterable[str], plots: Iterable[str], tables: Iterable[Table]) -> str:
    return "\n".join([*(f"<p>{escape(fact)}</p>" for fact in facts), *plots, *map(_table, tables)])


def _table(table: Table) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    rows = row(table.header, "th") + "".join(row(each, "td") for each in table.rows)
    return f"<section><h2>{escape(table.title)}</h2><table>{rows}</table></section>"
