"""Replicas have nearly everything in common, so they share one copy of it.

Both decorators work on arguments that hold dicts: the key is a digest of their encoding.
"""

from collections.abc import Callable, Mapping, MutableMapping
from functools import wraps
from hashlib import blake2b
from typing import NoReturn, TypeVar, TypeVarTuple
from weakref import WeakValueDictionary

import msgspec

_Arguments = TypeVarTuple("_Arguments")
_Result = TypeVar("_Result")

_MAX_REMEMBERED = 512
_encode = msgspec.msgpack.Encoder().encode


def shared(build: Callable[[*_Arguments], _Result]) -> Callable[[*_Arguments], _Result]:
    """Equal arguments give the same object, for as long as anything uses it."""
    return _caching(build, WeakValueDictionary(), None)


def remembered(build: Callable[[*_Arguments], _Result]) -> Callable[[*_Arguments], _Result]:
    """Keeps a bounded number of results that nothing else holds on to."""
    return _caching(build, {}, _MAX_REMEMBERED)


def _caching(
    build: Callable[[*_Arguments], _Result],
    results: MutableMapping[bytes, _Result],
    limit: int | None,
) -> Callable[[*_Arguments], _Result]:
    @wraps(build)
    def lookup(*arguments: *_Arguments) -> _Result:
        key = blake2b(_encode(arguments), digest_size=16).digest()
        result = results.get(key)
        if result is None:
            if limit and len(results) >= limit:
                results.clear()
            result = results[key] = build(*arguments)
        return result

    return lookup


class _ReadOnly(dict[str, str]):
    """Unlike a mapping proxy, it can be referred to weakly."""

    __slots__ = ("__weakref__",)

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("labels and annotations are read-only")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse


@shared
def read_only(mapping: dict[str, str]) -> Mapping[str, str]:
    return _ReadOnly(mapping)
