"""What crosses the socket to the worker. Both ends use this, so it imports nothing heavy.

A value is a `Node` in both directions: its kind, its data, and R's attributes as further nodes.

| Kind | Data |
|---|---|
| `null` | None |
| `logical`, `integer`, `double`, `raw` | One flat buffer, in R's column order |
| `list` | Nodes |
| `texts`, to R | A few texts, each in UTF-8 |
| `character`, from R | UTF-8 with a NUL after each text, and the positions of NA |
| The name of a function in `r_scripts/bridge/`, to R | Nodes: the arguments that build the value |

Buffers follow the pickled message, and go straight between numpy's memory and R's. Large ones skip
the socket where the system lets a parent copy to and from its child's memory, which is twice as
fast. New shared memory was slower than either, since Linux gives it no huge pages by default.
"""

import io
import os
import pickle
import socket
import struct
from array import array
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from types import MappingProxyType
from typing import Any

Node = tuple[str, Any, dict[str, Any]]
NULL: Node = ("null", None, {})
ORIGINAL = "uc_bridge_original"
"""The attribute in which R sends a value's serialised self, if Python cannot hold all of it."""

NA_INTEGER = -(2**31)
LARGEST_INTEGER = 2**31 - 1
NA_DOUBLE_BITS = 0x7FF00000000007A2
R_NAN_BITS = 0x7FF80000000007A3
"""R's NaN while it is in Python. Any other NaN goes to R as NA."""

_LENGTH = struct.Struct("Q")
_BUFFERS_AT_ONCE = 512
_DIRECT_BYTES = 1 << 20


class Held:
    """A value that R knows by its key, with all that another R needs to restore it.

    One that stays in Python has no snapshot.
    """

    _key: str
    _snapshot: memoryview | None = None
    _packages: list[str]
    _callbacks: "Mapping[str, Held]" = MappingProxyType({})
    """The Python functions that it may call, which live as long as it does."""


class Channel:
    """One end of the socket. `check` runs between transfers, and raises to give up."""

    def __init__(self, connection: socket.socket, check: Callable[[], None] = lambda: None) -> None:
        self._connection = connection
        self._check = check

    def send(self, message: Any, stand_in: Callable[[Any], Any] = lambda value: value) -> None:
        """Send built-in types and memoryviews. A `Held` goes as what `stand_in` gives for it."""
        stream = io.BytesIO()
        packer = _Packer(stream, stand_in)
        packer.dump(message)
        layout = [(buffer.format, len(buffer)) for buffer in packer.buffers]
        header = pickle.dumps((layout, stream.getvalue()))
        parts = [memoryview(_LENGTH.pack(len(header)) + header), *packer.buffers]
        if _is_large(packer.buffers):
            self._write(parts[:1])
            parts = [] if self._copy_directly(packer.buffers, is_sending=True) else packer.buffers
        self._write(parts)

    def receive(
        self, allocate: Callable[[list[tuple[str, int]]], Sequence[tuple[Any, Any]]]
    ) -> Any:
        """`allocate` gives, for each buffer's format and length, a value and its memory."""
        (length,) = _LENGTH.unpack(self._read(_LENGTH.size))
        layout, message = pickle.loads(self._read(length))
        places = allocate(layout)
        buffers = [memoryview(memory) for _, memory in places]
        if not (_is_large(buffers) and self._copy_directly(buffers, is_sending=False)):
            self._fill(buffers)
        return _Unpacker(message, [value for value, _ in places]).load()

    def _copy_directly(self, buffers: list[memoryview], *, is_sending: bool) -> bool:
        """Agree with the other end on whether the buffers were copied without the socket."""
        raise NotImplementedError

    def _write(self, buffers: list[memoryview]) -> None:
        self._transfer(buffers, self._connection.sendmsg)

    def _read(self, size: int) -> bytearray:
        data = bytearray(size)
        self._fill([memoryview(data)])
        return data

    def _fill(self, buffers: list[memoryview]) -> None:
        self._transfer(buffers, lambda some: self._connection.recvmsg_into(some)[0])

    def _transfer(self, buffers: list[memoryview], move: Callable[[list[memoryview]], int]) -> None:
        waiting = deque(buffer.cast("B") for buffer in buffers if buffer.nbytes)
        while waiting:
            try:
                moved = move(list(islice(waiting, _BUFFERS_AT_ONCE)))
            except TimeoutError:
                self._check()
                continue
            if not moved:
                raise EOFError
            while waiting and moved >= len(waiting[0]):
                moved -= len(waiting.popleft())
            if waiting:
                waiting[0] = waiting[0][moved:]
                self._check()


def _is_large(buffers: list[memoryview]) -> bool:
    return sum(buffer.nbytes for buffer in buffers) >= _DIRECT_BYTES


class WorkerEnd(Channel):
    """The worker's end. It sends its buffers' addresses, for the parent to copy directly."""

    address_of: Callable[[memoryview], int]

    def _copy_directly(self, buffers: list[memoryview], *, is_sending: bool) -> bool:
        self._write([memoryview(array("Q", [os.getpid(), *map(self.address_of, buffers)]))])
        return self._read(1) == b"\1"


class _Packer(pickle.Pickler):
    def __init__(self, stream: io.BytesIO, stand_in: Callable[[Any], Any]) -> None:
        super().__init__(stream)
        self.buffers: list[memoryview] = []
        self._stand_in = stand_in

    def persistent_id(self, value: Any) -> int | None:
        if type(value) is not memoryview:
            return None
        self.buffers.append(value)
        return len(self.buffers) - 1

    def reducer_override(self, value: Any) -> Any:
        return (list, (self._stand_in(value),)) if isinstance(value, Held) else NotImplemented


class _Unpacker(pickle.Unpickler):
    def __init__(self, message: bytes, values: list[Any]) -> None:
        super().__init__(io.BytesIO(message))
        self._values = values

    def persistent_load(self, position: int) -> Any:
        return self._values[position]
