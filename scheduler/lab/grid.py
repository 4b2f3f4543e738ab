"""One policy for each combination of parameters and weights."""

from collections.abc import Iterator, Mapping, Sequence, Sized
from dataclasses import replace
from itertools import product
from math import prod
from typing import Any

from scheduler.errors import InputError
from scheduler.framework.arguments import spellings_of
from scheduler.loader.policy import Policy
from scheduler.model.spelling import closest, suggestion

Grid = Mapping[str, Sequence[Any]]
"""Values by axis: `PLUGIN.PARAMETER`, `PLUGIN.weight`, or a bare one of a user's plugin."""

_WEIGHT = "weight"
_MAX_POINTS = 10_000


def swept(policies: Sequence[Policy], grid: Grid) -> list[Policy]:
    """A policy for each combination of values on the axes of the plugins that it uses."""
    for axis, values in grid.items():
        if isinstance(values, str) or not isinstance(values, Sized) or not len(values):
            raise InputError(f"grid {axis}: needs a list of values")
    if prod(map(len, grid.values())) > _MAX_POINTS:
        raise InputError(f"the grid has over {_MAX_POINTS:,} points")
    offered = [_axes_of(policy) for policy in policies]
    for axis in grid:
        if not any(_find(axis, axes) for axes in offered):
            known = [name for axes in offered for name in axes]
            hint = suggestion(axis, known) if "." in axis else _bare_hint(axis, known)
            raise InputError(f"grid {axis}: no policy has this parameter{hint}")
    return [each for pair in zip(policies, offered) for each in _variations(*pair, grid)]


def _bare_hint(axis: str, known: Sequence[str]) -> str:
    close = closest(axis, known) or next((k for k in known if k.endswith(f".{axis}")), None)
    return f"; did you mean {close}?" if close else "; a parameter comes after a * in the def"


def _variations(policy: Policy, axes: Mapping[str, list[str]], grid: Grid) -> Iterator[Policy]:
    own = {axis: found for axis in grid if (found := _find(axis, axes))}
    targets = [(plugin, *path) for plugins, path in own.values() for plugin in plugins]
    if len(set(targets)) < len(targets):
        raise InputError(f"grid: two of {', '.join(own)} set the same parameter")
    # NumPy's numbers, as from linspace, become Python's.
    plain = ([v.item() if hasattr(v, "item") else v for v in grid[axis]] for axis in own)
    for values in product(*plain):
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
        point = ",".join(f"{axis}={value}" for axis, value in zip(own, values))
        yield replace(varied, name=f"{policy.name}[{point}]") if own else varied


def _axes_of(policy: Policy) -> dict[str, list[str]]:
    """By axis, the plugins that it reaches."""
    config = policy.load()
    (profile,) = config.profiles.values()
    scoring = {step.hook.name for step in profile.scorers}
    axes: dict[str, list[str]] = {}
    for name in dict.fromkeys(s.hook.name for s in (*profile.filters, *profile.scorers)):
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
