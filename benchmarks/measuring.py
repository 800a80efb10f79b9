"""Time and peak memory of a piece of work, over all the processes that it starts."""

import resource
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any, NamedTuple

import psutil


def memory() -> int:
    """Bytes held by this process and its descendants. Shared pages count once; it needs Linux."""
    total = 0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total


def resident_memory() -> int:
    """As `memory`, but shared pages count in each process. It costs far less to read."""
    total = 0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.Error):
            total += process.memory_info().rss
    return total


def cpu_seconds() -> float:
    """Used so far by this process and its descendants, running or ended, less this thread's."""
    total = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total + time.process_time() - time.thread_time()


class Usage(NamedTuple):
    result: Any
    wall: float
    cpu: float
    peak: int


def usage(work: Callable[[], Any], memory: Callable[[], int] = memory) -> Usage:
    """The work runs in a thread of its own, while this one reads the memory every second."""
    start, used, peak = time.perf_counter(), cpu_seconds(), 0
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        while wait([running], timeout=1).not_done:
            peak = max(peak, memory())
    wall, cpu = time.perf_counter() - start, cpu_seconds() - used
    return Usage(running.result(), wall, cpu, max(peak, memory()))


if __name__ == "__main__":
    status, wall, cpu, peak = usage(lambda: subprocess.call(sys.argv[1:]))
    print(f"{sys.argv[2]:<24} {wall:7.1f} s, {cpu:.1f} s of CPU, {peak / 1e9:.2f} GB")
    sys.exit(status)
