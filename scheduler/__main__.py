"""The entry point. It handles signals before it imports anything that takes time.

The kernel drops a signal that a container's first process has no handler for.
"""

import os
import signal
import sys

_SERVERS = ("run", "extender", "shadow")


def main() -> None:
    is_server = next((each for each in sys.argv[1:] if not each.startswith("-")), "") in _SERVERS
    stop_signals = (signal.SIGINT, signal.SIGTERM)
    # Nothing needs cleaning up yet. A server keeps this handler until it starts to serve.
    for number in stop_signals:
        signal.signal(number, lambda *_: os._exit(0 if is_server else 128 + signal.SIGINT))
    from scheduler.cli.main import main as run_command

    # Both end a command with its clean-ups, even one that a script started with SIGINT ignored.
    for number in () if is_server else stop_signals:
        signal.signal(number, signal.default_int_handler)
    run_command()


if __name__ == "__main__":
    main()
