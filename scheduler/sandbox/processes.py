"""Child processes and a scratch folder that cannot outlive this process, even after kill -9."""

import shutil
import socket
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

# A shell that waits for its stdin to close, as it does however this process ends. It then kills its
# process group, which holds only our children, and removes the folder.
_WATCHDOG = 'trap "" TERM; read _; kill -TERM 0; sleep 1; rm -rf "$1"; kill -KILL 0'


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for each in sockets:
            each.bind(("127.0.0.1", 0))
        return [each.getsockname()[1] for each in sockets]


class Processes:
    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="tessera-sandbox-"))
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, "tessera-watchdog", self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        self._children: list[subprocess.Popen[bytes]] = []

    def start(self, name: str, command: Sequence[str | Path]) -> subprocess.Popen[bytes]:
        """Starts a program, whose output replaces the contents of `log(name)`."""
        with self.log(name).open("wb") as log:
            child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                process_group=self._watchdog.pid,
            )
        self._children = [*(each for each in self._children if each.returncode is None), child]
        return child

    def log(self, name: str) -> Path:
        return self.folder / f"{name}.log"

    def log_tail(self, name: str) -> str:
        return " ".join(self.log(name).read_text(errors="replace").splitlines()[-3:])

    def close(self) -> None:
        for child in (*reversed(self._children), self._watchdog):
            kill(child)
        if self._watchdog.stdin:
            self._watchdog.stdin.close()
        shutil.rmtree(self.folder, ignore_errors=True)


def kill(child: subprocess.Popen[bytes]) -> None:
    """Kills and reaps a child. None of them has state worth a graceful stop."""
    child.kill()
    child.wait()
