"""Finds the functions that were meant as hooks, but that nothing would call."""

import dis
from collections.abc import Collection, Iterator
from types import CodeType

from scheduler.framework.plugin import Point
from scheduler.model.spelling import closest

METHODS: dict[str, Point] = {
    "queue_sort": "queueSort",
    "pre_enqueue": "preEnqueue",
    "pre_filter": "preFilter",
    "filter": "filter",
    "post_filter": "postFilter",
    "score": "score",
    "annotate": "annotate",
    "device_order": "deviceOrder",
    "try_reserve": "reserve",
    "roll_back": "rollBack",
    "permit": "permit",
    "pre_bind": "preBind",
    "post_bind": "postBind",
}
"""The methods of a `Stateful` class that run at an extension point."""
ALL_METHODS = (*METHODS, "reserve", "release")

# kube-scheduler's methods that have another name here.
_UPSTREAM = {
    "less": "queue_sort",
    "nodefilter": "filter",
    "prescore": "score",
    "normalizescore": "score",
    "scoreextensions": "score",
    "addpod": "reserve",
    "removepod": "release",
    "unreserve": "release",
    "bind": "pre_bind",
}
_DECORATORS = {
    "filter": "@node_filter",
    "score": "@scorer",
    "reserve": "@try_reserve",
    "release": "@try_reserve(roll_back=...)",
    "roll_back": "@try_reserve(roll_back=...)",
    "annotate": "the annotate method of a Stateful class",
}


def method_meant(name: str, defined: Collection[str] = ()) -> str | None:
    """The hook that the author of this name probably meant.

    Upstream's spelling always counts. A near miss counts unless that hook is already `defined`.
    """
    hooks = {_bare(each): each for each in ALL_METHODS}
    if meant := (hooks | _UPSTREAM).get(_bare(name)):
        return meant
    absent = [each for each in hooks.values() if each not in defined]
    return closest(name.lower(), absent, 0.8)


def decorator_meant(name: str, *, exactly: bool = False) -> str | None:
    method = method_meant(name, ALL_METHODS if exactly else ())
    return method and _DECORATORS.get(method, f"@{method}")


def names_used(code: CodeType, *, nested: bool = True) -> Iterator[str]:
    """The globals and attributes that this code reads, and with `nested` its functions."""
    for each in dis.get_instructions(code):
        if each.opcode in dis.hasname and each.opname.startswith("LOAD_"):
            yield each.argval
    for inner in code.co_consts:
        if nested and isinstance(inner, CodeType):
            yield from names_used(inner)


def _bare(name: str) -> str:
    return name.lower().replace("_", "")
