"""How a request can fail."""

import re
from collections.abc import Mapping
from contextlib import suppress

import msgspec

from scheduler.errors import ClusterError


class _Status(msgspec.Struct):
    message: str = ""


class RequestError(ClusterError):
    retry_after: float = 0.0

    @property
    def transient(self) -> bool:
        return True

    @property
    def may_yet_apply(self) -> bool:
        """Whether the server may still be working on the request."""
        return True


class NoReplyError(RequestError):
    """The request may or may not have been applied."""


class UnreachableError(NoReplyError):
    """No connection could be made, or the server stayed silent."""


class DamagedReplyError(NoReplyError):
    def __init__(self, problem: Exception) -> None:
        super().__init__(f"the reply is damaged: {problem}")


class ApiError(RequestError):
    def __init__(self, status: int, body: bytes, headers: Mapping[str, str]) -> None:
        try:
            message = msgspec.json.decode(body, type=_Status).message
        except msgspec.DecodeError:  # a 429 has a plain-text body, and so may a proxy's reply
            message = body[:200].decode(errors="replace").strip()
        super().__init__(message or f"HTTP {status}")
        self.status = status
        with suppress(ValueError):
            self.retry_after = min(float(headers.get("Retry-After", 0)), 60)

    @property
    def transient(self) -> bool:
        return self.status in (401, 429) or self.status >= 500

    @property
    def may_yet_apply(self) -> bool:
        timed_out = re.search("(?i)timeout|timed out|deadline", str(self)) and "webhook" not in str(
            self
        )
        return self.status in (502, 504) or (self.status >= 500 and bool(timed_out))

    @property
    def lacks_permission(self) -> bool:
        """Admission and terminating namespaces answer 403 too."""
        return self.status == 403 and " cannot " in str(self) and 'User "' in str(self)
