"""Device selectors: CEL expressions, evaluated as kube-scheduler does."""

from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from scheduler.model.cel.program import Program

NOT_INSTALLED = (
    "device selectors need the extra dra: pip install 'tessera-scheduler[dra]', or use the image"
)


class CelMissingError(Exception):
    pass


@lru_cache(maxsize=1024)
def compile_selector(expression: str) -> "Program":
    """Raises `CelMissingError` without the extra. A faulty expression has an `error`."""
    try:
        from scheduler.model.cel.program import Program
    except ImportError:
        raise CelMissingError(NOT_INSTALLED) from None
    return Program(expression)
