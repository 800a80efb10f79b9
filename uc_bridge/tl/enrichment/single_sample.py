"""A score for each gene set in each sample, by ssGSEA.

The area under ssGSEA's walk is the members' weighted mean rank less the mean rank of the other
genes. So sums over the members replace gseapy's walk through every gene for every set.
"""

import numpy as np
import pandas as pd
from anndata import AnnData
from joblib import Parallel, delayed
from scipy.sparse import csr_array
from scipy.stats import rankdata

from uc_bridge._docs import shared_parameters
from uc_bridge.cohort import Floats, check_if_cohort, info, values
from uc_bridge.errors import InputError, some
from uc_bridge.genes.inputs import lacking_scale
from uc_bridge.runtime.executor import job_count
from uc_bridge.tl.enrichment.sets import GeneSets, measured_sets, sized

_POWER = 0.25


@shared_parameters
def ssgsea(
    cohort: AnnData,
    gene_sets: GeneSets,
    *,
    min_size: int = 10,
    max_size: int = 500,
    key: str | None = "ssgsea",
    jobs: int | None = None,
) -> pd.DataFrame:
    """Score each gene set within each sample. No other sample affects a score.

    Parameters
    ----------
    cohort
        Its genes are ranked by TPM where it has that, and otherwise by `X`. Tied genes share their
        places.
    {gene_sets}
    {min_size}
    {max_size}
    key
        None writes no slot.
    {cores}

    Returns
    -------
    Samples by sets: the enrichment score over the number of genes that the sample has, or NaN where
    gaps leave a set too few genes. Writes that to `obsm[key]`. A slash in a set's name becomes `_`,
    as `.h5ad` needs.
    """
    check_if_cohort(cohort)
    if reason := lacking_scale(cohort, "log"):
        raise InputError(
            f"Cohort '{info(cohort).name}': ssGSEA {reason}. Import it as counts or TPM."
        )
    x = values(cohort, "tpm" if "tpm" in cohort.layers else None)
    genes = cohort.var_names[~np.isnan(x).all(axis=0)]
    if genes.empty:
        raise InputError(f"Cohort '{info(cohort).name}' has no expression values. Import it again.")
    sets = sized(measured_sets(gene_sets, genes), len(genes), min_size, max_size)
    names = pd.Index([name.replace("/", "_") for name in sets])
    if not names.is_unique:
        raise InputError(f"Two sets would be named {some(names[names.duplicated()])}. Rename one.")
    # In name order, so that the order of the file does not change how the sums round.
    members = pd.Index(sorted(frozenset().union(*sets.values())))
    columns = members.get_indexer([gene for own in sets.values() for gene in sorted(own)])
    membership = csr_array(
        (np.ones(len(columns)), columns, np.cumsum([0, *map(len, sets.values())]))
    )
    places = cohort.var_names.get_indexer(members)
    found = Parallel(job_count(jobs), prefer="threads")(
        delayed(_sample_scores)(sample, places, membership, max(min_size, 1)) for sample in x
    )
    scores = pd.DataFrame(np.array(found), index=cohort.obs_names, columns=names)
    if key is not None:
        cohort.obsm[key] = scores
    return scores


def _sample_scores(
    sample: Floats, places: np.ndarray, membership: csr_array, min_size: int
) -> Floats:
    """One sample's score for each set. `membership` is sets by the genes at `places`."""
    known, ranks = ~np.isnan(sample), np.zeros(len(sample))
    ranks[known] = rankdata(sample[known])
    n, ranks = known.sum(), ranks[places]
    weights = ranks**_POWER
    sums = membership @ np.column_stack([known[places], ranks, weights, weights * ranks])
    size, total, weight, weighted = np.where(
        (min_size <= sums[:, 0]) & (sums[:, 0] < n), sums.T, np.nan
    )
    return (weighted / weight - (n * (n + 1) / 2 - total) / (n - size)) / n
