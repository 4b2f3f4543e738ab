"""Finds the line of an object's field in its file, for error messages."""

import re
from typing import Any

import msgspec
from msgspec import Raw, Struct

from scheduler.errors import InputError
from scheduler.loader.formats.yaml_reader import read_yaml

_INDEX = re.compile(r"\[(\d+)\]")


class Place(Struct, frozen=True, gc=False):
    file: str
    line: int
    source: Raw
    """For YAML, the lines of the object's fields. For JSON, its text, to find them on demand."""
    is_json: bool = False

    def line_of(self, path: str) -> int:
        """The line of the deepest field that `path` leads to. Any text may follow the path."""
        if not path:
            return self.line
        if not self.is_json:
            return _follow(msgspec.json.decode(self.source), path)
        try:
            (document,) = read_yaml(bytes(self.source), self.file)
        except InputError:  # such as a surrogate pair, which only JSON has
            return self.line
        return self.line - 1 + _follow(document.outline, path)


def _follow(outline: Any, path: str) -> int:
    """An outline is a scalar's line, or a collection's line and the outlines of its contents."""
    while not isinstance(outline, int):
        line, children = outline
        path = path.removeprefix(".")
        if isinstance(children, list):
            index = _INDEX.match(path)
            if not index or int(index[1]) >= len(children):
                return int(line)
            outline, path = children[int(index[1])], path[index.end() :]
        else:
            # Label keys and resource names hold dots, so a path cannot simply be split.
            keys = [k for k in children if path.startswith(k) and path[len(k) :][:1] in ".[:"]
            if not keys:
                return int(line)
            key = max(keys, key=len)
            outline, path = children[key], path[len(key) :]
    return outline
