"""Opens the sandbox, or says why the engine has to run alone."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from scheduler.errors import ClusterError, InputError
from scheduler.sandbox.binaries import FOLDER_VARIABLE, find_binaries
from scheduler.sandbox.control_plane import ControlPlane


@contextmanager
def sandbox_if_possible(
    binaries: Path | None, warn: Callable[[str], None] | None
) -> Iterator[ControlPlane | None]:
    """Gives None, after a warning, where the sandbox cannot run. Without `warn`, that is an error.

    So is a folder that the user has named and that lacks the programs.
    """
    with ExitStack() as stack:
        folder = plane = None
        try:
            folder = find_binaries(binaries)
            plane = stack.enter_context(ControlPlane(folder))
        except (ClusterError, InputError) as error:
            if not warn or (not folder and (binaries or os.environ.get(FOLDER_VARIABLE))):
                raise
            warn(
                "The sandbox cannot run here, so this is the engine mode alone, with no API server "
                f"and no kube-scheduler: {error}"
            )
        yield plane
