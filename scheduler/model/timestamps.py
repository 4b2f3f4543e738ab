"""The API's timestamps as numbers. Nothing here reads a clock."""

from datetime import UTC, datetime

from scheduler.errors import InputError


def unix_seconds(timestamp: str, field: str) -> float:
    try:
        moment = datetime.fromisoformat(timestamp)
    except ValueError:
        raise InputError(
            f"{field}: {timestamp!r} is not a time, such as 2026-01-31T12:00:00Z"
        ) from None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
