"""Keeping a cohort's matrices out of memory while other processes need it."""

import tempfile
from contextlib import suppress
from typing import Any

import numpy as np
from anndata import AnnData

from uc_bridge.cohort import layers

_PAGED_BYTES = 20_000_000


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
