"""Reference profiles by gene: class centroids, and signature matrices of cell types.

Those that come with uc_bridge are in `reference_data/`, with their credit and licences.
"""

import gzip
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uc_bridge.errors import InputError, option, some
from uc_bridge.io.tables.samples import is_row_numbers, row_number_column
from uc_bridge.io.tables.table import Source, build_table, read_table
from uc_bridge.io.tables.text import (
    GENE_LABELS,
    SUMMARY,
    SYMBOL_LABELS,
    is_number,
    key,
    labelled,
    lines,
)

File = str | os.PathLike[str]

# Marker genes reach hundreds of TPM, and no logarithm of expression comes near this.
_LARGEST_LOG_VALUE = 25
_SHIPPED = Path(__file__).with_name("reference_data")


@cache
def consensus_centroids() -> pd.DataFrame:
    """Genes by the six consensus classes of muscle-invasive bladder cancer."""
    return pd.read_csv(_SHIPPED / "consensus_centroids.tsv", sep="\t", index_col=0)


@cache
def til10() -> "SignatureMatrix":
    """quanTIseq's signature, as it is used for RNA-seq of tumours."""
    return read_signature_matrix(_SHIPPED / "til10_signature.tsv")


@cache
def quantiseq_symbols() -> frozenset[str]:
    """The genes over which quanTIseq makes TPM add up to a million, under old and new names."""
    packed = (_SHIPPED / "quantiseq_symbols.txt.gz").read_bytes()
    return frozenset(gzip.decompress(packed).decode().split())


@cache
def mcp_counter_markers() -> dict[str, list[str]]:
    return {cell: genes.split() for cell, genes in _shipped_toml("mcp_counter.toml").items()}


def _shipped_toml(name: str) -> dict[str, Any]:
    return tomllib.loads((_SHIPPED / name).read_text(encoding="utf-8"))


def read_centroids(source: Source) -> pd.DataFrame:
    """Read the centroids of a classifier.

    Parameters
    ----------
    source
        A file or DataFrame. The symbols are in the column named `symbol`, `hgnc_symbol` or the
        like, or else in the first column of text. Every column of numbers is a class, except gene
        identifiers.

    Returns
    -------
    Genes by classes. A row without a symbol is left out, and those of one symbol are averaged.
    """
    table = read_table(source, "centroid table")
    cells = table.cells
    identifiers = labelled(cells, (*SYMBOL_LABELS, *GENE_LABELS, "id", "hgncid", "length"))
    text = [name for name in cells if cells[name].any() and not any(map(is_number, cells[name]))]
    symbols = [*labelled(cells, SYMBOL_LABELS), *labelled(text, ("gene", "genes")), *text]
    classes = [
        name
        for name in cells
        if name not in (*identifiers, *text) and cells[name].any()
        if name != row_number_column(table) and not is_row_numbers(cells[name])
    ]
    if not symbols or len(classes) < 2:
        raise InputError(
            f"{table.label} has the columns {some(cells)}. It needs a column of gene symbols, and "
            "a column of numbers for each of two classes or more."
        )
    if all(is_number(name) and not name.isdigit() for name in classes):
        raise InputError(
            f"{table.label} has the numbers {some(classes)} where the classes' names should be. "
            "Add a header, such as 'symbol,Luminal,Basal'."
        )
    genes = pd.Index(cells[symbols[0]], name="gene")
    centroids = pd.DataFrame({name: table.numbers(name) for name in classes}, index=genes)
    centroids = centroids[(genes != "") & ~genes.str.fullmatch(SUMMARY)].dropna(how="all")
    if centroids.empty:
        raise InputError(f"{table.label} has no row with both a gene symbol and values. Add them.")
    if (gaps := centroids.isna().any(axis=1)).any():
        raise InputError(
            f"{table.label} lacks a value for the genes {some(centroids.index[gaps])}. Fill these "
            "rows in, or remove them."
        )
    if len(flat := centroids.columns[centroids.nunique() < 2]):
        raise InputError(
            f"{table.label}, columns {some(flat)} do not vary, so no sample can correlate with "
            "them. Remove them."
        )
    return centroids.reset_index().drop_duplicates().groupby("gene", sort=False).mean()


@dataclass(frozen=True, eq=False)
class SignatureMatrix:
    """The reference profiles that `tl.deconvolve` fits."""

    profiles: pd.DataFrame
    """Expression in pure cells, not logged: genes by cell types, without the excluded genes."""
    scaling: pd.Series
    """Each cell type's relative mRNA content."""
    excluded: tuple[str, ...] = ()
    is_til10: bool = False
    """True for quanTIseq's ten cell types, which are then fitted with all of its steps."""


def read_signature_matrix(
    source: Source,
    *,
    excluded: File | Iterable[File] | None = None,
    scaling: File | Mapping[str, float] | pd.Series | None = None,
) -> SignatureMatrix:
    """Read a signature matrix for deconvolution.

    Parameters
    ----------
    source
        A table of genes by cell types. TIL10 is known by its ten cell types, and gets quanTIseq's
        `excluded` and `scaling` by default.
    excluded
        A file of genes to leave out, or a list of symbols and `Path`s; `[]` for none.
    scaling
        Each cell type's mRNA content, as a mapping or a file of two columns; `{}` for none.

    Returns
    -------
    The matrix, with its scaling.
    """
    label = "The signature matrix" if isinstance(source, pd.DataFrame) else str(source)
    profiles = read_centroids(source).sort_index()
    if (profiles < 0).any(axis=None) or profiles.max(axis=None) < _LARGEST_LOG_VALUE:
        raise InputError(
            f"{label} runs from {profiles.min(axis=None):.3g} to {profiles.max(axis=None):.3g}, "
            "as logarithms or z-scores do. Cells mix on the linear scale: give TPM or intensities."
        )
    if "other" in map(key, profiles):
        raise InputError(f"{label} has a cell type 'Other', which names the remainder. Rename it.")
    defaults = _shipped_toml("til10.toml")
    is_til10 = set(map(key, profiles)) == set(map(key, defaults["scaling"]))
    if excluded is None:
        unwanted = set(defaults["excluded"].split() if is_til10 else ())
    else:
        unwanted = _genes(excluded)
    dropped = profiles.index.str.upper().isin(unwanted)
    if excluded is not None and unwanted and not dropped.any():
        raise InputError(
            f"{label} has none of the genes to exclude ({some(sorted(unwanted))}). Give their "
            "symbols, or the path of a file that lists them."
        )
    if scaling is None:
        scaling = defaults["scaling"] if is_til10 else {}
    factors = _factors(scaling, profiles.columns)
    return SignatureMatrix(profiles[~dropped], factors, tuple(profiles.index[dropped]), is_til10)


def _genes(given: File | Iterable[File]) -> set[str]:
    """Upper-case symbols. A file's header and other columns do no harm, as they name no gene."""
    genes = set()
    for item in [Path(given)] if isinstance(given, str | os.PathLike) else given:
        if isinstance(item, str):
            genes.add(item.strip().upper())
            continue
        text = " ".join(line.partition("#")[0] for line in lines(Path(item)))
        if not (listed := re.findall(r"\w[\w.-]*", text.upper())):
            raise InputError(f"{item} lists no genes. Write one symbol on each line.")
        genes.update(listed)
    return genes


def _factors(given: File | Mapping[str, float] | pd.Series, cell_types: pd.Index) -> pd.Series:
    if isinstance(given, str | os.PathLike):
        label, pairs = str(given), _read_pairs(given)
    else:
        label, pairs = option("scaling"), list(given.items())
        if not pairs:
            return pd.Series(1.0, index=cell_types)
    stated = [{factor for name, factor in pairs if key(name) == key(cell)} for cell in cell_types]
    factors = pd.Series([s.pop() if len(s) == 1 else np.nan for s in stated], index=cell_types)
    factors = pd.to_numeric(factors, errors="coerce").astype(float)
    if (wrong := ~(np.isfinite(factors) & (factors > 0))).any():
        raise InputError(
            f"{label} needs one positive number for each cell type, and does not have that for "
            f"{some(cell_types[wrong])}. It names {some(name for name, _ in pairs)}."
        )
    return factors


def _read_pairs(path: File) -> list[tuple[str, float]]:
    table = read_table(path)
    # quanTIseq's file has no header, so its first row was taken for one.
    if any(map(is_number, header := list(table.cells))):
        rows = [header, *table.cells.to_numpy().tolist()]
        names = [f"column_{at + 1}" for at in range(len(header))]
        table = replace(
            build_table(table.label, names, rows, [], None), semicolons=table.semicolons
        )
    columns = [name for name, cells in table.cells.items() if not is_row_numbers(cells.tolist())]
    numbers = [name for name in columns if any(map(is_number, table.cells[name]))]
    text = [name for name in columns if name not in numbers and table.cells[name].any()]
    if len(numbers) != 1 or not text:
        raise InputError(f"{path} needs two columns: the cell type, and its mRNA content.")
    return list(zip(table.cells[text[0]], table.numbers(numbers[0]), strict=True))
