"""What a compared policy is: for the results, and for the key under which its runs are saved."""

import re
import shlex
import zlib
from contextlib import suppress
from pathlib import Path
from pickle import PicklingError
from typing import Any

import cloudpickle
import msgspec

from scheduler.errors import InputError
from scheduler.framework.failures import file_of
from scheduler.framework.loading import PluginFile, load_plugins
from scheduler.framework.plugin import Hook, Ties
from scheduler.framework.profile import Profile
from scheduler.loader.policy import Policy, flags_of, name_of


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


def sources_of(policy: Policy) -> list[bytes]:
    """The source of its plugins, without the modules that they import."""
    try:
        code = [cloudpickle.dumps(each) for each in policy.plugins if isinstance(each, Hook | type)]
    except (TypeError, PicklingError) as error:
        raise InputError(f"policy {policy.name}: {error}; put the plugin in a file") from None
    code += [each.text for each in policy.plugins if isinstance(each, PluginFile)]
    for plugin in load_plugins(policy.plugins):
        with suppress(OSError):  # a notebook's cell
            code += [Path(file_of(hook.function)).read_bytes() for hook in plugin.hooks]
    return code
