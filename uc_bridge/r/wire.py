"""What crosses the pipe to the worker: only Python's built-in types.

To R, a value is a `Node`: R's type, the data, and R's attributes as further nodes. Numbers are one
flat buffer in R's column order, text is a list with None for NA, and a list holds nodes.

From R, a value is the dictionary that `plain` in `r_scripts/bridge.R` makes, in which numbers are
`(type, bytes)` and text is a list.
"""

from dataclasses import dataclass, field
from typing import Any

Node = tuple[str, Any, dict[str, Any]]

NA_INTEGER = -(2**31)
LARGEST_INTEGER = 2**31 - 1
NA_DOUBLE_BITS = 0x7FF00000000007A2


@dataclass(frozen=True)
class Serialised:
    serialised: bytes = field(repr=False)
    classes: tuple[str, ...]
    names: tuple[str | None, ...] = ()
