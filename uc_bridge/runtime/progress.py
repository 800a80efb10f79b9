"""How far a run has come: a bar on a terminal or in a notebook, and else a line a minute."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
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
        with Progress(*columns, console=console, transient=True) as bar:
            task = bar.add_task(label, total=total)
            yield lambda: bar.advance(task)
    else:
        done, shown = 0, time.monotonic()

        def advance() -> None:
            nonlocal done, shown
            done += 1
            if time.monotonic() - shown >= _SECONDS_BETWEEN_LINES:
                print(f"{label}: {done} of {total}", file=sys.stderr)
                shown = time.monotonic()

        yield advance
