"""Plugins from users' files."""

import sys
import traceback
import zlib
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from scheduler.errors import InputError
from scheduler.framework.plugin import Hook, Plugin

PluginSource = Hook | str | Path


def load_plugins(sources: Iterable[PluginSource] | PluginSource) -> list[Plugin]:
    """Hooks, and the hooks in files, grouped by name."""
    by_name: dict[str, dict[str, Hook]] = {}
    unique: dict[Hook | Path, Hook | Path] = {}
    for given in [sources] if isinstance(sources, PluginSource) else sources:
        if not isinstance(given, PluginSource):
            raise InputError(f"plugin {given!r} is not a path, a @scorer or a @node_filter")
        source = given if isinstance(given, Hook) else Path(given)
        unique.setdefault(source if isinstance(source, Hook) else source.resolve(), source)
    for source in unique.values():
        for hook in [source] if isinstance(source, Hook) else _hooks_in(source):
            other = by_name.setdefault(hook.name, {}).setdefault(hook.point, hook)
            if other is not hook:
                raise InputError(
                    f"plugin {hook.name} is in both {_file_of(other)} and {_file_of(hook)}"
                )
    return [Plugin(name, tuple(hooks.values()), builtin=False) for name, hooks in by_name.items()]


def describe_failure(error: BaseException, file: str, line: int | None = None) -> str:
    """An exception with the last line of the user's file that it passed through."""
    lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
    if isinstance(error, SyntaxError) and not lines:
        return f"{file}:{error.lineno}: SyntaxError: {error.msg}"
    line = lines[-1] if lines else line
    return f"{file}{f':{line}' if line else ''}: {type(error).__name__}: {error}"


def describe_hook_failure(hook: Hook, error: BaseException) -> str:
    """A wrong result has no line of its own, so it gets the function's first."""
    code = getattr(hook.function, "__code__", None)
    return describe_failure(error, _file_of(hook), code.co_firstlineno if code else None)


def _file_of(hook: Hook) -> str:
    code = getattr(hook.function, "__code__", None)
    return code.co_filename if code else repr(hook.function)


def _hooks_in(path: Path) -> list[Hook]:
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    # Registered under a name of its own, because dataclasses and pickle look modules up.
    module = ModuleType(f"tessera_plugin_{zlib.crc32(bytes(path.resolve())):08x}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    try:
        exec(compile(source, str(path), "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(describe_failure(error, str(path))) from error
    hooks = [value for value in vars(module).values() if isinstance(value, Hook)]
    if not hooks:
        raise InputError(f"{path}: no function is marked @scorer or @node_filter")
    return hooks
