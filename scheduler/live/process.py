"""Runs the service as a process's main job: its threads, signals and the HTTP routes."""

import asyncio
import faulthandler
import gc
import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from scheduler.kube.tasks import until_first_ends
from scheduler.live.service import Service
from scheduler.live.worker import Worker
from scheduler.telemetry.metrics import Metrics
from scheduler.telemetry.server import Routes, serve

logger = logging.getLogger(__name__)

# Records form no cycles, so frequent collections would find nothing and stall decisions.
_ALLOCATIONS_PER_COLLECTION = 50_000
# A request takes the GIL back dozens of times, and waits this long each time for a busy plugin.
_SWITCH_SECONDS = 0.0005
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_PLUGIN_GRACE_SECONDS = 2.0
# The manifests' grace period is 30 seconds.
_STOP_SECONDS = 25.0


def tune_runtime() -> None:
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)


def run_process(service: Service, metrics: Metrics, address: tuple[str, int]) -> None:
    checks = service.liveness_problems, service.readiness_problems, service.is_connected
    with serve(address, Routes(metrics.registry, *checks)) as port:
        service.on_connected = lambda: logger.info("serving /metrics on %s:%d", address[0], port)
        run_main(service.run, service.stop, service.worker)


def run_main(
    run: Callable[[], Coroutine[Any, Any, None]], stop: Callable[[], None], worker: Worker
) -> None:
    """SIGINT and SIGTERM call `stop`, which must make `run` return.

    The event loop gets a thread of its own. Plugins stay on the thread that imported them, which
    an SQLite connection, for one, insists on.
    """
    tune_runtime()
    sys.setswitchinterval(_SWITCH_SECONDS)
    served = threading.Event()

    async def main(signals: socket.socket) -> None:
        asyncio.get_running_loop().set_exception_handler(_log_loop_error)
        await until_first_ends(run(), _stop_on_signals(signals, stop))

    def run_loop(signals: socket.socket) -> None:
        try:
            with asyncio.Runner(loop_factory=_new_loop) as runner:
                runner.run(main(signals))
        finally:
            worker.close()
            if not served.wait(_PLUGIN_GRACE_SECONDS):
                _exit_under_a_plugin(sys.exception())

    with _signal_numbers() as signals, ThreadPoolExecutor(1, "loop") as thread:
        outcome = thread.submit(run_loop, signals)
        worker.serve()
        served.set()
    outcome.result()


@contextmanager
def _signal_numbers() -> Iterator[socket.socket]:
    """A socket with a byte for each signal. A handler would wait for a plugin's call into C."""
    reader, writer = socket.socketpair()
    with reader, writer:
        reader.setblocking(False)
        writer.setblocking(False)
        signal.set_wakeup_fd(writer.fileno())
        if sys.platform != "win32":  # a signal to a plugin's child process is not meant for us
            os.register_at_fork(after_in_child=_default_signals)
        for number in _STOP_SIGNALS:
            signal.signal(number, lambda *_: _set_exit_deadline())
        try:
            yield reader
        finally:
            signal.set_wakeup_fd(-1)


def _default_signals() -> None:
    signal.set_wakeup_fd(-1)
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_DFL)


def _set_exit_deadline() -> None:
    """Kills the process if it has not stopped in time, even while C code holds the GIL."""
    faulthandler.dump_traceback_later(_STOP_SECONDS, exit=True)


async def _stop_on_signals(signals: socket.socket, stop: Callable[[], None]) -> None:
    while True:
        [number] = await asyncio.get_running_loop().sock_recv(signals, 1)
        if number in _STOP_SIGNALS:
            stop()


def _exit_under_a_plugin(error: BaseException | None) -> None:
    """Exits at once, since an orderly exit would wait for the plugin on the main thread."""
    logger.warning("exiting while a plugin is still running", exc_info=error)
    os._exit(1 if error else 0)


def _log_loop_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Quiets uvloop's errors about abandoned handshakes, which their requests have reported."""
    if "transport" in context:
        logger.debug("%s: %s", context["message"], context.get("exception"))
    else:
        loop.default_exception_handler(context)


def _new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()
