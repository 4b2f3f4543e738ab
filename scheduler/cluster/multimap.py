"""A map from a key to a set of names, compact where most keys have only one."""

from collections.abc import Collection, Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)


class MultiMap(Generic[K]):
    """A set for each key would cost 200 bytes, so a lone name is stored bare."""

    def __init__(self) -> None:
        self._names: dict[K, str | set[str]] = {}

    def __getitem__(self, key: K) -> Collection[str]:
        names = self._names.get(key, ())
        return (names,) if isinstance(names, str) else names

    def add(self, key: K, name: str) -> None:
        names = self._names.setdefault(key, name)
        if isinstance(names, set):
            names.add(name)
        elif names != name:
            self._names[key] = {names, name}

    def remove(self, key: K, name: str) -> None:
        names = self._names[key]
        if isinstance(names, str):
            del self._names[key]
        else:
            names.remove(name)
            if len(names) == 1:
                self._names[key] = names.pop()

    def as_dict(self) -> dict[K, set[str]]:
        return {key: set(self[key]) for key in self._names}
