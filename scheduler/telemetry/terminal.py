"""Text for a terminal: escaped, and wrapped to its width."""

import shutil
import sys
import textwrap
from typing import TextIO

_NARROWEST = 40


def printable(text: str) -> str:
    """Escapes control characters, so that users' text cannot move the cursor or forge a line."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def terminal_width(stream: TextIO) -> int:
    """A file or a pipe has no limit, so that each message is one line for grep."""
    return answer_width() if stream.isatty() else sys.maxsize


def answer_width() -> int:
    """`COLUMNS` if it is set, even for a pipe, and else the terminal's."""
    columns = shutil.get_terminal_size((sys.maxsize, 0)).columns
    return max(columns, _NARROWEST)


def wrapped(text: str, width: int, hanging: str = "") -> list[str]:
    """Further lines keep the first one's indentation, and add `hanging`."""
    if len(text) <= width:
        return [text]
    indent = text[: len(text) - len(text.lstrip())] + hanging
    return textwrap.wrap(text, width, subsequent_indent=indent, break_on_hyphens=False)


def say(text: str = "", *, hanging: str = "") -> None:
    """A line of an answer, on stdout."""
    print(*wrapped(printable(text), answer_width(), hanging), sep="\n")


def tell(text: str) -> None:
    """A warning, an error or news of progress, on stderr."""
    print(*wrapped(printable(text), terminal_width(sys.stderr), "  "), sep="\n", file=sys.stderr)
