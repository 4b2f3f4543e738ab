"""The API's timestamps and durations as numbers. Nothing here reads a clock."""

import re
from datetime import UTC, datetime

from scheduler.errors import InputError

_PART = r"(\d+\.?\d*|\.\d+)(ns|us|µs|ms|s|m|h)"
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}


def unix_seconds(timestamp: str, field: str) -> float:
    try:
        moment = datetime.fromisoformat(timestamp)
    except ValueError:
        raise InputError(
            f"{field}: {timestamp!r} is not a time, such as 2026-01-31T12:00:00Z"
        ) from None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def duration_seconds(duration: str, field: str) -> float:
    """Reads one of Go's durations, such as `1m30s`."""
    if not re.fullmatch(f"(?:{_PART})+", duration):
        raise InputError(f"{field}: {duration!r} is not a duration, such as 15s")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PART, duration))
