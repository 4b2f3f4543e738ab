"""Array types and the few operations that every column needs."""

from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

# Amounts are whole numbers held as floats: exact up to 2**53, faster to divide than integers, and
# they cannot wrap around in a plugin's arithmetic.
Numbers = NDArray[np.float64]
Mask = NDArray[np.bool_]
Rows = NDArray[np.intp]

Vector = TypeVar("Vector", bound=NDArray[Any])


def frozen(vector: Vector) -> Vector:
    vector.setflags(write=False)
    return vector


def stable_order(*keys: Numbers | Rows) -> Rows:
    """The indices that sort by the first key, then by the second and so on: `lexsort`, but faster.

    Keys are whole numbers. They are packed with the index into as few integers as hold them,
    because NumPy sorts plain integers many times faster than it sorts indices.
    """
    size = len(keys[0])
    order = index = np.arange(size)
    if not size:
        return order
    index_bits = size.bit_length()
    packed, bits = index, index_bits
    for key in reversed(keys):
        offsets = (key - key.min()).astype(np.intp)
        width = int(offsets.max()).bit_length()
        if bits + width > 63:
            order = order[np.sort(packed) & (1 << index_bits) - 1]
            packed, bits = index, index_bits
        if width:
            packed, bits = packed | offsets[order] << bits, bits + width
    return order.take(np.sort(packed) & (1 << index_bits) - 1)


def ranks_within(runs: Rows) -> Rows:
    """For each entry, how many equal ones come directly before it."""
    index = np.arange(len(runs))
    starts = np.where(np.diff(runs, prepend=-1) != 0, index, 0)
    return index - np.maximum.accumulate(starts)


def with_room(vector: Vector, length: int) -> Vector:
    """The vector itself if it is long enough, or else a longer copy padded with zeros."""
    if len(vector) >= length:
        return vector
    grown = np.zeros(max(length, 2 * len(vector)), vector.dtype)
    grown[: len(vector)] = vector
    return cast(Vector, grown)
