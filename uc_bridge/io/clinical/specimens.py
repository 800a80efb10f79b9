"""The fields that say what a sample is: `cancer`, `tissue`, `visit` and `pdl1_cps`."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import info, set_info
from uc_bridge.errors import InputError, option, some
from uc_bridge.io.clinical.readings import spelling
from uc_bridge.io.tables.table import as_text
from uc_bridge.io.tables.text import UNKNOWN
from uc_bridge.pp.specimens import READERS, cancer_named, read_cells, stated

EXPECTED = {
    "cancer": "the name of a cancer",
    "tissue": "tumour or normal",
    "visit": "before or during",
    "pdl1_cps": "a score",
}


def add_specimen_fields(
    obs: pd.DataFrame,
    mapping: Mapping[str, str],
    recode: Mapping[str, Mapping[str, object]],
    log: list[str],
) -> dict[str, str]:
    """Add the fields to `obs`, and return the field that each source column gave.

    The user's own column of a field's name stays as it is, unless an option replaces it.
    """
    sources: dict[str, str] = {}
    for fact in READERS:
        values, columns = stated(obs, fact)
        if fact in mapping:
            columns = [mapping[fact]] if mapping[fact] else []
        is_declared = fact in mapping or fact in recode
        if is_declared:
            values = _declared(obs, fact, columns or [fact], mapping, recode.get(fact, {}))
        elif values.isna().all():
            continue
        is_own = fact in obs and obs[fact].notna().any()
        if not is_own or (is_declared and not values.equals(stated(obs, fact)[0])):
            kept = set_field(obs, fact, values, log)
            columns = [kept if column == fact else column for column in columns]
        sources |= dict.fromkeys(columns, fact)
        if values.notna().any():
            log.append(f"{fact} <- {some(columns) or 'the TCGA barcodes'}: {_summary(values)}.")
    return sources


def _declared(
    obs: pd.DataFrame,
    fact: str,
    columns: list[str],
    mapping: Mapping[str, str],
    recode: Mapping[str, object],
) -> pd.Series:
    """The values of a column that an option names or recodes. Every cell must have a meaning."""
    if mapping.get(fact) == "":
        return pd.Series(index=obs.index, dtype=object)
    if (column := columns[0]) not in obs:
        raise InputError(
            f"No column gives {fact}, so there is nothing to recode. Name it with "
            f"{option('mapping', {fact: 'COLUMN'})}."
        )
    read = READERS[fact]
    meanings = {spelling(as_text(old)): as_text(new) for old, new in recode.items()}
    cells = obs[column].astype(object).map(as_text)
    if absent := sorted(meanings.keys() - set(cells.map(spelling))):
        raise InputError(
            f"Column '{column}' has no {some(absent)} to recode. It holds {some(cells, 10)}."
        )
    cells = cells.map(lambda cell: meanings.get(spelling(cell), cell))
    values = read_cells(cells, read)
    if (unread := cells[values.isna() & ~cells.str.casefold().isin(UNKNOWN)]).size:
        template = dict.fromkeys(sorted(set(unread))[:8], "NEW")
        raise InputError(
            f"Column '{column}' holds {some(unread)}, and {fact} must be {EXPECTED[fact]}. Say "
            f"what each means with {option('recode', {fact: template})}, where an empty NEW is "
            "missing."
        )
    return values


def declare_cancer(cohort: AnnData, name: str) -> None:
    """Give every sample the cancer that the user named, unless the table names another."""
    if (cancer := cancer_named(name)) is None:
        raise InputError(
            f"{option('cancer', name)} does not say what cancer it is. Give a name such as "
            "urothelial or melanoma."
        )
    obs, log = cohort.obs, list(info(cohort).log)
    values, columns = stated(obs, "cancer")
    if (others := values[values.notna() & (values != cancer)]).size:
        raise InputError(
            f"{option('cancer', name)} is for the whole cohort, but by {some(columns)} the samples "
            f"{some(others.index, 3)} are {some(others)}. Leave that option out, or add "
            f"{option('mapping', {'cancer': None})} if the table is wrong."
        )
    if "cancer" not in obs or values.isna().any():
        set_field(obs, "cancer", pd.Series(cancer, obs.index, dtype=object), log)
    log.append(f"cancer is {cancer} for every sample, as declared.")
    set_info(cohort, replace(info(cohort), log=tuple(log)))


def set_field(obs: pd.DataFrame, fact: str, values: pd.Series, log: list[str]) -> str:
    """Write a field. Returns the name under which a column that had its name is kept."""
    kept = fact
    if fact in obs and obs[fact].notna().any():
        while kept in obs:
            kept += "_source"
        obs[kept] = obs[fact]
        log.append(f"The original column '{fact}' is kept as '{kept}'.")
    if fact == "pdl1_cps" and not any(isinstance(value, str) for value in values):
        obs[fact] = values.astype(float)
    else:
        obs[fact] = values.map(as_text, na_action="ignore").astype(object).astype("category")
    return kept


def _summary(values: pd.Series) -> str:
    if values.name == "pdl1_cps" or values.nunique() > 5:
        return f"{values.count()} known"
    counts = sorted(values.value_counts().items(), key=str)
    return ", ".join(f"{count} {value}" for value, count in counts)
