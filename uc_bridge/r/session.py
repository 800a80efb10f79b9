"""One supervised R worker per process: started on first use, replaced when it fails."""

import atexit
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from uc_bridge.r import installation
from uc_bridge.r.errors import RError
from uc_bridge.r.text import text, texts
from uc_bridge.r.wire import NULL, Channel, Held, Node
from uc_bridge.runtime.software import SCRIPTS

_POLL_SECONDS = 0.5
_SOCKET_BYTES = 1 << 20
# Filling a large new vector is five times as fast in huge pages. numpy asks for them itself.
_HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}


class _Worker:
    def __init__(self, r: installation.Installation) -> None:
        self.installation = r
        self.scratch = Path(tempfile.mkdtemp(prefix="uc-bridge-r-"))
        self.console = (self.scratch / "console").open("a+b", buffering=0)
        self.connection, theirs = socket.socketpair()
        for end in (self.connection, theirs):
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BYTES)
        # Objects are dropped at any moment, also amid a call, so that news has a pipe of its own.
        their_drops, self.drops = os.pipe()
        os.set_blocking(self.drops, False)
        weakref.finalize(self, os.close, self.drops).atexit = False
        self.kept: set[str] = set()
        self.dropped: deque[bytes] = deque()
        script = Path(__file__).with_name("worker.py")
        # `R CMD` sets the library path that R's own shared objects need.
        command = [r.home / "bin" / "R", "CMD", sys.executable, "-P", script, os.getpid()]
        command += [theirs.fileno(), their_drops, self.scratch, SCRIPTS / "bridge"]
        environment = {"RPY2_CFFI_MODE": "ABI", "TMPDIR": str(self.scratch)}
        try:
            self.process = subprocess.Popen(
                list(map(str, command)),
                env=_HUGE_PAGES | installation.clean_environment(r.home) | environment,
                stdin=subprocess.DEVNULL,
                stdout=self.console,
                stderr=self.console,
                pass_fds=(theirs.fileno(), their_drops),
                start_new_session=True,
            )
        finally:
            theirs.close()
            os.close(their_drops)
        self.ready = False

    def exchange(self, request: list[Node], timeout: float | None) -> Any:
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)

        def check() -> None:
            # R's forks can keep the socket open after R itself has died.
            if self.process.poll() is not None:
                raise EOFError
            if time.monotonic() >= deadline:
                raise TimeoutError

        self.connection.settimeout(min(_POLL_SECONDS, timeout or _POLL_SECONDS))
        channel = Channel(self.connection, check)
        channel.send(request, self.stand_in)
        request.clear()  # Or the data would be held here too, for as long as R works.
        reply, kept = channel.receive(_allocate)
        self.kept.update(texts(kept))
        self.report_drops()
        return reply

    def stand_in(self, held: Held) -> list[Node]:
        if held._key in self.kept:
            return [text([held._key]), NULL, NULL]
        return [text([held._key]), ("raw", held._snapshot, {}), text(held._packages)]

    def report_drops(self) -> None:
        with suppress(IndexError, BrokenPipeError):
            while line := self.dropped.popleft():
                try:
                    os.write(self.drops, line)
                except BlockingIOError:  # R is busy, and hears of the rest after its call.
                    self.dropped.append(line)
                    return

    def take_console(self) -> str:
        self.console.seek(0)
        printed = self.console.read()
        self.console.truncate(0)
        return printed.decode(errors="replace")

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.close()
        shutil.rmtree(self.scratch, ignore_errors=True)

    def close(self) -> None:
        for file in (self.connection, self.console):
            file.close()


def _allocate(layout: list[tuple[str, int]]) -> list[tuple[Any, Any]]:
    buffers = (np.empty(length, dtype=code) for code, length in layout)
    return [(buffer, buffer) for buffer in buffers]


_lock = threading.Lock()
_worker: _Worker | None = None


def exchange(request: list[Node], label: str, timeout: float | None) -> tuple[Any, str]:
    """Send one request; return the reply and what R printed."""
    global _worker
    r = installation.find()
    with _lock:
        if _worker and (_worker.installation != r or _worker.process.poll() is not None):
            _discard()
        worker = _worker = _worker or _Worker(r)
        try:
            if not worker.ready:
                # An empty request waits for R to start, which a time-out does not count.
                worker.exchange([], None)
                worker.ready = True
            return worker.exchange(request, timeout), worker.take_console()
        except TimeoutError:
            problem = f"{label} did not finish within {timeout:g} seconds, so R was stopped."
        except (EOFError, ConnectionError):
            problem = _cause_of_death(worker, label)
        except BaseException:
            # After Ctrl-C, the reply still to come would be taken for the next call's.
            _discard()
            raise
        console = worker.take_console()
        _discard()
    last_lines = "\n".join(console.strip().splitlines()[-10:])
    error = RError(f"{problem} Its last output:\n{last_lines}" if last_lines else problem)
    error.console = console
    raise error


def _cause_of_death(worker: _Worker, label: str) -> str:
    with suppress(subprocess.TimeoutExpired):
        worker.process.wait(timeout=2)
    status = worker.process.returncode or 0
    how = f"signal {-status}, {signal.strsignal(-status)}" if status < 0 else f"status {status}"
    if not worker.ready:
        return f"R could not start inside Python ({how}). Run `uc-bridge doctor`."
    hint = " It may have run out of memory." if status == -signal.SIGKILL else ""
    return f"R ended during {label} ({how}).{hint} The next call starts a new R."


def release(key: str, size: int) -> None:
    """Let R free an object. This takes no lock and never waits, since a finaliser calls it."""
    worker = _worker
    if worker and key in worker.kept:
        worker.kept.discard(key)
        worker.dropped.append(f"{key} {size} ".encode())
        worker.report_drops()


def stop() -> None:
    """Stop this process's R and free its memory.

    The next call starts a new R. Objects from earlier calls stay usable.
    """
    with _lock:
        _discard()


@atexit.register
def _discard() -> None:
    global _worker
    worker, _worker = _worker, None
    if worker:
        worker.kill()


def _disown_after_fork() -> None:
    """A forked child leaves its parent's R alone, and starts its own."""
    global _lock, _worker
    if _worker:
        _worker.close()
        _worker.process.returncode = 0
    _lock, _worker = threading.Lock(), None


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_disown_after_fork)
