"""Kubernetes quantities as exact integers.

The API server rounds each quantity up to a thousandth. kube-scheduler adds those, and only then
rounds up to its own units: millicores for CPU, whole units for everything else.
"""

import math
import re
from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache

from scheduler.errors import InputError

Quantity = str | int | float

# The API accepts `memory: 1e30`. A node's ceiling times 100 still fits in 64 bits, and a request's
# ceiling is higher, so a saturated request fits nowhere.
MAX_ALLOCATABLE = 2**56
MAX_REQUEST = 2**57

_SYNTAX = re.compile(
    r"([+-]?(?:\d+\.?\d*|\.\d+))(?:[eE]([+-]?\d{1,18})|([KMGTPE]i|[numkMGTPE])?)", re.A
)
_DECIMAL_EXPONENTS = {"n": -9, "u": -6, "m": -3, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_BINARY_EXPONENTS = {"Ki": 10, "Mi": 20, "Gi": 30, "Ti": 40, "Pi": 50, "Ei": 60}


@lru_cache(maxsize=4096)
def parse_milli(quantity: Quantity) -> int:
    """A quantity in thousandths, rounded up."""
    value = parse_exactly(quantity)
    if value < 0:
        raise InputError(f"{quantity!r} is negative")
    return min(math.ceil(value * 1000), MAX_REQUEST * 1000)


def parse_exactly(quantity: Quantity) -> Fraction:
    match = _SYNTAX.fullmatch(str(quantity).strip())
    if match is None:
        raise InputError(f"{quantity!r} is not a quantity, such as 500m, 2 or 256Mi")
    digits, exponent, suffix = match.groups()
    value = Fraction(Decimal(digits))  # int() refuses thousands of digits
    if suffix in _BINARY_EXPONENTS:
        value *= 2 ** _BINARY_EXPONENTS[suffix]
    else:
        # Beyond this the result is saturated or rounded up to one, and the power would be huge.
        bound = len(digits) + 30
        power = int(exponent) if exponent else _DECIMAL_EXPONENTS.get(suffix, 0)
        value *= Fraction(10) ** max(-bound, min(power, bound))
    return value


def parse_list(quantities: Mapping[str, Quantity]) -> dict[str, int]:
    """A resource list in thousandths."""
    return {resource: parse_milli(quantity) for resource, quantity in quantities.items()}


def format_milli(resource: str, milli: int) -> str:
    """Thousandths as an exact quantity, such as 500m or 2Gi. A quota's names will do too."""
    if milli % 1000:
        return f"{milli}m"
    units = milli // 1000
    if units and (resource.endswith(("memory", "storage")) or "hugepages-" in resource):
        for suffix in ("Ti", "Gi", "Mi", "Ki"):
            if not units % (size := 2 ** _BINARY_EXPONENTS[suffix]):
                return f"{units // size}{suffix}"
    return str(units)


def format_units(resource: str, units: int) -> str:
    """The same for an amount in the scheduler's units."""
    return format_milli(resource, units if resource == "cpu" else units * 1000)


def to_units(milli: Mapping[str, int], ceiling: int) -> dict[str, int]:
    """A resource list in the scheduler's units."""
    return {
        resource: min(amount if resource == "cpu" else -(-amount // 1000), ceiling)
        for resource, amount in milli.items()
    }
