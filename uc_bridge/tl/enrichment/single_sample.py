"""A score for each gene set in each sample, by gseapy's ssGSEA."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import Floats, info, values
from uc_bridge.errors import InputError, some
from uc_bridge.genes.inputs import lacking_scale
from uc_bridge.r.adapters.counts import job_count
from uc_bridge.tl.enrichment.sets import GeneSets, measured_sets, sized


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
    gene_sets
        A Gene Ontology branch such as `go-bp`, a GMT file, or lists of genes by name.
    min_size
        Leave out sets with fewer measured genes.
    max_size
        Leave out sets with more.
    key
        None writes no slot.
    jobs
        Cores, by default all. It changes no result.

    Returns
    -------
    Samples by sets: the enrichment score over the number of genes that the sample has, or NaN where
    gaps leave a set too few genes. Writes that to `obsm[key]`. A slash in a set's name becomes `_`,
    as `.h5ad` needs.
    """
    if reason := lacking_scale(cohort, "log"):
        raise InputError(
            f"Cohort '{info(cohort).name}': ssGSEA {reason}. Import it as counts or TPM."
        )
    x = values(cohort, "tpm" if "tpm" in cohort.layers else None)
    known = ~np.isnan(x)
    if not known.any():
        raise InputError(f"Cohort '{info(cohort).name}' has no expression values. Import it again.")
    genes = cohort.var_names[known.any(axis=0)]
    sets = sized(measured_sets(gene_sets, genes), len(genes), min_size, max_size)
    names = pd.Index([name.replace("/", "_") for name in sets])
    if not names.is_unique:
        raise InputError(f"Two sets would be named {some(names[names.duplicated()])}. Rename one.")
    found = np.full((cohort.n_obs, len(sets)), np.nan)
    same_gaps = pd.factorize(pd.Series([row.tobytes() for row in known]))[0]
    for group in np.unique(same_gaps):
        rows = np.flatnonzero(same_gaps == group)
        has = known[rows[0]]
        expression = pd.DataFrame(x[np.ix_(rows, has)].T, index=cohort.var_names[has])
        present = frozenset(expression.index)
        own = {at: members & present for at, members in enumerate(sets.values())}
        own = {at: left for at, left in own.items() if max(min_size, 1) <= len(left) < len(present)}
        if own:
            found[rows[:, None], list(own)] = _scores(expression.sort_index(), own, jobs)
    scores = pd.DataFrame(found, index=cohort.obs_names, columns=names)
    if key is not None:
        cohort.obsm[key] = scores
    return scores


def _scores(
    expression: pd.DataFrame, sets: Mapping[int, frozenset[str]], jobs: int | None
) -> Floats:
    """Samples by sets, from genes by samples with no gaps."""
    import gseapy

    # gseapy changes the case of names that it takes for another species', so it gets codes.
    code = {gene: f"G{at:06d}" for at, gene in enumerate(expression.index)}
    # It walks through tied genes, such as all those without reads, in the order of their codes. The
    # score is linear in a gene's place, so the mean of two opposite orders is that of all orders.
    opposite = dict(zip(code, reversed(code.values()), strict=True))
    walks = []
    for codes in (code, opposite):
        run = gseapy.ssgsea(
            expression.rename(index=codes, columns=str).sort_index(),
            {str(at): sorted(codes[gene] for gene in members) for at, members in sets.items()},
            min_size=1,
            max_size=len(code),
            threads=job_count(jobs),
        )
        found = run.res2d.pivot(index="Name", columns="Term", values="ES")
        walks.append(found.loc[expression.columns.map(str), list(map(str, sets))].to_numpy(float))
    return np.asarray(np.mean(walks, axis=0) / len(code))
