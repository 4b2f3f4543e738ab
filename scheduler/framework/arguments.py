"""`pluginConfig` arguments to a plugin's keyword-only parameters, checked by their annotations."""

import inspect
import re
from collections.abc import Mapping
from typing import Any

from scheduler.errors import InputError
from scheduler.framework.plugin import Plugin
from scheduler.model.spelling import suggestion
from scheduler.model.strict import convert_strictly


def spellings_of(plugin: Plugin) -> dict[str, str]:
    """By key, the parameter that it sets. Users' plugins take `cpu_share` as well as `cpuShare`."""
    names = _parameters_of(plugin)
    return {_camel(name): name for name in names} | {n: n for n in names if not plugin.builtin}


def read_arguments(plugin: Plugin, given: Mapping[str, Any], path: str) -> dict[str, Any]:
    """A value for every parameter."""
    parameters, spellings = _parameters_of(plugin), spellings_of(plugin)
    values = {name: parameter.default for name, (parameter, _) in parameters.items()}
    for key, value in given.items():
        if key in spellings:
            name = spellings[key]
            if value is not None:
                values[name] = _convert(value, *parameters[name], f"{path}.{key}")
        elif key != "apiVersion" and (key, value) != ("kind", f"{plugin.name}Args"):
            raise InputError(f"{path}.{key}: unknown field{suggestion(key, spellings)}")
    for name, value in values.items():
        if value is inspect.Parameter.empty:
            raise InputError(
                f"{path}.{name}: required, because {plugin.name} has no default for it"
            )
    if plugin.check:
        try:
            plugin.check(
                **{name: values[name] for name in inspect.signature(plugin.check).parameters}
            )
        except ValueError as error:
            raise InputError(f"{path}.{error}") from None
    return values


def _parameters_of(plugin: Plugin) -> dict[str, tuple[inspect.Parameter, Any]]:
    functions = [hook.function for hook in plugin.hooks] + ([plugin.check] if plugin.check else [])
    return {
        name: (parameter, function)
        for function in functions
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.kind is parameter.KEYWORD_ONLY
    }


def _convert(value: object, parameter: inspect.Parameter, function: Any, path: str) -> Any:
    annotation = Any if parameter.annotation is parameter.empty else parameter.annotation
    try:
        # Only this one: the others may name types that exist for a type checker alone.
        if isinstance(annotation, str):
            annotation = eval(annotation, getattr(inspect.unwrap(function), "__globals__", {}))
        return convert_strictly(value, annotation, path)
    except (NameError, TypeError) as error:
        raise InputError(f"{path}: cannot be read as its annotation says: {error}") from None


def _camel(name: str) -> str:
    return re.sub(r"(?<=[^_])_(.)", lambda match: match[1].upper(), name)
