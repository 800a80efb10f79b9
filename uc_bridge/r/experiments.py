"""An AnnData to and from the parts that `r_scripts/bridge/experiments.R` builds on and reads."""

import io
import json
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.io import read_elem, write_elem
from scipy.sparse import csr_matrix, issparse

from uc_bridge.cohort import UNS_KEY, layers
from uc_bridge.errors import InputError, some
from uc_bridge.r import originals
from uc_bridge.r.errors import RWarning
from uc_bridge.r.packages import require
from uc_bridge.runtime.storable import restored, storable

MAIN_ASSAY = "X"
RECORD = ".anndata"
"""The entry of `metadata()` that has Python's types, and those entries of `uns` that R lacks."""

_ALIGNED = ("obsm", "varm", "obsp", "varp")
Encode = Callable[[Any], object]


def parts_of(adata: AnnData, encode: Encode) -> dict[str, Any]:
    """The parts, each in a form that `encode` takes."""
    adata = adata.to_memory() if adata.isbacked else adata
    if MAIN_ASSAY in layers(adata):
        raise InputError(f"A layer is named '{MAIN_ASSAY}', as the main assay is. Rename it.")
    assays = ({} if adata.X is None else {MAIN_ASSAY: adata.X}) | layers(adata)
    parts: dict[str, Any] = {"assays": assays}
    parts |= {side: _table(getattr(adata, side), encode) for side in ("obs", "var")}
    for slot in _ALIGNED:
        parts[slot] = {
            name: _table(entry, encode) if isinstance(entry, pd.DataFrame) else entry
            for name, entry in getattr(adata, slot).items()
        }
    is_single_cell = any(parts[slot] for slot in _ALIGNED) or adata.raw is not None
    require("SummarizedExperiment", *["SingleCellExperiment"] * is_single_cell)
    parts["uns"], others, lost = sorted_uns(adata.uns, encode)
    if lost:
        message = f"{some(lost)} of `uns` stay behind: neither R nor HDF5 can hold them."
        warnings.warn(message, RWarning, stacklevel=2)
    form = originals.describe(parts)
    for side in ("obs", "var"):
        index = getattr(adata, side).index
        form["keys"][side]["index"] = originals.name_of(index)
        parts[f"{side}_names"] = index.astype(str)
    parts["uns"][RECORD] = {"types": json.dumps(form), "others": others}
    parts["assays"] = {name: assay.T for name, assay in assays.items()}
    for slot in ("obsp", "varp"):
        parts[slot] = {name: csr_matrix(pairs) for name, pairs in parts[slot].items()}
    if (raw := adata.raw) is not None:
        parts["raw"] = AnnData(raw.X, adata.obs[[]], raw.var.copy(), varm=dict(raw.varm))
    return parts | {"is_single_cell": is_single_cell}


def _fits(value: Any, encode: Encode) -> bool:
    """Whether R can hold this, and would give it back as it is."""
    if isinstance(value, Mapping):
        return all(isinstance(k, str) and k and _fits(v, encode) for k, v in value.items())
    try:
        encode(value)
    except InputError:
        return False
    return not isinstance(value, AnnData)


def _table(frame: pd.DataFrame, encode: Encode) -> pd.DataFrame:
    """Without row names, which may repeat in an AnnData and not in a data frame."""
    table = frame.reset_index(drop=True).rename(columns=str)
    for at, (name, column) in enumerate(list(table.items())):
        if column.dtype.kind not in "bf" and not _fits(column, encode):
            message = f"The column '{name}' goes to R as text, since R has no type for its values."
            warnings.warn(message, RWarning, stacklevel=2)
            table.isetitem(at, column.astype(object).map(str, na_action="ignore"))
    return table


def sorted_uns(uns: Mapping[str, Any], encode: Encode) -> tuple[dict, list[bytes], list[str]]:
    """The entries that R can hold; the others as HDF5; and the keys of those that neither holds.

    A pickle would hold more, and could run code when an .rds file is opened.
    """
    plain, others, lost = {}, [], []
    for key, entry in uns.items():
        if _fits({key: entry}, encode):
            plain[key] = entry
            continue
        buffer = io.BytesIO()
        try:
            with h5py.File(buffer, "w") as file:
                write_elem(file, "uns", storable({key: entry}))
                read_elem(file["uns"])
        except Exception:  # anndata and h5py raise many kinds.
            lost.append(key)
        else:
            others.append(buffer.getvalue())
    return plain, others, lost


def unpacked(packed: bytes, name: str = "uns") -> Any:
    with h5py.File(io.BytesIO(packed), "r") as file:
        return restored(read_elem(file[name]))


def annotations(parts: dict[str, Any], side: str) -> pd.DataFrame:
    """`obs` or `var` of parts from R, with their names if they have any."""
    table, ids = parts[side], parts[f"{side}_names"]
    ids = np.arange(len(table)).astype(str) if ids is None else np.atleast_1d(ids)
    return table.set_axis(pd.Index(np.where(pd.isna(ids), "", ids).tolist()).astype(str))


def by_sample(assay: Any) -> Any:
    """An assay from R, samples by genes."""
    return assay.T if issparse(assay) else np.asarray(assay).T


def to_anndata(parts: dict[str, Any], main: str | None = None) -> AnnData:
    uns = parts["uns"] if isinstance(parts["uns"], dict) else {}
    record = uns.pop(RECORD, {})
    form = json.loads(record.get("types", "{}"))
    given = {side: annotations(parts, side) for side in ("obs", "var")} | {"uns": uns}
    given["assays"] = {name: by_sample(assay) for name, assay in dict(parts["assays"]).items()}
    if cubes := [name for name, assay in given["assays"].items() if assay.ndim != 2]:
        raise InputError(f"An AnnData cannot hold {some(cubes)}, of over two dimensions. Drop it.")
    for slot in _ALIGNED:
        given[slot] = {n: e.tocsr() if issparse(e) else e for n, e in dict(parts[slot]).items()}
    found = originals.restore(given, form)
    for slot in _ALIGNED:
        for name, entry in found[slot].items():
            was = form.get("keys", {}).get(slot, {}).get("keys", {}).get(name, {})
            if isinstance(entry, pd.DataFrame):
                entry.index = found[slot[:3]].index
            elif issparse(entry) and was and "sparse" not in was:
                found[slot][name] = entry.toarray()
    for packed in record.get("others", []):
        found["uns"] = unpacked(packed) | found["uns"]
    assays = found.pop("assays")
    if main is not None and main not in assays:
        raise InputError(f"There is no assay '{main}'. Choose from {some(assays, 10)}.")
    had_no_main = bool(form) and MAIN_ASSAY not in form["keys"]["assays"]["keys"]
    if main is None and (MAIN_ASSAY in assays or not had_no_main):
        main = MAIN_ASSAY if MAIN_ASSAY in assays else next(iter(assays), None)
    if main != MAIN_ASSAY:  # A cohort's record gives the scale of X, and this is another matrix.
        found["uns"].pop(UNS_KEY, None)
    adata = AnnData(assays.pop(main, None), layers=assays, **found)
    if parts["raw"] is not None:
        adata.raw = to_anndata(parts["raw"])
    return adata
