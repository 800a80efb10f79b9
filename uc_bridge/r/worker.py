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
from contextlib import suppress
from pathlib import Path
from typing import Any

if __name__ == "__main__":  # The parent's uc_bridge, wherever that was imported from.
    sys.path.insert(0, str(Path(__file__).parents[2]))

from uc_bridge.r.wire import NULL, Channel, Node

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
_ATTRIBUTES = ("names", "dim", "dimnames", "class", "levels", "tzone", "units")
# A collection takes a third of a second once Bioconductor is loaded, so it waits for a pause.
_IDLE_SECONDS = 1.0
_LARGE_BYTES = 16 << 20


class Failure(Exception):
    """An error in R."""


class Host:
    """R, through rpy2's binding of its C interface, since rpy2's own vectors would copy the data.

    R frees at any allocation what it cannot reach, so a new value is stored or protected at once.
    """

    def __init__(self, scripts: str) -> None:
        from rpy2 import rinterface
        from rpy2.rinterface_lib import embedded, openrlib

        embedded.set_initoptions(("uc-bridge", "--quiet", "--vanilla", "--no-echo"))  # type: ignore[arg-type]
        # Without rpy2's callbacks R writes straight to the console file, from forks too.
        rinterface.initr(interactive=False, _want_setcallbacks=False)
        self.c: Any = openrlib.rlib
        self.ffi: Any = openrlib.ffi
        base: Any = rinterface.baseenv
        self.bridge = base["new.env"](parent=base)
        for script in sorted(Path(scripts).glob("*.R")):
            base["sys.source"](str(script), envir=self.bridge)
        self.nil = self.c.R_NilValue
        self.attributes = {name: self.c.Rf_install(name.encode()) for name in _ATTRIBUTES}
        self.buffers = self.nil

    def answer(self, channel: Channel) -> None:
        request = channel.receive(self.allocate)
        result = self.nil
        try:
            result = self.to_r(("run", request, {})) if request else self.nil
            self.c.R_PreserveObject(result)
            reply = self.from_r(result)
        except (Failure, RecursionError) as error:
            reply = str(error).strip()  # type: ignore[assignment]
        kept = self.from_r(self.c.Rf_protect(self.call("newly_kept", [])))
        self.c.Rf_unprotect(1)
        channel.send((reply, kept))
        self.c.R_ReleaseObject(result)
        self.c.R_ReleaseObject(self.buffers)

    def forget(self, keys: list[bytes]) -> None:
        texts = self.c.Rf_protect(self.c.Rf_allocVector(_TEXT, len(keys)))
        for at, key in enumerate(keys):
            self.c.SET_STRING_ELT(texts, at, self.c.Rf_mkChar(key))
        self.call("forget", [(_IN_R, texts, {})])
        self.c.Rf_unprotect(1)

    def allocate(self, layout: list[tuple[str, int]]) -> list[tuple[Any, Any]]:
        self.buffers = self.c.Rf_allocVector(_LIST, len(layout))
        self.c.R_PreserveObject(self.buffers)
        places = []
        for at, (code, length) in enumerate(layout):
            vector = self.c.Rf_allocVector(_TYPE_OF_FORMAT[code], length)
            self.c.SET_VECTOR_ELT(self.buffers, at, vector)
            places.append((vector, self.memory(vector)))
        return places

    def memory(self, vector: Any) -> memoryview:
        _, code, accessor = _VECTORS[vector.sxpinfo.type]
        size = self.c.Rf_xlength(vector) * struct.calcsize(code)
        return memoryview(self.ffi.buffer(getattr(self.c, accessor)(vector), size)).cast(code)

    def to_r(self, node: Node) -> Any:
        kind, data, attributes = node
        if kind == "null":
            return self.nil
        if kind == "list":
            value = self.c.Rf_allocVector(_LIST, len(data))
        else:
            value = data if kind in _ALREADY_IN_R else self.call(kind, data)
        self.c.Rf_protect(value)
        try:
            for at, item in enumerate(data if kind == "list" else ()):
                self.c.SET_VECTOR_ELT(value, at, self.to_r(item))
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
            value = c.R_tryEval(call, self.bridge.__sexp__._cdata, failed)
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
            if (found := c.Rf_getAttrib(value, symbol)) != self.nil
            and (found.sxpinfo.type in (_LIST, _TEXT, *_VECTORS))
        }
        if kind == _LIST:
            items = [self.from_r(c.VECTOR_ELT(value, at)) for at in range(c.Rf_xlength(value))]
            return "list", items, attributes
        if kind == _TEXT:
            packed = self.call("packed", [(_IN_R, value, {})])
            text, missing = (bytes(self.memory(c.VECTOR_ELT(packed, at))) for at in (0, 1))
            if attributes.get("class") == _FILE:
                return "raw", taken(Path(text[:-1].decode())), {}
            return "character", (text, missing), attributes
        return _VECTORS[kind][0], self.memory(value), attributes


def taken(path: Path) -> memoryview:
    with path.open("rb") as file:
        is_large = path.stat().st_size >= _LARGE_BYTES
        path.unlink()
        # A map spares a copy, but takes a descriptor, and a list may hold thousands of objects.
        return memoryview(
            mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) if is_large else file.read()
        )


def die(scratch: str) -> None:
    """End this process and whatever R has started."""
    shutil.rmtree(scratch, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


def watch(parent: int, scratch: str) -> None:
    # A closed pipe is no sign: the parent's forks may still hold it open.
    while os.getppid() == parent:
        time.sleep(0.2)
    die(scratch)


def serve(host: Host, connection: socket.socket, drops: int) -> None:
    """Answer calls, and let go of the objects whose keys and sizes arrive on `drops`."""
    channel, garbage = Channel(connection), 0
    selector = selectors.DefaultSelector()
    for source in (connection, drops):
        selector.register(source, selectors.EVENT_READ)
    while True:
        pause = _IDLE_SECONDS if garbage >= _LARGE_BYTES else None
        ready = [key.fileobj for key, _ in selector.select(pause)]
        if drops in ready:
            if not (words := os.read(drops, 1 << 20).split()):
                return
            host.forget(words[::2])
            garbage += sum(map(int, words[1::2]))
        elif ready:
            host.answer(channel)
        else:
            host.c.R_gc()
            garbage = 0


def main(parent: str, calls: str, drops: str, scratch: str, scripts: str) -> None:
    threading.Thread(target=watch, args=(int(parent), scratch), daemon=True).start()
    for descriptor in (calls, drops):
        os.set_inheritable(int(descriptor), False)
    connection = socket.socket(fileno=int(calls))
    connection.setblocking(True)
    with suppress(EOFError, ConnectionError):
        serve(Host(scripts), connection, int(drops))
    die(scratch)


if __name__ == "__main__":
    main(*sys.argv[1:])
