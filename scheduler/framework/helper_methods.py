"""Tells a class's helpers from its hooks, by what its own code and its file's code call."""

import dis
import inspect
import traceback
from collections.abc import Iterator, Sequence
from itertools import pairwise
from types import CodeType, FunctionType

from scheduler.framework.hook_names import METHODS, names_used

FIRST_METHODS = ("filter", "score", "annotate", "reserve", "release")
"""A plugin that knows only these may have helpers with the names of the other hooks."""
_ATTRIBUTE_READS = ("LOAD_ATTR", "LOAD_METHOD")


def methods_of(classes: Sequence[type]) -> Iterator[tuple[str, FunctionType]]:
    """Static and class methods too."""
    for name, value in (each for cls in classes for each in vars(cls).items()):
        function = value.__func__ if isinstance(value, staticmethod | classmethod) else value
        if inspect.isfunction(function):
            yield name, function


def is_used(name: str, classes: Sequence[type]) -> bool:
    codes = [*_defining_code(classes[0]), *(each.__code__ for _, each in methods_of(classes))]
    return any(name in names_used(code) for code in codes)


def caller_of(method: str, classes: Sequence[type]) -> str | None:
    """A function that calls this method on `self`, or that names the class and the method."""
    names = {"__class__", "type", *(each.__name__ for each in classes)}
    hooks = {id(f.__code__) for n, f in methods_of(classes) if n in METHODS.keys() - FIRST_METHODS}
    for name, function in methods_of(classes):
        code = function.__code__
        if id(code) not in hooks and _calls(code, method, code.co_varnames[:1], names):
            return name
    for code in (each for outer in _defining_code(classes[0]) for each in _nested(outer)):
        if id(code) not in hooks and _calls(code, method, (), {classes[0].__name__}):
            return code.co_name
    return None


def _calls(code: CodeType, method: str, receiver: tuple[str, ...], names: set[str]) -> bool:
    for each in _nested(code) if receiver else (code,):
        instructions = [i for i in dis.get_instructions(each) if i.opname != "EXTENDED_ARG"]
        names_the_class = not names.isdisjoint(names_used(each, nested=False))
        for before, read in pairwise(instructions):
            # From Python 3.13, one instruction can load two variables.
            loaded = before.argval[-1:] if isinstance(before.argval, tuple) else (before.argval,)
            reads_it = read.opname in _ATTRIBUTE_READS and read.argval == method
            if reads_it and (names_the_class or loaded == receiver):
                return True
    return False


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _nested(inner)


def _defining_code(cls: type) -> list[CodeType]:
    """What is running of the module that is defining the class."""
    frames = (frame for frame, _ in traceback.walk_stack(None))
    return [each.f_code for each in frames if each.f_globals.get("__name__") == cls.__module__]
