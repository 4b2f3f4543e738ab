"""One policy for each combination of parameters and weights."""

from collections.abc import Iterator, Mapping, Sequence, Sized
from dataclasses import replace
from itertools import product
from math import prod
from typing import Any, NamedTuple

from scheduler.errors import InputError
from scheduler.framework.arguments import spellings_of
from scheduler.loader.policy import Policy
from scheduler.model.spelling import closest, suggestion

Grid = Mapping[str, Sequence[Any]]
"""Values by axis: `PLUGIN.PARAMETER`, `PLUGIN.weight`, a bare one of a user's plugin, or a load."""

_WEIGHT = "weight"
_LOADS = ("arrive", "speedup")
_MAX_POINTS = 10_000


class Point(NamedTuple):
    policy: Policy
    base: str
    """The policy's name before the grid added its values."""
    values: dict[str, Any]
    load: tuple[str, float] | None = None
    """Its `arrive` or `speedup`, if the grid has one. It is among the `values` too."""

    @property
    def at_any_load(self) -> str:
        """The name that it would have if the load were not swept."""
        return _named(self.base, {a: v for a, v in self.values.items() if (a, v) != self.load})


def swept(policies: Sequence[Policy], grid: Grid) -> list[Point]:
    """A policy for each combination of values on the axes of the plugins that it uses."""
    for axis, values in grid.items():
        if isinstance(values, str) or not isinstance(values, Sized) or not len(values):
            raise InputError(f"grid {axis}: needs a list of values")
    if prod(map(len, grid.values())) > _MAX_POINTS:
        raise InputError(f"the grid has over {_MAX_POINTS:,} points")
    offered = [_axes_of(policy) for policy in policies]
    others = [axis for axis in grid if not any(_find(axis, axes) for axes in offered)]
    for axis in others:
        if axis not in _LOADS:
            known = [*(name for axes in offered for name in axes), *_LOADS]
            hint = suggestion(axis, known) if "." in axis else _bare_hint(axis, known)
            raise InputError(f"grid {axis}: no policy has this parameter{hint}")
    if others[1:]:
        raise InputError("grid: choose one of arrive and speedup")
    # NumPy's numbers, as from linspace, become Python's.
    grid = {a: [v.item() if hasattr(v, "item") else v for v in each] for a, each in grid.items()}
    points = [each for pair in zip(policies, offered) for each in _variations(*pair, grid)]
    loads = [(axis, value) for axis in others for value in grid[axis]]
    if not all(isinstance(value, int | float) for _, value in loads):
        raise InputError(f"grid {others[0]}: must be numbers")
    return [_at_load(point, load) for point in points for load in loads] or points


def _at_load(point: Point, load: tuple[str, float]) -> Point:
    values = point.values | dict([load])
    return Point(replace(point.policy, name=_named(point.base, values)), point.base, values, load)


def _named(base: str, values: Mapping[str, Any]) -> str:
    listed = ",".join(f"{axis}={value}" for axis, value in values.items())
    return f"{base}[{listed}]" if values else base


def _bare_hint(axis: str, known: Sequence[str]) -> str:
    close = closest(axis, known) or next((k for k in known if k.endswith(f".{axis}")), None)
    return f"; did you mean {close}?" if close else "; a parameter comes after a * in the def"


def _variations(policy: Policy, axes: Mapping[str, list[str]], grid: Grid) -> Iterator[Point]:
    own = {axis: found for axis in grid if (found := _find(axis, axes))}
    targets = [(plugin, *path) for plugins, path in own.values() for plugin in plugins]
    if len(set(targets)) < len(targets):
        raise InputError(f"grid: two of {', '.join(own)} set the same parameter")
    for values in product(*(grid[axis] for axis in own)):
        varied = policy
        for (plugins, path), value in zip(own.values(), values):
            for plugin in plugins:
                if path != [_WEIGHT] or f"{plugin}.args.{_WEIGHT}" in axes:
                    varied = varied.with_argument(plugin, path, value)
                elif type(value) is int and value > 0:
                    varied = varied.with_weight(plugin, value)
                else:
                    raise InputError(
                        f"grid {plugin}.weight: {value!r} is not a whole number above 0"
                    )
        point = dict(zip(own, values))
        yield Point(replace(varied, name=_named(policy.name, point)), policy.name, point)


def _axes_of(policy: Policy) -> dict[str, list[str]]:
    """By axis, the plugins that it reaches."""
    config = policy.load()
    (profile,) = config.profiles.values()
    scoring = {step.hook.name for step in profile.scorers}
    axes: dict[str, list[str]] = {}
    steps = (*profile.filters, *profile.scorers, *profile.users_steps())
    for name in dict.fromkeys(step.hook.name for step in steps):
        plugin = config.registry[name]
        parameters = list(spellings_of(plugin))
        if _WEIGHT in parameters:
            axes[f"{name}.args.{_WEIGHT}"] = []
        elif name in scoring:
            parameters.append(_WEIGHT)
        for parameter in parameters:
            axes[f"{name}.{parameter}"] = [name]
            if not plugin.builtin:
                axes.setdefault(parameter, []).append(name)
    return axes


def _find(axis: str, axes: Mapping[str, list[str]]) -> tuple[list[str], list[str]] | None:
    """The plugins, and the path within their arguments."""
    for name, plugins in axes.items():
        if plugins and f"{axis}.".startswith(f"{name}."):
            return plugins, [name.rpartition(".")[2], *axis[len(name) :].split(".")[1:]]
    return None
