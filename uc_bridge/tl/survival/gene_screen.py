"""A Cox model for each gene."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.stats import false_discovery_control

from uc_bridge._docs import shared_parameters
from uc_bridge.cohort import check_if_cohort, outcome, values
from uc_bridge.errors import InputError, some
from uc_bridge.genes.matching import match_genes
from uc_bridge.stats.cox_likelihood import fit_each
from uc_bridge.stats.wald import wald_table
from uc_bridge.tl.grouping import clustered_note, suspected_clusters
from uc_bridge.tl.variables import followed
from uc_bridge.tl.visits import check_one_visit


@shared_parameters
def cox_screen(
    cohort: AnnData, *, genes: Sequence[str] | None = None, endpoint: str = "os"
) -> pd.DataFrame:
    """A Cox model with Efron's ties for each gene alone.

    Parameters
    ----------
    {cohort_by_patient}
    genes
        By default, all.
    {survival_endpoint}

    Returns
    -------
    A row per gene: `coefficient`, `se`, `hazard_ratio` per unit of `X` with its 95% limits `low`
    and `high`, Wald's `p_value`, Benjamini and Hochberg's `p_adjusted`, the `n` patients in which
    the gene is known, and `note`. A gene with no finite estimate has NaN, a note that says why, and
    no part in the adjustment. Writes no slot.

    Examples
    --------
    >>> ucb.tl.cox_screen(cohort).nsmallest(10, "p_value")
    """
    check_if_cohort(cohort)
    rows, time, event = followed(cohort, endpoint)
    check_one_visit(cohort, outcome(cohort, endpoint).known)
    if not event.any():
        raise InputError(f"No patient had an '{endpoint}' event, so no gene can be tested.")
    names = cohort.var_names if genes is None else _measured(cohort, genes)
    x = values(cohort)[np.ix_(rows, cohort.var_names.get_indexer(names))]
    clusters = suspected_clusters(cohort, cohort.obs_names[rows])
    table = wald_table(*fit_each(x, time, event, clusters), names.rename("gene"))
    tested = table["p_value"].notna()
    table["p_adjusted"] = np.nan
    table.loc[tested, "p_adjusted"] = false_discovery_control(table.loc[tested, "p_value"])
    table["n"] = np.isfinite(x).sum(axis=0)
    varies = np.fmax.reduce(x) > np.fmin.reduce(x)
    unbounded = "no finite estimate, as when all who express it are censored"
    table["note"] = np.select([tested, varies], ["", unbounded], "does not vary")
    table.attrs = {"endpoint": endpoint, "n": len(rows), "events": int(event.sum())}
    if clusters is not None:
        table.attrs["note"] = clustered_note(clusters)
    return table


def _measured(cohort: AnnData, genes: Sequence[str]) -> pd.Index:
    wanted = [genes] if isinstance(genes, str) else list(genes)
    found = match_genes(wanted, cohort.var_names)
    if absent := [gene for gene in wanted if gene not in found]:
        raise InputError(f"The cohort lacks the genes {some(absent)}. Leave them out of `genes`.")
    return pd.Index(dict.fromkeys(found.values()).keys(), dtype=object)
