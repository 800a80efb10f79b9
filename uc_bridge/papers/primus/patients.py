"""The paper's groups of patients, found in a cohort's columns."""

import pandas as pd
from anndata import AnnData

import uc_bridge as ucb

SUBTYPES = ("basal_squamous", "luminal_papillary", "luminal_infiltrated", "luminal", "neuronal")
PHENOTYPES = ("desert", "excluded", "inflamed")


def _plain(texts: pd.Series) -> pd.Series:
    return texts.astype("string").str.strip().str.lower().str.replace(r"\W+", "_", regex=True)


def labels(cohort: AnnData, column: str, levels: tuple[str, ...]) -> pd.Series:
    """A column with these levels. Case and punctuation do not count, in it or in its name."""
    named = cohort.obs.columns[_plain(cohort.obs.columns.to_series()) == column]
    for name in named:
        if (found := _plain(cohort.obs[name])).isin(levels).any():
            return found.where(found.isin(levels)).astype(pd.CategoricalDtype(levels))
    raise ucb.InputError(
        f"needs a clinical column '{column}' in cohort '{ucb.cohort.info(cohort).name}', "
        f"with the values {', '.join(levels)}"
    )


def subtypes(cohort: AnnData) -> pd.Series:
    return labels(cohort, "mrna_subtype", SUBTYPES)


def phenotypes(cohort: AnnData) -> pd.Series:
    return labels(cohort, "immune_phenotype", PHENOTYPES)


def among(groups: pd.Series, level: str) -> pd.Index:
    if not (groups == level).any():
        raise ucb.InputError(f"needs patients whose '{groups.name}' is {level}")
    return groups.index[groups == level]


def basal(cohort: AnnData) -> pd.Index:
    return among(subtypes(cohort), "basal_squamous")


def once_each(cohort: AnnData, values: pd.Series) -> pd.Series:
    """The known values, with only the first sample by name of each patient."""
    rows = ucb.cohort.one_per_patient(cohort, cohort.obs_names.isin(values.dropna().index))
    return values[cohort.obs_names[rows]]


def responses(cohort: AnnData) -> pd.Series:
    """True for a responder, for each patient whose response is known."""
    event = pd.Series(ucb.cohort.outcome(cohort, "response").event, index=cohort.obs_names)
    if event.nunique() < 2:
        raise ucb.InputError("needs responders and non-responders")
    return once_each(cohort, event) == 1


def clonality(cohort: AnnData) -> pd.Series:
    if "igh_clonality" not in cohort.obs:
        raise ucb.InputError(
            "needs clonotype tables, which MiXCR or TRUST4 make from the raw reads: run "
            "ucb.tl.clonality(cohort, tables) and save the cohort with its column 'igh_clonality'"
        )
    return pd.Series(
        ucb.cohort.numeric(cohort, "igh_clonality"), cohort.obs_names, name="clonality"
    )
