"""Replicas have nearly everything in common, so they share one copy of it."""

from collections.abc import Callable, Mapping
from functools import wraps
from types import MappingProxyType
from typing import TypeVar, TypeVarTuple

import msgspec

_Arguments = TypeVarTuple("_Arguments")
_Result = TypeVar("_Result")

_MAX_ENTRIES = 4096
_MAX_KEY_BYTES = 16_384
_encode = msgspec.msgpack.Encoder().encode


def shared(build: Callable[[*_Arguments], _Result]) -> Callable[[*_Arguments], _Result]:
    """Like `lru_cache`, for arguments that hold dicts: their encoding is the key."""
    results: dict[bytes, _Result] = {}

    @wraps(build)
    def lookup(*arguments: *_Arguments) -> _Result:
        key = _encode(arguments)
        if key in results:
            return results[key]
        result = build(*arguments)
        if len(results) >= _MAX_ENTRIES:
            results.clear()
        if len(key) <= _MAX_KEY_BYTES:
            results[key] = result
        return result

    return lookup


@shared
def read_only(mapping: dict[str, str]) -> Mapping[str, str]:
    return MappingProxyType(mapping)
