"""A minor release of Kubernetes. Some scores differ from one to the next."""

import re
from typing import NamedTuple

from scheduler.errors import InputError

_SUFFIX = r"[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*"
_PATCH = rf"\.(0|[1-9][0-9]*)(-{_SUFFIX})?(\+{_SUFFIX})?"
_VERSION = re.compile(rf"v?1\.(0|[1-9][0-9]{{0,2}})(\+|{_PATCH})?")


class Release(NamedTuple):
    major: int
    minor: int

    @classmethod
    def parse(cls, version: object) -> "Release":
        """From `1.36`, or a vendor's `1.36+` or `v1.36.2-gke.100`. The number 1.30 would be 1.3."""
        match = _VERSION.fullmatch(version) if isinstance(version, str) else None
        if match is None:
            raise InputError(f'{version!r} is not a Kubernetes version, such as "1.36"')
        return cls(1, int(match[1]))

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"

    @property
    def warning(self) -> str:
        """Says that this release is unsupported. Empty within the supported range."""
        if OLDEST <= self <= NEWEST:
            return ""
        outside = f"Kubernetes {self} is outside the supported range, {OLDEST} to {NEWEST}"
        if self < OLDEST:
            return f"{outside}: Tessera has not been tested on it"
        return f"{outside}: scheduling rules added since {NEWEST} are not honoured"


REFERENCE = Release(1, 34)
"""The release whose kube-scheduler the decisions are compared with."""
OLDEST, NEWEST = Release(1, 30), Release(1, 37)


def named_release(version: str | None) -> Release | None:
    """The release that a user has asked for, if any."""
    try:
        return None if version is None else Release.parse(version)
    except InputError as error:
        raise InputError(f"kubernetes-version: {error}") from None
