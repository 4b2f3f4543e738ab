"""One line for each record, on stderr, as text or JSON."""

import json
import logging
import sys
import warnings
from datetime import UTC, datetime


def printable(text: str) -> str:
    """Escapes control characters, so that users' text cannot move the cursor or forge a line."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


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


def configure_logging(level: str, *, as_json: bool = False) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json=as_json))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    warnings.showwarning = lambda text, *_, **__: logging.getLogger("py.warnings").warning(text)
    logging.getLogger("scheduler").setLevel(level.upper())


def report_error(message: str) -> None:
    """Prints the error that ends a command, as JSON if the logs are."""
    if any(getattr(each.formatter, "as_json", False) for each in logging.getLogger().handlers):
        logging.getLogger("scheduler").error("%s", message)
    else:
        print(f"error: {printable(message)}", file=sys.stderr)
