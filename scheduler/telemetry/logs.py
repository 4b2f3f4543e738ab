"""One line for each record, on stderr, as text or JSON."""

import json
import logging
import warnings
from collections.abc import Iterable
from datetime import UTC, datetime

from scheduler.telemetry.terminal import printable, tell


class _Formatter(logging.Formatter):
    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self.as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        fields = {
            "time": time.replace("+00:00", "Z"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
        }
        traceback = self.formatException(record.exc_info) if record.exc_info else ""
        if self.as_json:
            return json.dumps(fields | ({"traceback": traceback} if traceback else {}))
        return f"{printable(' '.join(fields.values()))}\n{traceback}".rstrip()


class _Teller(logging.Handler):
    """For a command that answers and ends: no times, and each warning once."""

    def __init__(self) -> None:
        super().__init__()
        self.warnings: dict[str, None] = {}

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        if record.levelno < logging.WARNING:
            tell(text)
        elif text not in self.warnings:
            self.warnings[text] = None
            tell(f"warning: {text}")


def configure_logging(level: str, *, as_json: bool = False) -> None:
    """For a server."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json=as_json))
    _log_to(handler, level)


def gather_warnings(level: str = "warning") -> None:
    """Prints warnings as they come, and keeps them for `all_warnings`."""
    _log_to(_Teller(), level)


def all_warnings(more: Iterable[str] = ()) -> list[str]:
    """Those that were logged, and these, which are printed now."""
    tellers = (each for each in logging.getLogger().handlers if isinstance(each, _Teller))
    teller = next(tellers, None) or _Teller()
    for text in more:
        teller.emit(logging.makeLogRecord({"msg": text, "levelno": logging.WARNING}))
    return list(teller.warnings)


def report_error(message: str) -> None:
    """Prints the error that ends a command, as JSON if the logs are."""
    if any(getattr(each.formatter, "as_json", False) for each in logging.getLogger().handlers):
        logging.getLogger("scheduler").error("%s", message)
    else:
        tell(f"error: {message}")


def _log_to(handler: logging.Handler, level: str) -> None:
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    warnings.showwarning = lambda text, *_, **__: logging.getLogger("py.warnings").warning(text)
    logging.getLogger("scheduler").setLevel(level.upper())
