"""One supervised R worker per process: started on first use, replaced when it fails."""

import atexit
import os
import pickle
import selectors
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from uc_bridge.r import installation
from uc_bridge.r.errors import RError
from uc_bridge.runtime.software import SCRIPTS

_POLL_SECONDS = 0.5


class _Worker:
    def __init__(self, r: installation.Installation) -> None:
        self.installation = r
        self.scratch = Path(tempfile.mkdtemp(prefix="uc-bridge-r-"))
        self.console = (self.scratch / "console").open("a+b", buffering=0)
        their_requests, requests = os.pipe()
        replies, their_replies = os.pipe()
        # Unbuffered, so that a fork which closes its copy cannot flush half a request.
        self.requests = os.fdopen(requests, "wb", buffering=0)
        self.replies = os.fdopen(replies, "rb", buffering=0)
        script = Path(__file__).with_name("worker.py")
        # `R CMD` sets the library path that R's own shared objects need.
        command = [r.home / "bin" / "R", "CMD", sys.executable, "-P", script, os.getpid()]
        command += [their_requests, their_replies, self.scratch, SCRIPTS / "bridge.R"]
        environment = {"RPY2_CFFI_MODE": "ABI", "TMPDIR": str(self.scratch)}
        try:
            self.process = subprocess.Popen(
                list(map(str, command)),
                env=installation.clean_environment(r.home) | environment,
                stdin=subprocess.DEVNULL,
                stdout=self.console,
                stderr=self.console,
                pass_fds=(their_requests, their_replies),
                start_new_session=True,
            )
        finally:
            os.close(their_requests)
            os.close(their_replies)
        self.ready = False

    def exchange(self, request: list[Any], timeout: float | None) -> Any:
        with open(self.requests.fileno(), "wb", closefd=False) as requests:
            pickle.dump(request, requests, protocol=5)
        request.clear()  # Or the data would be held here too, for as long as R works.
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        with selectors.DefaultSelector() as selector:
            selector.register(self.replies, selectors.EVENT_READ)
            while not selector.select(min(_POLL_SECONDS, deadline - time.monotonic())):
                # R's forks can keep the pipe open after R itself has died.
                if self.process.poll() is not None:
                    raise EOFError
                if time.monotonic() >= deadline:
                    raise TimeoutError
        with open(self.replies.fileno(), "rb", closefd=False) as replies:
            return pickle.load(replies)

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
        for file in (self.requests, self.replies, self.console):
            file.close()


_lock = threading.Lock()
_worker: _Worker | None = None


def exchange(request: list[Any], label: str, timeout: float | None) -> tuple[Any, str]:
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
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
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


def stop() -> None:
    """Stop this process's R and free its memory. The next call starts a new one."""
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
