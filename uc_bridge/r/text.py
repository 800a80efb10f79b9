"""Text both ways, as one buffer: a Python loop over a million texts would take seconds."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from uc_bridge.errors import InputError
from uc_bridge.r.errors import RError
from uc_bridge.r.wire import Node

_FEW = 16


def integers(values: object) -> Node:
    """Whole numbers that are known to be in R's range."""
    return "integer", np.array(values, dtype=np.intc, ndmin=1).data, {}


def text(items: Sequence[str], missing: NDArray[np.bool_] | None = None) -> Node:
    """A character vector. Raises `TypeError` for an item that is not text."""
    joined = "\0".join(items) + "\0" * bool(items)
    if joined.count("\0") == len(items):
        with suppress(UnicodeEncodeError):
            if missing is None and len(items) <= _FEW:
                return "texts", [item.encode() for item in items], {}
            packed: Node = ("raw", memoryview(joined.encode()), {})
            places: object = [] if missing is None else np.flatnonzero(missing) + 1
            facts = map(integers, (len(items), places, joined.isascii()))
            return "from_packed", [packed, *facts], {}
    wrong = next(i for i in items if "\0" in i or any("\ud800" <= c <= "\udfff" for c in i))
    raise InputError(
        f"R cannot hold the text {wrong[:50]!r}: it has a NUL or is not valid Unicode. "
        "Remove those characters."
    )


def texts(node: Node) -> list:
    """The items of a character vector from R, with None for NA. NULL has none."""
    if node[0] == "null":
        return []
    packed, missing = node[1]
    try:
        items: list[str | None] = packed.decode().split("\0")
    except UnicodeDecodeError as error:
        raise RError(
            f"R returned text that is not UTF-8, near {packed[error.start :][:20]!r}. "
            "Convert it in R, as with iconv(x, 'latin1', 'UTF-8')."
        ) from None
    items.pop()
    for place in memoryview(missing).cast("i"):
        items[place - 1] = None
    return items
