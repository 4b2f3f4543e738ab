"""Reads and rewrites one kubeconfig file. No error quotes it, because it holds secrets."""

import base64
import re
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from scheduler.errors import InputError
from scheduler.kube.kubeconfig_schema import Config
from scheduler.model.strict import convert

_TAG = "tag:yaml.org,2002:"
_LOCK_SECONDS = 5.0


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Like kubectl, it takes a date or a lone `=` for a string."""


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        # kubectl finds booleans and numbers where PyYAML does not, as in `y` and `1e3`.
        ambiguous = re.fullmatch(r"[yYnN]|[-+.\d].*", data)
        return self.represent_scalar(_TAG + "str", data, '"' if ambiguous else None)


_Loader.add_constructor(_TAG + "timestamp", _Loader.construct_yaml_str)
_Loader.add_constructor(_TAG + "value", _Loader.construct_yaml_str)
_Dumper.add_representer(str, _Dumper.represent_str)


@contextmanager
def located(where: object) -> Iterator[None]:
    """Says which file, entry or field an error is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    except OSError as error:
        name = "" if error.filename in (None, str(where)) else f"{error.filename}: "
        raise InputError(f"{where}: {name}{error.strerror}") from None


def read_config(path: Path) -> Config:
    with located(path):
        config = convert(_read_yaml(path), Config)
        for section in ("clusters", "users", "contexts"):
            for name, count in Counter(each.name for each in getattr(config, section)).items():
                if count > 1:
                    raise InputError(f'{section}: "{name}" is there more than once')
        return config


def file_or_data(field: str, file: str, data: str) -> bytes:
    """The contents of a setting that is given as `FIELD` or as `FIELD-data`."""
    if file and data:
        raise InputError(f"{field} and {field}-data are both set")
    if file:
        with located(field):
            return Path(file).read_bytes()
    try:
        return base64.b64decode("".join(data.split()), validate=True)
    except ValueError:
        raise InputError(f"{field}-data is not base64") from None


@contextmanager
def locked_for_writing(path: Path) -> Iterator[None]:
    """Takes the lock that kubectl takes, and fails at once if the file could not be saved."""
    lock, deadline = Path(f"{path}.lock"), time.monotonic() + _LOCK_SECONDS
    path.open("r+b").close()
    while True:
        try:
            lock.touch(exist_ok=False)
            break
        except FileExistsError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)
    try:
        yield
    finally:
        lock.unlink(missing_ok=True)


def update_auth_provider(path: Path, user: str, settings: Mapping[str, str]) -> None:
    """Writes in place, as kubectl does, which keeps the file's links, owner and mode."""
    config = _read_yaml(path)
    for each in config["users"]:
        if each.get("name", "") == user:
            each["user"]["auth-provider"]["config"].update(settings)
    path.write_bytes(yaml.dump(config, Dumper=_Dumper, sort_keys=False, encoding="utf-8"))


def _read_yaml(path: Path) -> Any:
    """kubectl reads only the first document."""
    try:
        return next(yaml.load_all(path.read_bytes(), _Loader), None) or {}
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        raise InputError(f"not valid YAML{f' at line {mark.line + 1}' if mark else ''}") from None
