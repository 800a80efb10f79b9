"""Tasks in worker processes on this machine."""

import atexit
import os
import shutil
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Generator, Sequence
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import joblib
from joblib.externals.loky import get_reusable_executor, process_executor

from uc_bridge.errors import UcBridgeError, option
from uc_bridge.runtime.memory import reserve_blas
from uc_bridge.runtime.scratch import scratch_folder
from uc_bridge.runtime.software import PACKAGE

_LARGE_BYTES = 50_000_000


def in_processes(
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
