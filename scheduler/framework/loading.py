"""Users' plugins: from objects, files, or the entry points of installed packages."""

import inspect
import re
import sys
import warnings
import zlib
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeGuard

from scheduler.errors import InputError
from scheduler.framework.failures import code_of, describe_failure, file_of
from scheduler.framework.feeds import Feed
from scheduler.framework.hook_names import METHODS, decorator_meant, names_used
from scheduler.framework.plugin import Hook, Plugin
from scheduler.framework.stateful import Stateful
from scheduler.model.spelling import suggestion

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

ENTRY_POINT_GROUP = "tessera.plugins"
_NO_SUCH_NAME = re.compile(r"cannot import name '(\w+)' from 'scheduler'")
_NO_HOOK = "has no hook, such as score, filter or queue_sort"


@dataclass(frozen=True)
class PluginFile:
    """A file that has been read, so that it can travel to another machine."""

    path: Path
    text: bytes

    @classmethod
    def read(cls, path: Path) -> "PluginFile":
        try:
            return cls(path, path.read_bytes())
        except OSError as error:
            hint = "" if path.suffix else suggestion(str(path), installed_plugins())
            raise InputError(f"{path}: {error.strerror}{hint}") from None


PluginSource = Hook | Feed | type[Stateful] | PluginFile | str | Path


def load_plugins(sources: Iterable[PluginSource] | PluginSource) -> list[Plugin]:
    """Every hook of the sources, grouped by name. Each plugin has the feeds of them all."""
    unique: dict[object, PluginSource] = {}
    for given in as_list(sources):
        if _is_stateful(given) and not _declared_by(given):
            raise InputError(f"plugin {given._name} {_NO_HOOK}")
        if not isinstance(given, PluginFile | str | Path | Feed) and not _declared_by(given):
            raise InputError(
                f"plugin {given!r} is not a path, a @scorer, a @node_filter, another hook or a "
                "Stateful class"
            )
        place = given.path if isinstance(given, PluginFile) else given
        key = Path(place).resolve() if isinstance(place, str | Path) else place
        unique.setdefault(key, given)
    by_name: dict[str, dict[str, Hook]] = {}
    declared = [each for source in unique.values() for each in _contents_of(source)]
    for hook in (each for each in declared if isinstance(each, Hook)):
        other = by_name.setdefault(hook.name, {}).setdefault(hook.point, hook)
        if other is not hook:
            files = f"{file_of(other.function)} and {file_of(hook.function)}"
            raise InputError(f"plugin {hook.name} is in both {files}")
    feeds = _feeds_of(declared)
    if feeds and not by_name:
        raise InputError(f"feed {feeds[0].name} comes with no hook that could read it")
    return [
        Plugin(name, tuple(hooks.values()), builtin=False, feeds=feeds)
        for name, hooks in by_name.items()
    ]


def installed_plugins() -> dict[str, "EntryPoint"]:
    from importlib.metadata import entry_points  # slow to import, and seldom needed

    return {each.name: each for each in entry_points(group=ENTRY_POINT_GROUP)}


def is_installed(source: str | Path) -> bool:
    """Whether this is an entry point's name. A file of the same name comes first."""
    return not Path(source).is_file() and str(source) in installed_plugins()


def as_list(given: Any) -> list[Any]:
    """Callers may pass one source in place of several."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _feeds_of(declared: Iterable[Hook | Feed]) -> tuple[Feed, ...]:
    """Those that are declared, and those that are top-level names of a hook's module."""
    values: list[object] = []
    for each in declared:
        if isinstance(each, Hook):
            values += getattr(inspect.unwrap(each.function), "__globals__", {}).values()
        values.append(each)
    by_name: dict[str, Feed] = {}
    for feed in (each for each in values if isinstance(each, Feed)):
        first, second = _place_of(by_name.setdefault(feed.name, feed)), _place_of(feed)
        # A file that is both loaded and imported defines its feeds twice.
        if first != second:
            raise InputError(f"feed {feed.name} is in both {first} and {second}")
    return tuple(by_name[name] for name in sorted(by_name))


def _place_of(feed: Feed) -> str:
    code = code_of(feed.function)
    return f"{Path(code.co_filename).resolve()}:{code.co_firstlineno}" if code else repr(feed)


def _contents_of(source: PluginSource) -> Sequence[Hook | Feed]:
    if isinstance(source, Feed):
        return [source]
    if not isinstance(source, PluginFile | str | Path):
        return _declared_by(source)
    found: object
    if isinstance(source, PluginFile):
        where, found = str(source.path), execute(source, _refuse_unmarked)
    elif is_installed(source):
        where, found = f"plugin {source}", _import(installed_plugins()[str(source)])
    else:
        return _contents_of(PluginFile.read(Path(source)))
    values = vars(found).values() if isinstance(found, ModuleType) else [found]
    # A class that another one here extends is a part of that one.
    bases = [base for value in values if isinstance(value, type) for base in value.__mro__[1:]]
    leaves = [value for value in values if not any(value is base for base in bases)]
    hooks = [hook for value in leaves for hook in _declared_by(value)]
    if not hooks and (idle := next(filter(_is_stateful, leaves), None)):
        raise InputError(f"{where}: plugin {idle._name} {_NO_HOOK}")
    if not hooks:
        raise InputError(
            f"{where}: no function is marked @scorer or @node_filter or as another hook, "
            "and no class is Stateful"
        )
    return [*hooks, *(value for value in values if isinstance(value, Feed))]


def _is_stateful(value: object) -> TypeGuard[type[Stateful]]:
    return isinstance(value, type) and issubclass(value, Stateful) and value is not Stateful


def _declared_by(value: object) -> list[Hook]:
    if _is_stateful(value):
        return list(value._hooks)
    return [value, *filter(None, [value.undo])] if isinstance(value, Hook) else []


def _import(entry_point: "EntryPoint") -> object:
    try:
        return entry_point.load()
    except (Exception, SystemExit) as error:
        file = getattr(sys.modules.get(entry_point.module), "__file__", None) or entry_point.value
        raise InputError(f"plugin {entry_point.name}: {describe_failure(error, file)}") from error


def execute(
    file: PluginFile, check: Callable[[Path, ModuleType, Container[str]], None] | None = None
) -> ModuleType:
    """Runs a user's file as a module. `check` also gets the names that its code uses."""
    # Registered under a name of its own, because dataclasses and pickle look modules up.
    module = ModuleType(f"tessera_plugin_{zlib.crc32(bytes(file.path.resolve())):08x}")
    module.__file__ = str(file.path)
    sys.modules[module.__name__] = module
    # Last, so that the files beside it can be imported and cannot hide an installed module.
    if (folder := str(file.path.absolute().parent)) not in sys.path:
        sys.path.append(folder)
    try:
        code = compile(file.text, str(file.path), "exec")
        exec(code, vars(module))
    except (Exception, SystemExit) as error:
        imported = _NO_SUCH_NAME.match(str(error)) if isinstance(error, ImportError) else None
        if imported and (meant := decorator_meant(imported[1])):
            raise InputError(f"{file.path}: scheduler has no {imported[1]}; use {meant}") from None
        raise InputError(describe_failure(error, str(file.path))) from error
    if check:
        check(file.path, module, set(names_used(code)))
    return module


def _refuse_unmarked(path: Path, module: ModuleType, used: Container[str]) -> None:
    """A function that has a hook's name, and that its file neither marks nor uses."""
    has_hooks = any(map(_declared_by, vars(module).values()))
    for name, value in vars(module).items():
        own = callable(value) and getattr(value, "__module__", None) == module.__name__
        if not own or name in used or name.startswith("_"):
            continue
        if isinstance(value, type) and not _is_stateful(value) and METHODS.keys() & vars(value):
            warnings.warn(f"{path}: {name} is no plugin unless it extends Stateful", stacklevel=1)
        if not inspect.isfunction(value):
            continue
        # Beside a working plugin, a spare `score` or a near miss is more likely a draft.
        meant = decorator_meant(name, exactly=has_hooks)
        if meant and not (has_hooks and name in ("score", "filter", "annotate")):
            raise InputError(f"{path}: nothing calls {name}; did you mean {meant}?")
