"""The one executor behind all repeated work: pure tasks, on one core, on many or on a cluster."""

import hashlib
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import joblib
from threadpoolctl import threadpool_limits

from uc_bridge.errors import InputError, Wording, current_wording, options_worded
from uc_bridge.runtime.cluster import Versions, on_cluster
from uc_bridge.runtime.processes import in_processes
from uc_bridge.runtime.progress import counting
from uc_bridge.runtime.settings import Settings, applied, current
from uc_bridge.runtime.software import python_software

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Result = TypeVar("Result")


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


def run_tasks(
    function: Callable[[Shared, Task], Result],
    shared: Shared,
    tasks: Sequence[Task],
    *,
    jobs: int | None = None,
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
    work = partial(_with_settings, replace(settings, scheduler=None), current_wording(), function)
    workers = min(job_count(jobs), len(tasks))
    if settings.scheduler is not None and tasks:
        arriving = on_cluster(work, shared, tasks, settings.scheduler, software)
    elif workers > 1:
        arriving = in_processes(work, shared, tasks, workers, copied)
    else:
        arriving = _here(work, shared, tasks)
    results = {}
    with closing(arriving), counting(progress, len(tasks)) as advance:
        for at, result in arriving:
            advance()
            results[at] = result
            if finished:
                finished(at, result)
    return [results[at] for at in range(len(tasks))]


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
