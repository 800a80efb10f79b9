"""Where and how tasks run. None of it changes a number."""

import mmap
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from uc_bridge._docs import shared_parameters
from uc_bridge.errors import InputError

_NO_CACHE = "UC_BRIDGE_NO_CACHE"

_LIBRARY_BYTES, _THREAD_BYTES = 128 << 20, 48 << 20


@dataclass(frozen=True)
class Settings:
    scheduler: Any = None
    cache: bool = True
    r_timeout: float = 3600.0
    in_task: bool = False
    """True within one of the executor's tasks, which more of its kind usually follow."""


_DEFAULTS = Settings()
_settings = ContextVar("uc_bridge_settings", default=_DEFAULTS)


def current() -> Settings:
    settings = _settings.get()
    return replace(settings, cache=False) if os.environ.get(_NO_CACHE) else settings


@contextmanager
@shared_parameters
def running(
    *, scheduler: Any = None, cache: bool | None = None, r_timeout: float | None = None
) -> Iterator[None]:
    """Settings for everything that this thread fits in the block. None leaves one as it is.

    Parameters
    ----------
    {scheduler}
    cache
        False neither reads nor stores finished fits and R steps.
    r_timeout
        Seconds after which one R call fails its fit; an hour by default.

    Returns
    -------
    A context manager.
    """
    if r_timeout is not None and not r_timeout > 0:
        raise InputError(f"r_timeout is {r_timeout!r}. Give a positive number of seconds.")
    given = {"scheduler": scheduler, "cache": cache, "r_timeout": r_timeout}
    with applied(replace(_settings.get(), **{k: v for k, v in given.items() if v is not None})):
        yield


@contextmanager
def applied(settings: Settings) -> Iterator[None]:
    token = _settings.set(settings)
    try:
        yield
    finally:
        _settings.reset(token)


def reserve_blas() -> None:
    """Under a memory limit, make OpenBLAS allocate its buffers before the data is loaded.

    If that allocation fails later, NumPy's OpenBLAS ends the process and SciPy's retries for ever.
    """
    if sys.platform != "linux":
        return
    import resource

    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    if set(limits) == {resource.RLIM_INFINITY}:
        return
    import numpy as np
    from threadpoolctl import threadpool_info

    threads = max((pool["num_threads"] for pool in threadpool_info()), default=1)
    # If that much is not free, this raises.
    mmap.mmap(-1, _LIBRARY_BYTES + _THREAD_BYTES * threads, flags=mmap.MAP_PRIVATE).close()
    from scipy.linalg.blas import dgemm

    square = np.ones((300, 300))
    dgemm(1.0, square @ square, square)
