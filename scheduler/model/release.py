"""A minor release of Kubernetes. Some scores differ from one to the next."""

import re
from typing import NamedTuple

from scheduler.errors import InputError


class Release(NamedTuple):
    major: int
    minor: int

    @classmethod
    def parse(cls, version: str) -> "Release":
        """From `1.36`, or a server's `v1.36.2-gke.100`."""
        match = re.match(r"v?([0-9]{1,3})\.([0-9]{1,3})(?![0-9])", version)
        if match is None:
            raise InputError(f"{version!r} is not a Kubernetes version, such as 1.36")
        return cls(int(match[1]), int(match[2]))

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"


REFERENCE = Release(1, 34)
"""The release whose kube-scheduler the decisions are compared with."""
