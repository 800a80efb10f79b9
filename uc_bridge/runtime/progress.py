"""How far a run has come: a bar on a terminal or in a notebook, and else a line a minute."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress

_SECONDS_BETWEEN_LINES = 60


@contextmanager
def counting(label: str | None, total: int) -> Iterator[Callable[[], None]]:
    """A function to call as each of `total` tasks ends. Without a label, nothing is shown."""
    console = Console(stderr=True)
    if label is None:
        yield lambda: None
    elif console.is_terminal or console.is_jupyter:
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        # rich takes the pace from the last half minute, in which no long fit may have ended.
        bar = Progress(*columns, console=console, transient=True, speed_estimate_period=math.inf)
        with bar:
            task = bar.add_task(escape(label), total=total)
            yield lambda: bar.advance(task)
    else:
        done, start = 0, time.monotonic()
        shown = start

        def advance() -> None:
            nonlocal done, shown
            done += 1
            if (now := time.monotonic()) - shown >= _SECONDS_BETWEEN_LINES and done < total:
                minutes = math.ceil((now - start) / done * (total - done) / 60)
                print(f"{label}: {done} of {total}, about {minutes} min left", file=sys.stderr)
                shown = now

        yield advance
