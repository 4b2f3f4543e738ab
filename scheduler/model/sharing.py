"""Memoisation that lets replicas share one copy of their spec and labels.

Both decorators work on arguments that hold dicts: the key is a digest of their encoding.
"""

import sys
from collections.abc import Callable, Mapping, MutableMapping
from functools import wraps
from hashlib import blake2b
from typing import NoReturn, TypeVar, TypeVarTuple
from weakref import WeakValueDictionary

import msgspec

_Arguments = TypeVarTuple("_Arguments")
_Result = TypeVar("_Result")

_MAX_REMEMBERED = 512
_MAX_SEEN_ONCE = 16_384
_encode = msgspec.msgpack.Encoder().encode


def shared(build: Callable[[*_Arguments], _Result]) -> Callable[[*_Arguments], _Result]:
    """Equal arguments give the same object, for as long as anything uses it.

    What has been asked for only once is forgotten after a while. Every pod of a Job has labels of
    its own, and remembering them all would take more memory than they do.
    """
    repeated: MutableMapping[bytes, _Result] = WeakValueDictionary()
    seen_once: MutableMapping[bytes, _Result] = WeakValueDictionary()

    @wraps(build)
    def lookup(*arguments: *_Arguments) -> _Result:
        key = _digest(arguments)
        result = repeated.get(key)
        if result is None and (result := seen_once.pop(key, None)) is not None:
            repeated[key] = result
        elif result is None:
            if len(seen_once) >= _MAX_SEEN_ONCE:
                seen_once.clear()
            result = seen_once[key] = build(*arguments)
        return result

    return lookup


def remembered(build: Callable[[*_Arguments], _Result]) -> Callable[[*_Arguments], _Result]:
    """Like `lru_cache`, for arguments that hold dicts. It is emptied whenever it is full."""
    results: dict[bytes, _Result] = {}

    @wraps(build)
    def lookup(*arguments: *_Arguments) -> _Result:
        key = _digest(arguments)
        result = results.get(key)
        if result is None:
            if len(results) >= _MAX_REMEMBERED:
                results.clear()
            result = results[key] = build(*arguments)
        return result

    return lookup


def _digest(arguments: object) -> bytes:
    return blake2b(_encode(arguments), digest_size=16).digest()


class ReadOnly(dict[str, str]):
    """Unlike a mapping proxy, it can be referred to weakly."""

    __slots__ = ("__weakref__",)

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("labels and annotations are read-only")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse


_EMPTY = ReadOnly()


def read_only(mapping: dict[str, str]) -> Mapping[str, str]:
    """An immutable, shared copy of labels or annotations, with their strings interned."""
    return _interned(mapping) if mapping else _EMPTY


@shared
def _interned(mapping: dict[str, str]) -> Mapping[str, str]:
    return ReadOnly(zip(map(sys.intern, mapping), map(sys.intern, mapping.values())))
