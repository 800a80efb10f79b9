"""The counts and TPM that easier is given."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import info, values
from uc_bridge.errors import InputError, option, some
from uc_bridge.r.adapters.counts import read_counts

_ENOUGH_ZERO_FREE_GENES = 100


def lacking_expression(cohort: AnnData, parts: Collection[str]) -> str | None:
    """Why these scores and views cannot be computed from this cohort, or None if they can."""
    record = info(cohort)
    if "tpm" not in cohort.layers and set(parts) - {"pathways"}:
        advice = f"import counts with {option('genes', 'FILE')}"
        return f"needs TPM, and the values are {record.scale} ({advice})"
    if "counts" not in cohort.layers and "pathways" in parts:
        return "needs read counts for its pathways (import counts, or leave that view out)"
    if record.panel and set(parts) - {"scores"}:
        return f"needs the whole transcriptome for its views, and has a panel of {cohort.n_vars}"
    return None


def source_symbols(cohort: AnnData) -> pd.Index:
    """The symbols as the imported file spelt them, where it had symbols.

    An import renames old symbols, which easier's lists still use and match letter by letter.
    """
    names = cohort.var_names
    source = pd.Index(cohort.var.get("source_id", names).astype(str))
    if (source == names).mean() < 0.5:
        return names
    # What was mended stays mended: IDs, letter case, and dates such as Sep-02.
    is_symbol = source.str.fullmatch(r"(?!ENSG\d|[A-Za-z][a-z]{2}-\d)[A-Za-z][\w.-]*")
    is_free = ~source.duplicated(keep=False) & ~source.isin(names)
    return source.where(is_symbol & is_free & (source.str.upper() != names.str.upper()), names)


def expression(cohort: AnnData, layer: str) -> pd.DataFrame:
    """Samples by genes, both in name order, since RIR's random draws follow the order."""
    matrix = read_counts(cohort).values if layer == "counts" else values(cohort, layer)
    table = pd.DataFrame(matrix, cohort.obs_names, source_symbols(cohort), copy=False)
    # A single Ensembl ID stops easier, and a gene without a length has no TPM.
    usable = ~table.columns.str.contains("ENSG00000") & table.notna().any().to_numpy()
    table = table.loc[:, usable].sort_index().sort_index(axis="columns")
    where = f"Cohort '{info(cohort).name}'"
    if table.empty:
        raise InputError(f"{where} has no gene symbols. Import it with {option('genes', 'FILE')}.")
    if (gaps := table.isna().any()).any():
        raise InputError(
            f"{where} lacks values for {some(table.columns[gaps])} in some samples, which easier "
            "cannot handle. Remove those genes or samples."
        )
    if layer == "counts" and (n := np.all(table.to_numpy(), 0).sum()) < _ENOUGH_ZERO_FREE_GENES:
        raise InputError(
            f"{where} has only {n} genes with a read in every sample, too few for the size factors "
            "of easier's pathways. Remove the shallowest samples."
        )
    return table
