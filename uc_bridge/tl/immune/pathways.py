"""The activities of 14 signalling pathways, by PROGENy."""

import warnings

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import check_if_cohort, info, values
from uc_bridge.errors import InputError, option, some
from uc_bridge.genes.inputs import lacking_scale
from uc_bridge.genes.matching import match_genes
from uc_bridge.r.adapters.easier.expression import source_symbols
from uc_bridge.r.adapters.progeny import progeny_scores, progeny_weights
from uc_bridge.r.adapters.vst import fit_vst

# Lower than for a signature: TCGA's protein-coding genes include only 66 of Trail's 100.
_MIN_COVERAGE = 0.6


def pathway_activity(
    cohort: AnnData,
    *,
    as_easier: bool = False,
    reference: AnnData | None = None,
    top: int = 100,
    min_coverage: float = _MIN_COVERAGE,
    key: str = "pathways",
) -> pd.DataFrame:
    """Score PROGENy's 14 pathways from their responsive genes in `X`, each sample by itself.

    The default and `as_easier` normalise differently, so do not mix their values.

    Parameters
    ----------
    cohort
        A cohort of expression levels. z-scores would change every gene's weight.
    as_easier
        Give easier's numbers: match symbols as the imported file spelt them, and score DESeq2's
        variance-stabilised counts.
    reference
        The cohort to fit that transformation on. Without it, a sample's values depend on the other
        samples.
    top
        The number of genes for each pathway.
    min_coverage
        The least share of the genes of a pathway that the cohort must have.
    key
        Names the slots written.

    Returns
    -------
    Samples by pathways. Writes that to `obsm[key]`, and to `uns[key]` a row per pathway with
    `genes`, `found`, `per_sample` and `not_run` (the reason, or empty).
    """
    check_if_cohort(cohort)
    record = info(cohort)
    if reference is not None and not as_easier:
        raise InputError("`reference` fixes the transformation of `as_easier=True`. Give both.")
    if reference is not None:
        check_if_cohort(reference)
    if reason := lacking_scale(cohort, "log"):
        raise InputError(f"Cohort '{record.name}': PROGENy {reason}. Import it as counts or TPM.")
    weights = progeny_weights(top)
    if as_easier:
        expression = _stabilised(cohort, reference)
        spelling = dict(zip(cohort.var_names, source_symbols(cohort), strict=True))
        expression = expression.rename(columns=spelling)
        found = {gene: gene for gene in weights.index.intersection(expression.columns)}
    else:
        expression = pd.DataFrame(values(cohort), cohort.obs_names, cohort.var_names, copy=False)
        found = match_genes(weights.index, expression.columns[expression.notna().any()])
    members = weights != 0
    table = pd.DataFrame({"genes": members.sum(), "found": members.loc[list(found)].sum()})
    table["per_sample"] = reference is not None or not as_easier
    covered = (table["found"] > 0) & (table["found"] / table["genes"] >= min_coverage)
    reason = f"needs {min_coverage:.0%} of its genes"
    table["not_run"] = np.where(covered, "", reason)
    if not covered.any():
        best = table["found"].idxmax()
        raise InputError(
            f"Cohort '{record.name}' has at best {table.loc[best, 'found']} of a pathway's "
            f"{table.loc[best, 'genes']} genes ({best}), and each {reason}. Use genome-wide "
            "expression under gene symbols, or lower `min_coverage`."
        )
    if not covered.all():
        warnings.warn(f"Left out {some(table.index[~covered], 14)}: each {reason}.", stacklevel=2)
    used = expression[list(found.values())].set_axis(list(found), axis="columns")
    # R would spread a missing value to every pathway, through the weights of zero.
    unknown = used.isna() @ members.loc[used.columns]
    scores = progeny_scores(used.fillna(0), top).mask(unknown).loc[:, covered]
    cohort.obsm[key], cohort.uns[key] = scores, table
    return scores


def _stabilised(cohort: AnnData, reference: AnnData | None) -> pd.DataFrame:
    if any("counts" not in c.layers for c in (cohort, reference) if c is not None):
        raise InputError(
            f"`as_easier=True` needs read counts. Import them with {option('unit', 'counts')}, or "
            "leave `as_easier` out to score the log values."
        )
    if reference is None:
        return fit_vst(cohort).transform(cohort)
    return fit_vst(reference[:, reference.var_names.isin(cohort.var_names)]).transform(cohort)
