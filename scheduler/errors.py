"""The errors that users see. Each says whose fault it was, and maps to one exit code."""


class TesseraError(Exception):
    """Base of every error that Tessera raises on purpose."""


class InputError(TesseraError, ValueError):
    """An object, configuration, plugin file or argument is wrong."""


class ClusterError(TesseraError):
    """The cluster cannot be reached or started, or it refuses."""


def refuse(*checks: tuple[object, str]) -> None:
    """Raises the message of the first check that is true."""
    for wrong, message in checks:
        if wrong:
            raise InputError(message)
