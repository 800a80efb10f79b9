"""Assigning samples to the nearest of a table of centroids, by correlation."""

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import check, count_patients, info
from uc_bridge.errors import InputError
from uc_bridge.genes.inputs import gene_matrix, lacking_genes
from uc_bridge.genes.matching import MIN_COVERAGE, match_genes
from uc_bridge.io.extras.centroids import read_centroids
from uc_bridge.io.tables.table import Source
from uc_bridge.tl.subtypes import slots
from uc_bridge.tl.subtypes.classifier import MIN_KNOWN_SHARE
from uc_bridge.tl.subtypes.transfer import MIN_PATIENTS_TO_SCALE

_MIN_GENES = 3


def assign_by_centroids(
    cohort: AnnData,
    centroids: Source,
    *,
    min_correlation: float = 0.2,
    min_coverage: float = MIN_COVERAGE,
    centre: bool | None = None,
    key: str = "centroid_class",
) -> pd.DataFrame:
    """Give each sample the class whose centroid it correlates with best (Pearson, on `X`).

    Parameters
    ----------
    cohort
        A cohort.
    centroids
        A file or DataFrame of genes by classes.
    min_correlation
        A sample whose best correlation is below this gets no class.
    min_coverage
        The least share of the centroids' genes that the cohort must have.
    centre
        Centre each gene on both sides. By default that is done if the centroids are centred
        already: their mean correlation is under 0.1. Otherwise each sample is assigned by itself,
        and z-scores are refused.
    key
        Names the slots written.

    Returns
    -------
    The correlations, samples by classes. Writes `obs[key]`, `obsm[key + "_correlations"]`,
    `uns[key]`, and `obs[key + "_separation"]`: the lead over the second class, divided by the lead
    over the median class.
    """
    check(cohort)
    slots.check_key(cohort, key)
    table = read_centroids(centroids)
    if lacking := lacking_genes(cohort, {"the centroids": table.index.tolist()}, min_coverage):
        raise InputError(f"Assignment {lacking}. Lower `min_coverage` to accept fewer.")
    shared = match_genes(sorted(table.index), cohort.var_names)
    if len(shared) < _MIN_GENES:
        raise InputError(f"A correlation needs {_MIN_GENES} genes, and {len(shared)} are shared.")
    n_listed, is_zscore = len(table), info(cohort).scale == "zscore"
    if is_zscore and not _is_centred(table) and not centre:
        raise InputError(
            f"Cohort '{info(cohort).name}' holds z-scores, and these centroids are expression "
            "levels. Classes from z-scores differ for a quarter of tumours or more. Import the "
            "counts or TPM."
        )
    if centre is None:
        centre = _is_centred(table)
    table = table.loc[list(shared)]
    x = pd.DataFrame(gene_matrix(cohort, list(shared.values())), cohort.obs_names, list(shared))
    if centre:
        table = table.sub(table.mean(axis=1), axis=0)
    if centre and not is_zscore:
        if (n := count_patients(cohort)) < MIN_PATIENTS_TO_SCALE:
            raise InputError(
                f"These centroids are compared with centred genes, and {n} patients are "
                f"too few to centre; that takes {MIN_PATIENTS_TO_SCALE}. Add patients, or pass "
                "`centre=False` if the centroids are expression levels."
            )
        x -= x.mean()
    usable = (x.count(axis=1) >= MIN_KNOWN_SHARE * len(shared)) & (x.max(axis=1) > x.min(axis=1))
    correlations = pd.DataFrame({name: x[usable].T.corrwith(table[name]) for name in table})
    correlations = correlations.reindex(cohort.obs_names).astype(float)

    ranked = np.sort(correlations.to_numpy(), axis=1)
    lead = pd.Series(ranked[:, -1] - ranked[:, -2], index=cohort.obs_names)
    separation = (lead / (ranked[:, -1] - np.median(ranked, axis=1))).mask(lead == 0, 0.0)
    cohort.obs[f"{key}_separation"] = separation.clip(upper=1)
    slots.store(
        cohort,
        key,
        "correlations",
        correlations,
        slots.most_likely(correlations).where(ranked[:, -1] >= min_correlation),
        genes=list(shared),
        coverage=len(shared) / n_listed,
        params={"min_correlation": min_correlation, "centre": centre},
    )
    return correlations


def _is_centred(table: pd.DataFrame) -> bool:
    """Centroids of levels resemble each other; those of centred genes point apart."""
    return bool(table.corr().to_numpy()[np.triu_indices(table.shape[1], 1)].mean() < 0.1)
