"""Tables as text, in kubectl's style."""

from collections.abc import Iterable, Iterator, Sequence

from scheduler.report.page import Table
from scheduler.telemetry.logs import printable


def number(value: float | None, scale: float = 1) -> str:
    """Three significant digits, or all of a larger number's."""
    if value is None:
        return "-"
    value *= scale
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def shortened(text: str, letters: int) -> str:
    """Loses the middle, since names that are alike tend to differ at the end."""
    text, half = printable(text), (letters - 1) // 2
    return text if len(text) <= letters else f"{text[:half]}…{text[-half:]}"


def csv_cell(cell: object) -> object:
    """Marks text that a spreadsheet would take for a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell


def table_lines(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    lines = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    for line in lines:
        yield "   ".join(cell.ljust(width) for cell, width in zip(line, widths)).rstrip()


def render_text(facts: Iterable[str], tables: Iterable[Table]) -> str:
    lines = list(map(printable, facts))
    for table in tables:
        lines += ["", printable(table.title)]
        lines += (f"  {line}" for line in table_lines(table.header, table.rows))
    return "\n".join(lines)
