"""Supervised R processes: started on first use, and replaced when they fail.

Calls share one that keeps no state. Each `Session` has its own.
"""

import atexit
import codecs
import ctypes
import os
import select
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
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from uc_bridge.r import installation
from uc_bridge.r.errors import RError
from uc_bridge.r.vectors import integers, text, texts
from uc_bridge.r.wire import NULL, Channel, Held, Node
from uc_bridge.runtime.fingerprints import SCRIPTS

_POLL_SECONDS = 0.1
_SECONDS_TO_OBEY = 5.0
_SECONDS_BEFORE_AN_INTERRUPT = 0.15
_SECONDS_BETWEEN_INTERRUPTS = 1.0
_SOCKET_BYTES = 1 << 20
# Filling a large new vector is five times as fast in huge pages. numpy asks for them itself.
_HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
# R grows its heap in small steps, each after a full collection, which is slow with Bioconductor.
_FAST_GROWTH = {"R_GC_MEM_GROW": "3"}
_STATE_IS_GONE = "The session's state is gone: its variables, packages and options."


class Listener(Protocol):
    """What happens during a call."""

    sent: dict[str, Held]

    def printed(self, output: str) -> None: ...

    def answer(self, question: Node) -> Node: ...


class _ParentEnd(Channel):
    def _copy_directly(self, buffers: list[memoryview], *, is_sending: bool) -> bool:
        pid, *addresses = np.frombuffer(self._read(8 * (len(buffers) + 1)), np.uint64).tolist()
        is_done = sys.platform == "linux" and _copy(pid, buffers, addresses, is_sending)
        self._write([memoryview(bytes([is_done]))])
        return is_done


def _copy(pid: int, buffers: list[memoryview], addresses: list[int], is_sending: bool) -> bool:
    """Copy directly to or from a child's memory. False if the system forbids it."""
    libc, span = ctypes.CDLL(None), ctypes.c_size_t * 2
    copy = libc.process_vm_writev if is_sending else libc.process_vm_readv
    copy.restype, one, no_flags = ctypes.c_ssize_t, ctypes.c_ulong(1), ctypes.c_ulong(0)
    for buffer, there in zip(buffers, addresses, strict=True):
        here, left = np.frombuffer(buffer, np.uint8).ctypes.data, buffer.nbytes
        while left:  # A call moves at most 2 GB.
            moved = copy(pid, span(here, left), one, span(there, left), one, no_flags)
            if moved <= 0:
                return False
            here, there, left = here + moved, there + moved, left - moved
    return True


class _Worker:
    def __init__(self, r: installation.Installation) -> None:
        self.installation = r
        self.scratch = Path(tempfile.mkdtemp(prefix="uc-bridge-r-"))
        self.console = (self.scratch / "console").open("a+b", buffering=0)
        self.console_read = 0
        self.decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.connection, theirs = socket.socketpair()
        for end in (self.connection, theirs):
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BYTES)
        self.connection.settimeout(_POLL_SECONDS)
        self.poller = select.poll()
        self.poller.register(self.connection, select.POLLIN)
        # Python may drop an R object in the middle of a call, so drops have a pipe of their own.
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
                env=_HUGE_PAGES
                | _FAST_GROWTH
                | installation.clean_environment(r.home)
                | environment,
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
        self.is_waiting = False
        """Whether R is at work and nothing is half sent, so that an interrupt does no harm."""
        self.postponed: Callable[[], Any] | None = None
        """A Ctrl-C that came while a message was being sent or received, to be raised later."""
        self.deadline = self.next_interrupt = float("inf")

    def exchange(self, request: Node, timeout: float | None, listener: Listener) -> Any:
        self.deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        self.send(request, listener)
        request[1].clear()  # Or the data would be held here too, for as long as R works.
        return self.reply(listener)

    def check(self) -> None:
        # R's forks can keep the socket open after R itself has died.
        if self.process.poll() is not None:
            raise EOFError
        if time.monotonic() >= self.deadline:
            raise TimeoutError

    def send(self, node: Node, listener: Listener) -> None:
        def stand_in(held: Held) -> list[Node]:
            listener.sent[held._key] = held
            if held._snapshot is None:
                return [text([held._key])]
            if held._key in self.kept:
                return [text([held._key]), NULL, NULL]
            return [text([held._key]), ("raw", held._snapshot, {}), text(held._packages)]

        _ParentEnd(self.connection, self.check).send(node, stand_in)

    def reply(self, listener: Listener) -> Any:
        """Wait for R's reply, and meanwhile pass on its output and answer its questions."""
        while True:
            self.is_waiting = True
            self.raise_postponed()
            while not self.poller.poll(_POLL_SECONDS * 1000):
                # Repeated, since a signal may come too early or go to a program that R runs.
                if time.monotonic() >= self.next_interrupt:
                    os.killpg(self.process.pid, signal.SIGINT)
                    self.next_interrupt = time.monotonic() + _SECONDS_BETWEEN_INTERRUPTS
                self.pass_on_output(listener)
                self.check()
            self.is_waiting = False
            is_question, message, news = _ParentEnd(self.connection, self.check).receive(_allocate)
            if news[0] != "null":
                self.take_news(news, listener)
            self.pass_on_output(listener)
            if not is_question:
                break
            self.is_waiting = True  # Ctrl-C may stop a callback, which then answers so.
            answer = listener.answer(message)
            self.is_waiting = False
            self.send(answer, listener)
        if self.console_read:
            self.console.truncate(0)
            self.console_read = 0
        self.report_drops()
        return message

    def take_news(self, news: Node, listener: Listener) -> None:
        kept, snapshots = news[1]
        self.kept.update(texts(kept))
        for key, snapshot in zip(texts(snapshots[2].get("names", NULL)), snapshots[1], strict=True):
            listener.sent[key]._snapshot = memoryview(snapshot[1])
            release(key, len(snapshot[1]), but=self)

    def interrupt(self, listener: Listener) -> bool:
        """Stop the call as Ctrl-C does in R, and say whether R is then ready for the next."""
        if not (self.ready and self.is_waiting):
            return False
        self.deadline = time.monotonic() + _SECONDS_TO_OBEY
        # A short call is left to end. R may be reading or answering it, which a signal would break.
        self.next_interrupt = time.monotonic() + _SECONDS_BEFORE_AN_INTERRUPT
        try:
            self.reply(listener)
        except (OSError, EOFError, KeyboardInterrupt):
            return False
        self.next_interrupt = float("inf")
        return True

    @contextmanager
    def postponing_ctrl_c(self) -> Iterator[None]:
        """Hold back one Ctrl-C while a message crosses, or it would cost a session its state."""
        usual = signal.getsignal(signal.SIGINT)
        if threading.current_thread() is not threading.main_thread() or not callable(usual):
            yield
            return

        def handle(*details: Any) -> None:
            if self.is_waiting or self.postponed:
                self.postponed = None
                usual(*details)
            else:
                self.postponed = partial(usual, *details)

        signal.signal(signal.SIGINT, handle)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, usual)
            self.raise_postponed()

    def raise_postponed(self) -> None:
        postponed, self.postponed = self.postponed, None
        if postponed:
            postponed()

    def report_drops(self) -> None:
        with suppress(IndexError, BrokenPipeError):
            while line := self.dropped.popleft():
                try:
                    os.write(self.drops, line)
                except BlockingIOError:  # R is busy, and gets the rest after its call.
                    self.dropped.append(line)
                    return

    def pass_on_output(self, listener: Listener) -> None:
        while output := os.pread(self.console.fileno(), 1 << 16, self.console_read):
            self.console_read += len(output)
            listener.printed(self.decoder.decode(output))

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


class Supervisor:
    """One R at a time, which threads use in turn. A `lasting` one keeps its state between calls."""

    def __init__(self, *, lasting: bool = False, seed: int = 0) -> None:
        self.lasting = lasting
        self.seed = seed
        self.is_closed = False
        self.lock = threading.Lock()
        self.worker: _Worker | None = None
        self.untold_loss: str | None = None
        """How the state was lost, if no error has said so yet."""
        self.callbacks: dict[str, Held] = {}
        _supervisors.append(weakref.ref(self, _supervisors.remove))

    def exchange(
        self, request: Node, label: str, timeout: float | None, listener: Listener
    ) -> Node | str:
        """Send one request, and return the reply."""
        if self in _waiting.get():
            raise RError("The session is waiting for this Python function, and cannot run more.")
        token = _waiting.set((*_waiting.get(), self))
        try:
            with self.lock:
                worker = self._living_worker()
                with worker.postponing_ctrl_c() if self.lasting else nullcontext():
                    return self._exchange(worker, request, label, timeout, listener)
        finally:
            _waiting.reset(token)

    def _living_worker(self) -> _Worker:
        if self.is_closed:
            raise RError("This session is closed. Start another with ucb.r.Session().")
        r = self.worker.installation if self.lasting and self.worker else installation.find()
        if self.worker and (self.worker.installation != r or not self.is_running()):
            self.discard("R has ended since the last call.")
        loss, self.untold_loss = self.untold_loss, None
        if loss:
            raise RError(f"{loss} {_STATE_IS_GONE} The next call starts a new R.")
        self.worker = self.worker or _Worker(r)
        return self.worker

    def _exchange(
        self, worker: _Worker, request: Node, label: str, timeout: float | None, listener: Listener
    ) -> Node | str:
        try:
            if not worker.ready:  # A time-out does not count R's start.
                first = "begin_session" if self.lasting else "null"
                worker.exchange((first, [integers(self.seed)], {}), None, listener)
                worker.ready = True
            return worker.exchange(request, timeout, listener)
        except TimeoutError:
            problem = f"{label} did not finish within {timeout:g} seconds"
            if self.lasting and worker.interrupt(listener):
                raise RError(f"{problem}, and was interrupted. The session goes on.") from None
            problem += ", so R was stopped."
        except (EOFError, ConnectionError):
            problem = _cause_of_death(worker, label)
        except BaseException:
            # After Ctrl-C, the reply still to come would be taken for the next call's.
            if not (self.lasting and worker.interrupt(listener)):
                self.discard(f"R did not heed the interrupt of {label}, and was stopped.")
            raise
        try:
            worker.pass_on_output(listener)
        finally:
            self.discard()
        raise RError(f"{problem} {_STATE_IS_GONE}" if self.lasting and worker.ready else problem)

    def is_running(self) -> bool:
        worker = self.worker
        return worker is not None and worker.process.poll() is None

    def discard(self, untold: str | None = None) -> None:
        worker, self.worker = self.worker, None
        if worker:
            self.untold_loss = untold if self.lasting and worker.ready else None
            self.callbacks.clear()
            worker.kill()

    def disown(self) -> None:
        """A forked child leaves its parent's R alone, and starts its own."""
        if self.worker:
            self.worker.close()
            self.worker.process.returncode = 0
            if self.lasting:
                self.untold_loss = "This process is a fork, and the session's R is its parent's."
        self.lock, self.worker = threading.Lock(), None

    def __del__(self) -> None:
        self.discard()


_supervisors: list[weakref.ref[Supervisor]] = []
_waiting = ContextVar[tuple[Supervisor, ...]]("uc_bridge_r_waiting", default=())
# All but the first are for calls that a callback makes while an R waits for it.
_stateless = [Supervisor()]


def _all() -> list[Supervisor]:
    return [supervisor for known in tuple(_supervisors) if (supervisor := known())]


def exchange(
    request: Node, label: str, timeout: float | None, listener: Listener, home: Supervisor | None
) -> Node | str:
    """Send one request to a session's R, or else to the one that keeps no state."""
    home = home or next((each for each in _stateless if each not in _waiting.get()), None)
    if home is None:
        _stateless.append(home := Supervisor())
    return home.exchange(request, label, timeout, listener)


def session_holding(key: str) -> Supervisor | None:
    """The session in which this object lives, if there is one and it is free to answer."""
    for supervisor in _all():
        worker = supervisor.worker
        is_there = supervisor.lasting and worker and key in worker.kept
        if is_there and supervisor.is_running() and supervisor not in _waiting.get():
            return supervisor
    return None


def _cause_of_death(worker: _Worker, label: str) -> str:
    with suppress(subprocess.TimeoutExpired):
        worker.process.wait(timeout=2)
    status = worker.process.returncode or 0
    how = f"signal {-status}, {signal.strsignal(-status)}" if status < 0 else f"status {status}"
    if not worker.ready:
        return f"R could not start inside Python ({how}). Run `uc-bridge doctor`."
    hint = " It may have run out of memory." if status == -signal.SIGKILL else ""
    return f"R ended during {label} ({how}).{hint} The next call starts a new R."


def release(key: str, size: int, but: _Worker | None = None) -> None:
    """Let R free an object. This takes no lock and never waits, since a finaliser calls it."""
    for supervisor in _all():
        worker = supervisor.worker
        if worker and worker is not but and key in worker.kept:
            worker.kept.discard(key)
            worker.dropped.append(f"{key} {size} ".encode())
            worker.report_drops()


def stop() -> None:
    """Stop the R that calls share, and free its memory. Sessions go on.

    The next call starts a new R. Objects from earlier calls stay usable.
    """
    for supervisor in _stateless:
        if supervisor not in _waiting.get():
            with supervisor.lock:
                supervisor.discard()


@atexit.register
def _discard_all() -> None:
    for supervisor in _all():
        supervisor.discard()


def _disown_all() -> None:
    for supervisor in _all():
        supervisor.disown()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_disown_all)
