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


def with_room(vector: Vector, length: int) -> Vector:
    """The vector itself if it is long enough, or else a longer copy padded with zeros."""
    if len(vector) >= length:
        return vector
    grown = np.zeros(max(length, 2 * len(vector)), vector.dtype)
    grown[: len(vector)] = vector
    return cast(Vector, grown)
