"""What a compared policy is: for the results, and for the key under which its runs are saved."""

import re
import shlex
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from pickle import PicklingError
from secrets import token_bytes
from typing import Any

import cloudpickle
import msgspec

from scheduler.errors import InputError
from scheduler.framework.failures import file_of
from scheduler.framework.loading import PluginFile, load_plugins
from scheduler.framework.plugin import Hook, Ties
from scheduler.framework.profile import Profile
from scheduler.lab.own_measures import MeasureSource
from scheduler.loader.policy import Policy, flags_of, name_of

_UNPICKLABLE = (TypeError, ValueError, RuntimeError, PicklingError)


class Definition(msgspec.Struct, frozen=True):
    """An entry of `definitions` in `results.json`."""

    plugins: list[str]
    config: dict[str, Any]
    scorers: dict[str, int]
    """Each one's weight."""
    ties: Ties
    config_file: str | None
    """Where `config` is saved, for a policy that no options give."""
    command: str | None
    """Runs it live. None if a part of it exists only in the caller's Python."""


def define(policy: Policy, profile: Profile, out: Path | None) -> Definition:
    flags, file = policy.flags, None
    if flags is None and out:
        # Named by its contents too, so that a later sweep leaves an earlier command's file alone.
        stem = re.sub(r"[^A-Za-z0-9.=-]+", "_", policy.name).strip("_")[:100]
        checksum = zlib.crc32(msgspec.json.encode(policy.config))
        file = str(out / "policies" / f"{stem}-{checksum:08x}.json")
        flags = flags_of(file, None, policy.plugins, policy.ties)
    return Definition(
        plugins=[name_of(each, short=False) for each in policy.plugins],
        config=policy.config,
        scorers={step.hook.name: step.weight for step in profile.scorers},
        ties=profile.ties,
        config_file=file,
        command=shlex.join(["tessera", "run", *flags]) if flags else None,
    )


def sources_of(policy: Policy, measures: Sequence[MeasureSource], *, portable: bool) -> list[bytes]:
    """The code and variables of its plugins and of the measures, without what they import.

    Unless they must be `portable`, objects that cannot be pickled give a unique value.
    """
    plugins = load_plugins(policy.plugins)
    try:
        code = [_pickled(policy, measures)]
    except _UNPICKLABLE as error:
        if portable:
            cure = "put the plugin in a file, or pass jobs=1"
            raise InputError(f"policy {policy.name}: {error}; {cure}") from None
        code = [token_bytes()]
    code += [each.text for each in (*policy.plugins, *measures) if isinstance(each, PluginFile)]
    functions = [hook.function for plugin in plugins for hook in plugin.hooks]
    for function in functions + [each[1] for each in measures if isinstance(each, tuple)]:
        with suppress(OSError):  # a notebook's cell
            code.append(Path(file_of(function)).read_bytes())
    return code


def state_of(policy: Policy, measures: Sequence[MeasureSource]) -> bytes | None:
    """Changes with the variables that the caller's functions use. None if that cannot be told."""
    try:
        return _pickled(policy, measures)
    except _UNPICKLABLE:
        return None


def _pickled(policy: Policy, measures: Sequence[MeasureSource]) -> bytes:
    given = (*policy.plugins, *measures)
    pickled: bytes = cloudpickle.dumps([e for e in given if isinstance(e, Hook | type | tuple)])
    return pickled
