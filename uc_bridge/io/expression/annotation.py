"""Symbols and lengths for the rows of an expression table."""

import re

import numpy as np
import pandas as pd

from uc_bridge.errors import InputError, option, some
from uc_bridge.genes.recognition import symbol_count
from uc_bridge.io.tables.samples import is_row_numbers
from uc_bridge.io.tables.table import Table
from uc_bridge.io.tables.text import GENE_LABELS, SYMBOL_LABELS, UNKNOWN, labelled

LENGTH_LABELS = ("length", "genelength", "lengthbp", "exonlength", "exoniclength", "efflength")
ENSEMBL = re.compile(r"ENS[A-Z]*G\d+.*")
STABLE_ID = re.compile(r"ENS[A-Z]*G\d+.*|\d+")
GENE_ID_LABELS = (
    *("ensemblgeneid", "ensemblid", "ensembl", "geneid", "geneids"),
    *("entrez", "entrezid", "entrezgeneid", "entrezgene", "ncbigeneid"),
)
DESCRIBING_LABELS = frozenset({*SYMBOL_LABELS, *GENE_ID_LABELS, *LENGTH_LABELS, "gene", "name"})
UNNAMED = "unnamed"

_VERSION = re.compile(r"\.(?<=\d{11}\.)\d+$")


def describe_genes(table: Table, id_column: str) -> tuple[pd.DataFrame, list[str]]:
    """A table's `source_id`, `symbol`, `gene_id` and `length`, and the columns that gave them."""
    genes = pd.DataFrame({"source_id": table.cells[id_column]})
    used = [id_column]
    if symbols := _symbol_column(table.cells, id_column):
        cells = table.cells[symbols]
        # UNK is a gene. `A /// B` marks a probe that cannot tell two genes apart.
        unknown = cells.str.casefold().isin(UNKNOWN - {"unk"} | {"---"})
        genes["symbol"] = cells.where(~unknown & ~cells.str.contains("///", regex=False))
        used.append(symbols)
    ensembl = [name for name, cells in table.cells.items() if are_ensembl(cells)]
    for name in (*labelled(table.cells, GENE_ID_LABELS), *ensembl):
        ids = table.cells[name].where(table.cells[name].str.fullmatch(STABLE_ID))
        if name != id_column and ids.notna().any():
            genes["gene_id"] = ids
            used.append(name)
            break
    for name in labelled(table.cells, LENGTH_LABELS)[:1]:
        lengths = table.numbers(name)
        if (lengths < 0).any():
            raise InputError(
                f"{table.label}, column '{name}' holds {some(lengths[lengths < 0])}. No length is "
                "negative. Correct these cells, or leave them empty."
            )
        genes["length"] = np.where(lengths > 0, lengths, np.nan)
        used.append(name)
    return genes, used


def are_ensembl(cells: pd.Series) -> bool:
    """Whether most of the cells are Ensembl gene IDs."""
    return _subsample(cells).str.fullmatch(ENSEMBL).mean() > 0.5


def _subsample(cells: pd.Series) -> pd.Series:
    return cells.iloc[:: len(cells) // 200 + 1]


def _symbol_column(cells: pd.DataFrame, id_column: str) -> str | None:
    """The column with the most symbols. One headed `symbol` wins with half as many."""
    if len(cells.columns) == 1:
        return None
    counts = {name: symbol_count(column) for name, column in cells.items()}
    best = max(counts, key=counts.__getitem__)
    for name in labelled(cells, SYMBOL_LABELS):
        # A `gene name` may be written out, as in "granzyme B".
        is_prose = _subsample(cells[name]).str.contains(r"\w \w").mean() > 0.5
        if 2 * counts[name] >= counts[best] and not is_prose:
            return name
    is_enough = counts[best] > max(2 * counts[id_column], cells[id_column].nunique() / 20)
    return str(best) if is_enough else None


def _unversioned(ids: pd.Series) -> pd.Series:
    return ids.str.replace(_VERSION, "", regex=True)


def matching_column(table: Table, ids: pd.Series) -> tuple[str, int]:
    """The column of a gene table that holds most of `ids`, and how many."""
    wanted = set(_unversioned(ids)) - {""}
    named = labelled(table.cells, (*GENE_LABELS, "id", *SYMBOL_LABELS))
    # Lengths, positions and row numbers can equal Entrez IDs by chance.
    others = [
        name
        for position, name in enumerate(table.cells)
        if not all(cell.isdecimal() for cell in table.cells[name] if cell)
        or not (position or is_row_numbers(table.cells[name]))
    ]
    found = {}
    for name in dict.fromkeys([*named, *others]):
        found[name] = len(wanted.intersection(_unversioned(table.cells[name])))
        if found[name] == len(wanted):
            break
    return max(found.items(), key=lambda item: item[1], default=(table.cells.columns[0], 0))


def annotate(genes: pd.DataFrame, table: Table, log: list[str]) -> pd.DataFrame:
    """Add a gene table's symbols and lengths, joined by identifier. Ensembl versions may differ."""
    ids = genes["source_id"]
    column, found = matching_column(table, ids)
    if not found:
        raise InputError(
            f"{table.label} names none of the expression table's genes, such as {some(ids, 3)}; "
            f"its column '{column}' holds {some(table.cells[column].head(3))}. Give a table with "
            f"the same kind of identifier as {option('genes')}."
        )
    known, used = describe_genes(table, column)
    if len(known.columns) == 1:
        raise InputError(
            f"{table.label} has no symbols or lengths among its columns {some(table.cells)}. "
            "Name them 'symbol' and 'length'."
        )
    log += table.notes
    log.append(
        f"The gene table describes {found:,} of {ids.nunique():,} genes, joined on '{column}'; "
        f"read {some(used[1:])}."
    )
    known = known[known["source_id"] != ""]
    genes = genes.copy()
    bare_ids, bare_keys = _unversioned(ids), _unversioned(known["source_id"])
    for name in known.columns[1:]:
        stated = known.dropna(subset=name)
        exact, _ = _lookup(ids, stated["source_id"], stated[name])
        loose, ambiguous = _lookup(bare_ids, bare_keys[stated.index], stated[name])
        if name != "gene_id" and (ambiguous := ambiguous & exact.isna()).any():
            log.append(
                f"The gene table gives more than one {name} for {ambiguous.sum():,} genes, so none "
                f"is used: {some(sorted(ids[ambiguous]))}."
            )
        given = exact.where(exact.notna(), loose)
        genes[name] = given.where(given.notna(), genes[name]) if name in genes else given
    return genes


def _lookup(ids: pd.Series, keys: pd.Series, values: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Each ID's value where the table gives just one, and whether it gives several."""
    pairs = pd.DataFrame({"key": keys, "value": values}).drop_duplicates()
    several = pairs["key"].duplicated(keep=False)
    return ids.map(pairs[~several].set_index("key")["value"]), ids.isin(pairs["key"][several])


def gene_records(genes: pd.DataFrame, names: pd.Series) -> pd.DataFrame:
    """`var`: a row per name in order of first appearance, with `source_id` and `length`."""
    records = genes.drop(columns=["symbol", "gene_id"], errors="ignore").set_index(
        names.rename(None)
    )
    var = records[~records.index.duplicated()].copy()
    merged = records[records.index.duplicated(keep=False)].groupby(level=0)
    if merged.ngroups:
        joined = merged["source_id"].agg(lambda ids: ";".join(sorted(set(ids))))
        var.loc[joined.index, "source_id"] = joined
        if "length" in var:
            length = merged["length"].max().where(merged["length"].nunique(dropna=False) == 1)
            var.loc[length.index, "length"] = length
    return var
