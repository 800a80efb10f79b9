"""The process that hosts R. It runs as a script, and is the only place that imports rpy2.

It imports nothing else that is compiled: once numpy has loaded the system's libstdc++, a conda R
can no longer load its own. `wire.py` describes the messages.
"""

import mmap
import os
import selectors
import shutil
import signal
import socket
import struct
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

if __name__ == "__main__":  # The parent's uc_bridge, wherever that was imported from.
    sys.path.insert(0, str(Path(__file__).parents[2]))

from uc_bridge.r.wire import NULL, ORIGINAL, Node, WorkerEnd

_LIST, _TEXT = 19, 16
# For each of R's type numbers: its kind of node, the format of an item, and its C accessor.
_VECTORS: dict[int, tuple[str, Any, str]] = {
    10: ("logical", "i", "LOGICAL"),
    13: ("integer", "i", "INTEGER"),
    14: ("double", "d", "REAL"),
    24: ("raw", "B", "RAW"),
}
_TYPE_OF_FORMAT = {"i": 13, "d": 14, "B": 24}
_IN_R = "in R"
_ALREADY_IN_R = (_IN_R, "integer", "double", "raw")
_FILE: Node = ("character", (b"uc_bridge_file\0", b""), {})
_ATTRIBUTES = ("names", "dim", "dimnames", "class", "levels", "tzone", "units", ORIGINAL)
# Garbage collection takes a third of a second with Bioconductor loaded, so it waits until idle.
_IDLE_SECONDS = 1.0
_LARGE_BYTES = 16 << 20
# A cohort's matrix does not fit R's usual 64 MB, so each one would cost a full collection.
_FIRST_HEAP = b"--min-vsize=256M"


class Failure(Exception):
    """An error in R."""


class Host:
    """R, through rpy2's binding of its C interface, since rpy2's own vectors would copy the data.

    R frees at any allocation what it cannot reach, so a new value is stored or protected at once.
    """

    def __init__(self, scripts: str, channel: WorkerEnd) -> None:
        # rpy2's higher layers change from release to release, and the latest need R 4.5.
        from rpy2.rinterface_lib import openrlib

        self.c: Any = openrlib.rlib
        self.ffi: Any = openrlib.ffi
        self.channel = channel
        self.garbage = 0
        """Bytes that the next collection will probably free."""
        channel.address_of = lambda buffer: int(
            self.ffi.cast("size_t", self.ffi.from_buffer(buffer))
        )
        self.start_r()
        self.nil = self.c.R_NilValue
        self.attributes = {name: self.c.Rf_install(name.encode()) for name in _ATTRIBUTES}
        self.bridge = self.c.R_BaseEnv
        # R's own dispatch of S4 methods looks for the methods package from the calling code.
        base: Node = ("asNamespace", [("texts", [b"base"], {})], {})
        self.c.R_PreserveObject(bridge := self.call("list2env", [("list", [], {}), NULL, base]))
        for script in sorted(Path(scripts).glob("*.R")):
            self.call("sys.source", [("texts", [bytes(script)], {}), (_IN_R, bridge, {})])
        self.bridge = bridge
        self.entry = self.ffi.callback("SEXP(SEXP)", self.ask_parent)
        symbol = self.c.Rf_install(b"native symbol")
        pointer = self.c.R_MakeExternalPtr(self.ffi.cast("void *", self.entry), symbol, self.nil)
        self.c.Rf_defineVar(self.c.Rf_install(b"python"), self.c.Rf_protect(pointer), bridge)
        self.c.Rf_unprotect(1)

    def start_r(self) -> None:
        """R writes straight to the console file, from forks too, and handles SIGINT itself."""
        options = (b"uc-bridge", b"--quiet", b"--vanilla", b"--no-echo", _FIRST_HEAP)
        self.options = [self.ffi.new("char[]", option) for option in options]
        # A background job inherits SIGINT as ignored, and R 4.5 would then leave it so.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        self.c.Rf_initialize_R(len(options), self.options)
        self.c.setup_Rmainloop()
        signal.signal(signal.SIGPIPE, signal.SIG_IGN)
        # R's report of a crash would print the data of the call.
        for crash in (signal.SIGSEGV, signal.SIGILL, signal.SIGBUS):
            signal.signal(crash, signal.SIG_DFL)

    def answer(self) -> None:
        with self.received() as request:
            self.c.R_interrupts_pending = 0  # One that came too late for the last call.
            result, reply = self.nil, NULL
            try:
                self.c.R_PreserveObject(result := self.to_r(request))
                reply = self.from_r(result)
            except (Failure, RecursionError) as error:
                reply = str(error).strip()  # type: ignore[assignment]
            self.c.R_interrupts_pending = 0
            news = self.from_r(self.c.Rf_protect(self.call("end_call", [])))
            self.channel.send((False, reply, news))
            self.c.Rf_unprotect(1)
            self.c.R_ReleaseObject(result)

    def ask_parent(self, question: Any) -> Any:
        """What R's `ask_python` calls. It returns `list(value, error)`."""
        try:
            self.channel.send((True, self.from_r(question), NULL))
            with self.received() as answer:
                return self.to_r(answer)
        except Exception as error:  # None may pass into C.
            return self.to_r(("list", [NULL, ("texts", [str(error).encode()], {})], {}))

    @contextmanager
    def received(self) -> Iterator[Node]:
        """The next message, whose buffers are R vectors that last as long as the block."""
        owners = []

        def allocate(layout: list[tuple[str, int]]) -> list[tuple[Any, Any]]:
            self.c.R_PreserveObject(owner := self.c.Rf_allocVector(_LIST, len(layout)))
            owners.append(owner)
            places = []
            for at, (code, length) in enumerate(layout):
                vector = self.c.Rf_allocVector(_TYPE_OF_FORMAT[code], length)
                self.c.SET_VECTOR_ELT(owner, at, vector)
                places.append((vector, self.memory(vector)))
            if (size := sum(memory.nbytes for _, memory in places)) >= _LARGE_BYTES:
                self.garbage += size
            return places

        try:
            yield self.channel.receive(allocate)
        finally:
            for owner in owners:
                self.c.R_ReleaseObject(owner)

    def forget(self, keys: list[bytes]) -> None:
        self.c.R_interrupts_pending = 0
        self.call("forget", [("texts", keys, {})])

    def memory(self, vector: Any) -> memoryview:
        _, code, accessor = _VECTORS[vector.sxpinfo.type]
        size = self.c.Rf_xlength(vector) * struct.calcsize(code)
        return memoryview(self.ffi.buffer(getattr(self.c, accessor)(vector), size)).cast(code)

    def to_r(self, node: Node) -> Any:
        kind, data, attributes = node
        if kind == "null":
            return self.nil
        if kind in ("list", "texts"):
            value = self.c.Rf_allocVector(_LIST if kind == "list" else _TEXT, len(data))
        else:
            value = data if kind in _ALREADY_IN_R else self.call(kind, data)
        self.c.Rf_protect(value)
        try:
            for at, item in enumerate(data if kind == "list" else ()):
                self.c.SET_VECTOR_ELT(value, at, self.to_r(item))
            for at, item in enumerate(data if kind == "texts" else ()):
                self.c.SET_STRING_ELT(value, at, self.c.Rf_mkCharCE(item, self.c.CE_UTF8))
            for name, attribute in attributes.items():
                self.c.Rf_setAttrib(value, self.c.Rf_install(name.encode()), self.to_r(attribute))
        finally:
            self.c.Rf_unprotect(1)
        return value

    def call(self, function: str, arguments: list[Node]) -> Any:
        """Call a function of the bridge. An argument that is itself R code goes in a list."""
        c = self.c
        call = c.Rf_protect(c.Rf_lang1(c.Rf_install(function.encode())))
        try:
            c.SETCDR(call, cell := c.Rf_allocList(len(arguments)))
            for argument in arguments:
                c.SETCAR(cell, self.to_r(argument))
                cell = c.CDR(cell)
            failed = self.ffi.new("int *")
            value = c.R_tryEval(call, self.bridge, failed)
        finally:
            c.Rf_unprotect(1)
        if failed[0]:
            message = c.R_CHAR(c.STRING_ELT(self.call("geterrmessage", []), 0))
            raise Failure(self.ffi.string(message).decode(errors="replace"))
        return value

    def from_r(self, value: Any) -> Node:
        """A value that `plain` has passed. The node points into R's memory, but for text."""
        c, kind = self.c, value.sxpinfo.type
        if value == self.nil:
            return NULL
        attributes = {
            name: self.from_r(found)
            for name, symbol in self.attributes.items()
            if value.attrib != self.nil
            and (found := c.Rf_getAttrib(value, symbol)) != self.nil
            and (found.sxpinfo.type in (_LIST, _TEXT, *_VECTORS))
        }
        if kind == _LIST:
            items = [self.from_r(c.VECTOR_ELT(value, at)) for at in range(c.Rf_xlength(value))]
            return "list", items, attributes
        if kind == _TEXT:
            text, missing = self.packed(value)
            if attributes.get("class") == _FILE:
                return "raw", taken(Path(text[:-1].decode())), {}
            return "character", (text, missing), attributes
        return _VECTORS[kind][0], self.memory(value), attributes

    def packed(self, texts: Any) -> tuple[bytes, bytes]:
        """A character vector's UTF-8 and the positions of NA. One plain word needs no R call."""
        c = self.c
        if c.Rf_xlength(texts) == 1 and (word := c.STRING_ELT(texts, 0)) != c.R_NaString:
            letters = self.ffi.string(c.R_CHAR(word))
            if letters.isascii():
                return letters + b"\0", b""
        both = self.call("packed", [(_IN_R, texts, {})])
        text, missing = (bytes(self.memory(c.VECTOR_ELT(both, at))) for at in (0, 1))
        return text, missing


def taken(path: Path) -> memoryview:
    with path.open("rb") as file:
        is_large = path.stat().st_size >= _LARGE_BYTES
        path.unlink()
        # Only large files are mapped: each map uses a file descriptor, and there may be thousands.
        return memoryview(
            mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) if is_large else file.read()
        )


def _die(scratch: str) -> None:
    """End this process and whatever R has started."""
    shutil.rmtree(scratch, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


def _watch(parent: int, scratch: str) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # It is for R's thread.
    # The parent is polled, because its forks can keep a pipe open after it has died.
    while os.getppid() == parent:
        time.sleep(0.2)
    _die(scratch)


def _serve(host: Host, connection: socket.socket, drops: int) -> None:
    """Answer calls, and let go of the objects whose keys and sizes arrive on `drops`."""
    selector = selectors.DefaultSelector()
    for source in (connection, drops):
        selector.register(source, selectors.EVENT_READ)
    while True:
        pause = _IDLE_SECONDS if host.garbage >= _LARGE_BYTES else None
        ready = [key.fileobj for key, _ in selector.select(pause)]
        if drops in ready:
            if not (words := os.read(drops, 1 << 20).split()):
                return
            host.forget(words[::2])
            host.garbage += sum(map(int, words[1::2]))
        elif ready:
            host.answer()
        else:
            host.c.R_gc()
            host.garbage = 0


def main(parent: str, calls: str, drops: str, scratch: str, scripts: str) -> None:
    threading.Thread(target=_watch, args=(int(parent), scratch), daemon=True).start()
    for descriptor in (calls, drops):
        os.set_inheritable(int(descriptor), False)
    connection = socket.socket(fileno=int(calls))
    connection.setblocking(True)
    with suppress(EOFError, ConnectionError):
        _serve(Host(scripts, WorkerEnd(connection)), connection, int(drops))
    _die(scratch)


if __name__ == "__main__":
    main(*sys.argv[1:])
