"""Cohorts as SummarizedExperiments, for R."""

import io
import json
import os
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.io import read_elem, write_elem
from scipy.sparse import csr_matrix, issparse

from uc_bridge.cohort import check, info, layers, values
from uc_bridge.errors import InputError, some
from uc_bridge.io.h5ad import writing
from uc_bridge.io.storable import restored, storable, storable_column
from uc_bridge.r.adapters.objects import write_experiment
from uc_bridge.runtime.output import staged

MAIN_ASSAY = "X"


def write_rds(cohort: AnnData, path: str | os.PathLike[str]) -> None:
    """Write a SummarizedExperiment, genes by samples, that `readRDS` opens and `read_cohort` too.

    The assays are `X` and the layers; `colData` is `obs`; `rowData` is `var`. The cohort's `name`,
    `unit`, `scale`, `log` and `obsm` are in `metadata()$uc_bridge`. A failure leaves any earlier
    file as it was.
    """
    check(cohort)
    if MAIN_ASSAY in cohort.layers:
        raise InputError(f"A layer is named '{MAIN_ASSAY}', as the main assay is. Rename it.")
    assays = {MAIN_ASSAY: values(cohort).T} | {n: values(cohort, n).T for n in layers(cohort)}
    frames = {"obs": _plain(cohort.obs), "var": _plain(cohort.var)}
    obsm = {name: _by_sample(entry, cohort.obs_names) for name, entry in cohort.obsm.items()}
    frames |= {f"obsm/{name}": frame for name, frame in obsm.items()}
    layout = {
        "samples": cohort.obs_names.tolist(),
        "types": {name: {c: _type(f[c]) for c in f} for name, f in frames.items()},
        "arrays": [n for n, entry in cohort.obsm.items() if isinstance(entry, np.ndarray)],
        "sparse": {n: entry.shape[1] for n, entry in cohort.obsm.items() if issparse(entry)},
    }
    # R has no exact form for all that `uns` may hold, so it travels as it would in an .h5ad file.
    buffer = io.BytesIO()
    with writing(path), h5py.File(buffer, "w") as file:
        write_elem(file, "uns", storable(cohort.uns))
        read_elem(file["uns"])  # So that what cannot be read back is not written.
        write_elem(file, "layout", json.dumps(layout))
    record = info(cohort)
    metadata = {"name": record.name, "unit": record.unit, "scale": record.scale}
    extra = {"log": list(record.log), "obsm": obsm, "python": buffer.getvalue()}
    with staged(Path(path)) as draft:
        write_experiment(draft, assays, frames["obs"], frames["var"], metadata | extra)


def _plain(frame: pd.DataFrame) -> pd.DataFrame:
    columns = {str(name): storable_column(column).array for name, column in frame.items()}
    return pd.DataFrame(columns, index=frame.index)


def _by_sample(entry: Any, samples: pd.Index) -> pd.DataFrame:
    """A row for each sample; for a sparse matrix, a row for each value, with columns from 1."""
    if issparse(entry):
        cells = entry.tocoo()
        columns = {"sample": samples[cells.row], "column": cells.col + 1, "value": cells.data}
        return pd.DataFrame(columns)
    return _plain(pd.DataFrame(entry, index=samples))


def _sparse(cells: pd.DataFrame, samples: pd.Index, width: int) -> csr_matrix:
    cells = cells[cells["sample"].isin(samples)]
    places = samples.get_indexer(cells["sample"]), cells["column"].to_numpy(dtype=int) - 1
    return csr_matrix((cells["value"].to_numpy(), places), shape=(len(samples), width))


def _type(column: pd.Series) -> list[str]:
    """The column's type, and that of its categories: R's factors have only text."""
    levels = getattr(column.dtype, "categories", None)
    return [str(column.dtype), *([] if levels is None else [str(levels.dtype)])]


def restore(
    assays: dict[str, np.ndarray], obs: pd.DataFrame, var: pd.DataFrame, metadata: dict[str, Any]
) -> AnnData:
    """The cohort that `write_rds` wrote, with what R has since selected or added."""
    with h5py.File(io.BytesIO(metadata["python"]), "r") as file:
        uns, layout = restored(read_elem(file["uns"])), json.loads(read_elem(file["layout"]))
    types = layout["types"]
    matrices = {name: np.ascontiguousarray(assay.T, dtype=float) for name, assay in assays.items()}
    obs, var = _typed(obs, types["obs"]), _typed(var, types["var"])
    cohort = AnnData(matrices.pop(MAIN_ASSAY), obs=obs, var=var, layers=matrices, uns=uns)
    entries = dict(metadata["obsm"])
    if entries and (new := obs.index.difference(layout["samples"])).size:
        raise InputError(
            f"The samples {some(new, 3)} were renamed or added in R, so {some(entries)} no longer "
            "fit them. Undo that, or drop these with `metadata(x)$uc_bridge$obsm <- list()`."
        )
    for name, stored in entries.items():
        frame = _typed(stored, types.get(f"obsm/{name}", {}))
        if name in layout["sparse"]:
            cohort.obsm[name] = _sparse(frame, obs.index, layout["sparse"][name])
        else:
            frame = frame.reindex(obs.index)
            cohort.obsm[name] = frame.to_numpy() if name in layout["arrays"] else frame
    check(cohort)
    return cohort


def _typed(frame: pd.DataFrame, types: dict[str, list[str]]) -> pd.DataFrame:
    """Give columns the types that they had, where that changes no value."""
    for name in frame.columns.intersection(list(types)):
        column, kind = frame[name], types[name][-1]
        try:
            if isinstance(column.dtype, pd.CategoricalDtype):
                levels = column.cat.categories
                levels = levels.map({"True": True, "False": False}) if kind == "bool" else levels
                frame[name] = column.cat.rename_categories(levels.astype(kind))
            elif (typed := column.astype(kind)).astype(column.dtype).equals(column):
                frame[name] = typed
        except (TypeError, ValueError):
            continue  # The column was changed in R.
    return frame
