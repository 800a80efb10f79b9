"""The one executor behind all repeated work: pure tasks, on one core, on many or on a cluster."""

import atexit
import hashlib
import math
import os
import shutil
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar

import joblib
import numpy as np
from anndata import AnnData
from joblib.externals.loky import get_reusable_executor, process_executor
from rich.console import Console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress
from threadpoolctl import threadpool_limits

from uc_bridge.cohort import layers
from uc_bridge.errors import (
    InputError,
    UcBridgeError,
    Wording,
    current_wording,
    option,
    options_worded,
)
from uc_bridge.runtime.cluster import Versions, on_cluster
from uc_bridge.runtime.fingerprints import PACKAGE, python_software
from uc_bridge.runtime.output import scratch_folder
from uc_bridge.runtime.settings import Settings, applied, current, reserve_blas

_LARGE_BYTES = 50_000_000

_SECONDS_BETWEEN_LINES = 60
_SECONDS_TO_START_WORKERS, _SECONDS_TO_JUDGE_PACE = 3.0, 0.5

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Result = TypeVar("Result")

_PAGED_BYTES = 20_000_000


def run_tasks(
    function: Callable[[Shared, Task], Result],
    shared: Shared,
    tasks: Sequence[Task],
    *,
    jobs: int | None = None,
    brief: bool = False,
    progress: str | None = None,
    finished: Callable[[int, Result], None] | None = None,
    copied: Callable[[], None] = lambda: None,
    software: Versions = python_software,
) -> list[Result]:
    """Run pure tasks here, in worker processes or on the cluster that the settings name.

    Parameters
    ----------
    function
        Called as `function(shared, task)`.
    shared
        Sent to each worker once.
    tasks
        What differs between the calls.
    jobs
        Processes to use; all cores by default.
    brief
        True if each task takes seconds at most. Unless `jobs` is given, they then begin in this
        process, and workers start only if that would end them sooner.
    progress
        The label of a count of the tasks, or None for no count.
    finished
        Gets each task's position and result as soon as it is there.
    copied
        Called once workers on this machine have a copy of `shared`.
    software
        A cluster's worker is refused if this gives other versions there.

    Returns
    -------
    The results, in the tasks' order.
    """
    settings = current()
    within = replace(settings, scheduler=None, in_task=True)
    work = partial(_with_settings, within, current_wording(), function)
    workers = min(job_count(jobs), len(tasks))
    if settings.scheduler is not None and tasks:
        arriving = on_cluster(work, shared, tasks, settings.scheduler, software)
    elif workers > 1 and brief and jobs is None:
        arriving = _here_at_first(work, shared, tasks, workers, copied)
    elif workers > 1:
        arriving = _in_processes(work, shared, tasks, workers, copied)
    else:
        arriving = _here(work, shared, tasks)
    results = {}
    with closing(arriving), _counting(progress, len(tasks)) as advance:
        for at, result in arriving:
            advance()
            results[at] = result
            if finished:
                finished(at, result)
    return [results[at] for at in range(len(tasks))]


def _here_at_first(
    work: Callable[[Any, Any], Any],
    shared: Any,
    tasks: Sequence[Any],
    workers: int,
    copied: Callable[[], None],
) -> Generator[tuple[int, Any], None, None]:
    start, done = time.monotonic(), 0
    with closing(_here(work, shared, tasks)) as arriving:
        for done, numbered in enumerate(arriving, 1):
            yield numbered
            spent = time.monotonic() - start
            saving = spent / done * (len(tasks) - done) * (1 - 1 / workers)
            if spent >= _SECONDS_TO_JUDGE_PACE and saving > _SECONDS_TO_START_WORKERS:
                break
    if rest := tasks[done:]:
        with closing(_in_processes(work, shared, rest, workers, copied)) as arriving:
            yield from ((done + at, result) for at, result in arriving)


def _in_processes(
    work: Callable[[Any, Any], Any],
    shared: Any,
    tasks: Sequence[Any],
    workers: int,
    copied: Callable[[], None],
) -> Generator[tuple[int, Any], None, None]:
    """Each task's position and result, as they finish."""
    if not _scratch(os.getpid()).is_dir():  # The system has tidied it away since last time.
        _scratch.cache_clear()
    scratch = _scratch(os.getpid())
    # Windows cannot remove a file that an idle worker still maps. It goes with `scratch`.
    with tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as folder:
        # The workers map this file, so large arrays are in memory once.
        path = Path(folder) / "shared"
        try:
            joblib.dump(shared, path)
        except OSError as error:
            raise UcBridgeError(
                f"Cannot write the workers' copy of the data to {folder}: {error.strerror}. "
                "Free some space, or set TMPDIR to another folder."
            ) from error
        copied()
        parallel = joblib.Parallel(
            workers,
            backend=joblib.parallel.LokyBackend(inner_max_num_threads=1),
            return_as="generator_unordered",
            batch_size=1,
            max_nbytes=None,
            initializer=_start_worker,
            # joblib keeps its workers for the next run only while these stay the same.
            initargs=(os.getpid(), scratch, _inherited()),
        )
        calls = (joblib.delayed(_run)(work, path, *numbered) for numbered in enumerate(tasks))
        arriving = parallel(calls)
        try:
            for result in arriving:  # noqa: UP028
                yield result
        except BrokenProcessPool as error:
            raise UcBridgeError(
                "A worker process died, most often for lack of memory. Run the command again with "
                f"fewer {option('jobs')}: it goes on from the fits that are finished."
            ) from error
        finally:
            with warnings.catch_warnings(action="ignore"):  # That tasks were cancelled.
                arriving.close()
        if path.stat().st_size > _LARGE_BYTES:
            # Idle workers are normally kept for the next run, but these would hold on to large
            # data.
            get_reusable_executor(reuse=True).shutdown()


def _run(work: Callable[[Any, Any], Any], path: Path, at: int, task: Any) -> tuple[int, Any]:
    return at, work(_load(path), task)


@lru_cache(maxsize=1)
def _load(path: Path) -> Any:
    return joblib.load(path, mmap_mode="r")


@cache
def _scratch(_parent: int) -> Path:
    """For all of the workers' temporary files, since a killed worker cannot remove its own."""
    atexit.register((until_exit := ExitStack()).close)
    return until_exit.enter_context(scratch_folder())


def _inherited() -> tuple[Any, ...]:
    """What a worker inherits at its start: the folder, the environment and the user's code."""
    names = ("UC_BRIDGE_", "R_", "PATH")
    variables = {name: value for name, value in os.environ.items() if name.startswith(names)}
    installed = (str(Path(os.__file__).parent), str(PACKAGE))
    edited = {}
    for module in list(sys.modules.values()):
        # From `__dict__`, since asking a lazy module for an attribute would load it.
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and not file.startswith(installed) and "-packages" not in file:
            with suppress(OSError):
                edited[file] = Path(file).stat().st_mtime_ns
    return Path.cwd(), variables, edited


def _start_worker(parent: int, scratch: Path, _inherited: object) -> None:
    tempfile.tempdir = str(scratch)
    reserve_blas()
    # With psutil, loky takes a worker that grows by 300 MB for a leak, warns and replaces it,
    # R included. Without, it collects garbage between tasks, which frees their copies of the data.
    process_executor._USE_PSUTIL = False

    def die_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        shutil.rmtree(scratch.parent, ignore_errors=True)  # It holds patients' data.
        os._exit(1)

    threading.Thread(target=die_with_parent, daemon=True).start()


@contextmanager
def _counting(label: str | None, total: int) -> Iterator[Callable[[], None]]:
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


def derive_seed(seed: int, *name: object) -> int:
    """A seed that depends on the run's seed and the task's name alone. It fits R's integers."""
    digest = hashlib.sha256("/".join(map(str, (seed, *name))).encode()).digest()
    return int.from_bytes(digest[:4]) >> 1


def job_count(jobs: int | None) -> int:
    """The cores that `jobs` asks for: all of them for None or -1."""
    if jobs is None or jobs == -1:
        return joblib.cpu_count()
    if jobs < 1:
        raise InputError(f"jobs is {jobs}. Give 1 or more, or leave it out to use all cores.")
    return jobs


def _with_settings(
    settings: Settings, wording: Wording, function: Callable[..., Result], shared: Any, task: Any
) -> Result:
    with applied(settings), options_worded(wording):
        return function(shared, task)


def _here(
    work: Callable[..., Result], shared: Any, tasks: Sequence[Any]
) -> Generator[tuple[int, Result], None, None]:
    # One thread, as in a worker: sums that are split between threads round differently.
    with threadpool_limits(1):
        for at, task in enumerate(tasks):
            yield at, work(shared, task)


def page_out(*cohorts: AnnData) -> None:
    """Move large matrices to memory-mapped temporary files, which are read back on demand."""
    # With no room on disk, they stay where they are. A short file is a ValueError when mapped.
    with suppress(OSError, ValueError):
        for cohort in cohorts:
            cohort.X = _mapped(cohort.X)
            for name, matrix in layers(cohort).items():
                cohort.layers[name] = _mapped(matrix)


def _mapped(matrix: Any) -> Any:
    is_large = isinstance(matrix, np.ndarray) and matrix.nbytes >= _PAGED_BYTES
    if not is_large or isinstance(matrix.base, np.memmap):
        return matrix
    with tempfile.TemporaryFile() as file:
        matrix.tofile(file)
        return np.asarray(np.memmap(file, matrix.dtype, mode="c", shape=matrix.shape))
