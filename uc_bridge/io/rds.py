"""Cohorts as SingleCellExperiments, for R."""

import gzip
import json
import os
import shutil
from pathlib import Path
from typing import Any

import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix

from uc_bridge.cohort import UNS_KEY, check_format
from uc_bridge.errors import InputError, some
from uc_bridge.r.experiments import sorted_uns, to_anndata, unpacked
from uc_bridge.r.objects import ask
from uc_bridge.r.originals import typed_columns
from uc_bridge.r.to_r import encode
from uc_bridge.runtime.output import staged


def write_rds(cohort: AnnData, path: str | os.PathLike[str]) -> None:
    """Write a cohort for R's `readRDS`, as the experiment that `ucb.r.call` would make of it.

    The assays, genes by samples, are `X` and the layers. `colData` is `obs`, `rowData` is `var`,
    `metadata` is `uns`, `reducedDims` is `obsm` (`X_pca` is `PCA`), and `altExp(x, "raw")` is
    `raw`. `read_cohort` opens the file too. A failure leaves any earlier file as it was.

    Parameters
    ----------
    cohort
        The cohort.
    path
        The `.rds` file.
    """
    check_format(cohort)
    if lost := sorted_uns(cohort.uns, encode)[2]:
        raise InputError(
            f"Cannot write {path}: R has no form for {some(lost)} of `uns`. Remove that entry from "
            "the cohort, or store it as numbers, text or a table."
        )
    with staged(Path(path)) as draft:
        ask("save_rds", cohort, plain := draft.with_name(f"{draft.name}~"))
        # R's gzfile() does not report a disk that fills as it closes.
        with plain.open("rb") as source, gzip.GzipFile(draft, "wb", 1, mtime=0) as packed:
            shutil.copyfileobj(source, packed)


def restore(parts: dict[str, Any]) -> AnnData:
    """The cohort that `write_rds` wrote, with what R has since selected or added."""
    cohort = to_anndata(parts)
    if "python" in cohort.uns[UNS_KEY]:
        _migrate(cohort)
    check_format(cohort)
    return cohort


def _migrate(cohort: AnnData) -> None:
    """Release 0.1.0 kept `obsm`, and `uns` and the types as HDF5, in `metadata()$uc_bridge`."""
    own = cohort.uns[UNS_KEY]
    cohort.uns, layout = unpacked(own["python"]), json.loads(unpacked(own["python"], "layout"))
    types, samples, entries = layout["types"], cohort.obs_names, dict(own["obsm"])
    typed_columns(cohort.obs, types["obs"])
    typed_columns(cohort.var, types["var"])
    if entries and (new := samples.difference(layout["samples"])).size:
        raise InputError(
            f"The samples {some(new, 3)} were renamed or added in R, so {some(entries)} no longer "
            "fit them. Undo that, or drop these with `metadata(x)$uc_bridge$obsm <- list()`."
        )
    for name, stored in entries.items():
        frame = typed_columns(stored, types.get(f"obsm/{name}", {}))
        if name in layout["sparse"]:
            cohort.obsm[name] = _sparse(frame, samples, layout["sparse"][name])
        else:
            frame = frame.reindex(samples)
            cohort.obsm[name] = frame.to_numpy() if name in layout["arrays"] else frame


def _sparse(cells: pd.DataFrame, samples: pd.Index, width: int) -> csr_matrix:
    cells = cells[cells["sample"].isin(samples)]
    places = samples.get_indexer(cells["sample"]), cells["column"].to_numpy(dtype=int) - 1
    return csr_matrix((cells["value"].to_numpy(), places), shape=(len(samples), width))
