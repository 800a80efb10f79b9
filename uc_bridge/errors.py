"""The errors that the command line shows as one message, without a traceback."""

import errno
import re
from collections.abc import Iterable

OUT_OF_MEMORY = "There is not enough memory. Use fewer --jobs, or a machine with more."
# Compiled libraries each say it in their own way.
_NO_MEMORY = re.compile(
    "allocation failed|(can.?t|cannot|failed to|unable to) (allocate|map segment|start new thread)",
    re.IGNORECASE,
)


class UcBridgeError(Exception):
    """A failure whose message gives the cause and the remedy."""


class InputError(UcBridgeError, ValueError):
    """A file, cohort or argument that cannot be used as it is."""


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
