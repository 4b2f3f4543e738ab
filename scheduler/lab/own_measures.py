"""Users' own measures: functions of `nodes` at one moment, or of the records of all `pods`."""

import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from scheduler.errors import InputError
from scheduler.framework.failures import describe_failure_in
from scheduler.framework.loading import PluginFile, as_list, execute
from scheduler.framework.nodes import Nodes
from scheduler.lab.measure_names import is_taken
from scheduler.lab.records import PodRecord

Function = Callable[[Any], float | None]
GivenMeasures = Iterable[Function | str | Path] | Mapping[str, Function]
MeasureSource = tuple[str, Function] | PluginFile
"""Can be sent to another machine."""


def read_measures(given: GivenMeasures) -> list[MeasureSource]:
    if isinstance(given, Mapping):
        return list(given.items())
    return [
        PluginFile.read(Path(each))
        if isinstance(each, str | Path)
        else (getattr(each, "__name__", repr(each)), each)
        for each in as_list(given)
    ]


class OwnMeasures:
    def __init__(self, sources: Sequence[MeasureSource] = ()) -> None:
        self.functions: dict[str, Function] = {}
        for name, function in (each for source in sources for each in _functions_of(source)):
            if not (isinstance(name, str) and name.isidentifier()):
                raise InputError(
                    f"measure {name}: needs a name; pass a dict, such as {{'cost': f}}"
                )
            if is_taken(name) or name in self.functions:
                raise InputError(f"measure {name}: that name is taken")
            if not _subject_of(function):
                raise InputError(f"measure {name}: must be a function of `nodes` or of `pods`")
            self.functions[name] = function
        self.of_nodes = [n for n, each in self.functions.items() if _subject_of(each) == "nodes"]

    def measure_nodes(self, nodes: Nodes) -> dict[str, float]:
        return self._measure(self.of_nodes, lambda: nodes)

    def measure_pods(self, records: Sequence[PodRecord]) -> dict[str, float]:
        names = [name for name in self.functions if name not in self.of_nodes]
        return self._measure(names, lambda: [record.row() for record in records])

    def _measure(self, names: Iterable[str], subject: Callable[[], object]) -> dict[str, float]:
        measures = {}
        for name in names:
            try:
                if (value := self.functions[name](subject())) is not None:
                    measures[name] = _checked(value)
            except Exception as error:
                cause = describe_failure_in(self.functions[name], error)
                raise InputError(f"measure {name} failed: {cause}") from error
        return measures


def _checked(value: object) -> float:
    if not isinstance(value, Real | np.bool_):
        raise TypeError(f"must return one number or None, not {type(value).__name__}")
    if not math.isfinite(value):
        raise ValueError(f"returned {value}")
    return float(value)


def _functions_of(source: MeasureSource) -> Iterator[tuple[str, Function]]:
    if not isinstance(source, PluginFile):
        yield source
        return
    module = execute(source)
    found = [
        (name, value)
        for name, value in vars(module).items()
        if inspect.isfunction(value) and value.__module__ == module.__name__
        if not name.startswith("_")
    ]
    if not found:
        raise InputError(f"{source.path}: has no function of `nodes` or of `pods`")
    for name, function in found:
        if not _subject_of(function):
            raise InputError(
                f"{source.path}: {name} is no function of `nodes` or of `pods`; "
                f"if it is a helper, call it _{name}"
            )
    yield from found


def _subject_of(function: object) -> str | None:
    """`nodes` or `pods`, if that is the first parameter and the only one without a default."""
    if not callable(function) or inspect.isbuiltin(function):
        return None
    parameters = list(inspect.signature(function).parameters.values())
    if parameters and all(each.default is not each.empty for each in parameters[1:]):
        return parameters[0].name if parameters[0].name in ("nodes", "pods") else None
    return None
