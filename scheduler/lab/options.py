"""Checks of the keyword arguments that Python callers pass."""

from numbers import Integral

from scheduler.errors import InputError


def refuse_unless_between(lowest: int, highest: int, **numbers: object) -> None:
    """Each must be None or a whole number in that range."""
    for name, number in numbers.items():
        if not isinstance(number, Integral | None):
            raise InputError(f"{name}: must be a whole number")
        if number is not None and not lowest <= int(number) <= highest:
            raise InputError(f"{name}: must be from {lowest} to {highest:,}")
