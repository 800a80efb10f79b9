"""Errors that give a cause and a remedy, and the wording of the options that a remedy names.

No code reads a message. A caller that must tell two errors apart catches a subclass.
"""

import errno
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

OUT_OF_MEMORY = "There is not enough memory. Use fewer jobs, or a machine with more."
# Compiled libraries each say it in their own way.
_NO_MEMORY = re.compile(
    "allocation failed|(can.?t|cannot|failed to|unable to) (allocate|map segment|start new thread)",
    re.IGNORECASE,
)


class UcBridgeError(Exception):
    """A failure whose message gives the cause and the remedy."""


class InputError(UcBridgeError, ValueError):
    """A file, cohort or argument that cannot be used as it is."""


Wording = Callable[[str, Any], str]


def _as_keyword(name: str, value: Any) -> str:
    return f"{name}=" if value is ... else f"{name}={value!r}"


_wording = ContextVar[Wording]("uc_bridge_wording", default=_as_keyword)


def option(name: str, value: Any = ...) -> str:
    """An option as the user would type it: `folds=3` in Python, `--folds 3` on the command line.

    `name` and `value` are those of the Python keyword. Call it when the message is made.
    """
    return _wording.get()(name, value)


def current_wording() -> Wording:
    return _wording.get()


@contextmanager
def options_worded(wording: Wording) -> Iterator[None]:
    """Within the block, `option` words its advice by `wording`."""
    token = _wording.set(wording)
    try:
        yield
    finally:
        _wording.reset(token)


def is_out_of_memory(error: BaseException) -> bool:
    """Whether a lack of memory is behind the error."""
    if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        return True
    if not isinstance(error, UcBridgeError) and _NO_MEMORY.search(str(error)):
        return True
    return error.__cause__ is not None and is_out_of_memory(error.__cause__)


def some(values: Iterable[object], limit: int = 5) -> str:
    """The first few distinct values, for a message: `'a', 'b' and 3 more`."""
    distinct = list(dict.fromkeys(repr(str(v)) if isinstance(v, str) else str(v) for v in values))
    shown = ", ".join(distinct[:limit])
    return f"{shown} and {len(distinct) - limit} more" if len(distinct) > limit else shown
