"""Large matrices in an `.h5ad` file, compressed row by row with HDF5's standard gzip filter.

Any HDF5 reader opens them. Here ISA-L packs and unpacks the rows, in threads: HDF5's own zlib
takes four times as long to write TCGA-BLCA, and nearly twice as long to read it.
"""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import anndata
import h5py
import numpy as np
from anndata import AnnData
from isal import isal_zlib

_SMALLEST_BYTES = 16 << 20
# Counts shrink to a sixth. Values with no zeros or ties hardly shrink, and would only load slower.
_LARGEST_SHARE = 2 / 3
_ROWS_TRIED = 8
_THREADS = 4
_INDEX_BYTES = 128  # More than HDF5 takes to list a row.


@dataclass(frozen=True)
class Packed:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    rows: list[bytes]

    @property
    def nbytes(self) -> int:
        return sum(len(row) + _INDEX_BYTES for row in self.rows)

    def write(self, file: h5py.File, name: str) -> None:
        """Store it as anndata stores an array."""
        file.pop(name, None)
        dataset = file.create_dataset(
            name, self.shape, self.dtype, chunks=(1, self.shape[1]), compression="gzip"
        )
        dataset.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
        for at, row in enumerate(self.rows):
            dataset.id.write_direct_chunk((at, 0), row)


def pack(matrices: Mapping[str, Any]) -> dict[str, Packed]:
    """Those of the matrices that are large and shrink well, under the same names."""
    with ThreadPoolExecutor(_THREADS) as pool:
        return {
            name: Packed(x.shape, x.dtype, list(pool.map(_compress, x)))
            for name, x in matrices.items()
            if _is_worth_packing(x)
        }


def _compress(row: np.ndarray) -> bytes:
    return isal_zlib.compress(row.tobytes())


def _is_worth_packing(x: Any) -> bool:
    is_plain = type(x) is np.ndarray and x.ndim == 2 and x.dtype.kind in "iuf"
    if not is_plain or x.nbytes < _SMALLEST_BYTES:
        return False
    tried = x[:: len(x) // _ROWS_TRIED + 1]
    return bool(sum(len(_compress(row)) for row in tried) <= _LARGEST_SHARE * tried.nbytes)


def read_h5ad(path: Any) -> AnnData:
    """As `anndata.read_h5ad`."""
    with h5py.File(path) as file:
        if any(_is_packed(each) for each in (file.get("X"), *file.get("layers", {}).values())):
            parts = {name: _read(file[name]) for name in file if name != "layers"}
            layers = {name: _read(each) for name, each in file.get("layers", {}).items()}
            return AnnData(**parts, layers=layers)
    return anndata.read_h5ad(path)


def _is_packed(stored: Any) -> bool:
    if not isinstance(stored, h5py.Dataset) or stored.attrs.get("encoding-type") != "array":
        return False
    is_by_row = stored.ndim == 2 and stored.chunks == (1, stored.shape[1])
    is_gzip_alone = (
        stored.compression == "gzip" and stored.id.get_create_plist().get_nfilters() == 1
    )
    return bool(is_by_row and is_gzip_alone and stored.id.get_num_chunks() == len(stored))


def _read(stored: Any) -> Any:
    if not _is_packed(stored):
        return anndata.io.read_elem(stored)
    x = np.empty(stored.shape, stored.dtype)

    def unpack(row: np.ndarray, chunk: tuple[int, bytes]) -> None:
        is_raw, content = chunk
        content = content if is_raw else isal_zlib.decompress(content, bufsize=row.nbytes)
        row[:] = np.frombuffer(content, x.dtype, len(row))

    # Only this thread calls h5py, since the caller may hold its lock.
    chunks = (stored.id.read_direct_chunk((at, 0)) for at in range(len(x)))
    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(unpack, x, chunks))
    return x
