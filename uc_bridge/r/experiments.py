"""An AnnData to and from the parts that `r_scripts/bridge/experiments.R` builds on and reads.

A type is given back only where that changes no value, since R may have changed the values.
"""

import io
import itertools
import json
import warnings
from collections.abc import Callable, Collection, Container, Mapping
from contextlib import suppress
from typing import Any

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.io import read_elem, write_elem
from scipy import sparse
from scipy.sparse import csr_matrix, issparse

from uc_bridge.cohort import UNS_KEY, layers
from uc_bridge.errors import InputError, some
from uc_bridge.r import vectors
from uc_bridge.r.errors import RWarning
from uc_bridge.r.installation import require
from uc_bridge.runtime.storable import restored, storable, storable_column

_SPARSE = {f"{form}_{kind}" for form in ("csr", "csc") for kind in ("matrix", "array")}

_MAIN_ASSAY = "X"
_RECORD = ".anndata"
"""The entry of `metadata()` that has Python's types, and those entries of `uns` that R lacks."""

# Entries of `uns` that stand for parts of an experiment. The first is zellkonverter's too.
_MAIN_NAME, _OTHER_EXPERIMENTS, _EMBEDDING_COLUMNS = "X_name", "altExps", "obsm_columns"
_SCATER_NAMES = {"X_pca": "PCA", "X_umap": "UMAP", "X_tsne": "TSNE", "X_diffmap": "DiffusionMap"}
_ALIGNED = ("obsm", "varm", "obsp", "varp")
Encode = Callable[[Any], object]


def _describe(value: Any) -> dict[str, Any]:
    """A description in JSON's types, from which `restore` rebuilds the value's type."""
    if isinstance(value, Mapping):
        return {"keys": {key: _describe(item) for key, item in value.items()}}
    if isinstance(value, pd.DataFrame):
        types = {name: _type(column.dtype) for name, column in value.items()}
        return {"columns": types, "index": _name_of(value.index), "header": _name_of(value.columns)}
    if sparse.issparse(value):
        kind = "array" if isinstance(value, sparse.sparray) else "matrix"
        return {"sparse": f"{value.format}_{kind}", "dtype": value.dtype.name}
    if isinstance(value, np.ndarray):
        return {"dtype": "str" if value.dtype.kind == "U" else value.dtype.name}
    if isinstance(value, list | tuple):
        items = list(map(_describe, value))
        return {"items": items if any(items) else []}
    if isinstance(value, np.number | np.bool_):
        return {"scalar": value.dtype.name}
    return {"whole": True} if isinstance(value, int) else {}


def _name_of(index: pd.Index) -> str | None:
    return index.name if isinstance(index.name, str) else None


def _type(dtype: Any) -> list[str]:
    """A column's type, and that of its categories: R's factors have only text."""
    levels = getattr(dtype, "categories", None)
    return [str(dtype), *([] if levels is None else [str(levels.dtype)])]


def restore(value: Any, form: dict[str, Any]) -> Any:
    if isinstance(value, dict):
        return {
            key: restore(item, form.get("keys", {}).get(key, {})) for key, item in value.items()
        }
    if isinstance(value, pd.DataFrame):
        if "columns" in form:
            value.index.name, value.columns.name = form["index"], form["header"]
        return typed_columns(value, form.get("columns", {}))
    if sparse.issparse(value):
        value.data = _typed(value.data, form.get("dtype"))
        return getattr(sparse, form["sparse"])(value) if form.get("sparse") in _SPARSE else value
    if "dtype" in form and not isinstance(value, list | pd.Series):
        return _typed(np.atleast_1d(value), form["dtype"])
    if "scalar" in form and np.isscalar(value):
        return _typed(np.array([value]), form["scalar"])[0]
    if "items" in form and not isinstance(value, pd.Series):
        items = value if isinstance(value, list) else np.atleast_1d(value).astype(object).tolist()
        fits = len(items) == len(form["items"])
        return list(map(restore, items, form["items"])) if fits else items
    return int(value) if "whole" in form and isinstance(value, float) and value % 1 == 0 else value


def _typed(values: np.ndarray, dtype: str | None) -> np.ndarray:
    if dtype is not None and values.dtype != dtype:
        with suppress(TypeError, ValueError), np.errstate(all="ignore"):
            typed = values.astype(dtype)
            if (typed == values).all() or np.array_equal(typed, values, equal_nan=True):
                return typed
    return values


def typed_columns(frame: pd.DataFrame, types: dict[str, list[str]]) -> pd.DataFrame:
    for at, (name, column) in enumerate(list(frame.items())):
        if name not in types:
            continue
        kind = types[name][-1]
        with suppress(TypeError, ValueError):  # The column was changed in R.
            if isinstance(column.dtype, pd.CategoricalDtype):
                levels = column.cat.categories
                levels = levels.map({"True": True, "False": False}) if kind == "bool" else levels
                frame.isetitem(at, column.cat.rename_categories(levels.astype(kind)))
            elif str(column.dtype) != kind and len(types[name]) == 1:
                typed = column.astype(kind)
                if typed.astype(column.dtype).equals(column) or _same_text(typed, column):
                    frame.isetitem(at, typed)
    return frame


def _same_text(typed: pd.Series, column: pd.Series) -> bool:
    """`equals` tells None from `pd.NA`."""
    return (
        typed.isna().equals(column.isna()) and typed.dropna().tolist() == column.dropna().tolist()
    )


def parts_of(adata: AnnData, encode: Encode, main: str | None = None) -> dict[str, Any]:
    """The parts, each in a form that `encode` takes. `main` names the assay of `X`."""
    require("SingleCellExperiment")
    adata = adata.to_memory() if adata.isbacked else adata
    main = main or str(adata.uns.get(_MAIN_NAME, _MAIN_ASSAY))
    if main in layers(adata) and (adata.X is not None or main == _MAIN_ASSAY):
        raise InputError(
            f"A layer is named '{main}', as the assay of X is. Rename the layer, or name the assay "
            "with `ucb.r.experiment(adata, name)`."
        )
    assays = ({} if adata.X is None else {main: adata.X}) | layers(adata)
    parts: dict[str, Any] = {"assays": assays}
    parts |= {side: _table(getattr(adata, side), encode) for side in ("obs", "var")}
    for slot in _ALIGNED:
        parts[slot] = {
            name: _table(entry, encode) if isinstance(entry, pd.DataFrame) else entry
            for name, entry in getattr(adata, slot).items()
        }
    uns = dict(adata.uns)
    others, columns = _other_experiments(adata, uns), uns.pop(_EMBEDDING_COLUMNS, {})
    parts["uns"], packed, lost = sorted_uns(uns, encode)
    if lost:
        message = f"{some(lost)} of `uns` stay behind: neither R nor HDF5 can hold them."
        warnings.warn(message, RWarning, stacklevel=2)
    form = _describe(parts)
    form["main"] = main
    for side in ("obs", "var"):
        index = getattr(adata, side).index
        form["keys"][side]["index"] = _name_of(index)
        parts[f"{side}_names"] = index.astype(str)
    parts["uns"][_RECORD] = {"types": json.dumps(form), "others": packed}
    parts["assays"] = {name: assay.T for name, assay in assays.items()}
    parts["obsm"] = dict(
        _for_scater(adata, name, parts["obsm"][name], columns) for name in adata.obsm
    )
    for slot in ("obsp", "varp"):
        parts[slot] = {name: csr_matrix(pairs) for name, pairs in parts[slot].items()}
    return parts | {"others": others}


def _other_experiments(adata: AnnData, uns: dict[str, Any]) -> dict[str, AnnData]:
    """R's `altExps`: `raw`, and those that this takes out of `uns`, for the cells that remain."""
    others, stored = {}, uns.get(_OTHER_EXPERIMENTS)
    if isinstance(stored, Mapping) and all(isinstance(each, AnnData) for each in stored.values()):
        for name, other in uns.pop(_OTHER_EXPERIMENTS).items():
            if other.obs_names.equals(adata.obs_names):
                others[name] = other
            elif other.obs_names.is_unique and adata.obs_names.isin(other.obs_names).all():
                others[name] = other[adata.obs_names]
            else:
                raise InputError(
                    f"uns['{_OTHER_EXPERIMENTS}']['{name}'] names its cells differently. Give it "
                    "the same `obs_names`, or remove it."
                )
    if (raw := adata.raw) is not None:
        others["raw"] = AnnData(raw.X, adata.obs[[]], raw.var.copy(), varm=dict(raw.varm))
    return others


def _for_scater(
    adata: AnnData, name: str, entry: Any, columns: Mapping[str, Any]
) -> tuple[str, Any]:
    """An entry of `obsm` under its name in R, and with the column names that it had there."""
    labels = list(columns.get(name, ()))
    if isinstance(entry, pd.DataFrame) and list(entry.columns) == labels:
        entry = entry.to_numpy()
    if isinstance(entry, np.ndarray) and entry.shape[1:] == (len(labels),):
        entry = vectors.as_matrix(pd.DataFrame(entry, columns=labels), b"", b"")
    in_r = _SCATER_NAMES.get(name, name)
    return name if in_r in adata.obsm else in_r, entry


def _fits(value: Any, encode: Encode) -> bool:
    """Whether R can hold this, and would give it back as it is."""
    if isinstance(value, Mapping):
        return all(isinstance(k, str) and k and _fits(v, encode) for k, v in value.items())
    if any(map(callable, value if isinstance(value, list | tuple) else [value])):
        return False  # It would go as a callback, which is of no use in a file.
    try:
        encode(value)
    except InputError:
        return False
    return not isinstance(value, AnnData)


def _table(frame: pd.DataFrame, encode: Encode) -> pd.DataFrame:
    """Without row names, which may repeat in an AnnData and not in a data frame."""
    table = frame.reset_index(drop=True).rename(columns=str)
    table.attrs = {}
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


def to_anndata(
    parts: dict[str, Any], main: str | None = None, *, writable: bool = False
) -> AnnData:
    """`writable` gives all that R made a type and a name that `write_h5ad` can store."""
    uns = parts["uns"] if isinstance(parts["uns"], dict) else {}
    record = uns.pop(_RECORD, {})
    form = json.loads(record.get("types", "{}"))
    given = {side: annotations(parts, side) for side in ("obs", "var")} | {"uns": uns}
    given["assays"] = {name: by_sample(assay) for name, assay in dict(parts["assays"]).items()}
    if cubes := [name for name, assay in given["assays"].items() if assay.ndim != 2]:
        raise InputError(f"An AnnData cannot hold {some(cubes)}, of over two dimensions. Drop it.")
    for slot in _ALIGNED:
        given[slot] = {n: e.tocsr() if issparse(e) else e for n, e in dict(parts[slot]).items()}
    in_scanpy = _scanpy_names(given["obsm"], _entries(form, "obsm"))
    given["obsm"] = {in_scanpy[name]: entry for name, entry in given["obsm"].items()}
    found = restore(given, form)
    columns = {in_scanpy[n]: list(c) for n, c in dict(parts["obsm_columns"]).items() if len(c)}
    for name, labels in columns.items():
        # scanpy slices its own embeddings as arrays.
        if not name.startswith("X_") and "dtype" not in _entries(form, "obsm").get(name, {}):
            found["obsm"][name] = pd.DataFrame(found["obsm"][name], columns=labels)
    for slot in _ALIGNED:
        for name, entry in found[slot].items():
            was = _entries(form, slot).get(name, {})
            if isinstance(entry, pd.DataFrame):
                entry.index = found[slot[:3]].index
            elif issparse(entry) and was and "sparse" not in was:
                found[slot][name] = entry.toarray()
    assays = found.pop("assays")
    main = _main_assay(main, assays, form)
    x = assays.pop(main, None)
    found["layers"] = assays
    if writable:
        found = {
            slot: _writable(part, form.get("keys", {}).get(slot)) for slot, part in found.items()
        }
    for packed in record.get("others", []):
        found["uns"] = unpacked(packed) | found["uns"]
    if main != form.get("main", _MAIN_ASSAY):  # These entries describe an assay that is not X.
        found["uns"].pop(UNS_KEY, None)
        found["uns"].pop(_MAIN_NAME, None)
    if columns:
        found["uns"][_EMBEDDING_COLUMNS] = _writable(columns, None)
    adata = AnnData(x, **found)
    for name, other in dict(parts["others"]).items():
        made = to_anndata(other, writable=writable)
        if name == "raw":
            adata.raw = made
        else:
            if made.X is not None:
                made.uns[_MAIN_NAME] = next(n for n in other["assays"] if n not in made.layers)
            adata.uns.setdefault(_OTHER_EXPERIMENTS, {})[_writable_name(name, ())] = made
    return adata


def _entries(form: dict[str, Any], slot: str) -> dict[str, Any]:
    """What was noted of each entry of this slot when the AnnData went to R."""
    return form.get("keys", {}).get(slot, {}).get("keys", {})


def _scanpy_names(names: Collection[str], sent: Container[str]) -> dict[str, str]:
    usual = {in_r: name for name, in_r in _SCATER_NAMES.items() if name not in names}
    return {name: name if name in sent else usual.get(name, name) for name in names}


def _main_assay(chosen: str | None, assays: dict[str, Any], form: dict[str, Any]) -> str | None:
    if chosen is not None:
        if chosen not in assays:
            raise InputError(f"There is no assay '{chosen}'. Choose from {some(assays, 10)}.")
        return chosen
    own = form.get("main", _MAIN_ASSAY)
    had_no_main = bool(form) and own not in _entries(form, "assays")
    return own if own in assays else None if had_no_main else next(iter(assays), None)


def _writable_name(name: object, taken: Container[str]) -> str:
    free = base = str(name).replace("/", "_") if name not in ("", ".", "_index") else f"X{name}"
    repeats = itertools.count(1)
    while free in taken:
        free = f"{base}.{next(repeats)}"
    return free


def _writable(value: Any, form: dict[str, Any] | None) -> Any:
    """`form` is what was noted of a value that came from Python, which keeps its own type."""
    if isinstance(value, dict):
        entries: dict[str, Any] = {}
        for key, item in value.items():
            known = (form or {}).get("keys", {}).get(key)
            entries[_writable_name(key, entries)] = _writable(item, known)
        return entries
    if isinstance(value, pd.DataFrame):
        return _writable_table(value, (form or {}).get("columns", {}))
    if form is not None or value is None or issparse(value):
        return value
    if isinstance(value, list):
        if not all(isinstance(item, str) for item in value):
            return _writable({str(at): item for at, item in enumerate(value, 1)}, None)
        return list(value)
    if isinstance(value, bytes):
        return np.frombuffer(value, np.uint8)
    if isinstance(value, pd.Series):
        return _writable_table(value.to_frame("value"), {})
    if isinstance(value, np.ndarray) and value.ndim > 1:
        return np.where(pd.isna(value), "", value) if value.dtype == object else value
    if np.ndim(value) == 1:
        column = storable_column(pd.Series(value))
        return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array
    return (
        value if isinstance(value, str | int | float) else np.nan if pd.isna(value) else str(value)
    )


def _writable_table(table: pd.DataFrame, sent: Container[str]) -> pd.DataFrame:
    names: list[str] = []
    for at, (name, column) in enumerate(list(table.items())):
        names.append(_writable_name(name, names))
        # A column from Python keeps its type, unless R has left it with no value at all.
        is_empty = column.dtype == object and len(column) > 0 and column.isna().all()
        if (name not in sent or is_empty) and column.dtype.kind not in "bfi":
            table.isetitem(at, storable_column(column).array)
    table.columns = pd.Index(names, name=table.columns.name) if names else table.columns
    if table.index.hasnans:
        table.index = table.index.fillna("")
    return table
