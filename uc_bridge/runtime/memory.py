"""Working under a limit on memory, such as a cluster's `ulimit -v`."""

import mmap
import sys

_LIBRARY_BYTES, _THREAD_BYTES = 128 << 20, 48 << 20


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
